package agent

import (
	"context"
	"slices"
	"time"

	"stowage.dev/stowage/internal/valkey/server"
)

// confirmSuspicions has a cluster's only primary declare as failed the servers that it suspects. It counts the votes on
// that when gossip arrives, and after a takeover there may be nobody left to send any. CLUSTER SHARDS would go on
// listing the old primary as online, and clients would pick it. Meeting itself, the server hears its own gossip.
func (m *monitor) confirmSuspicions(ctx context.Context, view server.View) {
	if !suspectsAlone(view) || time.Since(m.metItself) < longInterval {
		return
	}
	m.metItself = time.Now()
	if err := m.conn.Meet(ctx, m.IP); err != nil {
		m.log.Error("Cannot have a silent server marked as failed", "error", err)
	}
}

// suspectsAlone is false beside any other voter, since a server that hears itself counts its own vote twice.
func suspectsAlone(view server.View) bool {
	return view.HasMajority(func(n server.Node) bool { return n.Myself }) && slices.ContainsFunc(view, func(n server.Node) bool { return n.Suspected })
}
