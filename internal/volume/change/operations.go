package change

import (
	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/change/grow"
	"stowage.dev/stowage/internal/volume/change/hold"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/change/swap"
	"stowage.dev/stowage/internal/volume/change/transfer"
	"stowage.dev/stowage/internal/volume/model"
)

// Each operation is a table with one row for each of its steps. A row has the step, how it holds the pod, what it
// reads, and its phases. Every decision goes through the phases of the present step from the left, and takes the first
// action that it gets. A phase has none if its check passes or its work is done, and the last one enters the next step.
//
// In each table, wanted is the checks that cancel a change which should no longer be made.

// operationOf takes any other change with moves for a rollback, so a new operation's case goes above that one.
func operationOf(run *step.Run) operation {
	switch spec := &run.Change.Spec; {
	case len(spec.Moves) > 0 && spec.Operation == v1alpha1.OperationMove:
		return move(run)
	case len(spec.Moves) > 0 && spec.Operation == v1alpha1.OperationFill:
		return fill(run)
	case len(spec.Moves) > 0:
		return rollback(run)
	case spec.Expansion != v1alpha1.ExpansionOffline:
		return growOnline(run)
	case spec.Operation == v1alpha1.OperationReplace && len(spec.Claims) == 0:
		return replace(run)
	default:
		return growOffline(run)
	}
}

// growOnline asks for the new sizes while the pod runs.
func growOnline(run *step.Run) operation {
	growth := grow.Growth{Run: run}
	return operation{steps: []row{
		on(v1alpha1.StepPending, free, nothingMore, run.Load, growth.Online),
		on(v1alpha1.StepGrowing, free, resizerEvents, run.Load, growth.Online),
	}}
}

// growOffline asks for the new sizes while the pod is held and its volumes are detached.
func growOffline(run *step.Run) operation {
	pod, growth := hold.Of(run, restartDue), grow.Growth{Run: run}
	wanted := step.All(run.Load, run.Allowed, run.NotScaledAway, pod.InWindow)
	return operation{due: restartDue, steps: []row{
		on(v1alpha1.StepPending, free, mayEvict, wanted, pod.CanStop, pod.BeginEviction),
		on(v1alpha1.StepEvicting, held, mayEvict, wanted, pod.EvictionBegun, pod.EvictFor(v1alpha1.StepDetaching)),
		on(v1alpha1.StepDetaching, held, nothingMore, wanted, pod.Evicted, pod.AwaitCompanions, growth.AwaitDetach),
		on(v1alpha1.StepGrowing, held, resizerEvents, wanted, pod.Evicted, growth.Offline),
		on(v1alpha1.StepResuming, free, nothingMore, wanted, pod.Evicted, pod.Resume),
	}}
}

// replace only restarts the pod.
func replace(run *step.Run) operation {
	pod := hold.Of(run, replacementDue)
	wanted := step.All(run.Load, run.Allowed, run.NotScaledAway, pod.InWindow)
	return operation{due: replacementDue, steps: []row{
		on(v1alpha1.StepPending, free, mayEvict, wanted, pod.CanStop, pod.BeginEviction),
		on(v1alpha1.StepEvicting, held, mayEvict, wanted, pod.EvictionBegun, pod.EvictFor(v1alpha1.StepResuming)),
		on(v1alpha1.StepResuming, free, nothingMore, wanted, pod.Evicted, pod.Resume),
	}}
}

// move copies each claim's data to a new volume, and gives that the claim's name.
func move(run *step.Run) operation {
	rule := swap.EachAlone
	if run.CopyStatus().Remote != nil {
		rule = swap.AllOrNone // No node may reach both an old volume and a new one.
	}
	volumes := swap.NewReplacement(run, rule)
	data := transfer.NewCopy(volumes)
	pod := hold.Of(run, restartDue, data.NodeClosed, data.TooLong).Leaving(data.Leaves)
	wanted := step.All(run.Load, volumes.WellFormed, run.Allowed, run.NotScaledAway, pod.InWindow, pod.DueUntilEvicted, volumes.Intact, volumes.Begun)
	return operation{due: restartDue, swap: volumes.Swap, committed: swapAndResume(volumes, pod, data.AwaitMoverEnd), steps: []row{
		on(v1alpha1.StepPending, free, mayEvict|neighbours, wanted, data.ChooseRoute, pod.CanStop, volumes.Unshared, volumes.Probe, data.Begin),
		on(v1alpha1.StepCopying, free, mayEvict|neighboursOncePrepared, wanted,
			data.AddMissingInspection, data.ChooseNode, volumes.Lock, data.WatchNodes, data.Inspect, data.Prepare, data.Predict,
			volumes.Unshared, pod.CanStop, data.Placed, pod.BeginEviction),
		on(v1alpha1.StepEvicting, held, mayEvict, wanted, pod.EvictionBegun, data.Ready, data.Placed, pod.EvictFor(v1alpha1.StepFinishing)),
		on(v1alpha1.StepFinishing, held, comeback|neighbours, wanted,
			pod.Evicted, pod.StillHeld, data.InTime, data.WatchNodes, pod.SparesSiblings, pod.AwaitCompanions, pod.AwaitStop(data.LetGo),
			volumes.Lock, data.CatchUp, volumes.Fence, data.FinalPass, data.Placed, data.WithAudits(volumes.Commit)),
	}}
}

