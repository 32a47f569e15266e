package hold

import (
	"slices"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
)

// Resume waits for the filesystems, which grow as the new pod mounts them, and for the pod if it was Ready before.
func (p Pod) Resume() step.Action {
	// Only the node's errors count here. The driver's are about a volume that is in use again.
	for _, n := range p.At(model.AwaitingNode) {
		if n.Failure != "" && model.OnNode(p.Pod) {
			return p.Fail(model.ExpansionFailed(n.Claim.Name, n.Growth, model.AskDriver(n.Claim.Name)))
		}
	}
	if nudge := p.NudgeKubelet(); nudge.Due() && model.IsReady(p.Pod) {
		return nudge
	}
	// The resizer may have taken up an earlier, smaller request once the volume was free. Waiting would not grow the rest.
	if short := slices.Concat(p.At(model.Unasked), p.At(model.Requested)); len(short) > 0 && len(p.At(model.AwaitingNode)) == 0 {
		return p.Cancel("PVC " + short[0].Claim.Name + " grew to an earlier request, and the rest takes another change")
	}
	// A pod may stay unready until it gets the next size, a filled volume, another node or another DNS name, which only a new change can give it.
	replaced := p.Pod == nil || p.Pod.UID != p.Change.Status.Hold.PodUID
	moreToDo := p.Member.Fills.Named || p.Member.Misplaced() || (replaced && p.Member.Misnamed) ||
		slices.ContainsFunc(p.Member.Needs, func(n need.Need) bool { return n.Way != "" })
	if len(p.At(model.Grown)) == len(p.Pinned) && (replaced || len(p.Pinned) > 0) && (model.IsReady(p.Pod) || !p.Change.Status.Hold.WasReady || moreToDo) {
		return p.Succeed()
	}
	limit := model.MaxDowntime(p.Policy)
	if left := model.StepTime(p.Change).Add(max(limit, model.StartupPatience)).Sub(p.Now); left > 0 {
		return p.Enter(v1alpha1.StepResuming).Recheck(left)
	}
	return p.Record(v1alpha1.StepResuming, report.Stall(v1alpha1.ReasonPodNotReady,
		"Pod %s was released, but is still not Ready on its changed volumes. `kubectl describe pod %[1]s` and `kubectl logs %[1]s` say why. "+
			"After a move, `kubectl stowage rollback %[2]s %[1]s` puts the old volumes back.", p.Change.Spec.Pod, p.Policy.Name))
}
