package agent

import (
	"context"
	"maps"
	"strings"
	"testing"
	"time"

	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/test/must"
)

// readdress gives a stopped server the address of a new pod.
func (s *supervised) readdress() {
	s.IP = newPod(s.t, s.program).IP
	s.files.config["bind"], s.files.config["bind-source-addr"] = s.IP, s.IP
}

func (s *supervised) set(key string) error {
	_, err := s.ask("default", defaultPassword, "SET", key, "kept")
	return err
}

// bootAlone starts a primary whose peers are away, and waits until the server itself sees no reason to refuse a write.
func (s *supervised) bootAlone(peerWait time.Duration) {
	s.peerWait = peerWait
	s.boot()
	s.awaitServer("the cluster to be up", func(f *server.Facts) bool { return f.ClusterUp && f.Me().Serves() })
}

func (s *supervised) wantHeld() {
	s.t.Helper()
	if err := s.set("held"); err == nil || !strings.Contains(err.Error(), "NOREPLICAS") {
		s.t.Fatalf("Before it has heard from its shard, a write gives %v.", err)
	}
	if s.agent.state(s.t.Context()).Ready {
		s.t.Fatal("It is ready, and refuses writes.")
	}
}

func TestAReplacedPrimaryTakesNoWriteThatItWouldLose(t *testing.T) {
	forEachServer(t, func(first *pod) {
		former, successor := supersede(first)
		former.readdress()
		successor.readdress()

		former.bootAlone(time.Hour)
		former.wantHeld()
		successor.bootAlone(time.Hour)
		former.wantHeld()

		former.operate("CLUSTER", "MEET", successor.IP, "6379")
		successor.operate("CLUSTER", "MEET", former.IP, "6379")
		successor.awaitReady()
		must.Succeed(first.t, successor.set("new"))
		former.awaitKeys(1001)
		former.wantSettings(map[string]string{"min-replicas-to-write": "0", "min-replicas-max-lag": "10"})
	})
}

func TestAPrimaryTakesWritesOnceItsReplicaAnswersOrHasHadItsTime(t *testing.T) {
	forEachServer(t, func(first *pod) {
		primary, replica := outrun(first)
		primary.bootAlone(longInterval)
		primary.awaitReady()
		must.Succeed(first.t, primary.set("alone"))
		primary.stop()

		// A lag of 0 turns the server's check off.
		own := map[string]string{"min-slaves-to-write": "2", "min-replicas-max-lag": "0"}
		maps.Copy(primary.files.config, own)
		primary.bootAlone(time.Hour)
		primary.wantHeld()
		replica.boot()
		primary.awaitReady()
		must.Succeed(first.t, primary.set("together"))
		primary.wantSettings(own)
	})
}

func TestAStoppingPrimaryHearsOfAnElectionThatItsStoppingReplicaWins(t *testing.T) {
	forEachServer(t, func(first *pod) {
		servers := supervise(first, "db-0-0", "db-0-1")
		primary, replica := servers[0], servers[1]
		replica.agent.set(func() { replica.agent.stopping = true })
		// The replica wins only after the primary's agent has seen that it stops.
		lookUp, looks := primary.agent.lookUp, make(chan struct{}, 1)
		primary.agent.lookUp = func(ctx context.Context, host string) ([]string, error) {
			select {
			case looks <- struct{}{}:
			default:
				_, _ = replica.ask("default", defaultPassword, "CLUSTER", "FAILOVER", "TAKEOVER") // It is refused once it has won.
			}
			return lookUp(ctx, host)
		}
		var running *monitor
		primary.agent.set(func() { running = primary.agent.running })

		primary.agent.handOver(first.t.Context(), running)

		if me := primary.facts().Me(); me.PrimaryID != replica.id() {
			first.t.Fatalf("It would stop as %+v.", me)
		}
	})
}

func TestWhomAPrimaryAwaits(t *testing.T) {
	me := primary()
	me.Hostname = "db-0-0-0.db-servers"
	follower := server.Node{ID: "me", Myself: true, Hostname: me.Hostname, Replica: true, PrimaryID: "a"}
	for name, c := range map[string]struct {
		view server.View
		want int
	}{
		"a new server":                       {nil, 0},
		"a primary beside other shards":      {server.View{me, {ID: "a", Hostname: "db-1-0-0.db-servers"}, {ID: "b"}}, 0},
		"one with a replica of unknown name": {server.View{me, {ID: "a", Replica: true, PrimaryID: "me"}}, 1},
		"one that knows of a former primary": {server.View{me, {ID: "a", Hostname: "db-0-1-0.db-servers"}}, 1},
		"a replica":                          {server.View{follower, {ID: "a", Hostname: "db-0-1-0.db-servers", Slots: someSlots}}, 0},
	} {
		if got := awaited(c.view); len(got) != c.want {
			t.Errorf("For %s, got %+v.", name, got)
		}
	}
}
