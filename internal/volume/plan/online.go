package plan

import (
	"slices"

	"stowage.dev/stowage/api/v1alpha1"
)

// online never stops a pod. After an error it ends, and the policy decides on a fallback.
func (c *changing) online() Action {
	if nudge, due := c.nudge(); due {
		return nudge
	}
	for _, n := range c.pinned {
		if n.failure != "" {
			return c.record(v1alpha1.StepFailed, expansionFailed(n.claim.Name, n.growth, "Its policy says what happens next."))
		}
	}
	if asks := c.at(unasked); len(asks) > 0 {
		return c.ask(asks)
	}
	for _, n := range c.at(requested) {
		// A claim can need a restart with no error, as when a scale-up brings a pod to it.
		if slices.ContainsFunc(c.needs, func(now need) bool { return now.claim == n.claim && now.way == v1alpha1.ExpansionOffline }) {
			return c.cancel("claim " + n.claim.Name + " now needs a restart")
		}
	}
	mounted := slices.ContainsFunc(c.at(awaitingNode), func(n need) bool { return !n.idle && onNode(c.pod) })
	if len(c.at(requested)) > 0 {
		return c.record(v1alpha1.StepGrowing, c.awaitDriver()).recheckAfter(pollInterval)
	}
	if mounted {
		return c.awaitFilesystems()
	}
	return c.succeed()
}

func (c *changing) ask(asks []need) Action {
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

func (c *changing) growing() *Report { return progressing("Growing %s.", describe(c.pinned)) }
