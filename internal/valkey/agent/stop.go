package agent

import (
	"context"
	"slices"
	"syscall"
	"time"

	"stowage.dev/stowage/internal/valkey/server"
)

// linger is how long a server that has given up its slots stays to redirect its clients.
const linger = time.Second

// stop ends the server in good order. Half of the grace period is for handing over.
func (a *agent) stop(ctx context.Context, p *process, watcher *monitor) {
	a.set(func() { a.stopping = true })
	polite, cancel := context.WithTimeout(ctx, a.Grace/2)
	defer cancel()
	a.handOver(polite, watcher)
	if seen := watcher.look(polite); seen.facts != nil && !seen.facts.Me().Serves() {
		sleep(polite, time.Until(seen.served.Add(linger)))
	}
	last := watcher.look(ctx).facts

	// The server refuses to stop while it writes its first append-only file, so it is asked again.
	for p.Terminate(); !p.EndsWithin(calmPace); {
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
		facts := watcher.look(ctx).facts
		if facts == nil || !facts.Me().Serves() {
			return
		}
		mates, login, err := a.findMates(ctx, facts.View)
		if err != nil {
			a.log.Error("Cannot look for a replica", "error", err)
			return
		}
		heir, hope := heirOf(facts.Me(), mates)
		if !hope {
			return
		}
		if heir != nil && time.Since(asked) > server.FailoverLifetime {
			a.promote(ctx, facts.Me(), *heir, login, server.Coordinated)
			asked = time.Now()
		}
		if !sleep(ctx, quickPace) {
			a.log.Error("No replica took over in time")
			return
		}
	}
}

// heirOf picks the replica to hand over to. If there is none yet, hope says whether waiting may bring one.
func heirOf(me server.Node, mates []mate) (heir *mate, hope bool) {
	staying := slices.DeleteFunc(slices.Clone(mates), func(m mate) bool { return m.state == nil || m.state.Stopping })
	fit := slices.DeleteFunc(slices.Clone(staying), func(m mate) bool { return !m.follows(me.ID) || !m.state.Ready || !m.state.Electable })
	// Redis does not tell its replicas which slots are moving key by key.
	if len(fit) == 0 || len(me.Migrating)+len(me.Importing) > 0 {
		return nil, len(staying) > 0
	}
	return new(slices.MinFunc(fit, func(a, b mate) int { return server.CompareCopies(a.facts, b.facts) })), true
}
