package swap

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
)

// A claim binds to any Available volume that suits it before one is provisioned. Such a volume is only borrowed until
// the transfer has found it empty, and is handed back if the change ends before that.

// boundByController is on a volume that Kubernetes chose for its claim, and not on one that was made for it.
const boundByController = "pv.kubernetes.io/bound-by-controller"

// Borrowed reports whether a volume, which may be nil, has to be handed back if it is not used.
func Borrowed(volume *corev1.PersistentVolume) bool {
	return volume != nil && metav1.HasAnnotation(volume.ObjectMeta, v1alpha1.BorrowedAnnotation)
}

// stampNew also marks a volume that has to be handed back, should the change end before it is written.
func (s *Swap) stampNew(volume *corev1.PersistentVolume) step.Action {
	action := s.stamp(volume)
	if s.CopyStatus().Inspecting && metav1.HasAnnotation(volume.ObjectMeta, boundByController) {
		metav1.SetMetaDataAnnotation(&action.Object.(*corev1.PersistentVolume).ObjectMeta, v1alpha1.BorrowedAnnotation, "true")
	}
	return action
}

// KeepBorrowed comes before the first write: a volume with a copy of the data must never be Available to others.
func (s *Swap) KeepBorrowed() step.Action {
	for _, m := range s.Moves {
		if s.stamped(m.NewVolume) && Borrowed(m.NewVolume) {
			return step.Patching(m.NewVolume, func(volume *corev1.PersistentVolume) { delete(volume.Annotations, v1alpha1.BorrowedAnnotation) })
		}
	}
	return step.Action{}
}

// handBack returns a borrowed volume without its ever being Released under its own reclaim policy, which would delete it.
func (s *Swap) handBack(m Move) step.Action {
	name, volume := model.NewClaimName(s.Change, m.ClaimMove), m.NewVolume
	if unnoticed := s.unnoticed(m); unnoticed != nil && m.Status.NewVolume == "" {
		return s.noteNewVolume(m, unnoticed.Name)
	} else if unnoticed != nil {
		return s.stampNew(unnoticed)
	}
	if action := unguard(m); action.Due() {
		return action
	}
	switch {
	case !Borrowed(volume):
		return s.spareUnseen(m)
	case !s.stamped(volume) || !pointsAt(volume, name):
		return step.Action{}
	case m.NewClaim != nil && m.NewClaim.DeletionTimestamp == nil && s.ownsNewClaim(m):
		return step.Deleting(m.NewClaim)
	case m.NewClaim == nil && volume.Spec.ClaimRef.UID != "":
		return s.point(volume, name, "")
	case m.NewClaim != nil || volume.Status.Phase != corev1.VolumeAvailable:
		return step.Waiting(s.bindingRecheck())
	}
	action := unstamp(volume, "")
	free := action.Object.(*corev1.PersistentVolume)
	free.Spec.ClaimRef = nil
	delete(free.Annotations, boundByController)
	return action
}

// spareUnseen keeps a volume that nobody has looked into from being deleted, if its own reclaim policy is Retain.
func (s *Swap) spareUnseen(m Move) step.Action {
	said := report.Of(s.Change.Status.Conditions)
	unseen := s.CopyStatus().Inspecting && said.Reason != v1alpha1.ReasonDestinationNotEmpty
	if !unseen || m.Status.HoldsData || !s.stamped(m.NewVolume) ||
		m.NewVolume.Annotations[v1alpha1.ReclaimPolicyAnnotation] != string(corev1.PersistentVolumeReclaimRetain) {
		return step.Action{}
	}
	said.Message += " PV " + m.NewVolume.Name + " is not known to be empty, and is retained."
	return s.Record(s.Change.Status.Step, &said, editMove(m, func(move *v1alpha1.MoveStatus) { move.HoldsData = true }))
}

// unnoticed returns the volume that Kubernetes has chosen for a new claim, if the change ended before it could stamp that.
func (s *Swap) unnoticed(m Move) *corev1.PersistentVolume {
	if !s.CopyStatus().Inspecting || m.NewClaim == nil || !s.ownsNewClaim(m) || m.Status.Volume == "" {
		return nil
	}
	for _, volume := range s.MoveState.Volumes {
		if volume != nil && !s.stamped(volume) && metav1.HasAnnotation(volume.ObjectMeta, boundByController) &&
			s.inNamespace(volume) && volume.Spec.ClaimRef.UID == m.NewClaim.UID && volume.Name == cmp.Or(m.Status.NewVolume, volume.Name) {
			return volume
		}
	}
	return nil
}

// ReadsAllVolumes reports whether a change that has ended may have a volume which its status does not name. Kubernetes
// writes a binding into the volume first, so the claim may not name it either.
func ReadsAllVolumes(change *v1alpha1.VolumeChange) bool {
	status := change.Status
	return (status.Step.Finished() || change.DeletionTimestamp != nil) && status.Copy != nil && status.Copy.Inspecting &&
		slices.ContainsFunc(status.Moves, func(move v1alpha1.MoveStatus) bool { return move.NewVolume == "" })
}
