package integration

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

var orphaning = client.PropagationPolicy(metav1.DeletePropagationOrphan)

// scene is one test in a namespace of its own.
type scene struct {
	*testing.T
	namespace string
}

// newScene also makes the test parallel.
func newScene(t *testing.T) scene {
	t.Helper()
	t.Parallel()
	s := scene{T: t}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	must.Succeed(s, errors.Join(dependOnChart(), admin.Create(t.Context(), namespace)))
	s.namespace = namespace.Name
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("The manager's writes: %+v\nIts errors:\n%s", managerTraffic.writesIn(s.namespace), managerLog.about(s.namespace))
		}
	})
	return s
}

func (s scene) create(object client.Object) {
	s.Helper()
	object.SetNamespace(s.namespace)
	must.Succeed(s, admin.Create(s.Context(), object))
}

type objectPointer[T any] interface {
	*T
	client.Object
}

// find returns nil for an object that does not exist.
func find[T any, P objectPointer[T]](s scene, name string) P {
	s.Helper()
	object := P(new(T))
	err := admin.Get(s.Context(), client.ObjectKey{Namespace: s.namespace, Name: name}, object)
	if apierrors.IsNotFound(err) {
		return nil
	}
	must.Succeed(s, err)
	return object
}

func get[T any, P objectPointer[T]](s scene, name string) P {
	s.Helper()
	object := find[T, P](s, name)
	if object == nil {
		s.Fatalf("There is no %T named %s.", object, name)
	}
	return object
}

func (s scene) set() *appsv1.StatefulSet { return get[appsv1.StatefulSet](s, db) }

// policy is db's own, or else the one that it has inherited, if it has yet.
func (s scene) policy() *v1alpha1.VolumePolicy {
	return cmp.Or(find[v1alpha1.VolumePolicy](s, db), find[v1alpha1.VolumePolicy](s, inherited), &v1alpha1.VolumePolicy{})
}

func (s scene) pod() *corev1.Pod { return get[corev1.Pod](s, "db-0") }

func (s scene) claim(name string) *corev1.PersistentVolumeClaim {
	return get[corev1.PersistentVolumeClaim](s, name)
}

func list[L client.ObjectList](s scene, into L) L {
	s.Helper()
	must.Succeed(s, admin.List(s.Context(), into, client.InNamespace(s.namespace)))
	return into
}

func (s scene) pods() []corev1.Pod { return list(s, &corev1.PodList{}).Items }

func (s scene) claims() []corev1.PersistentVolumeClaim {
	return list(s, &corev1.PersistentVolumeClaimList{}).Items
}

func (s scene) changes() []v1alpha1.VolumeChange { return list(s, &v1alpha1.VolumeChangeList{}).Items }

// edit patches an object with what a function changes in it, as kubectl edit does.
func edit[T client.Object](s scene, user client.Client, object T, change func(T), options ...client.PatchOption) error {
	base := client.MergeFrom(object.DeepCopyObject().(T))
	change(object)
	return user.Patch(s.Context(), object, base, options...)
}

func editStatus[T client.Object](s scene, object T, change func(T)) {
	s.Helper()
	base := client.MergeFrom(object.DeepCopyObject().(T))
	change(object)
	must.Succeed(s, admin.Status().Patch(s.Context(), object, base))
}

func (s scene) editSet(change func(*appsv1.StatefulSet)) *appsv1.StatefulSet {
	s.Helper()
	set := s.set()
	must.Succeed(s, edit(s, admin, set, change))
	return set
}

func (s scene) replacePolicy(b *policyBuilder) {
	s.Helper()
	must.Succeed(s, edit(s, admin, s.policy(), func(policy *v1alpha1.VolumePolicy) { policy.Spec = b.Build().Spec }))
}

// owner is the field manager that applies a set's manifest.
const owner = "helm"

// apply sends a manifest by server-side apply, as Helm 4 does, and never forces a conflict.
func (s scene) apply(b *setBuilder, options ...client.PatchOption) (stored *appsv1.StatefulSet, warnings []string, err error) {
	s.Helper()
	set := b.Build()
	set.Namespace = s.namespace
	manifest, err := json.Marshal(set)
	must.Succeed(s, err)
	ctx := context.WithValue(s.Context(), warningCatcher{}, &warnings)
	err = admin.Patch(ctx, set, client.RawPatch(types.ApplyPatchType, manifest), append(options, client.FieldOwner(owner))...)
	return set, warnings, err
}

func (s scene) mustApply(b *setBuilder, options ...client.PatchOption) *appsv1.StatefulSet {
	s.Helper()
	set, _, err := s.apply(b, options...)
	must.Succeed(s, err)
	return set
}

// start runs a set and puts it under a policy. It returns once the manager has seen that policy.
func (s scene) start(set *setBuilder, policy *policyBuilder) {
	s.Helper()
	s.run(set)
	s.addPolicy(policy)
}

