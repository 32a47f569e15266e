package plan

import (
	"cmp"
	"slices"
	"time"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
)

// candidate is a pod that is to be stopped once there is room.
type candidate struct {
	*podWork
	restarts []need
	retry    int32
}

// restart starts the changes that stop a pod, as far as there is room. A pod's online claims have gone first, so that
// any which fall back share its one restart.
func (r *rollout) restart(works []*setWork) {
	r.line = r.lineUp(works)
	for _, next := range r.line.candidates {
		if r.line.halted && next.retry == 0 && !next.rollsBack() && isReady(next.set.Pods[next.ordinal]) {
			next.waiting = progressing("Pod %s restarts once the change that failed has succeeded.", next.name())
		} else {
			r.takeTurn(next, &r.line.ahead)
		}
	}
}

// line is the pods that are to be stopped, in their order.
type line struct {
	candidates []candidate
	ahead      queue
	// halted means that a change has failed, and the others wait for it.
	halted bool
}

func (r *rollout) lineUp(works []*setWork) line {
	var candidates []candidate
	var ahead queue
	halted, unserved := false, r.rollbackReports(works)
	for _, work := range works {
		halted = halted || work.driverFailed() || work.retrying()
		if !r.mayStart(work) {
			continue
		}
		ahead.addUnderWay(work)
		blocked := work.needsUser()
		for _, pod := range work.pods {
			next := candidate{podWork: pod, restarts: restartsOf(pod.needs)}
			if !next.due() {
				continue
			}
			r.consider(&next, blocked)
			if next.rollsBack() && len(unserved) > 0 {
				pod.waiting = unserved[0] // It may be meant for another volume of this pod.
			}
			halted = halted || next.retry > 0
			if pod.waiting == nil {
				candidates = append(candidates, next)
			}
		}
	}

	slices.SortStableFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), lastAfterOthers(a.podWork, b.podWork))
	})
	return line{candidates: candidates, ahead: ahead, halted: halted}
}

func (r *rollout) takeTurn(next candidate, ahead *queue) {
	r.restartIfRoom(next, ahead.obstacle(next))
	ahead.addCandidate(next, r.outage.of(next.set).firstLacking)
}

// restartsOf picks the needs that one restart serves. A rollback has a restart to itself, and so may a disk that is filling up.
func restartsOf(needs []need) []need {
	if rollbacks := pick.Where(needs, func(n need) bool { return n.move != nil && n.move.Restore != nil }); len(rollbacks) > 0 {
		return rollbacks
	}
	restarts := byWay(needs, v1alpha1.ExpansionOffline)
	if alone := pick.Where(restarts, need.alone); len(alone) > 0 {
		return alone
	}
	return restarts
}

// heldByFill reports whether a pod is left to its fill, which stops it once that is nearly done. A fill that has stalled
// gives way to a disk that is filling up, as long as the pod would come back on the volumes that it has now.
func (a assessor) heldByFill(ordinal int, f fills, needs []need) bool {
	if f.named || f.stall == nil {
		return f.named
	}
	if a.set.lacksVolume(ordinal) || !slices.ContainsFunc(byWay(needs, v1alpha1.ExpansionOffline), need.fillsUp) {
		return true
	}
	return slices.ContainsFunc(a.policy.Spec.Volumes, func(volume v1alpha1.Volume) bool {
		_, stall := a.fillOf(volume, a.set.podName(ordinal))
		return stall != nil && a.set.hasTemplate(volume.Name)
	})
}

func (c candidate) due() bool {
	if c.change != nil || c.heldByFill {
		return false
	}
	if len(c.restarts) == 0 {
		return c.set.lacksVolume(c.ordinal)
	}
	return c.rollsBack() || !c.awaitsCanary(c.restarts)
}

func (c candidate) rollsBack() bool {
	return len(c.restarts) > 0 && operationOf(c.restarts) == v1alpha1.OperationRollback
}

func (c candidate) rank() int {
	switch {
	case c.rollsBack():
		return -1
	case c.last():
		return urgency(nil) // Not ahead of a pod that is away, which has its turn when it is back.
	default:
		return urgency(c.set.Pods[c.ordinal])
	}
}

// consider notes why a candidate has to wait, if it does, and how often it has failed.
func (r *rollout) consider(next *candidate, blocked bool) {
	if next.waiting = r.entries.againstRestart(next); next.waiting != nil {
		return
	}
	lacked := next.set.lackedVolumes(next.ordinal)
	switch failed := next.history.failedRestart(r.Policy, next.restarts); {
	case failed != nil:
		var delay time.Duration
		next.waiting, delay = retryObstacle(failed, next.restarts, r.Now)
		r.recheckAfter(delay)
		next.retry = failed.Spec.Retry + 1
	case len(next.restarts) == 0 && !mayRestart(r.Policy, lacked...):
		next.waiting = Stall(v1alpha1.ReasonRestartNotAllowed,
			"Pod %s lacks the volume of a new claim template, and has to restart. Set %s, or delete the pod.",
			next.name(), AllowRemedy(r.Policy, v1alpha1.AllowRestart, lacked...))
	case blocked && !next.rollsBack() && !slices.ContainsFunc(next.restarts, need.fillsUp):
		next.waiting = progressing("Pod %s restarts once every claim of its set can change.", next.name())
	}
}

func (r *rollout) restartIfRoom(next candidate, outOfTurn *Report) {
	next.waiting = cmp.Or(r.outage.obstacle(next.set, next.ordinal), outOfTurn)
	if mayAwaitRestartedPeer(next.set, next.ordinal, r.Sets, r.Now) {
		next.waiting = progressing("Waiting for pod %s to recover from another pod's restart.", next.name())
	}
	if next.waiting != nil {
		r.recheckAfter(pollInterval)
		return
	}
	r.start(next.podWork, v1alpha1.ExpansionOffline, next.restarts, next.retry)
	r.outage.reserve(next.set, next.ordinal)
}

// awaitsCanary reports whether a restart can wait until the pod's online claims have had their try. That of a pod which
// is down cannot, nor one for a claim that was asked already, and may itself be the canary of others.
func (p *podWork) awaitsCanary(restarts []need) bool {
	return isReady(p.set.Pods[p.ordinal]) && p.growsOnline() && !slices.ContainsFunc(restarts, func(n need) bool { return n.stage != unasked })
}

func (p *podWork) growsOnline() bool {
	return slices.ContainsFunc(p.needs, func(n need) bool { return n.way == v1alpha1.ExpansionOnline && !n.idle })
}

// anyInUse reports whether some claim that a pod mounts passes a test.
func (w *setWork) anyInUse(test func(need) bool) bool {
	return slices.ContainsFunc(w.pods, func(pod *podWork) bool {
		return slices.ContainsFunc(pod.needs, func(n need) bool { return !n.idle && test(n) })
	})
}

// needsUser holds back restarts: after the user's fix each pod would have to restart again.
func (w *setWork) needsUser() bool {
	return w.anyInUse(func(n need) bool { return n.stalled() && n.report.Reason != v1alpha1.ReasonExpansionFailed })
}

func (w *setWork) driverFailed() bool {
	return w.anyInUse(func(n need) bool { return n.stalled() && n.report.Reason == v1alpha1.ReasonExpansionFailed })
}

func (w *setWork) retrying() bool {
	return slices.ContainsFunc(w.pods, func(pod *podWork) bool {
		return pod.change != nil && pod.change.Spec.Retry > 0 && pod.change.Spec.Operation != v1alpha1.OperationFill
	})
}
