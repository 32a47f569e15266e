package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/valkey/server"
)

// awaitMoves keeps servers from being stopped or removed while slots are on the move, by migration or by failover.
func (c *cluster) awaitMoves() bool {
	for _, m := range c.answering {
		for _, migration := range m.Migrations {
			if migration.Running && migration.Error != "" && migration.Age > time.Minute {
				c.migrationFails(m, migration)
			}
		}
		if m.Migrates() {
			c.followFunctions()
		}
		if m.Migrates() || hasOpenSlots(m) {
			return c.doing("Waiting for a migration of slots on %s.", m.Name)
		}
	}
	if m := c.electing(); m != nil {
		return c.doing("Making %s the primary of shard %d.", m.Name, m.Node.Spec.Shard)
	}
	return false
}

// migration sends the source's functions first. A primary that takes the slots of a shard that is to go has had its own
// from clients all along, and they may be the newer.
func (c *cluster) migration(action Action, t transfer) Step {
	step := Step{Action: action, On: t.from, Peer: t.to, Slots: t.slots, KeepFunctions: t.to.Serves() && !c.shardOf(t.from).wanted}
	if t.from.Server.HasFunctions {
		step.Functions = t.from
	}
	return step
}

// anyFunctions is a primary that has some, and if possible slots too.
func (c *cluster) anyFunctions() *Member {
	primaries := pick.Where(c.answering, func(m *Member) bool { return !m.me().Replica && m.Server.HasFunctions })
	return cmp.Or(pick.First(primaries, (*Member).Serves), pick.First(primaries, answers))
}

// followFunctions brings a new primary those that are loaded while its first slots are on their way. Clients do not
// know of it yet.
func (c *cluster) followFunctions() {
	for _, s := range c.shards {
		if from := c.anyFunctions(); from != nil && from.Serves() && s.primary == nil && s.leader != nil {
			c.do(Step{Action: CopyFunctions, On: s.leader, Functions: from})
		}
	}
}

// Migrates reports whether an atomic migration that the server has started is running.
func (m *Member) Migrates() bool {
	return slices.ContainsFunc(m.Migrations, func(migration server.Migration) bool { return migration.Running })
}

// hasOpenSlots leaves out Valkey's replicas, which repeat their primary's marks.
func hasOpenSlots(m *Member) bool {
	me := m.me()
	return !me.Replica && len(me.Importing)+len(me.Migrating) > 0
}

// marked reports whether an ID is the other end of a slot that is open on a primary, or on a replica that may become one.
func (c *cluster) marked(id string) bool {
	return slices.ContainsFunc(c.answering, func(m *Member) bool {
		me := m.me()
		ends := slices.AppendSeq(slices.Collect(maps.Values(me.Migrating)), maps.Values(me.Importing))
		return c.byID[me.PrimaryID] == nil && slices.Contains(ends, id)
	})
}

// finishMigrations carries on with the slots that a migration key by key has left open.
func (c *cluster) finishMigrations() bool {
	open := pick.Where(c.answering, hasOpenSlots)
	if len(open) > 0 && c.covered() && c.agreed() && !slices.ContainsFunc(c.answering, (*Member).Migrates) {
		c.resume(open[0])
	}
	return len(c.steps) > 0
}

// resume allows for either end having failed over since.
func (c *cluster) resume(m *Member) {
	marks := m.me().Importing
	if len(marks) == 0 {
		marks = m.me().Migrating
	}
	var next transfer
	for _, slot := range slices.Sorted(maps.Keys(marks)) {
		from, to, known := c.holderOf(slot), m, true
		if len(m.me().Importing) == 0 {
			if to = nil; from == m {
				to, known = c.destination(marks[slot])
			}
		}
		if !known {
			return
		}
		if len(next.slots) == 0 {
			next.from, next.to = from, to
		}
		if from == next.from && to == next.to {
			next.slots = next.slots.With(slot)
		}
	}
	c.doing("Moving the keys of the slots that are migrating on %s.", m.Name)
	if next.to == nil || next.from == next.to {
		c.do(Step{Action: CloseSlots, On: m, Slots: next.slots})
	} else {
		c.moveKeys(next.from, next.to, next.slots)
	}
}

// destination is the primary that has the keys sent to an ID, or nil if nobody has. Closing a slot hides those keys, so
// it is not known while a server that may have them is silent.
func (c *cluster) destination(id string) (to *Member, known bool) {
	named := c.member(c.names[id])
	if named == nil {
		return nil, c.dead(id)
	}
	switch s := c.shardOf(named); {
	case s.primary != nil:
		return s.primary, true
	case named.ID() == id && !named.me().Replica:
		return named, true
	case !pick.All(s.members, answers) || c.replicaWithKeys(s) != nil:
		return nil, false
	default:
		return cmp.Or(s.leader, s.chosenAlready()), true
	}
}

func (c *cluster) holderOf(slot int) *Member {
	one := server.Slots{{First: slot, Last: slot}}
	return c.answering[slices.IndexFunc(c.answering, func(m *Member) bool { return c.holds[m.ID()].Overlaps(one) })]
}

// finishAndConfigure lets a setting through to a migration that fails for want of it.
func (c *cluster) finishAndConfigure() bool {
	c.finishMigrations()
	c.unlock()
	return c.configure()
}
