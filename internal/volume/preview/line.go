package preview

import (
	"slices"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
	"stowage.dev/stowage/internal/volume/plan"
	"stowage.dev/stowage/internal/volume/rollout"
)

// lineRehearsal lets the pods of one decision's line take their turns. To make the whole decision again for each would cost
// the square of their number. The order and each turn are still the policy's own, and whatever might change the line ends this.
type lineRehearsal struct {
	*rehearsal
	*plan.Decision
	waiting []rollout.Candidate
	// left counts each set's waiting pods. finishing are the sets that have none, and may have other steps. Both go by the place in Sets.
	left      []int
	finishing []int
}

// followLine goes on from a decision that has just been carried out.
func (r *rehearsal) followLine(decision *plan.Decision) {
	if len(r.Sets) == 0 {
		return
	}
	line := decision.Rollout.Line
	l := lineRehearsal{rehearsal: r, Decision: decision, left: make([]int, len(r.Sets))}
	for _, next := range line.Candidates {
		if next.Pod != nil && !next.Available(r.Now) {
			return // It may go even if there is no room.
		}
		if next.Change == nil {
			l.waiting = append(l.waiting, next)
			l.left[r.places[next.Target.Name]]++
		}
	}
	if len(l.waiting) == 0 {
		return
	}
	for place, work := range decision.Rollout.Work {
		if l.left[place] == 0 {
			l.finishing = append(l.finishing, place)
		} else if work.NeedsUser() {
			return // It has kept pods out of the line, which may join it.
		}
	}
	for !line.Halted && len(l.waiting) > 0 && l.lineStands() {
		l.Plan = plan.Plan{}
		var ahead rollout.Queue
		if !l.finishSets(&ahead) {
			return
		}
		l.takeTurns(&ahead)
		if !r.carryOut(l.Plan) {
			return
		}
	}
}

// lineStands takes note of the last round, and reports whether that has left the waiting pods' needs and order as they were.
func (l *lineRehearsal) lineStands() bool {
	last := l.Plan
	if len(last.Request)+len(last.Modify) > 0 {
		return false
	}
	for _, change := range last.Create {
		place := l.places[change.Spec.StatefulSet]
		if !model.TakesRoom(change) {
			if l.left[place] > 0 || change.Spec.Operation == v1alpha1.OperationFill {
				return false
			}
			continue
		}
		now := need.Assess(l.Policy, l.Classes, l.Rollout.Targets[place].Member(change.Spec.Pod))
		if slices.ContainsFunc(now.Needs, func(n need.Need) bool { return !n.Satisfied() }) || len(now.Fills.Needs) > 0 {
			return false
		}
		l.Rollout.Budget.GiveBack(now.Member)
	}
	return true
}

// finishSets plans what follows a set's last restart, such as its recreate. It reports whether the line can do without them.
func (l *lineRehearsal) finishSets(ahead *rollout.Queue) bool {
	r := l.Rollout
	steps := func() int { return len(l.Plan.Create) + len(l.Plan.Recreate) }
	var active []int
	for _, place := range slices.Sorted(slices.Values(l.finishing)) {
		before, work := steps(), r.Survey(l.Sets[place].Target(l.Policy))
		r.ChangeRunning(work)
		if own := r.LineUp([]*rollout.TargetWork{work}); own.Halted || len(own.Candidates) > 0 {
			return false
		}
		ahead.AddUnderWay(work)
		l.Sizer.Grow(work)
		l.Syncer.Sync(l.Sets[place], work)
		if steps() > before {
			active = append(active, place)
		}
	}
	l.finishing = active
	return len(l.Plan.Request)+len(l.Plan.Modify) == 0
}

// takeTurns asks the pods at the head of the line until there is no room, as no Ready pod goes then.
func (l *lineRehearsal) takeTurns(ahead *rollout.Queue) {
	var passed []rollout.Candidate
	asked := 0
	for ; asked < len(l.waiting) && l.Rollout.Budget.Room() > 0; asked++ {
		next := l.waiting[asked]
		if l.Rollout.TakeTurn(next, ahead); next.Change == nil {
			passed = append(passed, next)
			continue
		}
		place := l.places[next.Target.Name]
		if l.left[place]--; l.left[place] == 0 {
			l.finishing = append(l.finishing, place)
		}
	}
	l.waiting = l.waiting[asked-len(passed):]
	copy(l.waiting, passed)
}
