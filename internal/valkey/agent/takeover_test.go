package agent

import (
	"syscall"
	"testing"

	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/test/must"
)

// These tests have real servers of one cluster, in memory.

// join starts servers, and has them meet the first.
func join(pods ...*pod) {
	for _, p := range pods {
		p.Durable, p.files.config["bind-source-addr"], p.files.config["cluster-node-timeout"] = false, p.IP, "1000"
		p.start()
		must.Succeed(p.t, p.monitor.conn.Meet(p.t.Context(), pods[0].IP))
	}
	for _, p := range pods {
		for _, other := range pods {
			p.awaitNode("the servers to meet", other.id(), func(server.Node) bool { return true })
		}
	}
}

func (p *pod) sibling(member string) *pod {
	sibling := newPod(p.t, p.program)
	sibling.Member = member
	must.Succeed(p.t, writeMark(sibling.identityRoot(), sibling.ownMark()))
	return sibling
}

func (p *pod) id() string {
	view, err := p.identity()
	must.Succeed(p.t, err)
	return view.Me().ID
}

func (p *pod) operate(words ...string) {
	p.t.Helper()
	_, err := p.ask(contract.OperatorUser, clusterPassword, words...)
	must.Succeed(p.t, err)
}

func (p *pod) awaitFacts(what string, test func(*server.Facts) bool) {
	p.t.Helper()
	p.awaitObservation(what, func(s observation) bool { return s.facts != nil && test(s.facts) })
}

func (p *pod) awaitNode(what, id string, test func(server.Node) bool) {
	p.t.Helper()
	p.awaitFacts(what, func(f *server.Facts) bool { node, found := f.View.Find(id); return found && test(node) })
}

func (p *pod) takeAllSlots() {
	p.operate("CLUSTER", "ADDSLOTSRANGE", "0", "16383")
	p.awaitObservation("the cluster to be up", func(s observation) bool { return s.ready })
}

func (p *pod) copyOneKey(primary *pod) {
	p.operate("CLUSTER", "REPLICATE", primary.id())
	primary.awaitObservation("copies to be allowed", func(observation) bool { return primary.monitor.givesCopies })
	p.awaitFacts("the copy", func(f *server.Facts) bool { return f.LinkUp && f.Keys == 1 })
}

// passGate does what the gate decides for a server that has lost its keys, up to its start.
func (p *pod) passGate(replica *pod) {
	must.Succeed(p.t, p.prepare(noon))
	view, err := p.identity()
	must.Succeed(p.t, err)
	r := (&agent{volumes: p.volumes}).restartOn(view)
	if !r.mayHaveReplicas() {
		p.t.Fatalf("It would start unchecked on %+v.", view)
	}
	judge := func() decision {
		r.peers = []peer{{name: replica.Member, ip: replica.IP, state: &contract.State{Electable: true}, facts: replica.monitor.last.facts}}
		return r.decide()
	}
	if next := judge(); next.way != server.Takeover {
		p.t.Fatalf("Got %s, want a takeover.", next)
	}
	must.Succeed(p.t, replica.monitor.conn.Failover(p.t.Context(), server.Takeover))
	replica.awaitFacts("the takeover", func(f *server.Facts) bool { return !f.Me().Replica })
	next := judge()
	if next.follow == nil {
		p.t.Fatalf("Got %s, want it to follow.", next)
	}
	must.Succeed(p.t, p.demote(next.follow.node()))
}

func TestAnEmptiedPrimaryStartsAsAReplicaWithoutHearingOfItsSuccessor(t *testing.T) {
	forEachServer(t, func(old *pod) {
		successor := old.sibling("db-0-1")
		old.newCertificates()
		successor.bundle, successor.files.Certificates = old.bundle, old.files.Certificates
		join(old, successor)
		old.takeAllSlots()
		old.operate("SET", "key", "1")
		successor.copyOneKey(old)

		old.kill()
		old.passGate(successor)
		must.Succeed(old.t, successor.process.Signal(syscall.SIGSTOP))
		old.start()

		if me := old.monitor.last.facts.Me(); me.PrimaryID != successor.id() || me.Serves() {
			old.t.Errorf("It starts as %+v.", me)
		}
		must.Succeed(old.t, successor.process.Signal(syscall.SIGCONT))
		old.awaitObservation("its key to be back", func(s observation) bool { return s.ready && s.facts.Keys == 1 })
		successor.awaitNode("its new role to be known", old.id(), func(n server.Node) bool { return n.PrimaryID == successor.id() })
	})
}

func TestTheFirstKeysOfANewShardOutliveARestartOfItsPrimary(t *testing.T) {
	forEachServer(t, func(source *pod) {
		old, successor := source.sibling("db-1-0"), source.sibling("db-1-1")
		old.Shard, successor.Shard = 1, 1
		join(source, old, successor)
		source.takeAllSlots()
		source.operate("SET", "b", "1")
		old.awaitFacts("the cluster to be up", func(f *server.Facts) bool { return f.ClusterUp })
		old.operate("CLUSTER", "SETSLOT", "3300", "IMPORTING", source.id())
		source.operate("MIGRATE", old.IP, "6379", "b", "0", "10000", "AUTH2", contract.OperatorUser, clusterPassword)
		successor.copyOneKey(old)

		old.kill()
		old.passGate(successor)
		old.start()

		old.awaitFacts("its key to be back", func(f *server.Facts) bool { return f.LinkUp && f.Keys == 1 })
		source.awaitNode("its new role to be known", old.id(), func(n server.Node) bool { return n.PrimaryID == successor.id() })
	})
}
