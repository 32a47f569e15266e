package plan

import (
	"cmp"
	"slices"
	"time"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/valkey/server"
)

const (
	// retryPause spaces the attempts at a migration, each of which forks its source.
	retryPause = 5 * time.Second
	// So many failures within failureMemory are a stall.
	stallingFailures = 3
	failureMemory    = 5 * time.Minute
)

// quota is how many slots a shard should have.
func (c *cluster) quota(s *shard) int {
	if !s.wanted {
		return 0
	}
	shards := int(c.spec.Shards)
	if int(s.number) < server.SlotCount%shards {
		return server.SlotCount/shards + 1
	}
	return server.SlotCount / shards
}

type transfer struct {
	from, to *Member
	slots    server.Slots
}

// transfers lists the fewest moves of slots that even the shards out. Every declared shard must have a leader.
func (c *cluster) transfers() []transfer {
	lacks := map[*shard]int{}
	for _, s := range c.shards {
		if s.wanted {
			lacks[s] = c.quota(s) - c.holds[s.leader.ID()].Count()
		}
	}
	var transfers []transfer
	for _, from := range c.answering {
		keeps := 0
		if s := c.shardOf(from); from == s.leader {
			keeps = c.quota(s)
		}
		_, surplus := c.holds[from.ID()].Split(keeps)
		for _, s := range c.shards {
			var given server.Slots
			if given, surplus = surplus.Split(lacks[s]); len(given) > 0 {
				lacks[s] -= given.Count()
				transfers = append(transfers, transfer{from, s.leader, given})
			}
		}
	}
	return transfers
}

// rebalance starts one migration at a time, as each ends by raising an epoch without a vote.
func (c *cluster) rebalance() bool {
	if !c.covered() || slices.ContainsFunc(c.shards, func(s *shard) bool { return s.wanted && s.leader == nil }) {
		return true
	}
	transfers := c.transfers()
	if len(transfers) == 0 {
		return false
	}
	if stall := c.checkRoom(transfers); stall != nil {
		c.reports = append(c.reports, stall)
		return true
	}
	next, left := transfers[0], 0
	for _, t := range transfers {
		left += t.slots.Count()
	}
	c.doing("Moving slots from %s to %s; %d to go.", next.from.Name, next.to.Name, left)
	// Valkey's source logs in at the destination, which must have heard of its shard.
	// A new primary also answers CLUSTERDOWN for some seconds after it has met the others.
	informed := next.to.Agent != nil && next.to.Agent.Applied == next.to.Files && next.to.Server.ClusterUp
	if !c.agreed() || !informed || !c.fit(next.from) || !pick.All(c.shardOf(next.to).members, c.fit) || len(c.Changes) > 0 ||
		c.awaitsFormerPrimary(next.from) || c.mustPause(next) {
		return true
	}
	// Clients load functions only on primaries that have slots. So a new one's last slot is left for another migration,
	// which brings it those that were loaded until every server knew of it.
	if count := next.slots.Count(); count > 1 && count == c.quota(c.shardOf(next.to)) {
		next.slots, _ = next.slots.Split(count - 1)
	}
	if next.from.Server.MigratesAtomically() && next.to.Server.MigratesAtomically() {
		c.do(c.migration(Migrate, next))
	} else {
		c.moveKeys(next.from, next.to, next.slots)
	}
	return true
}

// awaitsFormerPrimary reports whether a silent mate may still believe itself the primary. If it then hears that some of its
// slots have left the shard, it drops the keys of the rest, where it would have kept them as a replica.
func (c *cluster) awaitsFormerPrimary(m *Member) bool {
	return slices.ContainsFunc(m.Server.View, func(n server.Node) bool {
		mate := c.member(c.names[n.ID])
		return !n.Replica && mate != nil && !answers(mate) && c.shardOf(mate) == c.shardOf(m)
	})
}

func (c *cluster) mustPause(next transfer) bool {
	failures := slices.DeleteFunc(slices.Concat(next.from.Migrations, next.to.Migrations), func(m server.Migration) bool {
		return m.Error == "" || m.Age > failureMemory
	})
	if len(failures) == 0 {
		return false
	}
	last := slices.MinFunc(failures, func(a, b server.Migration) int { return cmp.Compare(a.Age, b.Age) })
	if len(failures) >= stallingFailures {
		c.migrationFails(next.from, last)
	}
	return last.Age < retryPause*time.Duration(len(failures))
}

func (c *cluster) migrationFails(m *Member, migration server.Migration) {
	c.stall(v1alpha1.ReasonMigrationFailed, "A migration of slots on %s keeps failing: %s. No key is lost, and it is tried again. "+
		"Raise maxmemory in spec.config if it lacks memory; `kubectl logs --tail=-1 -l stowage.dev/member=%[1]s` has any other error.",
		m.Name, report.Clip(migration.Error, report.MaxQuote))
}
