package change

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/untrusted"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
)

func (m *moving) swapping() *report.Report {
	return report.Progressing("Binding the claims of pod %s to their new volumes.", m.Change.Spec.Pod)
}

// swapped reports whether a transfer is past turning back: its old claim is going, or the filled one has its volume.
func (m *moving) swapped(t transfer) bool {
	if m.isFill() {
		return m.Change.Status.Committed && pointsAt(t.newVolume, t.name)
	}
	// A claim that someone else deletes after the swap was abandoned does not revive it.
	abandoned := m.Change.Status.Step != v1alpha1.StepSwapping && pointsAt(t.newVolume, model.NewClaimName(m.Change, t.ClaimMove))
	return m.Change.Status.Committed && !t.intact() && !abandoned
}

// maySwap reports whether the copy is still known to be whole. It is not if the pod was released by hand while the
// operator was away, and has run on its old volume since.
func (m *moving) maySwap(t transfer) bool {
	if !m.stamped(t.newVolume) {
		return false
	}
	if m.isFill() {
		// Nothing fences the sources, so a workload that was taken back to its old layout may have used them meanwhile.
		fresh := m.Target != nil && m.Target.Has(t.Volume) && m.Now.Sub(model.StepTime(m.Change)) <= resultLifetime
		return fresh && t.claim != nil && model.AwaitsFill(t.claim) && m.sourceUser() == nil
	}
	return (m.stillHeld() || m.rollingBack()) && m.fenced(t)
}

// rollingBack reports whether a rollback has swapped a volume, which the pod's others then have to follow. The two
// volumes of a move hold the same data, so it may end with some of each.
func (m *moving) rollingBack() bool {
	return !m.copies() && slices.ContainsFunc(m.transfers, m.swapped)
}

func (m *moving) stillHeld() bool { return m.Change.Status.Hold != nil && m.held() }

// swap binds each claim's name to its new volume. Both volumes are retained throughout.
func (m *moving) swap() Action {
	if action, busy := m.removeMover(); busy {
		return action
	}
	var waiting []Action
	var abandoned *transfer
	calledOff := !m.copies() && !m.rollingBack() && slices.ContainsFunc(m.transfers, func(t transfer) bool { return !m.maySwap(t) })
	for _, t := range m.transfers {
		if calledOff || (!m.swapped(t) && !m.maySwap(t)) {
			abandoned = &t
		} else if action, busy := m.swapOne(t); busy && action.Object != nil {
			return action
		} else if busy {
			waiting = append(waiting, action)
		}
	}
	switch hold := m.Change.Status.Hold; {
	case len(waiting) > 0:
		return waiting[0].recheckAfter(m.bindingRecheck())
	case abandoned != nil && m.isFill():
		// A failure would leave the pod Pending until its retry is due.
		return m.cancel("the sources of claim " + abandoned.name + " may have been used since they were copied")
	case abandoned != nil:
		return m.fail(report.Stall(v1alpha1.ReasonSwapFailed,
			"Claim %s did not get its new volume, because the old data may have been used since it was copied.", abandoned.name))
	case m.isFill() || hold == nil:
		return m.succeed()
	case len(m.Change.Spec.Claims) > 0:
		return m.record(v1alpha1.StepDetaching, m.detaching())
	default:
		return m.record(v1alpha1.StepResuming, m.resuming())
	}
}

