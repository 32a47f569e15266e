package agent

import (
	"context"
	"slices"
	"syscall"
	"time"

	"stowage.dev/stowage/internal/valkey/server"
)

// redirectTime is how long a server that has given up its slots stays to redirect its clients.
const redirectTime = time.Second

// stop ends the server in good order. Half of the grace period is for handing over.
func (a *agent) stop(ctx context.Context, p *process, watcher *monitor) {
	a.set(func() { a.stopping = true })
	handingOver, cancel := context.WithTimeout(ctx, a.Grace/2)
	defer cancel()
	a.handOver(handingOver, watcher)
	if seen := watcher.check(handingOver); seen.facts != nil && !seen.facts.Me().Serves() {
		sleep(handingOver, time.Until(seen.served.Add(redirectTime)))
	}
	last := watcher.check(ctx).facts

	// The server refuses to stop while it writes its first append-only file, so it is asked again.
	for p.Terminate(); !p.EndsWithin(longInterval); {
		p.Signal(syscall.SIGTERM)
	}
	err := a.volumes.backUpIdentity()
	if p.Wait() == nil && last != nil && last.Keys == 0 && !last.Me().Serves() {
		err = a.volumes.markEmpty()
	}
	if err != nil {
		a.log.Error("Cannot note how the server stopped", "error", err)
	}
}

func (a *agent) handOver(ctx context.Context, watcher *monitor) {
	var asked time.Time
	for {
		facts := watcher.check(ctx).facts
		if facts == nil || !facts.Me().Serves() {
			return
		}
		peers, login, err := a.findShardPeers(ctx, facts.View)
		if err != nil {
			a.log.Error("Cannot look for a replica", "error", err)
			return
		}
		successor, mayCome := pickSuccessor(facts.Me(), peers)
		if !mayCome {
			return
		}
		if successor != nil && time.Since(asked) > server.FailoverLifetime {
			a.promote(ctx, facts.Me(), *successor, login, server.Coordinated)
			asked = time.Now()
		}
		if !sleep(ctx, shortInterval) {
			a.log.Error("No replica took over in time")
			return
		}
	}
}

// pickSuccessor picks the replica to hand over to. If there is none yet, mayCome says whether waiting may bring one.
// So may a replica that is stopping: an election that it was asked for goes on, and the primary has to hear how it ends.
func pickSuccessor(me server.Node, peers []peer) (successor *peer, mayCome bool) {
	staying := slices.DeleteFunc(slices.Clone(peers), func(m peer) bool { return m.state == nil || m.state.Stopping })
	fit := slices.DeleteFunc(slices.Clone(staying), func(m peer) bool { return !m.follows(me.ID) || !m.state.Ready || !m.state.Electable })
	// Redis does not tell its replicas which slots are moving key by key.
	if len(fit) == 0 || len(me.Migrating)+len(me.Importing) > 0 {
		return nil, len(staying) > 0 || slices.ContainsFunc(peers, func(m peer) bool { return m.state != nil && m.state.Started })
	}
	return new(slices.MinFunc(fit, func(a, b peer) int { return server.CompareCopies(a.facts, b.facts) })), true
}
