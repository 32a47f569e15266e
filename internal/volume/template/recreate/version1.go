package recreate

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/volume/model"
)

// retainingVersion is that of a journal whose writer set the claim retention to Retain along with the mark.
const retainingVersion = 1

func retains(set *appsv1.StatefulSet) bool {
	retain := appsv1.RetainPersistentVolumeClaimRetentionPolicyType
	return equality.Semantic.DeepEqual(set.Spec.PersistentVolumeClaimRetentionPolicy,
		&appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenDeleted: retain, WhenScaled: retain})
}

func (r *Reconciler) restoreRetention(ctx context.Context, set, old *appsv1.StatefulSet) error {
	switch {
	case !retains(set) || retains(old):
		return nil
	case mayWantRetain(set, old):
		r.Events.Eventf(set, nil, corev1.EventTypeWarning, "RetentionKept", "Recreate",
			"The StatefulSet was edited while Stowage had set its persistentVolumeClaimRetentionPolicy to Retain, and keeps that value. If it should delete its PVCs, apply its manifest again.")
		return nil
	}
	return patch(ctx, r.Client, set, func(set *appsv1.StatefulSet) {
		set.Spec.PersistentVolumeClaimRetentionPolicy = old.Spec.PersistentVolumeClaimRetentionPolicy
	})
}

// mayWantRetain reports whether someone has written the marked set. A write of Retain over the mark's Retain cannot
// be told from any other, and putting Delete back over it would lose the claims.
func mayWantRetain(set, old *appsv1.StatefulSet) bool {
	return slices.ContainsFunc(set.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		if entry.Manager == model.FieldManager || entry.Subresource != "" {
			return false
		}
		i := sameOwner(old.ManagedFields, entry)
		shares := deletesClaims(old) && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), `"f:whenDeleted"`)
		return i < 0 || old.ManagedFields[i].Time.Before(entry.Time) || shares
	})
}