func (m *moving) swapOne(t transfer) (Action, bool) {
	switch {
	case bound(t.claim, t.newVolume):
		return m.markRestored(t)
	case !m.stamped(t.newVolume):
		return m.swapObstacle("PersistentVolume %q, which was to become claim %s, is gone or belongs to another change.", t.status.NewVolume, t.name), true
	// The volume is reserved first, so that a claim which anything else makes under this name finds it.
	case !pointsAt(t.newVolume, t.name) && m.isFill():
		return m.point(t.newVolume, t.name, t.claim.UID), true
	case !pointsAt(t.newVolume, t.name) || (!m.isFill() && outlived(t.newVolume, t.claim)):
		return m.point(t.newVolume, t.name, ""), true
	case t.newClaim != nil && t.newClaim.UID == t.status.NewClaimUID && t.newClaim.DeletionTimestamp == nil && !t.intact():
		return remove(t.newClaim), true
	case t.claim == nil && m.isFill():
		return Action{}, false // Its volume stays reserved for the name.
	case t.claim == nil:
		return m.createSuccessor(t), true
	case t.intact():
		return remove(t.claim), true
	case t.claim.DeletionTimestamp != nil:
		return m.removeProtection(t.claim), true
	case t.claim.Spec.VolumeName != "" && t.claim.Spec.VolumeName != t.newVolume.Name:
		return m.swapObstacle("Something else made claim %s on another volume. The data is on PersistentVolume %s, which is retained. "+
			"Delete that claim.", t.name, t.newVolume.Name), true
	}
	if action, due := m.remind(t.claim, t.newVolume); due {
		return action, true
	}
	return m.record(v1alpha1.StepSwapping, m.swapping()), true
}

// markRestored gives a rollback's annotations to a claim that a new StatefulSet has made ahead of the swap. Without them, the
// move would be repeated.
func (m *moving) markRestored(t transfer) (Action, bool) {
	var successor corev1.PersistentVolumeClaim
	if t.Restore == nil || t.claim.Annotations[v1alpha1.RestoredAnnotation] == t.Restore.Name || !m.stamped(t.newVolume) ||
		untrusted.Unmarshal[untrusted.Claim]([]byte(t.status.Successor), &successor) != nil {
		return Action{}, false
	}
	return patch(t.claim, func(claim *corev1.PersistentVolumeClaim) {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, v1alpha1.RestoredAnnotation, t.Restore.Name)
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, v1alpha1.RolledBackAnnotation, successor.Annotations[v1alpha1.RolledBackAnnotation])
	}), true
}

// swapObstacle keeps a held pod from starting on the wrong volume. With the hold gone, there is nothing left to wait for.
func (m *moving) swapObstacle(format string, args ...any) Action {
	said := report.Stall(v1alpha1.ReasonSwapFailed, format, args...)
	if !m.stillHeld() {
		return m.fail(said)
	}
	return m.record(v1alpha1.StepSwapping, said)
}

// removeProtection lets a deleted claim go. Kubernetes protects it for as long as the held pod exists, though that has stopped.
func (m *moving) removeProtection(claim *corev1.PersistentVolumeClaim) Action {
	mounted := slices.ContainsFunc(m.users(claim.Name), func(pod *corev1.Pod) bool {
		// No pod can have mounted the old volume since the fence went up.
		return pod.Spec.NodeName != "" && pod.Status.Phase != corev1.PodPending
	})
	if slices.Contains(claim.Finalizers, model.ClaimProtection) && !mounted {
		return withoutFinalizer(claim, model.ClaimProtection)
	}
	return m.record(v1alpha1.StepSwapping, report.Stall(v1alpha1.ReasonSwapFailed,
		"Claim %s has to go, but the finalizers %v keep it. Let their owners finish, or remove them.", claim.Name, claim.Finalizers))
}

func (m *moving) createSuccessor(t transfer) Action {
	var claim corev1.PersistentVolumeClaim
	if err := untrusted.Unmarshal[untrusted.Claim]([]byte(t.status.Successor), &claim); err != nil {
		return m.swapObstacle("The record of claim %s cannot be read: %s. Create the claim with volumeName: %s.", t.name, report.Quote(err), t.newVolume.Name)
	}
	claim.Namespace, claim.Name, claim.Spec.VolumeName = m.Change.Namespace, t.name, t.newVolume.Name
	// The set's controller does this to the claims of a pod that is scaled away, but only to those that it has seen.
	if member := m.Member(); member != nil && !member.Wanted && m.stillHeld() && m.Target.Workload.DeletesSurplus {
		claim.OwnerReferences = append(claim.OwnerReferences, metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: m.pod.Name, UID: m.pod.UID})
	}
	return create(&claim)
}
