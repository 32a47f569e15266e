package plan

import (
	"fmt"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
)

// checkRoom refuses a scale-in that would not fit, before anything has moved. A server takes a migration whatever its
// maxmemory, and then evicts keys, refuses writes or is killed.
func (c *cluster) checkRoom(transfers []transfer) *report.Report {
	incoming := map[*Member]int64{}
	for _, t := range transfers {
		var keys int64
		for slot := range t.slots.All() {
			keys += t.from.KeysBySlot[slot]
		}
		if keys > 0 {
			incoming[t.to] += int64(float64(t.from.Server.DataBytes) * float64(keys) / float64(max(t.from.Server.Keys, keys)))
		}
	}
	for _, s := range c.shards {
		for _, m := range pick.Where(s.members, answers) {
			if lack := lackOfRoom(m, incoming[s.leader]); lack != "" {
				return report.Stall(v1alpha1.ReasonDataDoesNotFit, "With spec.shards at %d, server %s would get about %s more, %s, or put spec.shards back.",
					c.spec.Shards, m.Name, mebibytes(incoming[s.leader]), lack)
			}
		}
	}
	return nil
}

func lackOfRoom(m *Member, incoming int64) string {
	needed, spec := m.Server.UsedMemory+incoming, &m.Node.Spec.Server
	switch limit := spec.Resources.Limits.Memory().Value(); {
	case incoming == 0:
		return ""
	case m.Server.MaxMemory > 0 && needed > m.Server.MaxMemory:
		return fmt.Sprintf("which is past its maxmemory of %s. Raise that in spec.config", mebibytes(m.Server.MaxMemory))
	// The allocator and the agent take their share of a container.
	case limit > 0 && needed > limit/10*8:
		return fmt.Sprintf("which is past 80%% of its memory limit of %s. Raise that in spec.resources", mebibytes(limit))
	// A rewrite of the append-only file needs room for all the keys, beside the old file.
	case spec.Storage.Persistent() && m.Agent != nil && 2*incoming+m.Server.DataBytes > m.Agent.FreeBytes:
		return "which its disk has no room for. Raise spec.storage.size"
	}
	return ""
}

func mebibytes(bytes int64) string { return fmt.Sprintf("%dMi", (bytes+1<<20-1)>>20) }
