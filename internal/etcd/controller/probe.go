package controller

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/etcd/plan"
	"stowage.dev/stowage/internal/etcd/server"
	"stowage.dev/stowage/internal/workload"
)

const probeTimeout = 3 * time.Second

// probe asks every agent, then its server, and last the leader for the roster.
func (p *pass) probe(ctx context.Context) {
	if p.cluster.Spec.TLS.On() && p.login == nil {
		return
	}
	var group sync.WaitGroup
	for _, m := range p.state.Members {
		if m.Pod != nil && m.Pod.Status.PodIP != "" && !workload.HasEnded(m.Pod) {
			group.Go(func() { p.probeMember(ctx, m) })
		}
	}
	group.Wait()

	leaders := slices.DeleteFunc(slices.Clone(p.state.Members), func(m *plan.Member) bool { return m.Server == nil || m.Server.Leader != m.Server.ID })
	if len(leaders) == 0 {
		return
	}
	leader := slices.MaxFunc(leaders, func(a, b *plan.Member) int { return cmp.Compare(a.Server.Term, b.Server.Term) })
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	// Silence is a finding like any other.
	_ = p.connect(leader, func(conn server.Conn) error {
		roster, err := conn.Roster(ctx)
		if err == nil {
			p.state.Leader, p.state.Roster = leader, roster
		}
		return err
	})
}

func (p *pass) probeMember(ctx context.Context, m *plan.Member) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	// The agent says who has the address.
	if m.Agent, _ = p.agent(m).State(ctx, p.cluster.Namespace, m.Name); m.Agent == nil || !m.Agent.Data {
		return
	}
	_ = p.connect(m, func(conn server.Conn) (err error) {
		m.Server, err = conn.Facts(ctx)
		return err
	})
}

func (p *pass) agent(m *plan.Member) contract.Agent {
	return contract.Agent{Host: m.Pod.Status.PodIP, TLS: p.login}
}

func (p *pass) connect(m *plan.Member, use func(server.Conn) error) error {
	return server.With(m.Pod.Status.PodIP, p.login, use)
}
