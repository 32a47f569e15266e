package plan

import (
	"maps"
	"slices"

	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/valkey/server"
)

// moveKeys fences the source's replicas where they would not know which slots are open. One that was elected would take
// the keys that have moved for absent, and what clients then wrote to it would replace them.
func (c *cluster) moveKeys(from, to *Member, slots server.Slots) {
	step := c.migration(MoveKeys, transfer{from, to, slots})
	step.Fence = pick.Where(without(c.shardOf(from).members, from), func(m *Member) bool {
		return answers(m) && !m.me().Fenced && (!from.Server.SharesOpenSlots() || !m.Server.SharesOpenSlots())
	})
	c.do(step)
}

// unfence gives a shard its elections back once its primary has no slot open, and is not about to open the next.
func (c *cluster) unfence() {
	for _, s := range c.shards {
		moving := slices.ContainsFunc(c.steps, func(step Step) bool { return step.Action == MoveKeys && slices.Contains(s.members, step.On) })
		if moving || (s.primary == nil && !c.covered()) || (s.primary != nil && hasOpenSlots(s.primary)) {
			continue
		}
		for _, m := range pick.Where(s.members, func(m *Member) bool { return m.me().Fenced }) {
			c.do(Step{Action: Unfence, On: m})
		}
	}
}

// leaving gives the destination of each slot that was open on a lost primary, unless its heir knows them already.
func (c *cluster) leaving(id string, heir *Member) map[int]string {
	destinations := map[int]string{}
	for _, m := range pick.Where(c.answering, hasOpenSlots) {
		for slot := range m.me().Importing {
			if c.holds[id].Overlaps(server.Slots{{First: slot, Last: slot}}) && !heir.Server.SharesOpenSlots() {
				destinations[slot] = m.ID()
			}
		}
	}
	return destinations
}

// repoint tells a destination who has its open slots now. Redis ignores all gossip about those, so after a failover
// of the source the servers would never agree, and the migration never go on.
func (c *cluster) repoint() {
	for _, m := range pick.Where(c.answering, hasOpenSlots) {
		var open server.Slots
		for _, slot := range slices.Sorted(maps.Keys(m.me().Importing)) {
			open = open.With(slot)
		}
		for _, holder := range without(c.answering, m) {
			seen, found := m.Server.View.Find(holder.ID())
			slots := open.Common(c.holds[holder.ID()])
			if found && !m.Server.SharesOpenSlots() && !seen.Replica && seen.Slots.Common(slots).Count() < slots.Count() && !m.me().Slots.Overlaps(slots) {
				c.do(Step{Action: Repoint, On: m, Peer: holder, Slots: slots})
				c.doing("Telling %s that the slots that it is importing come from %s.", m.Name, holder.Name)
			}
		}
	}
}
