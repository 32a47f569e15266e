package cluster

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

// workload is what a user does alike with a ValkeyCluster, an EtcdCluster and a VaultService.
type workload[T any, P Object[T], Spec any] struct {
	*Namespace
	name  string
	parts func(P) (*Spec, []metav1.Condition)
}

// Declare creates it, and waits for nothing.
func (w workload[T, P, Spec]) Declare(spec Spec) {
	w.T.Helper()
	object := P(new(T))
	object.SetName(w.name)
	declared, _ := w.parts(object)
	*declared = spec
	w.Add(object)
}

// Object reads it.
func (w workload[T, P, Spec]) Object() P {
	w.T.Helper()
	return Get[T, P](w.Namespace, w.name)
}

// TryEdit changes the spec, and waits for nothing.
func (w workload[T, P, Spec]) TryEdit(edit func(*Spec)) error {
	object := w.Object()
	base := client.MergeFrom(object.DeepCopyObject().(P))
	spec, _ := w.parts(object)
	edit(spec)
	return w.Patch(w.T.Context(), object, base)
}

// Edit is TryEdit for an edit that has to be accepted.
func (w workload[T, P, Spec]) Edit(edit func(*Spec)) {
	w.T.Helper()
	must.Succeed(w.T, w.TryEdit(edit))
}

// CheckState requires that a condition is current, and has a reason and some words in its message.
func (w workload[T, P, Spec]) CheckState(condition, reason string, words ...string) error {
	object, err := Find[T, P](w.Namespace, w.name)
	if err != nil {
		return err
	}
	_, conditions := w.parts(object)
	return checkAmong(object, conditions, condition, reason, words...)
}

// CheckSatisfied requires that it is said to be Ready.
func (w workload[T, P, Spec]) CheckSatisfied() error {
	return w.CheckState(v1alpha1.ConditionReady, v1alpha1.ReasonSatisfied)
}

// AwaitStall waits until it is stalled for a reason, with some words in the message.
func (w workload[T, P, Spec]) AwaitStall(reason string, words ...string) {
	w.T.Helper()
	Eventually(w.T, func() error { return w.CheckState(v1alpha1.ConditionStalled, reason, words...) })
}