// rollback gives each claim's name back to a volume that an earlier change kept.
func rollback(run *step.Run) operation {
	volumes := swap.NewReplacement(run, swap.AllOrNone)
	kept := transfer.UsePrevious(volumes)
	pod := hold.Of(run, restartDue).Leaving(kept.Leaves)
	wanted := step.All(run.Load, volumes.WellFormed, run.Allowed, run.NotScaledAway, pod.DueUntilEvicted, volumes.Intact, volumes.Begun)
	return operation{due: restartDue, swap: volumes.Swap, committed: swapAndResume(volumes, pod), steps: []row{
		on(v1alpha1.StepPending, free, mayEvict|neighbours, wanted, pod.CanStop, kept.Placed, volumes.Unshared, volumes.Probe, volumes.Begin),
		on(v1alpha1.StepCopying, free, mayEvict|neighbours, wanted, volumes.Lock, volumes.Unshared, pod.CanStop, kept.Placed, pod.BeginEviction),
		on(v1alpha1.StepEvicting, held, mayEvict, wanted, pod.EvictionBegun, kept.Placed, pod.EvictFor(v1alpha1.StepFinishing)),
		on(v1alpha1.StepFinishing, held, comeback|neighbours, wanted,
			pod.Evicted, pod.StillHeld, pod.InTime, pod.SparesSiblings, pod.AwaitCompanions, pod.AwaitStop(model.Stopped),
			volumes.Lock, volumes.Fence, kept.Placed, volumes.Commit),
	}}
}

// swapAndResume is the rest of every operation that replaces claims. Tidying waits, as nothing in it is as urgent as a held pod.
func swapAndResume(volumes swap.Replacement, pod hold.Pod, afterSwap ...step.Phase) []row {
	growth := grow.Growth{Run: pod.Run}
	wanted := step.All(pod.Load, pod.Allowed, pod.NotScaledAway)
	return []row{
		on(v1alpha1.StepSwapping, heldEvenIfDeleted, neighboursOfDeleted, volumes.Rebind, step.All(afterSwap...), growth.AfterSwap),
		on(v1alpha1.StepDetaching, held, nothingMore, wanted, pod.Evicted, growth.AwaitDetach),
		on(v1alpha1.StepGrowing, held, resizerEvents, wanted, pod.Evicted, growth.Offline),
		on(v1alpha1.StepResuming, free, nothingMore, volumes.Tidy, wanted, pod.Evicted, pod.Resume),
	}
}

// fill copies other claims into those of a new claim template. It evicts the pod only if the workload does not replace it.
func fill(run *step.Run) operation {
	volumes := swap.NewPlaceholder(run)
	data := transfer.NewFill(volumes)
	pod := hold.Of(run, fillDue, data.TooLong).Leaving(data.Leaves)
	wanted := step.All(data.AwaitTarget, run.Match, data.NotDraining, run.Pin, volumes.WellFormed, run.Allowed, pod.StillDue, volumes.Intact, volumes.Begun)
	return operation{due: fillDue, swap: volumes.Swap, steps: []row{
		on(v1alpha1.StepPending, free, mayEvict|neighbours, wanted, volumes.TakeNames, data.ChooseRoute, volumes.Probe, data.Begin),
		on(v1alpha1.StepCopying, free, mayEvict, wanted,
			data.AddMissingInspection, data.ChooseNode, volumes.Lock, data.WatchNodes, data.Inspect, data.Prepare, data.AwaitUpgrade, data.Predict,
			pod.CanStop, data.Placed, pod.BeginEviction),
		on(v1alpha1.StepEvicting, held, mayEvict, wanted, pod.EvictionBegun, data.Ready, data.Placed, pod.EvictFor(v1alpha1.StepFinishing)),
		on(v1alpha1.StepFinishing, heldWhileItRuns, comeback|neighbours, wanted,
			data.AwaitSources, volumes.Lock, data.WatchNodes, data.CatchUp, data.FinalPass, data.Placed, volumes.Commit),
	}, committed: []row{
		on(v1alpha1.StepSwapping, free, neighbours, volumes.Rebind, run.Succeed),
	}}
}
