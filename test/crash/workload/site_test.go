package workload

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/workload"
	"stowage.dev/stowage/test/crash/fault"
	"stowage.dev/stowage/test/kube"
)

const (
	clusterName = "db"
	// mostRounds bounds a flow. Each round is a second on the operator's clock.
	mostRounds = 100
	// A cluster is settled after so many rounds without a write, and stalled for good after more.
	settledRounds, stalledRounds = 2, 10
)

// servers simulate what runs in a workload's pods.
type servers interface {
	reconciler(workload.Operator) reconcile.Reconciler
	// cluster is nil if there is none. Its conditions are nil until they describe its spec.
	cluster() (client.Object, []metav1.Condition)

	start(pod *corev1.Pod) (ip string)
	stop(pod *corev1.Pod)
	ready(pod *corev1.Pod) bool
	// tick gives the servers, their agents and a writing client a turn.
	tick()

	// These three report an invariant that is broken: at any time, by stopping a pod, and by calling the cluster Ready.
	check()
	checkStop(pod *corev1.Pod)
	checkDeclared()
}

func currentConditions(cluster client.Object, conditions []metav1.Condition) []metav1.Condition {
	if len(conditions) == 0 || conditions[0].ObservedGeneration != cluster.GetGeneration() {
		return nil
	}
	return conditions
}

// site is one case, in a namespace of its own.
type site struct {
	t         *testing.T
	flow      flow
	namespace string
	now       time.Time
	mirror    *fault.Mirror
	// world is the client of the user and the players.
	world client.WithWatch
	kube  *kube.Cluster
	operator

	// mutex is held for each write and each command, as those come from the listeners' goroutines.
	mutex     sync.Mutex
	servers   servers
	listeners []io.Closer
	// starts counts pods, and noticed has the states of pods that the kubelet has seen.
	starts  int
	noticed map[string]bool
	// deleted means that the user has deleted the cluster, which excuses an outage.
	deleted bool
	// edited means that the user has had a second thought.
	edited bool
	broken error
	log    []string
}

