package hold

import (
	"time"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
)

// A ReplicaSet replaces a held pod at once, under another name. So the chart's admission policy refuses new pods on the claims of a change
// that has GateLabel, from its step Evicting until Resuming. No data rests on that: a pod that gets past it is stopped like the others, or meets the fence.

const (
	gatePoll     = 50 * time.Millisecond
	gatePatience = 15 * time.Second
)

// awaitGate lets the API server take note of the step.
func (p Pod) awaitGate() step.Action {
	switch {
	case !p.GateOpen:
		return step.Action{}
	case p.Now.Sub(model.StepTime(p.Change)) < gatePatience:
		return step.Waiting(gatePoll)
	}
	return p.Fail(report.Stall(v1alpha1.ReasonDisruptionBlocked, "The pods of %s are left running, because nothing would keep new ones from taking their place. "+
		"Upgrade Stowage's chart, which installs the ValidatingAdmissionPolicy stowage-gate.", p.Target))
}

// evictCompanions holds only those that may have written. One with no node goes at once.
func (p Pod) evictCompanions() step.Action {
	for _, pod := range p.Companions() {
		switch {
		case pod.DeletionTimestamp != nil:
		case pod.Spec.NodeName != "" && model.HeldBy(pod) != p.Change.Name:
			return step.Action{Verb: step.Hold, Pod: pod, RecheckAfter: time.Millisecond}
		default:
			return step.Action{Verb: step.Evict, Pod: pod, RecheckAfter: time.Millisecond}
		}
	}
	return step.Action{}
}

// AwaitCompanions waits until they have all let go of their volumes. It leaves a hold that is lost or overdue to the phases that report it.
func (p Pod) AwaitCompanions() step.Action {
	if len(p.Companions()) == 0 || !p.Held() || p.TimeLeft() <= 0 {
		return step.Action{}
	}
	if action := p.evictCompanions(); action.Due() && p.Refusal() != nil {
		return p.Fail(p.Refusal())
	} else if action.Due() || pick.All(p.Companions(), model.Stopped) {
		return action
	}
	return step.Waiting(step.BindingPoll)
}
