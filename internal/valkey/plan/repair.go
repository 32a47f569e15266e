package plan

import (
	"slices"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/valkey/server"
)

// checkOneCluster reports whether the servers can be one cluster. Introducing two that claim the same slots would make
// one of them throw its keys away.
func (c *cluster) checkOneCluster() bool {
	if m := pick.First(c.answering, c.lostIdentity); m != nil {
		c.stall(v1alpha1.ReasonDamagedData, "Server %s has started with keys and without its nodes.conf, and would lose them if it met the others. Nothing is changed. "+
			"If its shard has a replica, delete its PVCs and its pod. If not, copy out what is needed first.", m.Name)
		return false
	}
	for i, a := range c.answering {
		for _, b := range c.answering[:i] {
			if a.ID() == b.ID() || (!knows(a, b) && !knows(b, a) && claimSameSlots(a, b)) {
				c.stall(v1alpha1.ReasonForeignData, "Servers %s and %s claim the same slots or identity, so their volumes come from different clusters. "+
					"Nothing is changed. Delete the PVCs and the pod of the one that does not belong here.", b.Name, a.Name)
				return false
			}
		}
	}
	return true
}

// lostIdentity reports whether a server has claimed the slots of its keys under a new ID, as the agent of 0.1.0 lets it.
func (c *cluster) lostIdentity(m *Member) bool {
	return m.Serves() && m.me().Epoch == 0 && len(m.Server.View) == 1 && slices.ContainsFunc(without(c.answering, m), func(other *Member) bool {
		return slices.ContainsFunc(other.Server.View, func(n server.Node) bool { return n.Slots.Overlaps(m.me().Slots) })
	})
}

// claimSameSlots counts replicas too, or one with a higher epoch would be promoted. Those of one cluster know someone in common.
func claimSameSlots(a, b *Member) bool {
	acquainted := slices.ContainsFunc(a.Server.View, func(n server.Node) bool {
		_, found := b.Server.View.Find(n.ID)
		return found
	})
	return a.me().Slots.Overlaps(b.me().Slots) || (!acquainted && a.shardSlots().Overlaps(b.shardSlots()))
}

func knows(viewer, m *Member) bool {
	_, found := viewer.Server.View.Find(m.ID())
	return found
}

// knowsAddress reports whether a viewer can reach a member.
func knowsAddress(viewer, m *Member) bool {
	seen, _ := viewer.Server.View.Find(m.ID())
	return seen.IP == m.IP()
}

// assign gives out the slots that nobody has: all of them at first, and later those of a lost shard.
func (c *cluster) assign() {
	if len(c.free) == 0 || !c.complete() || slices.ContainsFunc(c.shards, func(s *shard) bool { return s.wanted && s.leader == nil }) {
		return
	}
	// With every identity gone, no server remembers that the slots had owners.
	var warning *report.Report
	if c.formed && c.free.Count() == server.SlotCount {
		if warning = c.acceptLoss("this cluster", server.SlotCount, c.shards[0].leader.ID()); warning == nil {
			return
		}
	}
	free := c.free
	for _, s := range c.shards {
		if !s.wanted {
			continue
		}
		step := Step{Action: Assign, On: s.leader, Warning: warning, Functions: c.anyFunctions()}
		if step.Slots, free = free.Split(c.quota(s) - c.holds[s.leader.ID()].Count()); len(step.Slots) == 0 {
			continue
		}
		// Equal epochs would be told apart only by rounds of gossip.
		if len(s.leader.Server.View) == 1 && s.leader.me().Epoch == 0 {
			step.Epoch = int(s.number) + 1
		}
		c.do(step)
		c.doing("Giving shard %d its slots.", s.number)
	}
}

// introduce tells every server where every other is. Gossip does not, once all addresses have changed.
func (c *cluster) introduce() {
	if len(c.holds) == 0 {
		return // An epoch can be set only on a server that knows nobody.
	}
	for i, a := range c.answering {
		for j, b := range c.answering {
			meeting := slices.ContainsFunc(a.Server.View, func(n server.Node) bool { return n.Handshake && n.IP == b.IP() })
			// One meeting tells both.
			otherWay := j < i && !knows(a, b) && !knows(b, a)
			if a != b && !meeting && !otherWay && (!knowsAddress(a, b) || roleUnknownTo(a, b)) {
				c.do(Step{Action: Meet, On: a, Peer: b})
				c.doing("Introducing the servers to each other.")
			}
		}
	}
}

// roleUnknownTo reports whether a server has changed its role unknown to another. Valkey tells at once. Redis waits for its
// next ping, and until then the other would refuse it a vote.
func roleUnknownTo(m, other *Member) bool {
	seen, found := other.Server.View.Find(m.ID())
	return found && !m.Server.Valkey && seen.PrimaryID != m.me().PrimaryID
}

// follow makes each shard's other members replicas of its leader. That replaces what they hold, so it is never done to
// one that may have the only copy of something.
func (c *cluster) follow() {
	for _, s := range c.shards {
		if s.leader == nil || (s.primary == nil && !c.covered()) {
			continue
		}
		for _, m := range pick.Where(without(s.members, s.leader), answers) {
			me := m.me()
			leader, _ := m.Server.View.Find(s.leader.ID())
			switch {
			case me.PrimaryID == s.leader.ID() || me.Serves() || leader.IP != s.leader.IP() || leader.Replica:
			case c.orphaned(m):
			case m.Server.Keys > 0 && !me.Replica:
				c.stall(v1alpha1.ReasonForeignData, "Server %s has keys but no slots, and would lose them as a replica. "+
					"Copy out what is needed, and then run FLUSHALL on it.", m.Name)
			default:
				c.do(Step{Action: Follow, On: m, Peer: s.leader})
				c.doing("Making %s a replica of %s.", m.Name, s.leader.Name)
			}
		}
	}
}

// orphaned reports whether a member follows a holder of slots that does not answer.
func (c *cluster) orphaned(m *Member) bool {
	id := m.me().PrimaryID
	return len(c.holds[id]) > 0 && c.byID[id] == nil
}

// forget spares the other end of an open slot, since the mark would go with it and strand the keys that have moved.
func (c *cluster) forget() {
	for _, m := range c.answering {
		for _, node := range m.Server.View {
			if !node.Handshake && len(c.holds[node.ID]) == 0 && node.ID != m.me().PrimaryID && (c.dead(node.ID) || c.dismissed(node.ID)) && !c.marked(node.ID) {
				c.do(Step{Action: Forget, On: m, ID: node.ID})
				c.doing("Forgetting servers that are gone.")
			}
		}
	}
}

// dismissed reports whether an ID is that of a retired server which has no slots, and whose pod has yet to stop.
func (c *cluster) dismissed(id string) bool {
	return slices.ContainsFunc(c.Departing, func(m *Member) bool {
		return m.ID() == id && !m.Serves() && c.member(m.Name) == nil && !hasNode(c.missing, m.Name)
	})
}
