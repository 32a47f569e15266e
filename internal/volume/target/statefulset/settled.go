package statefulset

import (
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
)

// Unsettled names what has to hold before a set can be recreated safely, or is empty if nothing is left. The garbage
// collector orphans only the dependents that it knows of, and deletes the others.
func Unsettled(set Set) string {
	if len(set.Finalizers) > 0 {
		return "it has no finalizers (" + report.Clip(strings.Join(set.Finalizers, ", "), report.MaxQuote) + ")"
	}
	reverting := set.Reverting() && set.Status.ObservedGeneration >= set.Generation
	if (set.rolling() && !reverting) || len(set.Pods) != set.Replicas() {
		return "its rollout has finished"
	}
	// A new set would take its pods' revision to be the updated one, and so end a partitioned rollout. Under OnDelete
	// the status never catches up, and the pods alone tell.
	onDelete := set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType
	if !reverting && !onDelete && set.Status.CurrentRevision != set.Status.UpdateRevision {
		return "all its pods are at one revision"
	}
	for _, ordinal := range set.podOrdinals() {
		pod := set.Pods[ordinal]
		if settled := (model.IsReady(pod) && set.upToDate(pod)) || (reverting && pod.DeletionTimestamp == nil); !settled || !metav1.IsControlledBy(pod, set) {
			return "pod " + pod.Name + " is Ready, up to date and owned by it"
		}
	}
	for _, claim := range set.Claims {
		if claim.DeletionTimestamp != nil || slices.ContainsFunc(claim.OwnerReferences, set.isPassingOwner) {
			return "its PVCs' owner references have settled"
		}
	}
	return ""
}

// isPassingOwner recognises an earlier set of the same name, and a pod that a scale-down is about to delete.
func (s Set) isPassingOwner(owner metav1.OwnerReference) bool {
	return owner.Kind == "Pod" || (owner.Kind == "StatefulSet" && owner.Name == s.Name && owner.UID != s.UID)
}

// LastActivity is the latest write to the set, or change among its pods and claims, that they show.
func LastActivity(set Set) time.Time {
	times := []time.Time{set.CreationTimestamp.Time}
	for _, write := range set.ManagedFields {
		if write.Time != nil && write.Subresource != "status" {
			times = append(times, write.Time.Time)
		}
	}
	for _, pod := range set.Pods {
		since, _ := model.ReadySince(pod)
		times = append(times, pod.CreationTimestamp.Time, since)
	}
	for _, claim := range set.Claims {
		times = append(times, claim.CreationTimestamp.Time)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}
