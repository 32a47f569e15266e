package kube

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// This file plays the garbage collector, and that of pods.

// PodCollectorPeriod is how long a deleted pod that has no node may go unnoticed.
const PodCollectorPeriod = 20 * time.Second

// CollectGarbage deletes one generation of dependents. An owner of a kind that the store does not know is taken to exist.
func (c *Cluster) CollectGarbage() {
	objects, collector := c.everything(), c.store.AsCollector()
	gone := func(ref metav1.OwnerReference) bool {
		if i := slices.IndexFunc(objects, func(owner client.Object) bool { return owner.GetUID() == ref.UID }); i >= 0 {
			return awaits(objects[i], metav1.FinalizerDeleteDependents)
		}
		for _, kind := range c.store.Kinds() {
			if kind.Elem().Name() == ref.Kind {
				return true
			}
		}
		return false
	}
	for _, object := range objects {
		switch owners := object.GetOwnerReferences(); {
		case object.GetDeletionTimestamp() != nil || !slices.ContainsFunc(owners, gone):
		case slices.ContainsFunc(owners, func(ref metav1.OwnerReference) bool { return !gone(ref) }):
			collector.Update(object, disowning(gone))
		default:
			if c.Collects != nil {
				c.Collects(object)
			}
			collector.Delete(object)
		}
	}
	for _, owner := range objects {
		switch {
		case awaits(owner, metav1.FinalizerOrphanDependents):
			c.Orphan(owner)
		case awaits(owner, metav1.FinalizerDeleteDependents):
			blocks := func(ref metav1.OwnerReference) bool {
				return ref.UID == owner.GetUID() && ptr.Deref(ref.BlockOwnerDeletion, false)
			}
			if len(c.dependents(blocks)) == 0 {
				collector.Update(owner, without(metav1.FinalizerDeleteDependents))
			}
		}
	}
}

// Orphan frees the dependents of an owner that awaits that, or lets it go if it has none. It reports whether it did the latter.
func (c *Cluster) Orphan(owner client.Object) bool {
	collector, done := c.store.AsCollector(), true
	names := func(ref metav1.OwnerReference) bool { return ref.UID == owner.GetUID() }
	for _, object := range c.dependents(names) {
		if _, isClaim := object.(*corev1.PersistentVolumeClaim); !isClaim || !c.MissesClaims {
			collector.Update(object, disowning(names))
			done = false
		}
	}
	if done {
		collector.Update(owner, without(metav1.FinalizerOrphanDependents))
	}
	return done
}

func (c *Cluster) everything() []client.Object {
	objects := make([]client.Object, 0, 16)
	for _, kind := range c.store.Kinds() {
		objects = append(objects, c.store.List(kind)...)
	}
	return objects
}

func (c *Cluster) dependents(by func(metav1.OwnerReference) bool) []client.Object {
	return slices.DeleteFunc(c.everything(), func(object client.Object) bool { return !slices.ContainsFunc(object.GetOwnerReferences(), by) })
}

func awaits(object client.Object, finalizer string) bool {
	return object.GetDeletionTimestamp() != nil && slices.Contains(object.GetFinalizers(), finalizer)
}

func disowning(drop func(metav1.OwnerReference) bool) func(client.Object) {
	return func(object client.Object) {
		object.SetOwnerReferences(slices.DeleteFunc(slices.Clone(object.GetOwnerReferences()), drop))
	}
}

// CollectPods fails the pods that were deleted before they got a node.
func (c *Cluster) CollectPods() {
	for _, pod := range c.pods() {
		if pod.DeletionTimestamp != nil && pod.Spec.NodeName == "" && !Ended(pod) && c.now().Sub(pod.DeletionTimestamp.Time) >= PodCollectorPeriod {
			EditStatus(c, pod, func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed })
		}
	}
}
