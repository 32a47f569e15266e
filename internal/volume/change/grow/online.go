// Package grow owns the steps that grow a claim in place, with its pod running or held.
package grow

import (
	"slices"
	"time"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
)

// Growth has the phases that grow a change's claims.
type Growth struct{ *step.Run }

// Online never stops a pod. After an error it ends, and the policy decides on a fallback.
func (g Growth) Online() step.Action {
	if nudge := g.NudgeKubelet(); nudge.Due() {
		return nudge
	}
	for _, n := range g.Pinned {
		if n.Failure != "" && n.Stage != model.Unasked {
			return g.Fail(model.ExpansionFailed(n.Claim.Name, n.Growth, "Its policy's status says what happens next."))
		}
	}
	if asks := g.At(model.Unasked); len(asks) > 0 {
		return g.ask(asks)
	}
	for _, n := range g.At(model.Requested) {
		// A claim can need a restart with no error, as when a scale-up brings a pod to it.
		if slices.ContainsFunc(g.Member.Needs, func(now need.Need) bool { return now.Claim == n.Claim && now.Way == v1alpha1.ExpansionOffline }) {
			return g.Cancel("PVC " + n.Claim.Name + " now needs a restart")
		}
		// A driver that never gives a selected claim this size must not keep it from being asked for a larger one.
		if g.Change.Spec.SelectedClaim != "" && g.Member.Needs[0].Stage == model.Unasked {
			return g.Cancel("what is declared for PVC " + n.Claim.Name + " has changed")
		}
	}
	mounted := slices.ContainsFunc(g.At(model.AwaitingNode), func(n need.Need) bool { return !n.Idle && model.OnNode(g.Pod) })
	if len(g.At(model.Requested)) > 0 {
		return g.Record(v1alpha1.StepGrowing, g.awaitDriver()).Recheck(model.PollInterval)
	}
	if mounted && g.Change.Spec.SelectedClaim != "" {
		return g.awaitFilesystems().Recheck(time.Minute) // Only a StatefulSet's pod wakes its change as it goes.
	}
	if mounted {
		return g.awaitFilesystems()
	}
	return g.Succeed()
}

func (g Growth) ask(asks []need.Need) step.Action {
	switch {
	case g.Refusal() != nil:
		return g.Postpone(g.Refusal())
	case g.Change.Status.Step == v1alpha1.StepGrowing:
		return step.Action{Verb: step.Request, Requests: step.RequestsFor(asks)}
	case g.Answer == nil:
		return step.Action{Verb: step.Probe, Requests: step.RequestsFor(asks)}
	default:
		return g.Record(v1alpha1.StepGrowing, g.growing())
	}
}

func (g Growth) growing() *report.Report {
	return report.Progressing("Growing %s.", step.Describe(g.Pinned))
}

// awaitDriver reports on an online growth that has been asked for. It never gives up, as the resizer does not either.
func (g Growth) awaitDriver() *report.Report {
	for _, n := range g.At(model.Requested) {
		if n.Failure = g.complaint(n); n.Failure != "" {
			return model.ExpansionFailed(n.Claim.Name, n.Growth, "Kubernetes keeps trying. "+model.AskDriver(n.Claim.Name)+g.Member.IfOnlyDetached(n.Volume.Name))
		}
		if g.Now.Sub(model.StepTime(g.Change)) >= need.SilenceLimit {
			return n.Unanswered()
		}
	}
	return g.growing()
}

func (g Growth) awaitFilesystems() step.Action {
	var recheck time.Duration
	for _, n := range g.At(model.AwaitingNode) {
		stall, left := n.AwaitKubelet(g.Pod, g.Now)
		if stall != nil {
			return g.Record(v1alpha1.StepGrowing, stall)
		}
		recheck = model.Sooner(recheck, left)
	}
	return g.Record(v1alpha1.StepGrowing, g.growing()).Recheck(recheck)
}
