package plan

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
)

const (
	// driverPatience is how long a held pod waits on a driver that gives errors. The first may only mean that the volume
	// was not quite free.
	driverPatience = 10 * time.Second
	wakeInterval   = 4 * time.Second
	// clockSlack covers timestamps that are cut to seconds, and written by other machines.
	clockSlack = 2 * time.Second
)

// offline holds the pod, grows the disks, and releases the pod as soon as only the filesystems are left.
func (c *changing) offline() Action {
	status := c.Change.Status
	switch why := disallowed(c.Policy, c.Change); {
	case why != "":
		return c.cancel(why)
	case !c.Set.wants(c.ordinal):
		return c.cancel("its StatefulSet was scaled down")
	case status.Step == v1alpha1.StepPending:
		return c.prepare()
	case status.Hold == nil:
		return c.cancel("its status names no held pod")
	case status.Step == v1alpha1.StepEvicting:
		return c.evict()
	case status.Hold.Since == nil:
		return c.cancel("its status has no time of eviction")
	case status.Step == v1alpha1.StepResuming:
		return c.resume()
	default:
		return c.whileHeld()
	}
}

// stillDue reports whether the policy would make this very change now.
func (c *changing) stillDue() bool {
	due := restartsOf(c.needs)
	switch {
	case c.Change.Spec.Operation == v1alpha1.OperationFill:
		due = c.fills.due(c.needs)
	case c.Change.Spec.Operation == v1alpha1.OperationReplace && backsOff(c.Policy, *c.Set, c.ordinal, c.needs, c.Now):
		return true
	case c.heldByFill:
		return false
	case len(due) == 0:
		return c.Change.Spec.Operation == v1alpha1.OperationReplace && c.Set.lacksVolume(c.ordinal) &&
			mayRestart(c.Policy, c.Set.lackedVolumes(c.ordinal)...)
	}
	moves := pick.Where(due, func(n need) bool { return n.move != nil })
	sameKind := grows(c.Change) || operationOf(due) == c.Change.Spec.Operation
	return sameKind && len(moves) == len(c.Change.Spec.Moves) && coversAll(c.Change, due)
}

// beforeEviction repeats the policy's checks, since much may have happened since it made the change.
func (c *changing) beforeEviction() (Action, bool) {
	if !c.stillDue() {
		return c.cancel("the pod's claims need something else now"), true
	}
	if obstacle := c.comebackObstacle(); obstacle != nil {
		return c.postpone(obstacle), true
	}
	if i := slices.IndexFunc(c.needs, func(n need) bool { return n.nodeBusy }); i >= 0 && onNode(c.pod) {
		return c.postpone(progressing("Waiting for the filesystem of claim %s to finish growing.", c.needs[i].claim.Name)), true
	}
	if obstacle := outageOf(c.Fleet, c.Policy, c.Now).obstacle(*c.Set, c.ordinal); obstacle != nil {
		return c.postpone(obstacle), true
	}
	if refusal := c.refusal(); refusal != nil {
		return c.postpone(refusal), true
	}
	return Action{}, false
}

func (c *changing) prepare() Action {
	if action, stop := c.beforeEviction(); stop {
		return action
	}
	if c.Answer == nil {
		return Action{Verb: Probe, Requests: requestsFor(c.at(unasked)), Pod: c.pod}
	}
	return c.record(v1alpha1.StepEvicting, progressing("Evicting pod %s.", c.pod.Name),
		func(s *v1alpha1.VolumeChangeStatus) {
			s.Hold = &v1alpha1.Hold{PodUID: c.pod.UID, WasReady: isReady(c.pod)}
		})
}

func (c *changing) held() bool {
	return HeldBy(c.pod) == c.Change.Name && c.pod.UID == c.Change.Status.Hold.PodUID
}

func (c *changing) evict() Action {
	if c.held() && c.pod.DeletionTimestamp != nil {
		step, report := c.afterEviction()
		return c.record(step, report, func(s *v1alpha1.VolumeChangeStatus) { s.Hold.Since = new(metav1.NewTime(evictedAt(c.pod))) })
	}
	if c.pod == nil || c.pod.UID != c.Change.Status.Hold.PodUID {
		return c.postpone(progressing("Pod %s was replaced before it could be held.", c.Change.Spec.Pod))
	}
	if action, stop := c.beforeEviction(); stop {
		return action
	}
	if !c.held() {
		return Action{Verb: Hold, Pod: c.pod}
	}
	return Action{Verb: Evict, Pod: c.pod}
}

func (c *changing) afterEviction() (v1alpha1.Step, *Report) {
	switch {
	case len(c.Change.Spec.Moves) > 0:
		return v1alpha1.StepFinishing, c.finishing()
	case len(c.pinned) == 0:
		return v1alpha1.StepResuming, c.resuming()
	default:
		return v1alpha1.StepDetaching, c.detaching()
	}
}

func (c *changing) detaching() *Report {
	return progressing("Waiting for pod %s to stop and its volumes to detach.", c.Change.Spec.Pod)
}

