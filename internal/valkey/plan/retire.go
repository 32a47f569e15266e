package plan

import (
	"cmp"
	"slices"

	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/valkey/contract"
)

// retire removes one surplus member of each shard, and whole shards that have been drained.
func (c *cluster) retire() bool {
	for _, s := range c.shards {
		switch {
		case s.primary == nil && !c.covered():
			c.retireBlank(s)
		case !s.wanted && s.primary == nil:
			c.retireShard(s)
		case len(s.members) > c.size && (!c.needsStandIn(s) || slices.ContainsFunc(s.members, c.failedStandIn)):
			c.retireSurplus(s)
		}
	}
	return len(c.steps) > 0
}

// failedStandIn reports whether a stand-in is of no use as it is, while a new one would be different.
func (c *cluster) failedStandIn(m *Member) bool {
	return m.Node.Spec.StandIn && c.outdated(m) && (!c.fit(m) || c.lacksMemory(m)) && !m.Serves()
}

// retireBlank removes a server that is not declared and can have no keys. It may be what keeps the cluster from forming.
func (c *cluster) retireBlank(s *shard) {
	for _, m := range s.members {
		data := c.ClaimsOf(m.Name)[contract.DataVolume]
		blank := down(m) && c.change(m) == nil && (data == nil || data.Spec.VolumeName == "")
		if blank && (!s.wanted || m.Node.Spec.StandIn || len(s.withoutStandIns()) > c.size || !c.hasLayout(m)) {
			c.do(Step{Action: Retire, On: m})
			c.doing("Removing %s, which has no data.", m.Name)
			return
		}
	}
}

func (c *cluster) retireShard(s *shard) {
	for _, m := range pick.Where(s.members, answers) {
		// Redis drops the keys of a slot some time after it has moved.
		if m.Server.Keys > 0 && (!m.me().Replica || (m.Server.LinkUp && slices.Contains(s.members, c.byID[m.me().PrimaryID]))) {
			c.doing("Removing shard %d, once %s has no keys. If some stay, copy out what is needed, and then run FLUSHALL on the shard's primary.", s.number, m.Name)
			return
		}
	}
	c.doing("Removing shard %d.", s.number)
	if !c.agreed() || slices.ContainsFunc(s.members, c.held) {
		return
	}
	for _, m := range s.members {
		c.do(Step{Action: Retire, On: m})
	}
}

// held reports whether the engine is in the middle of changing a member's claims.
func (c *cluster) held(m *Member) bool {
	change := c.change(m)
	return change != nil && change.Status.Hold != nil
}

func (c *cluster) retireSurplus(s *shard) {
	// Of equals, the last in the order of names goes.
	candidates := slices.Clone(s.members)
	slices.Reverse(candidates)
	// No roll cures a server that needs replacing, so nothing may wait for one to get in sync.
	hopeless := func(m *Member) bool { return c.needsReplacing(m) && !c.fit(m) && !m.Serves() }
	victim := slices.MinFunc(candidates, func(a, b *Member) int {
		return cmp.Or(before(hopeless(a), hopeless(b)), before(a.Node.Spec.StandIn, b.Node.Spec.StandIn), before(c.needsReplacing(a), c.needsReplacing(b)),
			before(a != s.leader, b != s.leader), before(!c.fit(a), !c.fit(b)))
	})
	c.doing("Removing %s, once the rest of shard %d is in sync.", victim.Name, s.number)
	others := without(s.members, victim)
	// A replica that is of no use may go whatever state the other replicas are in.
	spare := len(pick.Where(others, c.fit)) >= c.size || (!c.fit(victim) && !victim.Serves())
	switch {
	case c.held(victim):
	case s.primary == nil:
		if !answers(victim) || victim.Server.Keys == 0 {
			c.do(Step{Action: Retire, On: victim})
		}
	case !spare:
	case victim == s.primary:
		c.handOver(s)
	case victim.Serves() || c.orphaned(victim) || (answers(victim) && victim.Server.Keys > 0 && !victim.me().Replica):
		// It may have the only copy of something.
	case c.sound(s.primary):
		c.do(Step{Action: Retire, On: victim})
	}
}
