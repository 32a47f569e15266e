// Package swap owns how a claim's name comes to lead to another volume, and is the only code that deletes a claim.
// What is on the new volume is a Transfer's concern. A swap is a Replacement or a Placeholder, and has these phases:
//
//   - Lock makes the new claim, and stamps the volumes as this change's, which also sets them to Retain.
//   - Fence keeps new pods off the old volume. A Placeholder has no old volume, and so no fence.
//   - Commit records that the new volume is whole.
//   - Rebind binds the claim's name to the new volume.
//   - Tidy, and WrapUp once the change has ended, keep or discard the volume that is left over, and take the stamps off.
package swap

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
)

// Transfer is what a swap needs of the way in which its new volumes get their data.
type Transfer interface {
	// NewClaim is the claim to make for a move's new volume. It is nil if that volume has one already. The swap finds it
	// by model.NewClaimName, and takes it for its own only if ChangeAnnotation names the change.
	NewClaim(Move) *corev1.PersistentVolumeClaim
	// Workers are the pods that it will run, for a dry run.
	Workers() []step.Object
	// Stop removes those pods.
	Stop() step.Action
	// Mark edits the claim that takes the old one's place.
	Mark(m Move, successor *corev1.PersistentVolumeClaim)
	// Discard disposes of a new volume that was not swapped in, by DeleteNew or KeepNew.
	Discard(Move) step.Action
}

// Swap is a change whose claims get other volumes.
type Swap struct {
	*step.Run
	Moves []Move
	// Transfer is set by the transfer's constructor.
	Transfer Transfer
	occupant occupant
}

// occupant is what has a claim's name before the swap: an old claim (Replacement), or one with no volume (Placeholder).
type occupant interface {
	// status is what Begin records of a move.
	status(Move) v1alpha1.MoveStatus
	// lock secures what has the name.
	lock(Move) step.Action
	// swapped reports whether a move is past turning back, and maySwap whether its new volume is still known to be whole.
	swapped(Move) bool
	maySwap(Move) bool
	// rebind takes the name to the new volume, and abandon ends the change where that may not be done.
	rebind(Move) step.Action
	abandon(Move) step.Action
	// settle follows a swap, and undo takes its place.
	settle(Move) step.Action
	undo(Move) step.Action
	// giveVolume lets the pod start with no operator.
	giveVolume(Move) (step.Action, *report.Report)
}

// Move is one of the spec's moves, matched with its objects. Any of those may be missing.
type Move struct {
	v1alpha1.ClaimMove
	Status v1alpha1.MoveStatus
	// ClaimName is the same before and after. Claim has that name now. NewClaim holds the new volume until the swap, and
	// kept the old one after it.
	ClaimName             string
	Claim, NewClaim, kept *corev1.PersistentVolumeClaim
	OldVolume, NewVolume  *corev1.PersistentVolume
}

func newSwap(run *step.Run) *Swap {
	s, change, seen := &Swap{Run: run}, run.Change, run.MoveState
	run.Pod = seen.Pod
	for _, move := range change.Spec.Moves {
		m := Move{ClaimMove: move, ClaimName: change.Spec.ClaimName(move.Volume)}
		if i := slices.IndexFunc(change.Status.Moves, func(status v1alpha1.MoveStatus) bool { return status.Volume == move.Volume }); i >= 0 {
			m.Status = change.Status.Moves[i]
		}
		m.Claim, m.NewClaim, m.kept = seen.Claims[m.ClaimName], seen.Claims[model.NewClaimName(change, move)], seen.Claims[model.KeptClaimName(change, move)]
		m.OldVolume, m.NewVolume = seen.Volumes[m.Status.OldVolume], seen.Volumes[m.Status.NewVolume]
		s.Moves = append(s.Moves, m)
	}
	return s
}

// intact reports whether the claim that is to be replaced is still in place.
func (m Move) intact() bool {
	return m.Claim != nil && m.Claim.UID == m.UID && m.Claim.DeletionTimestamp == nil
}

// each returns the action of the first move that has one.
func (s *Swap) each(phase func(Move) step.Action) step.Action {
	for _, m := range s.Moves {
		if action := phase(m); action.Due() {
			return action
		}
	}
	return step.Action{}
}

