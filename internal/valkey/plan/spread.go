package plan

import (
	"maps"
	"slices"
	"time"

	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/internal/workload"
)

// calm is how long every pod has to have been Ready, so that no shard goes back to a node that keeps failing.
const calm = time.Minute

func host(m *Member) string { return m.Pod.Spec.NodeName }

// spread hands shards over until no node has more primaries than it must. Only primaries vote, so a node that has most
// of them takes the cluster's elections with it.
func (c *cluster) spread() bool {
	settled := func(m *Member) bool {
		return c.fit(m) && workload.IsReady(m.Pod) && c.Now.Sub(workload.ReadyCondition(m.Pod).LastTransitionTime.Time) >= calm
	}
	if c.unsettled() != nil || len(c.Changes) > 0 || !pick.All(c.Members, settled) {
		return false
	}
	primaries := map[string]int{}
	for _, m := range pick.Where(c.Members, (*Member).Serves) {
		primaries[host(m)]++
	}
	for most := slices.Max(slices.Collect(maps.Values(primaries))); most > 1; most-- {
		if heir := c.handOverChain(primaries, most); heir != nil {
			// A failover that does not come off pauses the primary's writes.
			if c.canElect(heir) && c.Now.Sub(c.Asked[heir.ID()]) >= calm {
				c.promote(heir, server.Coordinated)
			}
			break
		}
	}
	return len(c.steps) > 0
}

// handOverChain finds the shortest chain of hand-overs from a node with so many primaries to one with at least two fewer. It
// returns the last heir, after whom the chain is one shorter.
func (c *cluster) handOverChain(primaries map[string]int, most int) *Member {
	reached := pick.Where(slices.Sorted(maps.Keys(primaries)), func(node string) bool { return primaries[node] == most })
	for i := 0; i < len(reached); i++ {
		for _, m := range c.Members {
			switch primary := c.shardOf(m).primary; {
			case primary == nil || host(primary) != reached[i] || slices.Contains(reached, host(m)) || c.lacksMemory(m):
			case primaries[host(m)] < most-1:
				return m
			case primaries[host(m)] == most-1:
				reached = append(reached, host(m))
			}
		}
	}
	return nil
}
