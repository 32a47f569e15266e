package template

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// Only the webhook lets an owner edit a set that stores other claim templates than the owner sends. So a set that loses
// its policy, or Stowage, gets a final recreate, whatever its templateSync was.

// HasStaleTemplates reports whether Kubernetes alone would refuse the last manifest of a set's owner.
func HasStaleTemplates(set *appsv1.StatefulSet) bool {
	_, pending, _ := pending.Templates(set) // An unreadable pending edit is never carried out.
	return pending
}

// AsksMore reports whether a recorded update does more than repeat or withdraw the stored pending edit. Only that takes a policy.
func AsksMore(stored, recorded *appsv1.StatefulSet, edits []pending.Edit) bool {
	return ReshapesAnew(stored, recorded) || (len(edits) > 0 && HasStaleTemplates(recorded))
}

// ReshapesAnew reports whether a recorded update needs a recreate for other templates or fields than the stored pending edit does.
func ReshapesAnew(stored, recorded *appsv1.StatefulSet) bool {
	return statefulset.NeedsRecreate(recorded) && (!sets.New(statefulset.Reshaped(recorded)...).Equal(sets.New(statefulset.Reshaped(stored)...)) ||
		!equality.Semantic.DeepEqual(pending.FieldsOf(recorded), pending.FieldsOf(stored)))
}

// NeedsPolicy says why a set can get no final recreate, or is nil. With nobody to restart its pods, the StatefulSet
// controller would get no further than the first one that lacks a new volume.
func NeedsPolicy(set *appsv1.StatefulSet) *report.Report {
	if !statefulset.RecreateRestarts(set) {
		return nil
	}
	return report.Stall(v1alpha1.ReasonRecreateRefused, "StatefulSet %s is to %s, and edits of its pod template are held back until then. "+
		"Let a VolumePolicy with allow: Restart finish it, or revert the edit.", set.Name, statefulset.PendingChange(set))
}

// FinalRecreate says what a set's final recreate waits for, or is nil if it may begin. The quiet period counts from no
// earlier than the loss of the policy, which may only be on its way to another name or release.
func FinalRecreate(set statefulset.Set, lost, now time.Time, quietPeriod time.Duration) *report.Report {
	if refusal := NeedsPolicy(set.StatefulSet); refusal != nil {
		return refusal
	}
	switch until := statefulset.Unsettled(set); {
	case slices.ContainsFunc(set.Changes, func(change v1alpha1.VolumeChange) bool { return model.Drains(&change) }):
		return RecreatePending(set.Name, "its VolumeChanges have ended")
	case until != "":
		// This may last for good, and hold up an uninstall. A policy that stayed would take the stored templates as declared.
		report := RecreatePending(set.Name, until)
		report.Message += fmt.Sprintf(" To drop the pending edit, delete its VolumePolicy if it has one, and run `kubectl -n %s annotate statefulset %s %s-`. "+
			"Kubernetes then refuses the manifest that has that edit.", set.Namespace, set.Name, v1alpha1.PendingEditAnnotation)
		return report
	case quietPeriod > 0 && min(now.Sub(lost), now.Sub(statefulset.LastActivity(set))) < quietPeriod:
		return RecreatePending(set.Name, fmt.Sprintf("it has been unchanged for %s", quietPeriod))
	}
	return nil
}