// through returns the action of the first phase that has one for a move.
func (m Move) through(phases ...func(Move) step.Action) step.Action {
	for _, phase := range phases {
		if action := phase(m); action.Due() {
			return action
		}
	}
	return step.Action{}
}

// WellFormed cancels a change that a user has written without the finalizer, or as Online. It could vanish, or leave its
// pod running, in the middle of its swap.
func (s *Swap) WellFormed() step.Action {
	return s.CancelIf(!slices.Contains(s.Change.Finalizers, v1alpha1.MoveFinalizer) || s.Change.Spec.Expansion != v1alpha1.ExpansionOffline,
		"no policy would create such a VolumeChange")
}

// Begin records the moves, before anything is made for them.
func (s *Swap) Begin() step.Action { return s.BeginWith(nil) }

// BeginWith also records how a copy starts.
func (s *Swap) BeginWith(copying *v1alpha1.CopyStatus) step.Action {
	return s.Enter(v1alpha1.StepCopying, func(status *v1alpha1.VolumeChangeStatus) {
		status.Moves, status.Copy = nil, copying
		for _, m := range s.Moves {
			status.Moves = append(status.Moves, s.occupant.status(m))
		}
	})
}

// Begun cancels a change whose status, which a user may have written, lacks what Begin records.
func (s *Swap) Begun() step.Action {
	return s.CancelIf(s.Change.Status.Step != v1alpha1.StepPending && len(s.Change.Status.Moves) != len(s.Moves), "its status does not match its moves")
}

// toCreate is all that the transfer makes.
func (s *Swap) toCreate() []step.Object {
	var objects []step.Object
	for _, m := range s.Moves {
		if claim := s.Transfer.NewClaim(m); claim != nil {
			objects = append(objects, claim)
		}
	}
	return append(objects, s.Transfer.Workers()...)
}

// users are the pods, other than the mover, that may read or write a claim now or later.
func (s *Swap) users(claim string) []*corev1.Pod {
	var pods []*corev1.Pod
	for i := range s.MoveState.Neighbours {
		if pod := &s.MoveState.Neighbours[i]; !s.IsMover(pod) && !model.Terminal(pod) && model.UsesClaim(pod, claim) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// stops reports whether a pod is one that the change stops itself. Behind the fence, no companion may be left.
func (s *Swap) stops(pod *corev1.Pod) bool {
	return (s.Pod != nil && pod.UID == s.Pod.UID) || (s.Change.Status.Step != v1alpha1.StepFinishing &&
		slices.ContainsFunc(s.Companions(), func(companion *corev1.Pod) bool { return companion.UID == pod.UID }))
}

// inUse finds anything but the change's own pod that would lose its volume in the swap, or keep its claim from going.
func (s *Swap) inUse() *report.Report {
	for _, m := range s.Moves {
		for _, claim := range []string{m.ClaimName, model.NewClaimName(s.Change, m.ClaimMove)} {
			for _, pod := range s.users(claim) {
				if !s.stops(pod) && !model.Audits(pod, claim) {
					return report.Stall(v1alpha1.ReasonVolumeInUse,
						"Pod %s also uses PVC %s, and its writes would be left behind. Stop that pod.", pod.Name, claim)
				}
			}
		}
		if i := slices.IndexFunc(m.Claim.Finalizers, func(name string) bool { return name != model.ClaimProtection }); i >= 0 {
			return report.Stall(v1alpha1.ReasonVolumeInUse,
				"PVC %s cannot be replaced while it has the finalizer %s. Let its owner finish, or remove it.", m.ClaimName, m.Claim.Finalizers[i])
		}
	}
	return nil
}

// InUse finds anything among some pods that would keep a change from replacing its claims.
func InUse(change *v1alpha1.VolumeChange, claims map[string]*corev1.PersistentVolumeClaim, pods []corev1.Pod) *report.Report {
	return newSwap(&step.Run{State: step.State{Change: change, MoveState: step.MoveState{Claims: claims, Neighbours: pods}}}).inUse()
}
