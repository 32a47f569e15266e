package agent

import (
	"slices"

	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/server"
)

// readiness is what a server has proved since it started.
type readiness struct {
	// joined means that most primaries have answered it. One that restarts alone believes its old nodes.conf for a while.
	joined bool
	// givesCopies means that it is who its replicas think it is, and not a new server at an old address.
	givesCopies bool
	// up means that it has seen the whole cluster. A later outage of other shards must not take it out of its Service.
	up bool
	// synced means that a replica has its primary's data on its own disk, which takes a rewrite after a full copy.
	synced bool
	// behind means that its disk lacks some of what it has copied.
	behind bool
}

// update takes in new facts, and reports whether the server is ready.
func (s *readiness) update(facts *server.Facts) bool {
	me := facts.Me()
	followed := slices.ContainsFunc(facts.View, func(n server.Node) bool { return n.PrimaryID == me.ID })
	s.joined = s.joined || facts.View.HasMajority(func(n server.Node) bool { return n.Myself || n.Heard })
	s.givesCopies = s.givesCopies || (s.joined && (me.Serves() || me.Replica || followed || shardIsNew(facts.View)))
	s.up = s.up || (s.joined && facts.ClusterUp)
	s.synced = facts.LinkUp && (s.synced || !facts.Rewriting) && !facts.WriteFailed
	// It stays behind through a promotion, until the file is whole.
	s.behind = (facts.Rewriting || facts.WriteFailed) && (s.behind || (facts.LinkUp && !s.synced))
	return s.up && (me.Serves() || s.synced)
}

// shardIsNew reports whether other shards are known to have every slot, so that no replica of this one has keys to lose.
// Waiting to hear of a replica would refuse its first request, and cost it a second.
func shardIsNew(view server.View) bool {
	own, elsewhere := contract.ShardOf(view.Me().Hostname), 0
	for _, node := range view {
		if shard := contract.ShardOf(node.Hostname); shard != "" && shard != own {
			elsewhere += node.Slots.Count()
		}
	}
	return own != "" && elsewhere == server.SlotCount
}
