package need

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
)

func chooseAttributes(n *Need) {
	class, status := n.Volume.AttributesClass, n.Claim.Status
	if class == nil || (ptr.Equal(class, status.CurrentVolumeAttributesClassName) && ptr.Equal(class, n.Claim.Spec.VolumeAttributesClassName)) {
		return
	}
	n.Report = report.Progressing("PVC %s is getting VolumeAttributesClass %s.", n.Claim.Name, *class)
	n.Modifying = ptr.Equal(class, n.Claim.Spec.VolumeAttributesClassName)
	n.Modify = !n.Modifying
	progress := ptr.Deref(status.ModifyVolumeStatus, corev1.ModifyVolumeStatus{})
	// The resizer names no target, or an earlier one, while it waits for a class to exist.
	missing := progress.Status == corev1.PersistentVolumeClaimModifyVolumePending
	if n.Modify || (!missing && progress.TargetVolumeAttributesClassName != *class) {
		return
	}
	failed := model.ClaimCondition(n.Claim, corev1.PersistentVolumeClaimVolumeModifyVolumeError)
	switch {
	case missing:
		n.Report = report.Stall(v1alpha1.ReasonClassNotFound,
			"PVC %s waits for VolumeAttributesClass %s, which its driver cannot find. Create it, or declare another.", n.Claim.Name, *class)
	case failed != nil:
		n.Report = report.Stall(v1alpha1.ReasonModificationFailed, "PVC %s did not get VolumeAttributesClass %s: %s. "+
			"Declare another volumeAttributesClassName, whose parameters the driver accepts.",
			n.Claim.Name, *class, report.Clip(failed.Message, report.MaxQuote))
	}
}
