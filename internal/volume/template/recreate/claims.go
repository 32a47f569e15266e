package recreate

import (
	"context"
	"errors"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// The garbage collector orphans only the dependents that it knows of, and deletes the others if they have no owner left.
// So a claim that the set owns is pinned: its namespace owns it too. The set's retention policy is never touched, as no
// later write of Retain could be told from Stowage's own.

// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get

// Changing an owner reference takes this verb where OwnerReferencesPermissionEnforcement is on. A recreate deletes no claim.
// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=delete

func deletesClaims(set *appsv1.StatefulSet) bool {
	retention := set.Spec.PersistentVolumeClaimRetentionPolicy
	return retention != nil && retention.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType
}

func ownedBy(object metav1.Object, uid types.UID) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == uid })
}

func isNamespace(owner metav1.OwnerReference) bool {
	return owner.APIVersion == "v1" && owner.Kind == "Namespace"
}

func pinned(claim *corev1.PersistentVolumeClaim) bool {
	return metav1.HasAnnotation(claim.ObjectMeta, v1alpha1.RecreatingAnnotation)
}

// needsPin counts a pod's claim as owned, since the StatefulSet controller may be about to see to that.
func (w state) needsPin(claim *corev1.PersistentVolumeClaim) bool {
	old := w.journal.Set
	hasPod := statefulset.Set{Pods: w.pods}.PodOfClaim(claim.Name) != nil
	return statefulset.MakesClaim(old, claim.Name) && (ownedBy(claim, old.UID) || (deletesClaims(old) && hasPod)) &&
		!slices.ContainsFunc(claim.OwnerReferences, isNamespace)
}

// protect edits a claim so that it outlasts the set, and reports whether that is a change.
func (w state) protect(claim *corev1.PersistentVolumeClaim, namespace types.UID) bool {
	pins := w.needsPin(claim)
	if pins {
		claim.OwnerReferences = append(claim.OwnerReferences, metav1.OwnerReference{APIVersion: "v1", Kind: "Namespace", Name: claim.Namespace, UID: namespace})
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, v1alpha1.RecreatingAnnotation, string(w.journal.Set.UID))
	}
	return model.PreventPruning(claim) || pins
}

func (w state) unprotected() []*corev1.PersistentVolumeClaim {
	return w.claimsWhere(func(claim *corev1.PersistentVolumeClaim) bool { return w.protect(claim.DeepCopy(), "") })
}

func (w state) claimsWhere(holds func(*corev1.PersistentVolumeClaim) bool) []*corev1.PersistentVolumeClaim {
	var found []*corev1.PersistentVolumeClaim
	for _, name := range slices.Sorted(maps.Keys(w.claims)) {
		if holds(w.claims[name]) {
			found = append(found, w.claims[name])
		}
	}
	return found
}

// unpin hands a claim to the set that has the name now, if that wants it. The StatefulSet controller would do so only
// for a claim that has a pod.
func (w state) unpin(claim *corev1.PersistentVolumeClaim) {
	old, live := w.journal.Set, w.live
	standing := w.standing()
	delete(claim.Annotations, v1alpha1.RecreatingAnnotation)
	claim.OwnerReferences = slices.DeleteFunc(claim.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return isNamespace(owner) || (owner.UID == old.UID && (!standing || live.UID != old.UID))
	})
	if standing && live.UID != old.UID && deletesClaims(live) && statefulset.MakesClaim(live, claim.Name) && !ownedBy(claim, live.UID) &&
		!slices.ContainsFunc(claim.OwnerReferences, func(owner metav1.OwnerReference) bool {
			return owner.Kind == "Pod" || ptr.Deref(owner.Controller, false)
		}) {
		claim.OwnerReferences = append(claim.OwnerReferences,
			metav1.OwnerReference{APIVersion: "apps/v1", Kind: "StatefulSet", Name: live.Name, UID: live.UID, Controller: new(true)})
	}
}

func (r *Reconciler) protectClaims(ctx context.Context, seen state) error {
	var namespace corev1.Namespace
	if err := r.Cluster.Live.Get(ctx, client.ObjectKey{Name: seen.journal.Set.Namespace}, &namespace); err != nil {
		return err
	}
	return r.patchClaims(ctx, seen.unprotected(), func(claim *corev1.PersistentVolumeClaim) { seen.protect(claim, namespace.UID) })
}

func (r *Reconciler) patchClaims(ctx context.Context, claims []*corev1.PersistentVolumeClaim, edit func(*corev1.PersistentVolumeClaim)) error {
	var errs []error
	for _, claim := range claims {
		errs = append(errs, client.IgnoreNotFound(patch(ctx, r.Client, claim, edit)))
	}
	return errors.Join(errs...)
}