func (c *changing) whileHeld() Action {
	name, limit := c.Change.Spec.Pod, maxDowntime(c.Policy)
	detaching := c.Change.Status.Step == v1alpha1.StepDetaching
	left := c.Change.Status.Hold.Since.Add(limit).Sub(c.Now)
	switch {
	case !detaching && len(c.at(unasked))+len(c.at(requested)) == 0:
		return c.record(v1alpha1.StepResuming, c.resuming())
	case !c.held():
		return c.record(v1alpha1.StepFailed, Stall(v1alpha1.ReasonDowntimeExceeded,
			"Something else released pod %s before its volumes had grown.", name))
	case left <= 0 && detaching:
		return c.record(v1alpha1.StepFailed, Stall(v1alpha1.ReasonDowntimeExceeded,
			"Pod %s did not stop and detach its volumes within maxDowntime (%s), and was released. "+
				"Check its node and whatever else mounts its claims, or raise spec.maxDowntime.", name, limit))
	case left <= 0:
		return c.record(v1alpha1.StepFailed, Stall(v1alpha1.ReasonDowntimeExceeded,
			"The volumes of pod %s did not grow within maxDowntime (%s), and it was released. "+
				"Check the driver's resizer, or raise spec.maxDowntime.", name, limit))
	case !detaching:
		return c.growHeld().recheckAfter(min(left, pollInterval))
	case stopped(c.pod) && !slices.ContainsFunc(c.pinned, func(n need) bool { return c.Attached.Has(n.claim.Name) }):
		// Asking sooner would fail, and send the resizer into a back-off that the pod has to sit out.
		return c.record(v1alpha1.StepGrowing, progressing("Growing %s while pod %s is held.", describe(c.pinned), name))
	default:
		return Action{Verb: Wait, RecheckAfter: left}
	}
}

func (c *changing) growHeld() Action {
	if refusal := c.refusal(); refusal != nil {
		return c.record(v1alpha1.StepFailed, refusal)
	}
	if asks := c.at(unasked); len(asks) > 0 {
		return Action{Verb: Request, Requests: requestsFor(asks)}
	}
	began := stepTime(c.Change)
	patience := began.Add(driverPatience).Sub(c.Now)
	var backedOff []need
	for _, n := range c.at(requested) {
		// An error counts only if it answers the latest attempt, and that was made with the pod down.
		failedAgain := n.failure != "" && n.failedAt.After(began.Add(-clockSlack)) && !n.failedAt.Before(n.attemptedAt)
		if complaint := c.complaint(n); n.failure == "" && complaint != "" {
			n.failure, failedAgain = complaint, true
		}
		if n.infeasible || (failedAgain && patience <= 0) {
			return c.record(v1alpha1.StepFailed, expansionFailed(n.claim.Name, n.growth, "Its pod was released. "+askDriver(n.claim.Name)))
		}
		if n.failure != "" || (!n.attemptedAt.IsZero() && n.attemptedAt.Before(began.Add(-clockSlack))) {
			backedOff = append(backedOff, n)
		}
	}
	return c.wake(backedOff, patience)
}

// wake spares the pod the resizer's back-off, which earlier failures may have raised to five minutes. The first wake
// comes however late it is, as the operator may have been down; later ones only while the patience lasts.
func (c *changing) wake(backedOff []need, patience time.Duration) Action {
	if len(backedOff) == 0 {
		return Action{Verb: Wait}
	}
	if last := c.Change.Status.Hold.ResizerWokenTime; last != nil {
		if due := last.Add(wakeInterval).Sub(c.Now); due > 0 || patience <= 0 {
			return Action{Verb: Wait, RecheckAfter: sooner(due, patience)}
		}
	}
	status := *c.Change.Status.DeepCopy()
	status.Hold.ResizerWokenTime = new(metav1.NewTime(c.Now))
	return Action{Verb: Wake, Status: status, Requests: requestsFor(backedOff)}
}

func (c *changing) resuming() *Report {
	return progressing("Waiting for pod %s to start again.", c.Change.Spec.Pod)
}

// resume waits for the filesystems, which grow as the new pod mounts them, and for the pod if it was Ready before.
func (c *changing) resume() Action {
	// Only the node's errors count here. The driver's are about a volume that is in use again.
	for _, n := range c.at(awaitingNode) {
		if n.failure != "" && onNode(c.pod) {
			return c.record(v1alpha1.StepFailed, expansionFailed(n.claim.Name, n.growth, askDriver(n.claim.Name)))
		}
	}
	if nudge, due := c.nudge(); due && isReady(c.pod) {
		return nudge
	}
	// The resizer may have taken up an earlier, smaller request once the volume was free. Waiting would not grow the rest.
	if short := slices.Concat(c.at(unasked), c.at(requested)); len(short) > 0 && len(c.at(awaitingNode)) == 0 {
		return c.cancel("claim " + short[0].claim.Name + " grew to an earlier request, and the rest takes another change")
	}
	// A pod may stay unready until it gets the next size or a filled volume, which only a new change can give it.
	moreToDo := c.fills.named || slices.ContainsFunc(c.needs, func(n need) bool { return n.way != "" })
	replaced := c.pod == nil || c.pod.UID != c.Change.Status.Hold.PodUID
	if len(c.at(grown)) == len(c.pinned) && (replaced || len(c.pinned) > 0) && (isReady(c.pod) || !c.Change.Status.Hold.WasReady || moreToDo) {
		return c.succeed()
	}
	limit := maxDowntime(c.Policy)
	if left := stepTime(c.Change).Add(max(limit, startupPatience)).Sub(c.Now); left > 0 {
		return c.record(v1alpha1.StepResuming, c.resuming()).recheckAfter(left)
	}
	return c.record(v1alpha1.StepResuming, Stall(v1alpha1.ReasonPodNotReady,
		"Pod %s was released, but is still not Ready on its changed volumes. `kubectl describe pod %[1]s` and `kubectl logs %[1]s` say why. "+
			"After a move, `kubectl stowage rollback %[2]s %[1]s` puts the old volumes back.", c.Change.Spec.Pod, c.Policy.Name))
}
