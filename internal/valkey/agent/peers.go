package agent

import (
	"context"
	"slices"
	"sync"
	"time"

	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/server"
)

// peer is another server of the same shard. Its state is nil if its agent cannot be reached, and its facts are nil
// unless its server answers.
type peer struct {
	name, ip string
	state    *contract.State
	facts    *server.Facts
}

func (m peer) follows(id string) bool { return m.facts != nil && m.facts.Me().PrimaryID == id }

func (m peer) serves() bool { return m.facts != nil && m.facts.Me().Serves() && m.state.Ready }

// lacksOpenSlots reports whether it has to be told of a primary's as it takes over, which no election allows for.
func (m peer) lacksOpenSlots(primary server.Node) bool {
	return len(primary.Migrating)+len(primary.Importing) > 0 && !m.facts.SharesOpenSlots()
}

// node is its own line, at the address where it was found.
func (m peer) node() server.Node {
	node := m.facts.Me()
	node.IP = m.ip
	return node
}

// findShardPeers asks each at the address that a view has, and at the one that DNS has. Either may be out of date.
func (a *agent) findShardPeers(ctx context.Context, view server.View) ([]peer, server.Login, error) {
	mounted, err := a.readFiles()
	if err != nil {
		return nil, server.Login{}, err
	}
	names := slices.Clone(mounted.Shards[a.Shard])
	for _, node := range view {
		// The mounted list may lag. A replica that is not on it still counts if it answers.
		if name := contract.MemberOf(node.Hostname); node.PrimaryID == view.Me().ID && name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	peers, login, err := a.findPeers(ctx, mounted, names, view)
	return slices.DeleteFunc(peers, func(m peer) bool {
		return m.state == nil && !slices.Contains(mounted.Shards[a.Shard], m.name)
	}), login, err
}

func (a *agent) findPeers(ctx context.Context, mounted files, names []string, view server.View) ([]peer, server.Login, error) {
	login, err := a.peerLogin(mounted)
	if err != nil {
		return nil, login, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == a.Member })
	peers := make([]peer, len(names))
	var group sync.WaitGroup
	for i, name := range names {
		group.Go(func() { peers[i] = a.findPeer(ctx, name, view, login) })
	}
	group.Wait()
	return peers, login, nil
}

func (a *agent) findPeer(ctx context.Context, name string, view server.View, login server.Login) peer {
	ctx, cancel := context.WithTimeout(ctx, 4*time.Second)
	defer cancel()
	answers := make(chan peer, len(view)+1)
	ask := func(ips ...string) {
		found := peer{name: name}
		for _, ip := range ips {
			if state, err := contract.AskAgent(ctx, ip, a.Namespace, name); err == nil {
				found.ip, found.state = ip, state
				break
			}
		}
		answers <- found
	}
	asked := 1
	go func() {
		ips, _ := a.lookUp(ctx, contract.Host(name)+"."+a.Service) // With none, it is not found.
		ask(ips...)
	}()
	for _, node := range view {
		if contract.MemberOf(node.Hostname) == name && node.IP != "" {
			asked++
			go ask(node.IP)
		}
	}
	found := peer{name: name}
	for ; asked > 0 && found.state == nil; asked-- {
		found = <-answers
	}
	if found.state != nil && found.state.Started {
		// Without facts it counts as a server that does not answer.
		_ = server.With(ctx, "tcp", address(found.ip), login, func(conn *server.Conn) (err error) {
			found.facts, err = conn.Observe(ctx)
			return err
		})
	}
	return found
}

// promote gives a replica the place of this server, whose own line is me.
func (a *agent) promote(ctx context.Context, me server.Node, m peer, login server.Login, way server.Failover) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	err := server.With(ctx, "tcp", address(m.ip), login, func(conn *server.Conn) error {
		if m.lacksOpenSlots(me) {
			return conn.Inherit(ctx, me.Migrating, me.Importing)
		}
		return conn.Failover(ctx, way)
	})
	if err != nil {
		a.log.Error("Cannot ask a replica to take over", "replica", m.name, "error", err)
		return
	}
	a.log.Info("Asked a replica to take over", "replica", m.name, "way", way)
}
