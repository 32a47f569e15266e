package change

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
)

// ForRelease returns the next write that frees a held pod with no operator, or why that would not be safe. The last
// write takes the hold off. The change is nil if it is gone, and the world's Claims include all that the pod names.
//
// The pod starts on its old volume while its old claim exists, and otherwise on the new one, which is whole by then.
// A rollback that has swapped one volume is finished.
// Everything else is left for the operator to put in order.
func ForRelease(change *v1alpha1.VolumeChange, world MoveState) (Action, *report.Report) {
	if change != nil && len(change.Spec.Moves) > 0 {
		m := movingOf(&changing{State: State{Change: change, Move: world}})
		if action, refusal := m.makeStartable(); action.Object != nil || refusal != nil {
			return action, refusal
		}
	}
	for _, volume := range world.Pod.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil {
			if claim := world.Claims[source.ClaimName]; claim == nil || claim.DeletionTimestamp != nil {
				return Action{}, unsafeRelease("Claim %s is gone or going, and no change says what replaces it, so the pod would get an empty one. "+
					"Make the claim again, with the volumeName that has its data.", source.ClaimName)
			} else if change == nil && claim.Status.Phase == corev1.ClaimLost {
				return Action{}, unsafeRelease("Claim %s has lost its volume, and no change says why. "+
					"Point the claimRef of PersistentVolume %s at the claim again.", claim.Name, claim.Spec.VolumeName)
			}
		}
	}
	return patch(world.Pod, func(pod *corev1.Pod) {
		pod.Finalizers = slices.DeleteFunc(pod.Finalizers, func(name string) bool { return name == v1alpha1.HoldFinalizer })
		delete(pod.Annotations, v1alpha1.HeldByAnnotation)
	}), nil
}

func unsafeRelease(format string, args ...any) *report.Report {
	return report.Stall(v1alpha1.ReasonSwapFailed, format, args...)
}

// makeStartable writes nothing unless every transfer has a way out.
func (m *moving) makeStartable() (Action, *report.Report) {
	var next Action
	for _, t := range m.transfers {
		if m.isFill() || t.status.OldVolume == "" {
			continue
		}
		action, refusal := m.giveVolume(t)
		if refusal != nil {
			return Action{}, refusal
		}
		if next.Object == nil {
			next = action
		}
	}
	// A mover would keep the volumes attached to its node.
	if action, busy := m.removeMover(); busy {
		return action, nil
	}
	return next, nil
}

// giveVolume has no action once the claim's name leads to a whole volume.
func (m *moving) giveVolume(t transfer) (Action, *report.Report) {
	onOld := t.intact() && t.claim.Spec.VolumeName == t.status.OldVolume
	follows := onOld && m.rollingBack()
	switch {
	case onOld && !follows:
		return m.reserve(t, t.status.OldVolume, t.claim)
	case follows && (!m.fenced(t) || !m.mayWrite(t.oldVolume)):
		return Action{}, unsafeRelease("VolumeChange %s has rolled back some claims of the pod, and cannot roll back %s. "+
			"Decide whether they may be used together.", m.Change.Name, t.name)
	case !m.Change.Status.Committed || (t.intact() && !follows):
		return Action{}, unsafeRelease("Claim %s is no longer on the volume that it had, and its copy is not known to be whole. "+
			"VolumeChange %s says that the data is on PersistentVolume %s: make the claim again with that volumeName.",
			t.name, m.Change.Name, t.status.OldVolume)
	case t.claim != nil && t.claim.UID != t.UID && t.claim.Spec.VolumeName == t.status.NewVolume && t.claim.DeletionTimestamp == nil:
		return m.reserve(t, t.status.NewVolume, t.claim)
	case t.claim != nil && t.claim.UID != t.UID:
		return Action{}, unsafeRelease("Something else made claim %s, and not on PersistentVolume %s, which has the data. Delete that claim.",
			t.name, t.status.NewVolume)
	case !m.mayWrite(t.newVolume):
		return Action{}, m.foreign(t, t.status.NewVolume)
	}
	// The volume is reserved first, so that a claim which anything else makes under this name finds it.
	if action, _ := m.reserve(t, t.status.NewVolume, nil); action.Object != nil {
		return action, nil
	}
	if follows {
		return remove(t.claim), nil
	}
	if t.claim != nil {
		return orElse(m.removeProtection(t.claim), unsafeRelease("Claim %s has to go, but a pod or the finalizers %v keep it. Let their owners finish.",
			t.name, t.claim.Finalizers))
	}
	return orElse(m.createSuccessor(t), unsafeRelease("The record of claim %s cannot be read. Create the claim with volumeName: %s.",
		t.name, t.status.NewVolume))
}

// orElse passes on a write. With no operator there is no status to write in its place.
func orElse(action Action, refusal *report.Report) (Action, *report.Report) {
	if action.Object == nil {
		return Action{}, refusal
	}
	return action, nil
}

// reserve points a volume at a transfer's claim, which is nil if it has yet to be made.
func (m *moving) reserve(t transfer, name string, claim *corev1.PersistentVolumeClaim) (Action, *report.Report) {
	volume := m.Move.Volumes[name]
	switch {
	case m.inNamespace(volume) && pointsAt(volume, t.name) && !outlived(volume, claim):
		return Action{}, nil
	case !m.mayWrite(volume):
		return Action{}, m.foreign(t, name)
	case claim == nil:
		return m.point(volume, t.name, ""), nil
	default:
		return m.point(volume, t.name, claim.UID), nil
	}
}

// mayWrite trusts nothing in the status, which a tenant can write for an administrator to act on.
func (m *moving) mayWrite(volume *corev1.PersistentVolume) bool {
	return m.stamped(volume) && m.inNamespace(volume)
}

func (m *moving) inNamespace(volume *corev1.PersistentVolume) bool {
	return volume != nil && volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.Namespace == m.Change.Namespace
}

func (m *moving) foreign(t transfer, volume string) *report.Report {
	return unsafeRelease("VolumeChange %s names PersistentVolume %q for claim %s, but that volume is gone, lacks the change's stamp, "+
		"or belongs to another namespace. Find out which volume has the data.", m.Change.Name, volume, t.name)
}
