package rollout

import (
	"cmp"
	"slices"
	"time"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
	"stowage.dev/stowage/internal/volume/target"
)

// Candidate is a pod that is to be stopped once there is room.
type Candidate struct {
	*MemberWork
	restarts []need.Need
	retry    int32
}

// restartInTurn starts the changes that stop a pod, as far as there is room. A pod's online claims have gone first, so that
// any which fall back share its one restart.
func (r *Rollout) restartInTurn() {
	r.Line = r.LineUp(r.Work)
	for _, next := range r.Line.Candidates {
		if r.Line.Halted && next.retry == 0 && !next.rollsBack() && model.IsReady(next.Pod) {
			next.Waiting = report.Progressing("Pod %s restarts once the change that failed has succeeded.", next.PodName)
		} else {
			r.TakeTurn(next, &r.Line.ahead)
		}
	}
}

// Line is the pods that are to be stopped, in their order.
type Line struct {
	Candidates []Candidate
	ahead      Queue
	// Halted means that a change has failed, and the others wait for it.
	Halted bool
}

// LineUp finds the pods of some targets that are due to stop, and tells the others why they wait.
func (r *Rollout) LineUp(works []*TargetWork) Line {
	var candidates []Candidate
	var ahead Queue
	halted, unserved := false, r.RollbackReports(works)
	for _, work := range works {
		halted = halted || work.driverFailed() || work.retrying()
		if !r.MayStart(work) {
			continue
		}
		ahead.AddUnderWay(work)
		blocked := work.NeedsUser()
		for _, pod := range work.Pods {
			next := Candidate{MemberWork: pod, restarts: need.RestartsOf(pod.Needs)}
			if !next.due() {
				continue
			}
			if r.consider(&next, blocked); pod.Waiting == nil {
				if pod.Waiting = r.awaitWindow(pod); pod.Waiting != nil {
					continue // Its retry halts none of those that may go now.
				}
			}
			if next.rollsBack() && len(unserved) > 0 {
				pod.Waiting = unserved[0] // It may be meant for another volume of this pod.
			}
			halted = halted || next.retry > 0
			if pod.Waiting == nil {
				candidates = append(candidates, next)
			}
		}
	}

	slices.SortStableFunc(candidates, func(a, b Candidate) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), lastAfterOthers(a.MemberWork, b.MemberWork))
	})
	return Line{Candidates: candidates, ahead: ahead, Halted: halted}
}

// TakeTurn starts a candidate's change if there is room, or notes why it waits.
func (r *Rollout) TakeTurn(next Candidate, ahead *Queue) {
	next.Waiting = cmp.Or(r.Budget.Obstacle(next.Member, next.Relocation.Purpose), ahead.obstacle(next))
	if r.mayAwaitRestartedPeer(next.Member) {
		next.Waiting = report.Progressing("Waiting for pod %s to recover from another pod's restart.", next.PodName)
	}
	if next.Waiting != nil {
		r.RecheckAfter(model.PollInterval)
	} else {
		r.start(next.MemberWork, v1alpha1.ExpansionOffline, next.restarts, next.retry)
		r.Budget.Reserve(next.Member)
	}
	ahead.addCandidate(next, r.Budget.Order(next.Target))
}

func (c Candidate) due() bool {
	if c.Change != nil || c.HeldByFill {
		return false
	}
	if len(c.restarts) == 0 {
		return c.Outdated || c.Misnamed
	}
	return c.rollsBack() || !c.awaitsCanary(c.restarts)
}

func (c Candidate) rollsBack() bool {
	return len(c.restarts) > 0 && need.OperationOf(c.restarts) == v1alpha1.OperationRollback
}

func (c Candidate) rank() int {
	switch {
	case c.rollsBack():
		return -1
	case c.restartsLast():
		return urgency(nil) // Not ahead of a pod that is away, which has its turn when it is back.
	default:
		return urgency(c.Pod)
	}
}

// consider notes why a candidate has to wait, if it does, and how often it has failed.
func (r *Rollout) consider(next *Candidate, blocked bool) {
	if next.Waiting = cmp.Or(r.entries.againstRestart(next), r.againstCopy(next)); next.Waiting != nil {
		return
	}
	if next.Relocation.Strands && next.Relocation.Obstacle != nil {
		next.Waiting = next.Relocation.Obstacle
		return
	}
	lacked := next.Lacks
	switch failed := next.History.failedRestart(r.Policy, next.restarts); {
	case failed != nil:
		var delay time.Duration
		next.Waiting, delay = retryObstacle(failed, next.MemberWork, next.restarts, r.Now)
		r.RecheckAfter(delay)
		next.retry = failed.Spec.Retry + 1
	case len(next.restarts) == 0 && !next.Outdated && !model.MayRestart(r.Policy):
		next.Waiting = report.Stall(v1alpha1.ReasonRestartNotAllowed,
			"Pod %s has no DNS name under its new Service until it restarts. Set %s, or delete the pod.", next.PodName, model.AllowRemedy(r.Policy, v1alpha1.AllowRestart))
	case len(next.restarts) == 0 && !model.MayRestart(r.Policy, lacked...):
		next.Waiting = report.Stall(v1alpha1.ReasonRestartNotAllowed,
			"Pod %s lacks the volume of a new claim template, and has to restart. Set %s, or delete the pod.",
			next.PodName, model.AllowRemedy(r.Policy, v1alpha1.AllowRestart, lacked...))
	case blocked && !next.rollsBack() && next.Relocation.Purpose == target.ToChange && !slices.ContainsFunc(next.restarts, need.Need.FillsUp):
		next.Waiting = report.Progressing("Pod %s restarts once every PVC of its StatefulSet can change.", next.PodName)
	}
}

