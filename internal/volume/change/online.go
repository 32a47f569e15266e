package change

import (
	"slices"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
)

// online never stops a pod. After an error it ends, and the policy decides on a fallback.
func (c *changing) online() Action {
	if nudge, due := c.nudge(); due {
		return nudge
	}
	for _, n := range c.pinned {
		if n.Failure != "" {
			return c.record(v1alpha1.StepFailed, model.ExpansionFailed(n.Claim.Name, n.Growth, "Its policy says what happens next."))
		}
	}
	if asks := c.at(model.Unasked); len(asks) > 0 {
		return c.ask(asks)
	}
	for _, n := range c.at(model.Requested) {
		// A claim can need a restart with no error, as when a scale-up brings a pod to it.
		if slices.ContainsFunc(c.member.Needs, func(now need.Need) bool { return now.Claim == n.Claim && now.Way == v1alpha1.ExpansionOffline }) {
			return c.cancel("claim " + n.Claim.Name + " now needs a restart")
		}
	}
	mounted := slices.ContainsFunc(c.at(model.AwaitingNode), func(n need.Need) bool { return !n.Idle && model.OnNode(c.pod) })
	if len(c.at(model.Requested)) > 0 {
		return c.record(v1alpha1.StepGrowing, c.awaitDriver()).recheckAfter(model.PollInterval)
	}
	if mounted {
		return c.awaitFilesystems()
	}
	return c.succeed()
}

func (c *changing) ask(asks []need.Need) Action {
	switch {
	case c.refusal() != nil:
		return c.postpone(c.refusal())
	case c.Change.Status.Step == v1alpha1.StepGrowing:
		return Action{Verb: Request, Requests: requestsFor(asks)}
	case c.Answer == nil:
		return Action{Verb: Probe, Requests: requestsFor(asks)}
	default:
		return c.record(v1alpha1.StepGrowing, c.growing())
	}
}

func (c *changing) growing() *report.Report {
	return report.Progressing("Growing %s.", describe(c.pinned))
}
