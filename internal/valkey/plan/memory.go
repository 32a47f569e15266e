package plan

import (
	"slices"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/valkey/contract"
)

// leastMaxMemory is about what a server uses with no keys.
const leastMaxMemory = 2 << 20

const moreMemory = "Raise the limit in spec.resources, or set maxmemory in spec.config."

// memoryOf gives the maxmemory and the backlog that a server gets with a config, under the limit of a spec.
func memoryOf(config map[string]v1alpha1.Setting, spec *v1alpha1.ValkeyServer) (maxMemory, backlog, limit int64) {
	texts := map[string]string{}
	for name, value := range config {
		texts[name] = string(value)
	}
	limit = spec.Resources.Limits.Memory().Value()
	texts = contract.WithMemoryDefaults(texts, limit)
	// The server refuses a value that is no amount, in its own words.
	maxMemory, _ = contract.Bytes(texts[contract.MaxMemory])
	backlog, _ = contract.Bytes(texts[contract.Backlog])
	return maxMemory, backlog, limit
}

// checkMemory refuses settings that a server would take, and then be killed, or evict every key or refuse every write.
func checkMemory(config map[string]v1alpha1.Setting, spec *v1alpha1.ValkeyServer) *report.Report {
	const reason, unchanged = v1alpha1.ReasonInvalidSetting, "Nothing is changed, because "
	switch maxMemory, backlog, limit := memoryOf(config, spec); {
	case limit > 0 && maxMemory > limit/10*9:
		return report.Stall(reason, unchanged+"a maxmemory of %s is over 90%% of the memory limit of %s, so the servers would be killed as they fill. "+
			"Raise the limit in spec.resources, or lower or remove maxmemory in spec.config.", mebibytes(maxMemory), mebibytes(limit))
	case maxMemory > 0 && maxMemory < leastMaxMemory:
		return report.Stall(reason, unchanged+"a maxmemory of %d bytes leaves no room for a key. Correct it in spec.config, with a unit as in 100mb.", maxMemory)
	case maxMemory > 0 && backlog >= maxMemory:
		return report.Stall(reason, unchanged+"a repl-backlog-size of %s would take all of the maxmemory of %s. Lower it in spec.config.",
			mebibytes(backlog), mebibytes(maxMemory))
	}
	return nil
}

// lacksMemory reports whether a replica would refuse writes or evict keys that its primary does not, once it took over.
func (st State) lacksMemory(m *Member) bool {
	if m.Server == nil || m.Server.MaxMemory == 0 || m.Server.DataBytes <= m.Server.MaxMemory {
		return false
	}
	return slices.ContainsFunc(st.Members, func(primary *Member) bool {
		return primary.ID() == m.me().PrimaryID && answers(primary) && (primary.Server.MaxMemory == 0 || m.Server.MaxMemory < primary.Server.MaxMemory)
	})
}

func memoryStall(m *Member) *report.Report {
	return report.Stall(v1alpha1.ReasonDataDoesNotFit, "Server %s cannot take over a shard, because its keys take %s and its maxmemory is %s. %s",
		m.Name, mebibytes(m.Server.DataBytes), mebibytes(m.Server.MaxMemory), moreMemory)
}

// checkRestarts holds a roll, or a stand-in, that would give a server less memory than its keys take, unless maxmemory
// itself says so.
func (c *cluster) checkRestarts() bool {
	maxMemory, _, limit := memoryOf(c.spec.Config, &c.spec.ValkeyServer)
	_, declared := c.spec.Config[contract.MaxMemory]
	for _, m := range c.answering {
		room, remedy := maxMemory, moreMemory
		shrinks := m.Server.MaxMemory == 0 || maxMemory < m.Server.MaxMemory
		if _, _, had := memoryOf(nil, &m.Node.Spec.Server); declared {
			room, remedy, shrinks = limit/10*9, "Raise the limit in spec.resources.", had == 0 || limit < had
		}
		if limit > 0 && shrinks && (c.outdated(m) || c.needsStandIn(c.shardOf(m))) && m.Server.DataBytes > room {
			c.stall(v1alpha1.ReasonDataDoesNotFit, "No server is restarted, because the keys of %s take %s, and a memory limit of %s leaves them %s. %s",
				m.Name, mebibytes(m.Server.DataBytes), mebibytes(limit), mebibytes(room), remedy)
			return true
		}
	}
	return false
}
