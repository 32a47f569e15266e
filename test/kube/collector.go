package kube

import (
	"reflect"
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

// CollectGarbage deletes one generation of dependents, and goes on with orphaning and foreground deletes.
func (c *Cluster) CollectGarbage() {
	objects, collector := c.everything(), c.store.AsCollector()
	gone := func(ref metav1.OwnerReference) bool { return c.isGone(ref, objects) }
	for _, object := range objects {
		switch {
		case object.GetDeletionTimestamp() != nil || !slices.ContainsFunc(object.GetOwnerReferences(), gone):
		case !c.isGarbage(object, objects):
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

// IsGarbage reports whether an object has owners, and all of them are gone.
func (c *Cluster) IsGarbage(object client.Object) bool { return c.isGarbage(object, c.everything()) }

func (c *Cluster) isGarbage(object client.Object, among []client.Object) bool {
	owners := object.GetOwnerReferences()
	return len(owners) > 0 && !slices.ContainsFunc(owners, func(ref metav1.OwnerReference) bool { return !c.isGone(ref, among) })
}

// isGone takes an owner to exist if the store does not know its kind.
func (c *Cluster) isGone(ref metav1.OwnerReference, among []client.Object) bool {
	if i := slices.IndexFunc(among, func(owner client.Object) bool { return owner.GetUID() == ref.UID }); i >= 0 {
		return awaits(among[i], metav1.FinalizerDeleteDependents)
	}
	return slices.ContainsFunc(c.store.Kinds(), func(kind reflect.Type) bool { return kind.Elem().Name() == ref.Kind })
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
