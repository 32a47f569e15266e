package model

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
)

// Expiry is when a policy releases a kept claim, if it ever does.
func Expiry(policy *v1alpha1.VolumePolicy, kept *corev1.PersistentVolumeClaim) (time.Time, bool) {
	period, err := time.ParseDuration(policy.Spec.KeepReplaced) // Forever is no duration.
	audit := AuditOf(kept)
	// Nobody chose an inherited period for a volume that another policy kept, maybe for ever.
	foreign := Inherited(policy) && kept.CreationTimestamp.Before(&policy.CreationTimestamp)
	return kept.CreationTimestamp.Add(period), err == nil && !foreign && (audit == "" || audit == v1alpha1.AuditPassed) && MayMove(policy, KeptVolume(kept)) && !AsksFor(policy, kept)
}

// AsksFor reports whether a policy wants a rollback to a kept claim.
func AsksFor(policy *v1alpha1.VolumePolicy, kept *corev1.PersistentVolumeClaim) bool {
	return slices.ContainsFunc(policy.Spec.Rollback, func(r v1alpha1.Rollback) bool { return r.To == kept.Name && r.LeaveLaterWritesBehind })
}

// KeptVolume names the template of the claim whose replaced volume a claim keeps.
func KeptVolume(kept *corev1.PersistentVolumeClaim) string {
	stem, _, _ := SplitNumber(kept.Annotations[v1alpha1.ReplacedAnnotation])
	return cmp.Or(kept.Annotations[v1alpha1.ReplacedVolumeAnnotation], strings.TrimSuffix(stem, "-"+kept.Annotations[v1alpha1.ReplacedInAnnotation]))
}

// KeptIn names the set whose replaced volume a claim keeps, if it keeps one. The name has to agree with the annotations,
// since a clone of a kept claim has them too, and must never expire.
func KeptIn(claim *corev1.PersistentVolumeClaim) string {
	stem := claim.Name[:max(strings.LastIndexByte(claim.Name, '-'), 0)]
	if stem != KeptClaimStem(claim.Annotations[v1alpha1.ReplacedAnnotation]) {
		return ""
	}
	return claim.Annotations[v1alpha1.ReplacedInAnnotation]
}
