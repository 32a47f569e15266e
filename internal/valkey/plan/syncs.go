package plan

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/valkey/server"
)

// Syncs has the counters of each replica's primary, as they were when the replica fell out of sync.
type Syncs map[Link]Counters

// Link is a replica's pod, and the ID of its primary.
type Link struct {
	Pod     types.UID
	Primary string
}

// Counters are those of server.Facts.
type Counters struct{ FullSyncs, Overruns int64 }

// unsynced lists the replicas that run, and do not have their primary's data.
func (c *cluster) unsynced(s *shard) []*Member {
	return pick.Where(without(s.members, s.leader), func(m *Member) bool {
		follows := s.leader != nil && (m.me().PrimaryID == s.leader.ID() || errors.Is(m.ProbeError, server.ErrLoading))
		return follows && m.Agent != nil && !m.Agent.Ready
	})
}

func (c *cluster) syncs() Syncs {
	syncs := Syncs{}
	for _, s := range c.shards {
		for _, m := range c.unsynced(s) {
			link, now := Link{m.Pod.UID, s.leader.ID()}, s.leader.Server
			if syncs[link] = (Counters{now.FullSyncs, now.Overruns}); c.Syncs.has(link, now) {
				syncs[link] = c.Syncs[link]
			}
		}
	}
	return syncs
}

// has is false once a restart has reset the primary's counters.
func (s Syncs) has(link Link, primary *server.Facts) bool {
	then, found := s[link]
	return found && then.FullSyncs <= primary.FullSyncs
}

// failingSync tells a replica that starts over and over, or never, from one whose copy is only large.
func (c *cluster) failingSync(m *Member, overdue bool) *report.Report {
	s := c.shardOf(m)
	unsynced := c.unsynced(s)
	if !slices.Contains(unsynced, m) {
		return nil
	}
	primary := s.leader.Server
	then := c.syncs()[Link{m.Pod.UID, s.leader.ID()}]
	loops := primary.FullSyncs-then.FullSyncs > int64(stallingFailures*len(unsynced))
	if idle := m.Server != nil && !m.Server.LinkUp && !m.Server.Syncing; !loops && (!idle || !overdue || !c.sound(s.leader)) {
		return nil
	}
	cause := "`kubectl logs " + m.Pod.Name + "` says why."
	if primary.Overruns > then.Overruns {
		cause = "The writes during a full sync overrun its output buffer. Raise the memory limit in spec.resources, " +
			"or the replica class of client-output-buffer-limit in spec.config."
	} else if m.Agent.SyncError != "" {
		cause = fmt.Sprintf("It says: %s. Raise spec.storage.size or spec.resources if it lacks room, or revert the last edit of spec.config or spec.image.", report.Clip(m.Agent.SyncError, report.MaxQuote))
	}
	return report.Stall(v1alpha1.ReasonSyncFailed, "Server %s keeps failing to sync from %s, and goes on trying. %s", m.Name, s.leader.Name, cause)
}
