// Package model owns what every decision reads from claims, pods, StorageClasses, policies and changes. It knows no kind of target.
//
// Like all the packages that decide, it is pure: it takes what was observed, the time included, and never changes its input,
// which may be shared with a cache.
package model

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
)

func Larger(a, b resource.Quantity) resource.Quantity {
	if a.Cmp(b) < 0 {
		return b
	}
	return a
}

func Smaller(a, b resource.Quantity) resource.Quantity {
	if a.Cmp(b) > 0 {
		return b
	}
	return a
}

func IsBlock(claim *corev1.PersistentVolumeClaim) bool {
	return ptr.Deref(claim.Spec.VolumeMode, "") == corev1.PersistentVolumeBlock
}

// PresentSize is what a claim has asked for and been given.
func PresentSize(claim *corev1.PersistentVolumeClaim) resource.Quantity {
	return Smaller(*claim.Spec.Resources.Requests.Storage(), *claim.Status.Capacity.Storage())
}

// ClaimProtection keeps a deleted claim for as long as a pod has it.
const ClaimProtection = "kubernetes.io/pvc-protection"

// SelectedNode is where the scheduler has a claim's volume made.
const SelectedNode = "volume.kubernetes.io/selected-node"

// BindingAnnotations describe a claim's volume, and so do not carry over to another.
var BindingAnnotations = []string{
	"pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller", "pv.kubernetes.io/migrated-to",
	"volume.kubernetes.io/storage-provisioner", corev1.BetaStorageClassAnnotation, "volume.beta.kubernetes.io/storage-provisioner",
	"volume.kubernetes.io/storage-resizer", SelectedNode,
	v1alpha1.RequestedAnnotation, v1alpha1.NudgeAnnotation, v1alpha1.RestoredAnnotation, v1alpha1.RolledBackAnnotation, v1alpha1.LeaveAnnotation,
	v1alpha1.PendingEditAnnotation,
}

// LastResized is when a claim's volume was last grown or modified, by anyone. Kubernetes records that only as a write to
// the claim's status. The controller manager's writes are those of binding.
func LastResized(claim *corev1.PersistentVolumeClaim) time.Time {
	var last time.Time
	for _, write := range claim.ManagedFields {
		if write.Time != nil && write.Time.After(last) && write.Subresource == "status" && write.Manager != "kube-controller-manager" {
			last = write.Time.Time
		}
	}
	return last
}

// Declaration is the same text for every spelling of a size.
func Declaration(size resource.Quantity, class *string) string {
	return resource.NewQuantity(size.Value(), resource.BinarySI).String() + "/" + ptr.Deref(class, "")
}

// SizeRequest is a claim and the size to ask it for.
type SizeRequest struct {
	Claim *corev1.PersistentVolumeClaim
	Size  resource.Quantity
}

// Extra is what a quota charges for the request.
func (r SizeRequest) Extra() resource.Quantity {
	extra := r.Size.DeepCopy()
	extra.Sub(Charged(r.Claim))
	return Larger(extra, resource.Quantity{})
}

// argoOptions keep Argo CD from pruning an object, and from calling its Application out of sync for that.
var argoOptions = map[string]string{
	"argocd.argoproj.io/sync-options":    "Prune=false",
	"argocd.argoproj.io/compare-options": "IgnoreExtraneous",
}

// PreventPruning annotates a claim that Argo CD may track by its label, and reports whether that is a change. Argo CD
// otherwise spares such a claim only while a StatefulSet exists that has its template.
func PreventPruning(claim *corev1.PersistentVolumeClaim) bool {
	tracked, changed := false, false
	for key := range claim.Labels {
		tracked = tracked || strings.HasSuffix(key, "/instance")
	}
	for key, option := range argoOptions {
		options := claim.Annotations[key]
		if tracked && !slices.ContainsFunc(strings.Split(options, ","), func(has string) bool { return strings.TrimSpace(has) == option }) {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, key, strings.TrimPrefix(options+","+option, ","))
			changed = true
		}
	}
	return changed
}