func (s scene) addPolicy(b *policyBuilder) {
	s.Helper()
	policy := b.Build()
	s.create(policy)
	must.Await(s, "the policy's first status", func() (bool, any) {
		status := get[v1alpha1.VolumePolicy](s, policy.Name).Status
		return status.ObservedGeneration > 0, status
	})
}

// awaitCondition waits until the policy, as it is now, gives a condition this reason and a message with these words.
func (s scene) awaitCondition(name, reason string, words ...string) *v1alpha1.VolumePolicy {
	s.Helper()
	var policy *v1alpha1.VolumePolicy
	must.Await(s, fmt.Sprintf("condition %s to say %s %q", name, reason, words), func() (bool, any) {
		policy = s.policy()
		c := meta.FindStatusCondition(policy.Status.Conditions, name)
		return c != nil && c.ObservedGeneration == policy.Generation && c.Reason == reason && containsAll(c.Message, words...), policy.Status
	})
	return policy
}

// awaitStall also waits for the words, which only a Stalled condition that is true has.
func (s scene) awaitStall(reason, word string, more ...string) *v1alpha1.VolumePolicy {
	s.Helper()
	return s.awaitCondition(v1alpha1.ConditionStalled, reason, append(more, word)...)
}

// ready reports whether the policy is Ready with this size declared for volume data. The size tells a fresh Ready from
// one that is older than an edit of the set.
func (s scene) ready(size string) (bool, any) {
	policy := s.policy()
	status := policy.Status
	stale := slices.ContainsFunc(status.Claims, func(row v1alpha1.ClaimStatus) bool {
		return row.Volume == "data" && row.Declared.String() != size
	})
	return !stale && status.ObservedGeneration == policy.Generation && meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady), status
}

func (s scene) awaitReady(size string) {
	s.Helper()
	must.Await(s, "the policy to be Ready at "+size, func() (bool, any) { return s.ready(size) })
}

func (s scene) awaitRequest(claim, size string) {
	s.Helper()
	must.Await(s, "claim "+claim+" to ask for "+size, func() (bool, any) { return asksFor(s.claim(claim), size), s.policy().Status })
}

func (s scene) awaitStep(name string, step v1alpha1.Step) *v1alpha1.VolumeChange {
	s.Helper()
	var change *v1alpha1.VolumeChange
	must.Await(s, fmt.Sprintf("change %s to reach %s", name, step), func() (bool, any) {
		change = find[v1alpha1.VolumeChange](s, name)
		return change != nil && change.Status.Step == step, change
	})
	return change
}

func (s scene) awaitEvent(kind, reason string) {
	s.Helper()
	must.Await(s, "event "+reason+" about a "+kind, func() (bool, any) {
		events := list(s, &eventsv1.EventList{}).Items
		return slices.ContainsFunc(events, func(e eventsv1.Event) bool { return e.Regarding.Kind == kind && e.Reason == reason }), events
	})
}

// poke gives the manager a meaningless event.
func (s scene) poke(object client.Object) {
	s.Helper()
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {"example.com/stirred": %q}}}`, object.GetResourceVersion())
	must.Succeed(s, admin.Patch(s.Context(), object, client.RawPatch(types.MergePatchType, patch)))
}

// stir pokes an object, and waits until the manager has gone over the policy.
func (s scene) stir(object client.Object) {
	s.Helper()
	before := managerLog.reconciles(s.namespace)
	s.poke(object)
	must.Await(s, "a reconcile that sets no timer", func() (bool, any) { return managerLog.reconciles(s.namespace) > before, s.policy().Status })
}

// freezeManager holds up the manager's requests in this namespace, as if it were down.
func (s scene) freezeManager() (thaw func()) { return s.freezeManagerAfter(nil) }

func (s scene) freezeManagerAfter(last func(call) bool) (thaw func()) {
	thaw = managerTraffic.addGate(s.namespace, last)
	s.Cleanup(thaw)
	return thaw
}

// wantNoWritesTo fails if the manager has tried, other than by a dry run, to write these resources or their subresources.
func (s scene) wantNoWritesTo(resources ...string) {
	s.Helper()
	for _, write := range managerTraffic.writesIn(s.namespace) {
		if resource, _, _ := strings.Cut(write.resource, "/"); !write.dryRun && slices.Contains(resources, resource) {
			s.Errorf("The manager made the write %+v.", write)
		}
	}
}

func (s scene) wantWorkloadUntouched() {
	s.Helper()
	s.wantNoWritesTo("statefulsets", "pods", "persistentvolumeclaims")
}

// wantForbidden wants a 403 with these words. Some operators delete a set on a 422, and Flux on "is immutable".
func (s scene) wantForbidden(err error, words ...string) {
	s.Helper()
	var refusal *apierrors.StatusError
	if !errors.As(err, &refusal) || refusal.Status().Code != http.StatusForbidden || !apierrors.IsForbidden(err) {
		s.Fatalf("Got %#v, want a 403.", err)
	}
	if !containsAll(err.Error(), words...) || strings.Contains(err.Error(), "is immutable") {
		s.Errorf("Got %q, want %q and never \"is immutable\".", err, words)
	}
}
