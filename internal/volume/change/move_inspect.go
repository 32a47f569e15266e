package change

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/mover"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/moverpod"
)

// A claim binds to any Available volume that suits it before one is provisioned, and a provisioner may hand out a
// directory that it has used before. So no new volume is written until an inspector has found it empty.

const (
	// boundByController is on a volume that Kubernetes chose for its claim, and not on one that was made for it.
	boundByController = "pv.kubernetes.io/bound-by-controller"
	noProvisioner     = "kubernetes.io/no-provisioner"
)

// selectorFor keeps a new claim to the volumes that were meant for its template. A claim with a selector is never
// provisioned, so a class that provisions gets none but the template's own. Tools such as Velero leave one on claims.
func (m *moving) selectorFor(t transfer) *metav1.LabelSelector {
	source, class := m.sources(t)[0], m.Classes.Find(t.StorageClassName)
	sameClass, byHand := ptr.Deref(model.ClassOf(source), "") == t.StorageClassName, class == nil || class.Provisioner == noProvisioner
	var selector *metav1.LabelSelector
	if sameClass && byHand && !model.MadeForFill(source) {
		selector = source.Spec.Selector
	}
	for _, volume := range m.Target.Volumes {
		if volume.Name == t.Volume && (sameClass || byHand) {
			selector = cmp.Or(volume.Selector, selector)
		}
	}
	for _, template := range m.Target.Added {
		if template.Name == t.Volume && (sameClass || byHand) {
			selector = cmp.Or(template.Spec.Selector, selector)
		}
	}
	return selector
}

// lacksInspection finds a change that has been stored with no inspection, and has yet to get a new volume.
func (m *moving) lacksInspection() bool {
	copying, pod := m.Change.Status.Copy, m.Move.Mover
	return copying != nil && !copying.Inspecting && len(copying.LostMovers) == 0 && (pod == nil || pod.Spec.NodeName == "") &&
		slices.ContainsFunc(m.transfers, func(t transfer) bool { return t.status.NewVolume == "" })
}

func (m *moving) inspect() Action {
	pod := m.Move.Mover
	if moverpod.Inspects(pod) && metav1.IsControlledBy(pod, m.Change) && model.Terminal(pod) && !m.lost(pod) {
		if result, died := moverpod.Result(pod); died == "" {
			return m.inspected(result)
		}
	}
	if action, busy := m.keepMoverRunning(); busy {
		return action
	}
	return m.record(v1alpha1.StepCopying, report.Progressing("Checking that the new volumes of pod %s are empty.", m.Change.Spec.Pod)).recheckAfter(progressPoll)
}

func (m *moving) inspected(result mover.Result) Action {
	switch {
	case slices.ContainsFunc(m.transfers, func(t transfer) bool { return !m.stamped(t.newVolume) }):
		return Action{Verb: Wait, RecheckAfter: bindingPoll}
	case result.Failure == "":
		return m.beginCopy(result)
	case result.Failure == mover.DoesNotFit:
		failed := m.moverEnded()
		failed.Status.Copy.Inspecting = false
		return failed
	}
	if action, found := m.tryAnotherIdentity(result); found {
		return action
	}
	var occupied []transfer
	for i, t := range m.transfers {
		if slices.Contains(result.Occupied, i) {
			occupied = append(occupied, t)
		}
	}
	if len(occupied) == 0 {
		return m.moverEnded()
	}
	return m.record(v1alpha1.StepFailed, m.notEmpty(occupied[0], result), func(s *v1alpha1.VolumeChangeStatus) {
		for i := range s.Moves {
			s.Moves[i].HoldsData = slices.ContainsFunc(occupied, func(t transfer) bool { return t.Volume == s.Moves[i].Volume })
		}
	})
}

func (m *moving) notEmpty(t transfer, result mover.Result) *report.Report {
	fate, remedy := "retained, with no claim", "Have its class give empty volumes."
	if borrowed(t.newVolume) {
		fate, remedy = "handed back as it was found", "Reserve it for its owner with a claimRef, give the claim template a selector that leaves it out, or empty it."
	}
	if result.Failure == mover.Unreadable {
		remedy = m.identityRemedy(result)
	}
	return report.Stall(v1alpha1.ReasonDestinationNotEmpty, "Claim %s was to get PersistentVolume %s, which may be somebody else's: %s. It is %s. %s",
		t.name, t.newVolume.Name, strings.TrimSuffix(report.Clip(result.Message, report.MaxQuote), "."), fate, remedy)
}

