package controller

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/workload"
	"stowage.dev/stowage/test/kube"
	"stowage.dev/stowage/test/must"
)

const name = "vault"

// site is one VaultService in a namespace of its own.
type site struct {
	*testing.T
	client.Client
	namespace string
	// root has the pods' folders.
	root string
	etcd *etcdServer
	kube *kube.Cluster
	pods map[string]*pod
	// stopped are the pods that have been deleted, in order.
	stopped []string

	agentImage string
	// refuse may fail a write of the operator's. writes are those that it made.
	refuse func(object client.Object) error
	writes []string
	// said is all that the operator, the agents and the Vaults have told anyone.
	said transcript
}

func newSite(t *testing.T, spec v1alpha1.VaultServiceSpec) *site {
	t.Parallel()
	return addSite(t, spec)
}

func addSite(t *testing.T, spec v1alpha1.VaultServiceSpec) *site {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	s := &site{T: t, pods: map[string]*pod{}, agentImage: "stowage:1"}
	must.Succeed(s, admin.Create(t.Context(), namespace))
	s.namespace, s.Client = namespace.Name, client.NewNamespacedClient(admin, namespace.Name)
	s.startKubernetes()
	s.etcd = s.newEtcd()
	s.root = s.folder()
	t.Cleanup(func() {
		for _, p := range s.pods {
			p.stop()
		}
		s.etcd.stop()
		must.Succeed(s, os.RemoveAll(s.root))
		if lines := strings.Split(s.said.String(), "\n"); t.Failed() {
			t.Log(strings.Join(lines[max(len(lines)-150, 0):], "\n"))
		}
	})
	must.Succeed(s, s.Create(t.Context(), &v1alpha1.VaultService{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}))
	return s
}

// stage is a part of a test that builds on those before it.
func (s *site) stage(name string, do func()) {
	s.Helper()
	s.Log(time.Now().Format(time.TimeOnly), name)
	if do(); s.Failed() {
		s.FailNow()
	}
}

type objectPointer[T any] interface {
	*T
	client.Object
}

// find returns nil for an object that does not exist.
func find[T any, P objectPointer[T]](s *site, name string) P {
	s.Helper()
	object := P(new(T))
	if err := s.Get(s.Context(), client.ObjectKey{Name: name}, object); err != nil {
		must.Succeed(s, client.IgnoreNotFound(err))
		return nil
	}
	return object
}

func (s *site) vault() *v1alpha1.VaultService { return find[v1alpha1.VaultService](s, name) }

func (s *site) edit(change func(*v1alpha1.VaultServiceSpec)) {
	s.Helper()
	vault := s.vault()
	change(&vault.Spec)
	must.Succeed(s, s.Update(s.Context(), vault))
}

func (s *site) putSecret(name string, data map[string][]byte) {
	s.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data}
	if find[corev1.Secret](s, name) == nil {
		must.Succeed(s, s.Create(s.Context(), secret))
	} else {
		must.Succeed(s, s.Update(s.Context(), secret))
	}
}

// uncached stands in for the cache, of which a pass only reads.
type uncached struct{ cache.Cache }

func (uncached) Get(ctx context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	return admin.Get(ctx, key, object)
}

func (uncached) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	return admin.List(ctx, list, options...)
}

// pass has a new operator each time, so every test also shows that one may die between any two passes.
func (s *site) pass() {
	s.Helper()
	s.playEtcd()
	s.playKubernetes()
	recorder := events.NewFakeRecorder(100)
	reconciler := Kind.Reconciler(workload.Operator{Client: s.watched(), Owned: uncached{}, Live: admin, Events: recorder, AgentImage: s.agentImage})
	ctx := ctrl.LoggerInto(s.Context(), funcr.New(func(_, line string) { fmt.Fprintln(&s.said, line) }, funcr.Options{}))
	if _, err := reconciler.Reconcile(ctx, ctrl.Request{NamespacedName: client.ObjectKey{Namespace: s.namespace, Name: name}}); err != nil {
		fmt.Fprintln(&s.said, err)
	}
	close(recorder.Events)
	for event := range recorder.Events {
		fmt.Fprintln(&s.said, event)
	}
	if message := report.Of(s.vault().Status.Conditions).Message; !strings.Contains(s.said.String(), message) {
		fmt.Fprintln(&s.said, message)
	}
}

func (s *site) watched() client.Client {
	write := func(object client.Object, dry bool, do func() error) error {
		if dry {
			return do()
		}
		if s.refuse != nil {
			if err := s.refuse(object); err != nil {
				return err
			}
		}
		s.writes = append(s.writes, fmt.Sprintf("%T %s", object, object.GetName()))
		return do()
	}
	return interceptor.NewClient(admin, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.CreateOption) error {
			return write(object, len(options) > 0, func() error { return c.Create(ctx, object, options...) })
		},
		Update: func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.UpdateOption) error {
			return write(object, len(options) > 0, func() error { return c.Update(ctx, object, options...) })
		},
		Patch: func(ctx context.Context, c client.WithWatch, object client.Object, patch client.Patch, options ...client.PatchOption) error {
			return write(object, false, func() error { return c.Patch(ctx, object, patch, options...) })
		},
		SubResourceUpdate: func(ctx context.Context, c client.Client, part string, object client.Object, options ...client.SubResourceUpdateOption) error {
			return write(object, false, func() error { return c.SubResource(part).Update(ctx, object, options...) })
		},
	})
}

// until makes passes until a check passes.
func (s *site) until(check func() error) {
	s.Helper()
	must.Eventually(s, func() error {
		s.pass()
		return check()
	})
}

func (s *site) await(reason string, words ...string) {
	s.Helper()
	s.until(func() error { return s.says(reason, words...) })
}

func (s *site) says(reason string, words ...string) error {
	said := report.Of(s.vault().Status.Conditions)
	if said.Reason != reason || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(said.Message, word) }) {
		return fmt.Errorf("the status is %+v, want %s with %q", said, reason, words)
	}
	return nil
}

func (s *site) awaitReady() {
	s.Helper()
	s.await(v1alpha1.ReasonSatisfied)
}

// settle makes more passes than any step takes to be decided.
func (s *site) settle() {
	for range 5 {
		s.pass()
	}
}

// wantStopped also starts the list anew.
func (s *site) wantStopped(pods ...string) {
	s.Helper()
	if !slices.Equal(s.stopped, pods) {
		s.Fatalf("The pods stopped are %v, want %v.", s.stopped, pods)
	}
	s.stopped = nil
}
