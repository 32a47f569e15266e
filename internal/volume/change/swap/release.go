package swap

import (
	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
)

// This file serves `kubectl stowage release` while the operator is down.

// MakeStartable returns the next write after which each claim's name leads to a whole volume, with no operator. It
// writes nothing unless every move has a way out.
//
// The pod starts on its old volume while its old claim exists, and otherwise on the new one, which is whole by then.
// A swap of AllOrNone that has begun is finished. Everything else is left for the operator to put in order.
func (s *Swap) MakeStartable() (step.Action, *report.Report) {
	var next step.Action
	for _, m := range s.Moves {
		action, refusal := s.occupant.giveVolume(m)
		if refusal != nil {
			return step.Action{}, refusal
		}
		if !next.Due() {
			next = action
		}
	}
	// A mover would keep the volumes attached to its node.
	if action := s.Transfer.Stop(); action.Due() {
		return action, nil
	}
	return next, nil
}

// Release takes the hold off a pod with no operator, unless it would start without its data.
func Release(change *v1alpha1.VolumeChange, seen step.MoveState) (step.Action, *report.Report) {
	for _, volume := range seen.Pod.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil {
			if claim := seen.Claims[source.ClaimName]; claim == nil || claim.DeletionTimestamp != nil {
				return step.Action{}, unsafeRelease("PVC %s is gone or being deleted, and no VolumeChange names a replacement, so the pod would get an empty one. "+
					"Recreate the PVC with the volumeName that has its data.", source.ClaimName)
			} else if change == nil && claim.Status.Phase == corev1.ClaimLost {
				return step.Action{}, unsafeRelease("PVC %s has lost its PV, and no VolumeChange explains why. "+
					"Point the claimRef of PV %s at the PVC again.", claim.Name, claim.Spec.VolumeName)
			}
		}
	}
	return step.Patching(seen.Pod, model.Release), nil
}

func unsafeRelease(format string, args ...any) *report.Report {
	return report.Stall(v1alpha1.ReasonSwapFailed, format, args...)
}

// giveVolume has no action once the claim's name leads to a whole volume.
func (s Replacement) giveVolume(m Move) (step.Action, *report.Report) {
	onOld := m.intact() && m.Claim.Spec.VolumeName == m.Status.OldVolume
	follows := onOld && s.mustFollow()
	switch {
	case m.Status.OldVolume == "":
		return step.Action{}, nil
	case onOld && !follows:
		return s.reserveIfOurs(m, m.Status.OldVolume, m.Claim)
	case follows && (!s.fenced(m) || !s.mayWrite(m.OldVolume)):
		return step.Action{}, unsafeRelease("VolumeChange %s has given some PVCs of the pod other volumes, and cannot do so for %s. "+
			"Decide whether they may be used together.", s.Change.Name, m.ClaimName)
	case !s.Change.Status.Committed || (m.intact() && !follows):
		return step.Action{}, unsafeRelease("PVC %s is no longer on the volume that it had, and its copy is not known to be complete. "+
			"VolumeChange %s says that the data is on PV %s: recreate the PVC with that volumeName.",
			m.ClaimName, s.Change.Name, m.Status.OldVolume)
	case m.Claim != nil && m.Claim.UID != m.UID && m.Claim.Spec.VolumeName == m.Status.NewVolume && m.Claim.DeletionTimestamp == nil:
		return s.reserveIfOurs(m, m.Status.NewVolume, m.Claim)
	case m.Claim != nil && m.Claim.UID != m.UID:
		return step.Action{}, unsafeRelease("Something else created PVC %s, and not on PV %s, which has the data. Delete that PVC.",
			m.ClaimName, m.Status.NewVolume)
	case !s.mayWrite(m.NewVolume):
		return step.Action{}, s.foreign(m, m.Status.NewVolume)
	}
	// The volume is reserved first, so that a claim which anything else makes under this name finds it.
	if action, _ := s.reserveIfOurs(m, m.Status.NewVolume, nil); action.Object != nil {
		return action, nil
	}
	if follows {
		return step.Deleting(m.Claim), nil
	}
	if m.Claim != nil {
		return orElse(s.removeProtection(m.Claim), unsafeRelease("PVC %s has to be deleted, but a pod or the finalizers %v block that. Let their owners finish.",
			m.ClaimName, m.Claim.Finalizers))
	}
	return orElse(s.createSuccessor(m), unsafeRelease("The saved manifest of PVC %s cannot be read. Create the PVC with volumeName: %s.",
		m.ClaimName, m.Status.NewVolume))
}

// orElse passes on a write. With no operator there is no status to write in its place.
func orElse(action step.Action, refusal *report.Report) (step.Action, *report.Report) {
	if action.Object == nil {
		return step.Action{}, refusal
	}
	return action, nil
}

// reserveIfOurs points a volume at a move's claim, which is nil if it has yet to be made.
func (s *Swap) reserveIfOurs(m Move, name string, claim *corev1.PersistentVolumeClaim) (step.Action, *report.Report) {
	volume := s.MoveState.Volumes[name]
	switch {
	case s.inNamespace(volume) && pointsAt(volume, m.ClaimName) && !outlived(volume, claim):
		return step.Action{}, nil
	case !s.mayWrite(volume):
		return step.Action{}, s.foreign(m, name)
	case claim == nil:
		return s.point(volume, m.ClaimName, ""), nil
	default:
		return s.point(volume, m.ClaimName, claim.UID), nil
	}
}

func (s *Swap) foreign(m Move, volume string) *report.Report {
	return unsafeRelease("VolumeChange %s names PV %q for PVC %s, but that PV is gone, is not marked as that change's, "+
		"or belongs to another namespace. Find out which PV has the data.", s.Change.Name, volume, m.ClaimName)
}
