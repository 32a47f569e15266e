package change

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
	"stowage.dev/stowage/internal/volume/target"
)

const (
	// driverPatience is how long a held pod waits on a driver that gives errors. The first may only mean that the volume
	// was not quite free.
	driverPatience = 10 * time.Second
	wakeInterval   = 4 * time.Second
)

// offline holds the pod, grows the disks, and releases the pod as soon as only the filesystems are left.
func (c *changing) offline() Action {
	status := c.Change.Status
	switch why := model.Disallowed(c.Policy, c.Change); {
	case why != "":
		return c.cancel(why)
	case !c.member.Wanted:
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
	due := need.RestartsOf(c.member.Needs)
	switch {
	case c.Change.Spec.Operation == v1alpha1.OperationFill:
		due = c.member.Fills.Due(c.member.Needs)
	case c.Change.Spec.Operation == v1alpha1.OperationReplace && c.member.BacksOff(c.Now):
		return true
	case c.member.HeldByFill:
		return false
	case len(due) == 0:
		return c.Change.Spec.Operation == v1alpha1.OperationReplace && c.member.Outdated &&
			model.MayRestart(c.Policy, c.member.Lacks...)
	}
	moves := pick.Where(due, func(n need.Need) bool { return n.Move != nil })
	sameKind := model.Grows(c.Change) || need.OperationOf(due) == c.Change.Spec.Operation
	return sameKind && len(moves) == len(c.Change.Spec.Moves) && need.CoversAll(c.Change, due)
}

// beforeEviction repeats the policy's checks, since much may have happened since it made the change.
func (c *changing) beforeEviction() (Action, bool) {
	if !c.stillDue() {
		return c.cancel("the pod's claims need something else now"), true
	}
	if obstacle := c.comebackObstacle(); obstacle != nil {
		return c.postpone(obstacle), true
	}
	if i := slices.IndexFunc(c.member.Needs, func(n need.Need) bool { return n.NodeBusy }); i >= 0 && model.OnNode(c.pod) {
		return c.postpone(report.Progressing("Waiting for the filesystem of claim %s to finish growing.", c.member.Needs[i].Claim.Name)), true
	}
	if obstacle := target.BudgetOf(c.Fleet, c.Policy, c.Now).Obstacle(c.member.Member); obstacle != nil {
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
		return Action{Verb: Probe, Requests: requestsFor(c.at(model.Unasked)), Pod: c.pod}
	}
	return c.record(v1alpha1.StepEvicting, report.Progressing("Evicting pod %s.", c.pod.Name),
		func(s *v1alpha1.VolumeChangeStatus) {
			s.Hold = &v1alpha1.Hold{PodUID: c.pod.UID, WasReady: model.IsReady(c.pod)}
		})
}

func (c *changing) held() bool {
	return model.HeldBy(c.pod) == c.Change.Name && c.pod.UID == c.Change.Status.Hold.PodUID
}

func (c *changing) evict() Action {
	if c.held() && c.pod.DeletionTimestamp != nil {
		step, said := c.afterEviction()
		return c.record(step, said, func(s *v1alpha1.VolumeChangeStatus) { s.Hold.Since = new(metav1.NewTime(model.EvictedAt(c.pod))) })
	}
	if c.pod == nil || c.pod.UID != c.Change.Status.Hold.PodUID {
		return c.postpone(report.Progressing("Pod %s was replaced before it could be held.", c.Change.Spec.Pod))
	}
	if action, stop := c.beforeEviction(); stop {
		return action
	}
	if !c.held() {
		return Action{Verb: Hold, Pod: c.pod}
	}
	return Action{Verb: Evict, Pod: c.pod}
}

func (c *changing) afterEviction() (v1alpha1.Step, *report.Report) {
	switch {
	case len(c.Change.Spec.Moves) > 0:
		return v1alpha1.StepFinishing, c.finishing()
	case len(c.pinned) == 0:
		return v1alpha1.StepResuming, c.resuming()
	default:
		return v1alpha1.StepDetaching, c.detaching()
	}
}

func (c *changing) detaching() *report.Report {
	return report.Progressing("Waiting for pod %s to stop and its volumes to detach.", c.Change.Spec.Pod)
}

func (c *changing) whileHeld() Action {
	name, limit := c.Change.Spec.Pod, model.MaxDowntime(c.Policy)
	detaching := c.Change.Status.Step == v1alpha1.StepDetaching
	left := c.Change.Status.Hold.Since.Add(limit).Sub(c.Now)
	switch {
	case !detaching && len(c.at(model.Unasked))+len(c.at(model.Requested)) == 0:
		return c.record(v1alpha1.StepResuming, c.resuming())
	case !c.held():
		return c.record(v1alpha1.StepFailed, report.Stall(v1alpha1.ReasonDowntimeExceeded,
			"Something else released pod %s before its volumes had grown.", name))
	case left <= 0 && detaching:
		return c.record(v1alpha1.StepFailed, report.Stall(v1alpha1.ReasonDowntimeExceeded,
			"Pod %s did not stop and detach its volumes within maxDowntime (%s), and was released. "+
				"Check its node and whatever else mounts its claims, or raise spec.maxDowntime.", name, limit))
	case left <= 0:
		return c.record(v1alpha1.StepFailed, report.Stall(v1alpha1.ReasonDowntimeExceeded,
			"The volumes of pod %s did not grow within maxDowntime (%s), and it was released. "+
				"Check the driver's resizer, or raise spec.maxDowntime.", name, limit))
	case !detaching:
		return c.growHeld().recheckAfter(min(left, model.PollInterval))
	case model.Stopped(c.pod) && !slices.ContainsFunc(c.pinned, func(n need.Need) bool { return c.Attached.Has(n.Claim.Name) }):
		// Asking sooner would fail, and send the resizer into a back-off that the pod has to sit out.
		return c.record(v1alpha1.StepGrowing, report.Progressing("Growing %s while pod %s is held.", describe(c.pinned), name))
	default:
		return Action{Verb: Wait, RecheckAfter: left}
	}
}

func (c *changing) growHeld() Action {
	if refusal := c.refusal(); refusal != nil {
		return c.record(v1alpha1.StepFailed, refusal)
	}
	if asks := c.at(model.Unasked); len(asks) > 0 {
		return Action{Verb: Request, Requests: requestsFor(asks)}
	}
	began := model.StepTime(c.Change)
	patience := began.Add(driverPatience).Sub(c.Now)
	var backedOff []need.Need
	for _, n := range c.at(model.Requested) {
		// An error counts only if it answers the latest attempt, and that was made with the pod down.
		failedAgain := n.Failure != "" && n.FailedAt.After(began.Add(-model.ClockSlack)) && !n.FailedAt.Before(n.AttemptedAt)
		if complaint := c.complaint(n); n.Failure == "" && complaint != "" {
			n.Failure, failedAgain = complaint, true
		}
		if n.Infeasible || (failedAgain && patience <= 0) {
			return c.record(v1alpha1.StepFailed, model.ExpansionFailed(n.Claim.Name, n.Growth, "Its pod was released. "+model.AskDriver(n.Claim.Name)))
		}
		if n.Failure != "" || (!n.AttemptedAt.IsZero() && n.AttemptedAt.Before(began.Add(-model.ClockSlack))) {
			backedOff = append(backedOff, n)
		}
	}
	return c.wake(backedOff, patience)
}

// wake spares the pod the resizer's back-off, which earlier failures may have raised to five minutes. The first wake
// comes however late it is, as the operator may have been down; later ones only while the patience lasts.
func (c *changing) wake(backedOff []need.Need, patience time.Duration) Action {
	if len(backedOff) == 0 {
		return Action{Verb: Wait}
	}
	if last := c.Change.Status.Hold.ResizerWokenTime; last != nil {
		if due := last.Add(wakeInterval).Sub(c.Now); due > 0 || patience <= 0 {
			return Action{Verb: Wait, RecheckAfter: model.Sooner(due, patience)}
		}
	}
	status := *c.Change.Status.DeepCopy()
	status.Hold.ResizerWokenTime = new(metav1.NewTime(c.Now))
	return Action{Verb: Wake, Status: status, Requests: requestsFor(backedOff)}
}

func (c *changing) resuming() *report.Report {
	return report.Progressing("Waiting for pod %s to start again.", c.Change.Spec.Pod)
}

// resume waits for the filesystems, which grow as the new pod mounts them, and for the pod if it was Ready before.
func (c *changing) resume() Action {
	// Only the node's errors count here. The driver's are about a volume that is in use again.
	for _, n := range c.at(model.AwaitingNode) {
		if n.Failure != "" && model.OnNode(c.pod) {
			return c.record(v1alpha1.StepFailed, model.ExpansionFailed(n.Claim.Name, n.Growth, model.AskDriver(n.Claim.Name)))
		}
	}
	if nudge, due := c.nudge(); due && model.IsReady(c.pod) {
		return nudge
	}
	// The resizer may have taken up an earlier, smaller request once the volume was free. Waiting would not grow the rest.
	if short := slices.Concat(c.at(model.Unasked), c.at(model.Requested)); len(short) > 0 && len(c.at(model.AwaitingNode)) == 0 {
		return c.cancel("claim " + short[0].Claim.Name + " grew to an earlier request, and the rest takes another change")
	}
	// A pod may stay unready until it gets the next size or a filled volume, which only a new change can give it.
	moreToDo := c.member.Fills.Named || slices.ContainsFunc(c.member.Needs, func(n need.Need) bool { return n.Way != "" })
	replaced := c.pod == nil || c.pod.UID != c.Change.Status.Hold.PodUID
	if len(c.at(model.Grown)) == len(c.pinned) && (replaced || len(c.pinned) > 0) && (model.IsReady(c.pod) || !c.Change.Status.Hold.WasReady || moreToDo) {
		return c.succeed()
	}
	limit := model.MaxDowntime(c.Policy)
	if left := model.StepTime(c.Change).Add(max(limit, model.StartupPatience)).Sub(c.Now); left > 0 {
		return c.record(v1alpha1.StepResuming, c.resuming()).recheckAfter(left)
	}
	return c.record(v1alpha1.StepResuming, report.Stall(v1alpha1.ReasonPodNotReady,
		"Pod %s was released, but is still not Ready on its changed volumes. `kubectl describe pod %[1]s` and `kubectl logs %[1]s` say why. "+
			"After a move, `kubectl stowage rollback %[2]s %[1]s` puts the old volumes back.", c.Change.Spec.Pod, c.Policy.Name))
}
