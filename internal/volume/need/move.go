package need

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
)

// mustMove reports whether only another volume can give a claim what is declared.
func (a *Assessment) mustMove(n Need) bool {
	name := model.ClassName(n.Claim)
	fixed := name == "" || (a.classes.Has(name) && !a.classes.Expands(n.Claim))
	return ptr.Deref(n.Volume.Class, name) != name || n.changesModes() || a.shrinks(n) || (n.Stage == model.Unasked && fixed && a.Allows(v1alpha1.AllowMove, n.Volume.Name))
}

func (n Need) changesModes() bool {
	follows := n.Volume.NewModes || metav1.HasAnnotation(n.Claim.ObjectMeta, v1alpha1.FollowsModesAnnotation)
	return follows && n.Volume.AccessModes != nil && !model.SameModes(n.Volume.AccessModes, n.Claim.Spec.AccessModes)
}

// shrinks compares with the request too, since provisioners round a volume up.
func (a *Assessment) shrinks(n Need) bool {
	return a.exact(n.Volume) && n.Claim.Spec.Resources.Requests.Storage().Cmp(n.Volume.Size) > 0 &&
		n.Claim.Status.Capacity.Storage().Cmp(n.Volume.Size) > 0
}

func (a *Assessment) exact(volume model.Volume) bool {
	return a.Allows(v1alpha1.AllowShrink, volume.Name) && volume.Exact
}

func (a *Assessment) chooseMove(n *Need) {
	own := model.ClassName(n.Claim)
	move := v1alpha1.ClaimMove{
		Volume: n.Volume.Name, Name: n.Claim.Name, UID: n.Claim.UID, Size: n.Volume.Size, StorageClassName: ptr.Deref(n.Volume.Class, own),
		VolumeAttributesClassName: n.AttributesAfterMove(),
	}
	if !a.exact(n.Volume) || model.IsBlock(n.Claim) {
		move.Size = model.Larger(move.Size, *n.Claim.Status.Capacity.Storage())
	}
	if n.changesModes() {
		move.AccessModes = n.Volume.AccessModes
	}
	switch {
	case !a.Allows(v1alpha1.AllowMove, n.Volume.Name) && n.changesModes():
		n.Report = report.Stall(v1alpha1.ReasonMoveNotAllowed,
			"PVC %s has the accessModes %s, but %s are declared. That takes a copy of its data and a restart. %s, or declare the PVC's present accessModes again.",
			n.Claim.Name, n.Claim.Spec.AccessModes, move.AccessModes, Sentence(a.Remedy(v1alpha1.AllowMove, n.Volume.Name)))
	case !a.Allows(v1alpha1.AllowMove, n.Volume.Name):
		n.Report = report.Stall(v1alpha1.ReasonMoveNotAllowed,
			"PVC %s has StorageClass %q, but %q is declared. That takes a copy of its data and a restart. "+
				"%s, or declare the PVC's present StorageClass again.", n.Claim.Name, own, move.StorageClassName, Sentence(a.Remedy(v1alpha1.AllowMove, n.Volume.Name)))
	case a.mustMove(*n) && n.Claim.Annotations[v1alpha1.RolledBackAnnotation] == model.Declaration(n.Declared, n.Volume.Class):
		n.Report = report.Stall(v1alpha1.ReasonRolledBack,
			"PVC %s was rolled back, so it is not moved again to match what is declared. Declare what it has now, "+
				"or remove its annotation %s to repeat the move.", n.Claim.Name, v1alpha1.RolledBackAnnotation)
	case model.IsBlock(n.Claim) && a.shrinks(*n):
		n.Report = report.Stall(v1alpha1.ReasonBlockVolume, "PVC %s is a block device, which cannot shrink, as only its application knows where its data is. "+
			"Declare a size of at least %s.", n.Claim.Name, n.Claim.Spec.Resources.Requests.Storage())
	case move.StorageClassName != "" && !a.classes.Has(move.StorageClassName):
		n.Report = report.Stall(v1alpha1.ReasonClassNotFound,
			"PVC %s is to move to StorageClass %s, which does not exist. Create the StorageClass, or declare another.", n.Claim.Name, move.StorageClassName)
	default:
		if n.Report = a.classes.SharedDirectory(move.StorageClassName, n.Claim); n.Report == nil {
			n.moveTo(move)
		}
	}
}

// AttributesAfterMove drops a claim's own attributes class on the way to another storage class, as it belongs to one driver.
func (n Need) AttributesAfterMove() string {
	if own := model.ClassName(n.Claim); n.Volume.AttributesClass == nil && ptr.Deref(n.Volume.Class, own) == own {
		return ptr.Deref(n.Claim.Status.CurrentVolumeAttributesClassName, "")
	}
	return ptr.Deref(n.Volume.AttributesClass, "")
}

func (n *Need) moveTo(move v1alpha1.ClaimMove) {
	if n.Idle {
		n.Report = report.Progressing("PVC %s moves to its new volume once a pod uses it.", n.Claim.Name)
		return
	}
	n.Way, n.Move = v1alpha1.ExpansionOffline, &move
}

// rollbackFor returns the kept claim that the policy wants a claim to go back to, if there is one.
func (a *Assessment) rollbackFor(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	if len(a.Policy.Spec.Rollback) == 0 {
		return nil // Spares each claim a walk through all the kept ones.
	}
	for _, kept := range a.Target.Kept {
		if kept.Annotations[v1alpha1.ReplacedAnnotation] == claim.Name && kept.DeletionTimestamp == nil &&
			kept.Status.Phase == corev1.ClaimBound && model.MayMove(a.Policy, model.KeptVolume(kept)) && model.AsksFor(a.Policy, kept) {
			return kept
		}
	}
	return nil
}

func (a *Assessment) chooseRollback(n *Need, kept *corev1.PersistentVolumeClaim) {
	n.moveTo(v1alpha1.ClaimMove{
		Volume: n.Volume.Name, Name: n.Claim.Name, UID: n.Claim.UID, Size: *kept.Spec.Resources.Requests.Storage(),
		StorageClassName: model.ClassName(kept), Restore: &v1alpha1.PinnedClaim{Name: kept.Name, UID: kept.UID},
	})
}
