package plan

import (
	"cmp"
	"slices"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/workload"
)

// finding is what one check makes of the cluster. It is empty if the check has nothing to do or to say.
type finding struct {
	steps []Step
	said  *report.Report
	// pausing shuts the budget, for a step that stops a member and is no eviction.
	pausing bool
}

func say(said *report.Report) finding { return finding{said: said} }

func do(step Step, format string, args ...any) finding {
	return finding{steps: []Step{step}, said: report.Progressing(format, args...)}
}

func tell(m *Member, action contract.Action) Step {
	return Step{Action: Tell, On: m, Order: contract.Order{Mark: m.Agent.Mark, Action: action}}
}

// Decide takes the steps of the first check that has any. It reports the first stall, or else what it does or waits for.
func Decide(st State) Plan {
	c := survey(st)
	var taken finding
	var stall, waiting *report.Report
	for _, check := range c.checks() {
		found := check()
		if found.said != nil && found.said.Stalled {
			stall = cmp.Or(stall, found.said)
		}
		if taken.said == nil && (len(found.steps) > 0 || found.pausing) {
			taken = found
		}
		waiting = cmp.Or(waiting, found.said)
	}
	if slices.ContainsFunc(taken.steps, func(s Step) bool { return s.Action == Remove || s.Action == Promote }) && !c.onRecord() {
		taken.steps = nil
	}
	said := cmp.Or(stall, taken.said, waiting, workload.AutoGrowReport(c.Policy, "spec.storage"), c.satisfied())
	c.status.Summary = c.summary()
	return Plan{Steps: taken.steps, Report: *said, Status: c.status, MinAvailable: c.minAvailable(taken.pausing)}
}

func (c *cluster) checks() []func() finding {
	if foreign := c.foreignCluster(); foreign != nil {
		return []func() finding{func() finding { return say(foreign) }}
	}
	c.record()
	blocked := func() finding { return say(c.Blocked) }
	if m := pick.First(c.Members, func(m *Member) bool { return m.Agent != nil && m.Agent.Recovering }); m != nil {
		// Until its agent has noted that it is done, a restart would drop any member that had joined.
		recovering := func() finding { return say(report.Progressing("Recovering the cluster from %s.", m.Name)) }
		return []func() finding{blocked, c.replaceBroken, recovering, c.troubles}
	}
	if c.Leader == nil {
		return []func() finding{blocked, c.replaceBroken, c.chooseOrigin, c.startFounders, c.lostQuorum, c.restartStale, c.stalledDisks, c.troubles, c.disks, c.noLeader}
	}
	return []func() finding{
		blocked, c.relieveLeader, c.replaceBroken, c.startFounders, c.removeLost, c.scaleIn, c.promote, c.join, c.retire, c.tidyRestore,
		c.roll, c.restartStale, c.defragment, c.alarms, c.stalledDisks, c.troubles, c.disks, c.files,
	}
}

func (c *cluster) satisfied() *report.Report {
	said := &report.Report{Reason: v1alpha1.ReasonSatisfied, Message: "Every member votes and serves."}
	if c.restoreUnused() {
		said.Message += " The cluster has data, so spec.restore is not used."
	}
	return said
}

// minAvailable lets one voter go, unless one is pausing that Kubernetes takes for Ready. It counts from the voters, as
// Kubernetes would count from the pods that exist and so miss one that is being replaced.
func (c *cluster) minAvailable(pausing bool) int {
	ready := pick.Where(c.Members, func(m *Member) bool { return workload.IsReady(m.Pod) })
	if c.Leader == nil {
		if len(c.present) == 1 {
			return 0
		}
		return max(len(c.present)-1, len(ready))
	}
	// A learner that has caught up may have its vote before the budget is next written.
	voters := len(c.voters) + len(c.strangers) + len(pick.Where(c.learners, c.follows))
	if pausing || voters == 2 || slices.ContainsFunc(ready, func(m *Member) bool { return !c.serves(m) && !c.unreachable(m) }) {
		return max(voters, len(ready))
	}
	return voters - 1
}

// pause takes a step that stops a voter for a while. The leader hands over first. The budget is shut a pass earlier, so
// that an eviction is either refused or seen.
func (c *cluster) pause(step Step, doing string) finding {
	m := step.On
	if m == c.Leader && len(c.voters) > 1 {
		return c.handOver()
	}
	found := do(step, "%s %s.", doing, m.Name)
	if found.pausing = step.Action != Evict; found.pausing && c.MinAvailable < len(c.voters) {
		found.steps = nil
	}
	return found
}

// relieveLeader is for a pod that something else stops. etcd's own handover waits for its watchers, and may come too late.
func (c *cluster) relieveLeader() finding {
	if c.Leader.stays() || pick.First(c.voters, c.serves) == nil {
		return finding{}
	}
	return c.handOver()
}

// handOver prefers a member that will not have to hand over in turn.
func (c *cluster) handOver() finding {
	others := pick.Where(c.voters, func(m *Member) bool { return m != c.Leader && c.serves(m) })
	staying := pick.Where(others, c.wanted)
	heir := cmp.Or(pick.First(staying, func(m *Member) bool { return !c.outdated(m) && !m.Agent.Stale }), pick.First(staying, c.serves), pick.First(others, c.serves))
	return do(Step{Action: HandOver, On: c.Leader, ID: c.entries[heir].ID}, "The leader %s hands over to %s.", c.Leader.Name, heir.Name)
}