// spareUnseen keeps a volume that nobody has looked into from being deleted against its class's wish.
func (m *moving) spareUnseen(t transfer) (Action, bool) {
	said := report.Of(m.Change.Status.Conditions)
	unseen := m.progress().Inspecting && said.Reason != v1alpha1.ReasonDestinationNotEmpty
	if !unseen || t.status.HoldsData || !m.stamped(t.newVolume) ||
		t.newVolume.Annotations[v1alpha1.ReclaimPolicyAnnotation] != string(corev1.PersistentVolumeReclaimRetain) {
		return Action{}, false
	}
	said.Message += " PersistentVolume " + t.newVolume.Name + " was not seen to be empty, and is retained."
	return m.record(m.Change.Status.Step, &said, editMove(t, func(move *v1alpha1.MoveStatus) { move.HoldsData = true })), true
}

// unguard lets a new claim be deleted. Until its volume is stamped, that could reclaim somebody else's.
func (m *moving) unguard(t transfer) (Action, bool) {
	if t.newClaim == nil || !slices.Contains(t.newClaim.Finalizers, v1alpha1.MoveFinalizer) {
		return Action{}, false
	}
	return withoutFinalizer(t.newClaim, v1alpha1.MoveFinalizer), true
}

func borrowed(volume *corev1.PersistentVolume) bool {
	return volume != nil && metav1.HasAnnotation(volume.ObjectMeta, v1alpha1.BorrowedAnnotation)
}

// stampNew also marks a volume that has to be handed back, should the change end before it is written.
func (m *moving) stampNew(volume *corev1.PersistentVolume) Action {
	action := m.stamp(volume)
	if m.progress().Inspecting && metav1.HasAnnotation(volume.ObjectMeta, boundByController) {
		metav1.SetMetaDataAnnotation(&action.Object.(*corev1.PersistentVolume).ObjectMeta, v1alpha1.BorrowedAnnotation, "true")
	}
	return action
}

// keepBorrowed comes before the first write: a volume with a copy of the data must never be Available to others.
func (m *moving) keepBorrowed() (Action, bool) {
	for _, t := range m.transfers {
		if m.stamped(t.newVolume) && borrowed(t.newVolume) {
			return patch(t.newVolume, func(volume *corev1.PersistentVolume) { delete(volume.Annotations, v1alpha1.BorrowedAnnotation) }), true
		}
	}
	return Action{}, false
}

// handBack returns a borrowed volume without its ever being Released under its own reclaim policy, which would delete it.
func (m *moving) handBack(t transfer) (Action, bool) {
	name, volume := model.NewClaimName(m.Change, t.ClaimMove), t.newVolume
	if unnoticed := m.unnoticed(t); unnoticed != nil && t.status.NewVolume == "" {
		return m.noteNewVolume(t, unnoticed.Name), true
	} else if unnoticed != nil {
		return m.stampNew(unnoticed), true
	}
	if action, busy := m.unguard(t); busy {
		return action, true
	}
	switch {
	case !borrowed(volume):
		return m.spareUnseen(t)
	case !m.stamped(volume) || !pointsAt(volume, name):
		return Action{}, false
	case t.newClaim != nil && t.newClaim.DeletionTimestamp == nil && m.ownsNewClaim(t):
		return remove(t.newClaim), true
	case t.newClaim == nil && volume.Spec.ClaimRef.UID != "":
		return m.point(volume, name, ""), true
	case t.newClaim != nil || volume.Status.Phase != corev1.VolumeAvailable:
		return Action{Verb: Wait, RecheckAfter: m.bindingRecheck()}, true
	}
	action := unstamp(volume, "")
	free := action.Object.(*corev1.PersistentVolume)
	free.Spec.ClaimRef = nil
	delete(free.Annotations, boundByController)
	return action, true
}

// unnoticed returns the volume that Kubernetes has chosen for a new claim, if the change ended before it could stamp that.
func (m *moving) unnoticed(t transfer) *corev1.PersistentVolume {
	if !m.progress().Inspecting || t.newClaim == nil || !m.ownsNewClaim(t) || t.status.Volume == "" {
		return nil
	}
	for _, volume := range m.Move.Volumes {
		if volume != nil && !m.stamped(volume) && metav1.HasAnnotation(volume.ObjectMeta, boundByController) &&
			m.inNamespace(volume) && volume.Spec.ClaimRef.UID == t.newClaim.UID && volume.Name == cmp.Or(t.status.NewVolume, volume.Name) {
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