// awaitWindow also has the decision made again in time.
func (r *Rollout) awaitWindow(pod *MemberWork) *report.Report {
	waiting := pod.AwaitsWindow(r.Window, r.Now)
	if waiting == nil {
		return nil
	}
	r.RecheckAfter(r.Window.Opens.Sub(r.Now))
	if pod.Pod != nil && model.Young(pod.Pod, r.Now) {
		r.RecheckAfter(model.StartupPatience) // It may count as down by then.
	}
	return waiting
}

// awaitsCanary reports whether a restart can wait until the pod's online claims have had their try. That of a pod which
// is down cannot, nor one for a claim that was asked already, and may itself be the canary of others.
func (p *MemberWork) awaitsCanary(restarts []need.Need) bool {
	return model.IsReady(p.Pod) && p.growsOnline() && !slices.ContainsFunc(restarts, func(n need.Need) bool { return n.Stage != model.Unasked })
}

func (p *MemberWork) growsOnline() bool {
	return slices.ContainsFunc(p.Needs, func(n need.Need) bool { return n.Way == v1alpha1.ExpansionOnline && !n.Idle })
}

// anyInUse reports whether some claim that a pod mounts passes a test.
func (w *TargetWork) anyInUse(test func(need.Need) bool) bool {
	return slices.ContainsFunc(w.Pods, func(pod *MemberWork) bool {
		return slices.ContainsFunc(pod.Needs, func(n need.Need) bool { return !n.Idle && test(n) })
	})
}

// NeedsUser holds back restarts: after the user's fix each pod would have to restart again.
func (w *TargetWork) NeedsUser() bool {
	return w.anyInUse(func(n need.Need) bool { return n.Stalled() && n.Report.Reason != v1alpha1.ReasonExpansionFailed })
}

func (w *TargetWork) driverFailed() bool {
	return w.anyInUse(func(n need.Need) bool { return n.Stalled() && n.Report.Reason == v1alpha1.ReasonExpansionFailed })
}

func (w *TargetWork) retrying() bool {
	return slices.ContainsFunc(w.Pods, func(pod *MemberWork) bool {
		return pod.Change != nil && pod.Change.Spec.Retry > 0 && pod.Change.Spec.Operation != v1alpha1.OperationFill
	})
}

// mayAwaitRestartedPeer reports whether a pod may be down only because Stowage stopped another, as a replica is without its primary.
// Stopping it too would widen the outage.
func (r *Rollout) mayAwaitRestartedPeer(own *target.Member) bool {
	since, ready := model.ReadySince(own.Pod)
	if ready || since.IsZero() {
		return false
	}
	for _, t := range r.Targets {
		for i := range t.Changes {
			other := t.Changes[i].Spec.Pod
			// Waiting for a pod that returns only after this one would be a deadlock.
			waitsForThis := t.Name == own.Target.Name && (other == own.Name || r.Budget.Order(t).ReturnsAfter(other, own))
			if !waitsForThis && disturbs(&t.Changes[i], since, r.Now) {
				return true
			}
		}
	}
	return false
}

// disturbs reports whether a change had its pod away at a time, and still has or only just has it back.
func disturbs(change *v1alpha1.VolumeChange, at, now time.Time) bool {
	if hold := change.Status.Hold; hold == nil || hold.Since == nil || at.Before(hold.Since.Time) {
		return false
	}
	if change.Status.Step.Finished() {
		return at.Before(model.StepTime(change)) && now.Sub(model.StepTime(change)) < model.StartupPatience
	}
	return !report.Of(change.Status.Conditions).Stalled
}

// Replace restarts a pod out of turn, if there is room and it would come back.
func (r *Rollout) Replace(pod *MemberWork) {
	if r.awaitWindow(pod) == nil && r.Budget.Obstacle(pod.Member, target.ToChange) == nil && r.Budget.Order(pod.Target).WouldReturn(pod.Member, r.Budget) {
		r.start(pod, v1alpha1.ExpansionOffline, nil, 0)
		r.Budget.Reserve(pod.Member)
	}
}