func newSite(t *testing.T, f flow, c fault.Case) *site {
	namespace, err := apiServer.Namespace(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	mirror := fault.NewMirror(apiServer.Scheme, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
	// The operator nudges pods in periods of two seconds, so an odd start would change its writes.
	s := &site{t: t, flow: f, namespace: namespace, now: time.Now().Truncate(2 * time.Second), mirror: mirror}
	s.world, s.servers, s.noticed = s.mirror.Follow(apiServer.Admin), f.servers(s), map[string]bool{}
	s.startKubernetes()
	s.install(c)
	return s
}

func (s *site) close() {
	for _, listener := range s.listeners {
		_ = listener.Close() // One that is closed already is as good.
	}
}

func (s *site) note(format string, args ...any) { s.log = append(s.log, fmt.Sprintf(format, args...)) }

// must and breaks end the case after the present round, as they may be called from any goroutine.
func (s *site) must(err error) {
	if err != nil && s.broken == nil {
		s.broken = err
		s.note("^^^ %v", err)
	}
}

func (s *site) breaks(rule string, args ...any) {
	s.must(fmt.Errorf("this breaks the rule that "+rule, args...))
}

func (s *site) fatal(err error) {
	s.t.Helper()
	s.t.Fatalf("%v\nafter:\n%s", err, strings.Join(s.log, "\n"))
}

// declare creates a cluster with the spec of another.
func (s *site) declare(like client.Object) {
	cluster := like.DeepCopyObject().(client.Object)
	cluster.SetNamespace(s.namespace)
	cluster.SetName(clusterName)
	cluster.SetResourceVersion("")
	s.must(s.world.Create(s.t.Context(), cluster))
}

// edit changes the cluster as a user would.
func edit[T client.Object](change func(T)) func(*site) {
	return func(s *site) {
		cluster := fault.One[T](s.mirror, s.namespace, clusterName).DeepCopyObject().(T)
		change(cluster)
		s.must(s.world.Update(s.t.Context(), cluster))
	}
}

// deleteCluster creates it again at once, over the claims that it keeps.
func (s *site) deleteCluster() {
	cluster, _ := s.servers.cluster()
	s.deleted = true
	s.remove(cluster)
	if !s.flow.deletesClaims {
		s.declare(cluster)
	}
}

func (s *site) remove(object client.Object, options ...client.DeleteOption) {
	s.must(s.world.Delete(s.t.Context(), object.DeepCopyObject().(client.Object), options...))
}

// settle plays rounds until nothing is written any more, and judges where that is.
func (s *site) settle() {
	quiet := 0
	for range mostRounds {
		version, writes := s.mirror.Version(), s.injector.Writes()
		s.play()
		s.pass()
		if quiet++; version != s.mirror.Version() || writes != s.injector.Writes() || s.lagging() {
			quiet = 0
		}
		if s.ended(quiet) {
			return
		}
	}
	_, conditions := s.servers.cluster()
	s.must(fmt.Errorf("it never settles, and says %+v", report.Of(conditions)))
}

func (s *site) ended(quiet int) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	cluster, conditions := s.servers.cluster()
	switch said := report.Of(conditions); {
	case quiet >= settledRounds && cluster == nil:
		if left := s.objects(); len(left) > 0 {
			s.breaks("a cluster that deletes its claims leaves nothing, and not %T %s", left[0], left[0].GetName())
		}
	case quiet >= settledRounds && said.Reason == v1alpha1.ReasonSatisfied:
		s.deleted = false
		s.servers.check()
		s.servers.checkDeclared()
	case quiet >= stalledRounds && said.Stalled:
		if said.Reason != s.flow.stalls[s.injector.Case.Kind] {
			s.must(errors.New("it stalls: " + said.Message))
		}
		s.t.Logf("It stalls with %s: %s", said.Reason, said.Message)
	default:
		return s.broken != nil
	}
	return true
}

// inventory has every object, and how many pods it took.
func (s *site) inventory() string {
	var names []string
	for _, object := range s.objects() {
		name := fmt.Sprintf("%T %s", object, object.GetName())
		if object.GetAnnotations()[v1alpha1.RetiredAnnotation] != "" {
			name += " (retired)"
		}
		names = append(names, name)
	}
	return fmt.Sprintf("%d pods started, and %s", s.starts, strings.Join(names, ", "))
}

// keeps reports whether the volume of a claim is there, and is to stay.
func (s *site) keeps(claim types.UID) bool {
	return slices.ContainsFunc(fault.All[*corev1.PersistentVolumeClaim](s.mirror), func(c *corev1.PersistentVolumeClaim) bool {
		return c.UID == claim && c.DeletionTimestamp == nil && c.Annotations[v1alpha1.RetiredAnnotation] == ""
	})
}

// checkRetention lets a user delete the cluster once its status has seen Retain.
func (s *site) checkRetention(declared *v1alpha1.Storage) {
	cluster, seen := s.servers.cluster()
	for _, claim := range fault.All[*corev1.PersistentVolumeClaim](s.mirror) {
		goesWithIt := slices.ContainsFunc(claim.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == cluster.GetUID() })
		if goesWithIt && seen != nil && declared.WhenDeleted == v1alpha1.RetentionRetain {
			s.breaks("a cluster whose status has seen Retain does not own its claims")
		}
	}
}

// givenUp means that the user has asked for the data to go.
func (s *site) givenUp() bool { return s.deleted && s.flow.deletesClaims }

// mounted is a file of a Secret, as a kubelet would give it to a pod.
func (s *site) mounted(secret, file string) []byte {
	return cmp.Or(fault.One[*corev1.Secret](s.mirror, s.namespace, secret), &corev1.Secret{}).Data[file]
}
