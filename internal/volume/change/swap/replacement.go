package swap

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/kit/untrusted"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
)

// Replacement is the swap of claims that have data. Each is deleted and made again on its new volume, while the pod is held.
type Replacement struct {
	*Swap
	rule Rule
}

// Rule says whether a pod may end with some old volumes and some new ones.
type Rule int

const (
	// EachAlone is for new volumes that hold the same data as the old ones.
	EachAlone Rule = iota
	// AllOrNone is for data of another time, or at another place: once one volume is swapped, the pod's others have to follow.
	AllOrNone
)

func NewReplacement(run *step.Run, rule Rule) Replacement {
	s := Replacement{Swap: newSwap(run), rule: rule}
	s.occupant = s
	return s
}

// Intact cancels a change one of whose claims is gone.
func (s Replacement) Intact() step.Action {
	return s.each(func(m Move) step.Action { return s.CancelIf(!m.intact(), "PVC "+m.ClaimName+" is gone") })
}

// Unshared waits while anything but the pod uses a claim.
func (s Replacement) Unshared() step.Action {
	if obstacle := s.inUse(); obstacle != nil {
		return s.Postpone(obstacle)
	}
	return s.each(s.awaitAuditor)
}

// awaitAuditor is for a rollback, which ends the audit of its kept claim. The pod would find the volume still mounted.
func (s Replacement) awaitAuditor(m Move) step.Action {
	kept := model.NewClaimName(s.Change, m.ClaimMove)
	if slices.ContainsFunc(s.users(kept), func(pod *corev1.Pod) bool { return model.Audits(pod, kept) }) {
		return s.Postpone(report.Progressing("Waiting for pod %s to stop.", model.AuditorName(kept))).Recheck(step.ProgressPoll)
	}
	return step.Action{}
}

// Probe dry-runs the whole change. Rebind deletes each claim and makes it again, when it is too late to be refused.
func (s Replacement) Probe() step.Action {
	if s.Answer != nil {
		return step.Action{}
	}
	probe := step.Action{Verb: step.Probe, Requests: step.RequestsFor(s.At(model.Unasked)), Objects: s.toCreate(), Pod: s.Pod}
	for _, m := range s.Moves {
		probe.Deletes = append(probe.Deletes, m.Claim)
		if m.NewClaim = s.Transfer.NewClaim(m); m.NewClaim != nil {
			probe.Objects = append(probe.Objects, s.successor(m))
		}
	}
	return probe
}

func (Replacement) status(m Move) v1alpha1.MoveStatus {
	return v1alpha1.MoveStatus{Volume: m.Volume, OldVolume: m.Claim.Spec.VolumeName, OldRequest: m.Claim.Spec.Resources.Requests.Storage()}
}

func (s Replacement) lock(m Move) step.Action {
	switch {
	case s.stamped(m.OldVolume):
		return step.Action{}
	case !bound(m.Claim, m.OldVolume):
		return s.Cancel("PVC " + m.ClaimName + " is not bound to the volume that it had")
	}
	return s.stamp(m.OldVolume)
}

// Commit is the point of no return. It records the claims that take the old ones' places.
func (s Replacement) Commit() step.Action {
	if action := s.each(s.hasVolume); action.Due() {
		return action
	}
	successors := map[string]string{}
	for _, m := range s.Moves {
		text, err := json.Marshal(s.successor(m))
		if err != nil {
			return s.Fail(report.Stall(v1alpha1.ReasonSwapFailed, "The manifest of PVC %s cannot be saved: %s.", m.ClaimName, report.Quote(err)))
		}
		successors[m.Volume] = string(text)
	}
	return s.commit(successors)
}

// swapped holds from when the old claim is going.
func (s Replacement) swapped(m Move) bool {
	// A claim that someone else deletes after the swap was abandoned does not revive it.
	abandoned := s.Change.Status.Step != v1alpha1.StepSwapping && pointsAt(m.NewVolume, model.NewClaimName(s.Change, m.ClaimMove))
	return s.Change.Status.Committed && !m.intact() && !abandoned
}

