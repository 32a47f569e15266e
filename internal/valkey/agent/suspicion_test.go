package agent

import (
	"slices"
	"testing"

	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/test/must"
)

// onlinePrimaries are the addresses that a client may pick from CLUSTER SHARDS.
func (p *pod) onlinePrimaries() []string {
	reply, err := p.ask(contract.OperatorUser, clusterPassword, "CLUSTER", "SHARDS")
	must.Succeed(p.t, err)
	shards, err := reply.ToArray()
	must.Succeed(p.t, err)
	var ips []string
	for _, shard := range shards {
		fields, err := shard.AsMap()
		must.Succeed(p.t, err)
		list := fields["nodes"]
		nodes, err := list.ToArray()
		must.Succeed(p.t, err)
		for _, node := range nodes {
			said, err := node.AsStrMap()
			must.Succeed(p.t, err)
			if said["role"] == "master" && said["health"] == "online" {
				ips = append(ips, said["ip"])
			}
		}
	}
	return ips
}

func TestTheHeirOfTheOnlyShardStopsListingTheOldPrimaryAsOnline(t *testing.T) {
	forEachServer(t, func(old *pod) {
		successor := old.sibling("db-0-1")
		join(old, successor)
		old.takeAllSlots()
		old.operate("SET", "key", "1")
		successor.copyOneKey(old)

		old.kill()
		successor.awaitNode("the primary to be suspected", old.id(), func(n server.Node) bool { return n.Suspected })
		successor.operate("CLUSTER", "FAILOVER", "TAKEOVER")

		successor.awaitObservation("the successor to be the only primary online", func(observation) bool { return slices.Equal(successor.onlinePrimaries(), []string{successor.IP}) })
		successor.awaitNode("the old primary to be remembered", old.id(), func(n server.Node) bool { return n.Failing })
	})
}

func TestOnlyASoleVoterConfirmsItsOwnSuspicions(t *testing.T) {
	suspect, voter := server.Node{Failing: true, Suspected: true}, server.Node{Slots: someSlots}
	for name, c := range map[string]struct {
		view server.View
		want bool
	}{
		"the only primary":         {server.View{primary(), suspect}, true},
		"one that has done so":     {server.View{primary(), {Failing: true}}, false},
		"one of two primaries":     {server.View{primary(), voter, suspect}, false},
		"one that suspects a peer": {server.View{primary(), {Slots: someSlots, Failing: true, Suspected: true}}, false},
		"a replica":                {server.View{{Myself: true, Replica: true}, voter, suspect}, false},
	} {
		if got := suspectsAlone(c.view); got != c.want {
			t.Errorf("For %s, got %t.", name, got)
		}
	}
}
