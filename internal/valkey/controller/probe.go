package controller

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/plan"
	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/internal/workload"
)

const (
	probeTimeout = 5 * time.Second
	probesAtOnce = 64
	// refusalLifetime is short, as a network can refuse for an agent that still runs.
	refusalLifetime = 10 * time.Second
)

// probe asks every agent, and then its server.
func (p *pass) probe(ctx context.Context) {
	var group errgroup.Group
	group.SetLimit(probesAtOnce)
	maps.DeleteFunc(p.memory.refusals, func(_ types.UID, r refusal) bool { return p.Now.Sub(r.at) > refusalLifetime })
	members := slices.Concat(p.state.Members, p.state.Departing)
	for _, m := range members {
		// The address of a pod that has ended may be another's by now.
		if m.IP() == "" || workload.HasEnded(m.Pod) {
			continue
		}
		if last, refused := p.memory.refusals[m.Pod.UID]; refused {
			m.ProbeError = last.err
			continue
		}
		group.Go(func() error {
			m.ProbeError = p.probeMember(ctx, m)
			return nil
		})
	}
	_ = group.Wait() // Each member has its own error.
	for _, m := range members {
		if agentHasExited(m) {
			p.memory.noteRefusal(m.Pod.UID, refusal{err: m.ProbeError, at: p.Now})
		}
	}
}

// agentHasExited reports whether the agent of a deleted pod has exited. Its address vanishes before its kubelet says so, and
// asking again would then hold up the whole pass until the dial times out.
func agentHasExited(m *plan.Member) bool {
	return m.Agent == nil && errors.Is(m.ProbeError, syscall.ECONNREFUSED) && m.Pod.DeletionTimestamp != nil && workload.ServerRunning(m.Pod) != nil
}

func (p *pass) probeMember(ctx context.Context, m *plan.Member) (err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	// The agent says who has the address, before a password goes there.
	if m.Agent, err = contract.AskAgent(ctx, m.IP(), p.cluster.Namespace, m.Name); err != nil || !m.Agent.Started {
		return err
	}
	return p.connect(ctx, m, func(conn *server.Conn) error {
		facts, err := conn.Observe(ctx)
		if err != nil {
			return err
		}
		if m.Migrations, err = conn.Migrations(ctx, facts); err != nil {
			return err
		}
		// Counting takes a command for each slot, and the plan has no use for it until a migration has ended.
		if m.Node != nil && m.Node.Spec.Shard >= p.cluster.Spec.Shards && !m.Migrates() {
			if m.KeysBySlot, err = conn.CountKeys(ctx, facts.Me().Slots); err != nil {
				return err
			}
		}
		m.Server = facts
		return nil
	})
}

func (p *pass) connect(ctx context.Context, m *plan.Member, use func(*server.Conn) error) error {
	return server.With(ctx, "tcp", net.JoinHostPort(m.IP(), strconv.Itoa(server.Port)), p.login, use)
}
