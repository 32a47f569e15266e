package plan

import (
	"cmp"
	"slices"

	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/valkey/server"
)

// chooseLeaders picks a primary for each declared shard that has no slots. While some holder of slots is silent, it
// could be any such shard's, so none is picked.
func (c *cluster) chooseLeaders() {
	if len(c.lost()) > 0 {
		return
	}
	taken := map[string]int{}
	var open []*shard
	for _, s := range c.shards {
		if s.leader == nil && s.wanted && len(s.members) >= c.size && pick.All(s.members, answers) && c.replicaWithKeys(s) == nil {
			if s.leader = s.chosenAlready(); s.leader == nil && len(s.candidates()) > 0 {
				open = append(open, s)
			}
		}
		if s.leader != nil {
			taken[host(s.leader)]++
		}
	}
	// Only primaries vote, so a node that has most of them takes the cluster's elections with it.
	for most := 1; len(open) > 0; most++ {
		var placed []*shard
		for _, s := range open {
			if place(s, placed, taken, most, map[string]bool{}) {
				placed = append(placed, s)
			}
		}
		open = slices.DeleteFunc(open, func(s *shard) bool { return s.leader != nil })
	}
}

func (s *shard) candidates() []*Member {
	return pick.Where(s.members, func(m *Member) bool { return !m.me().Replica })
}

// chosenAlready is a primary that has keys, from a migration that was cut short, or else one that has a replica.
func (s *shard) chosenAlready() *Member {
	var withKeys, followed *Member
	for _, m := range s.candidates() {
		if m.Server.Keys > 0 {
			withKeys = m
		}
		if slices.ContainsFunc(s.members, func(other *Member) bool { return other.me().PrimaryID == m.ID() }) {
			followed = m
		}
	}
	return cmp.Or(withKeys, followed)
}

// place finds a shard a leader on a node with fewer than most, moving those placed before it if that helps.
func place(s *shard, placed []*shard, taken map[string]int, most int, tried map[string]bool) bool {
	for _, m := range s.candidates() {
		if node := host(m); taken[node] < most {
			s.leader = m
			taken[node]++
			return true
		}
	}
	for _, m := range s.candidates() {
		node := host(m)
		if tried[node] {
			continue
		}
		tried[node] = true
		for _, other := range placed {
			if other != s && host(other.leader) == node && place(other, placed, taken, most, tried) {
				s.leader = m
				return true
			}
		}
	}
	return false
}

// replicaWithKeys is the replica that has the first keys moved to a shard, if the primary that took them is gone.
func (c *cluster) replicaWithKeys(s *shard) *Member {
	withKeys := pick.Where(s.members, func(m *Member) bool { return answers(m) && m.Server.Keys > 0 })
	keepers := pick.Where(withKeys, func(m *Member) bool {
		// One that believes its primary to have slots has only old keys, and would take those slots from their owner.
		id := m.me().PrimaryID
		return id != "" && c.byID[id] == nil && len(m.shardSlots()) == 0 && (s.wanted || c.marked(id))
	})
	if s.primary != nil || len(keepers) == 0 || !pick.All(withKeys, func(m *Member) bool { return m.me().Replica }) {
		return nil
	}
	return mostComplete(keepers)
}

// promoteSlotless finds a primary for a shard that has lost one with no slots, for which there is never an election.
func (c *cluster) promoteSlotless() {
	// Servers are not asked at one instant, so both ends of a failover can seem to be replicas. Their slots are then nobody's.
	if c.served()+c.free.Count() < server.SlotCount {
		return
	}
	for _, s := range c.shards {
		switch keeper := c.replicaWithKeys(s); {
		case s.primary != nil || len(s.members) == 0 || !pick.All(s.members, answers):
		case keeper != nil:
			if c.dead(keeper.me().PrimaryID) {
				c.promote(keeper, server.Takeover)
			}
		case s.wanted && len(s.candidates()) == 0:
			c.do(Step{Action: Reset, On: s.members[0]})
			c.doing("Making %s the primary of shard %d.", s.members[0].Name, s.number)
		}
	}
}