// maySwap is false if the pod was released by hand while the operator was away, and has run on its old volume since.
func (s Replacement) maySwap(m Move) bool {
	locked := func(m Move) bool { return s.stamped(m.NewVolume) && s.fenced(m) }
	switch {
	case s.mustFollow():
		return locked(m)
	case s.rule == AllOrNone:
		return s.Held() && pick.All(s.Moves, locked)
	default:
		return s.Held() && locked(m)
	}
}

// mustFollow reports whether a volume has been swapped which the pod's others have to follow.
func (s Replacement) mustFollow() bool {
	return s.rule == AllOrNone && slices.ContainsFunc(s.Moves, s.swapped)
}

// rebind reserves the volume first, so that a claim which anything else makes under the name finds it.
func (s Replacement) rebind(m Move) step.Action {
	return m.through(s.reserveNew, deleteOldClaim, dropNewClaim, s.createSuccessor, s.awaitBinding)
}

func (s Replacement) reserveNew(m Move) step.Action {
	if pointsAt(m.NewVolume, m.ClaimName) && !outlived(m.NewVolume, m.Claim) {
		return step.Action{}
	}
	return s.point(m.NewVolume, m.ClaimName, "")
}

func deleteOldClaim(m Move) step.Action {
	if !m.intact() {
		return step.Action{}
	}
	return step.Deleting(m.Claim)
}

func (s Replacement) createSuccessor(m Move) step.Action {
	if m.Claim != nil {
		return step.Action{}
	}
	var claim corev1.PersistentVolumeClaim
	if err := untrusted.Unmarshal[untrusted.Claim]([]byte(m.Status.Successor), &claim); err != nil {
		return s.swapObstacle("The saved manifest of PVC %s cannot be read: %s. Create the PVC with volumeName: %s.", m.ClaimName, report.Quote(err), m.NewVolume.Name)
	}
	claim.Namespace, claim.Name, claim.Spec.VolumeName, claim.ManagedFields = s.Change.Namespace, m.ClaimName, m.NewVolume.Name, nil
	// The set's controller does this to the claims of a pod that is scaled away, but only to those that it has seen.
	if member := s.FindMember(); member != nil && !member.Wanted && s.Held() && s.Target.Workload.DeletesSurplus {
		claim.OwnerReferences = append(claim.OwnerReferences, metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: s.Pod.Name, UID: s.Pod.UID})
	}
	return step.Creating(&claim)
}

func (s Replacement) abandon(m Move) step.Action {
	return s.Fail(report.Stall(v1alpha1.ReasonSwapFailed,
		"PVC %s did not get its new volume, because the old data may have been used since it was copied.", m.ClaimName))
}

// settle gives the old volume a claim that keeps it.
func (s Replacement) settle(m Move) step.Action {
	switch {
	case !s.fenced(m):
		return step.Action{}
	case outlived(m.OldVolume, m.kept):
		return s.point(m.OldVolume, model.KeptClaimName(s.Change, m.ClaimMove), "")
	case m.kept == nil:
		return step.Creating(s.keptClaim(m))
	case bound(m.kept, m.OldVolume):
		return unstamp(m.OldVolume, "")
	case m.kept.Spec.VolumeName == m.OldVolume.Name && m.kept.DeletionTimestamp == nil:
		if action := s.nudgeClaim(m.kept, m.OldVolume); action.Due() {
			return action
		}
		return step.Waiting(s.bindingRecheck())
	}
	return step.Action{}
}

func (s Replacement) undo(m Move) step.Action { return m.through(s.unlockOld, s.undoNew) }

func (s Replacement) unlockOld(m Move) step.Action {
	switch {
	case !s.stamped(m.OldVolume):
		return step.Action{}
	case m.intact() && m.Claim.Status.Phase == corev1.ClaimLost:
		return step.Waiting(s.bindingRecheck())
	}
	return unstamp(m.OldVolume, "")
}
