// Package change owns the operations of a VolumeChange: one table of steps for each, in operations.go. The phases that
// the tables name are in the packages below this one. Each decision returns one action, which the controller carries out.
package change

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/change/grow"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/change/swap"
	"stowage.dev/stowage/internal/volume/model"
)

// Next returns a change's next action.
func Next(state step.State) step.Action {
	run, status := start(state), state.Change.Status
	op := operationOf(run)
	// Once a swap is committed, not even the change's deletion stops it.
	swapping := status.Committed && status.Step == v1alpha1.StepSwapping
	ended := status.Step.Finished() || (state.Change.DeletionTimestamp != nil && !swapping)
	switch {
	case ended && op.swap != nil:
		return op.swap.WrapUp()
	case ended:
		return step.Waiting(0)
	case status.Committed:
		return take(run, op.committed)
	}
	action := take(run, op.steps)
	if action.Object != nil && run.Refusal() != nil {
		return run.Fail(run.Refusal())
	}
	return action
}

func start(state step.State) *step.Run {
	return &step.Run{State: state, MayEvict: MayEvict(state.Change), Holds: func(pod *corev1.Pod) bool { return Holds(state.Change, pod) }}
}

// take runs the row of the present step. Users can write a status, so there may be none.
func take(run *step.Run, rows []row) step.Action {
	action := step.First(find(rows, run.Change.Status.Step).phases...)
	if !action.Due() {
		return run.Cancel("its status names a step that it cannot be at")
	}
	return action.Recheck(run.Recheck)
}

// WillFinish reports whether a change that has begun will reach its end, if nothing fails.
func WillFinish(state step.State) bool {
	if state.Change.Status.Committed {
		return true
	}
	run := start(state)
	op := operationOf(run)
	return state.Change.DeletionTimestamp == nil && !step.First(run.Allowed, run.Load).Due() && (!run.MayEvict || op.due(run))
}

// NextForRelease returns the next write that frees a held pod with no operator, or why that would not be safe. The last
// write takes the hold off. The change is nil if it is gone, and the claims that were seen include all that the pod names.
func NextForRelease(change *v1alpha1.VolumeChange, seen step.MoveState) (step.Action, *report.Report) {
	if change != nil && len(change.Spec.Moves) > 0 {
		volumes := operationOf(start(step.State{Change: change, MoveState: seen})).swap
		if action, refusal := volumes.MakeStartable(); action.Due() || refusal != nil {
			return action, refusal
		}
	}
	action, refusal := swap.Release(change, seen)
	if refusal == nil && change != nil && metav1.HasLabel(change.ObjectMeta, v1alpha1.GateLabel) {
		return step.Patching(change, func(change *v1alpha1.VolumeChange) { delete(change.Labels, v1alpha1.GateLabel) }), nil
	}
	return action, refusal
}

// Holds reports whether a change, which may be gone, still needs its hold on a pod. Any other hold in its name is
// released, so that every way for a change to end frees the pod.
func Holds(change *v1alpha1.VolumeChange, pod *corev1.Pod) bool {
	if change == nil || change.Status.Hold == nil || (change.Status.Hold.PodUID != pod.UID && !model.Gates(&change.Spec)) {
		return false
	}
	holds, runs := rowOf(change).holds, pod.Spec.NodeName != "" && !model.Terminal(pod)
	return holds == heldEvenIfDeleted || (change.DeletionTimestamp == nil && (holds == held || (holds == heldWhileItRuns && runs)))
}

// MayEvict reports whether a change's next steps could stop a pod.
func MayEvict(change *v1alpha1.VolumeChange) bool { return rowOf(change).reads&fleet != 0 }

// ReadsComeback reports whether a change's next step depends on whether its pod can come back, or its mover can run.
func ReadsComeback(change *v1alpha1.VolumeChange) bool { return rowOf(change).reads&comeback != 0 }

// ReadsNeighbours reports whether a change's next step depends on which pods use its claims.
func ReadsNeighbours(change *v1alpha1.VolumeChange, claims map[string]*corev1.PersistentVolumeClaim) bool {
	reads, copying := rowOf(change).reads, change.Status.Copy
	prepared := copying != nil && (copying.CaughtUp || (copying.Cold && !copying.Inspecting))
	deleted := slices.ContainsFunc(change.Spec.Moves, func(move v1alpha1.ClaimMove) bool {
		claim := claims[change.Spec.ClaimName(move.Volume)]
		return claim != nil && claim.DeletionTimestamp != nil
	})
	return reads&neighbours != 0 || (reads&neighboursOncePrepared != 0 && prepared) || (reads&neighboursOfDeleted != 0 && deleted)
}

// ReadsResizerEvents reports whether a change's next step depends on a claim's events. To find them, the API server reads all
// those of the namespace.
func ReadsResizerEvents(change *v1alpha1.VolumeChange, claim *corev1.PersistentVolumeClaim, now time.Time) bool {
	return rowOf(change).reads&resizerEvents != 0 && grow.Overdue(change, claim, now)
}
