//go:build e2e && soak

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

func TestSoakValkeySpreadsItsPrimariesAgain(t *testing.T) {
	v := startValkey(parallel(t), shards(4))
	primaries := func() (most int, crowded string) {
		count := map[string]int{}
		for _, server := range v.Servers() {
			if node := server.Pod.Spec.NodeName; server.Follows == "" {
				if count[node]++; count[node] > most {
					most, crowded = count[node], node
				}
			}
		}
		return most, crowded
	}
	fewest, _ := primaries()
	pods, crowded := map[string]int{}, ""
	for _, pod := range v.Pods() {
		if pods[pod.Spec.NodeName]++; pods[pod.Spec.NodeName] > pods[crowded] {
			crowded = pod.Spec.NodeName
		}
	}
	for shard := range 4 {
		if _, replica := v.Shard(shard); replica.Pod.Spec.NodeName == crowded {
			_, err := v.Endpoint().Ask(replica.IP, "CLUSTER", "FAILOVER")
			must.Succeed(t, err)
			v.AwaitPromoted(replica)
			v.AwaitHealthy()
		}
	}
	if most, _ := primaries(); most <= fewest {
		t.Fatalf("the failovers have left %d primaries on %s", most, crowded)
	}
	v.Planned(func() {
		cluster.Eventually(t, func() error {
			if most, node := primaries(); most > fewest {
				return fmt.Errorf("%d primaries are on %s, want %d", most, node, fewest)
			}
			return v.CheckHealthy()
		})
	})
}

func TestSoakRedisPrimaryCrashesWithSlotsOpen(t *testing.T) {
	v := startValkey(cluster.NewNamespace(t), redis, image(cluster.OldRedisImage), layouts["cache"])
	source, heir := v.Shard(0)
	// The slot is among the first to move, and stays open as its keys do not fit.
	const count, tag, slot = "20000", "{t173}", "8227"
	_, err := v.Endpoint().Ask(source.IP, "EVAL", "for i = 1, ARGV[1] do redis.call('SETRANGE', KEYS[1] .. i, 500, 'kept') end return 1", "1", tag, count)
	must.Succeed(t, err)
	v.ExpectKeys()
	v.Edit(func(s *valkeySpec) { shards(2)(s); setting("maxmemory", "8mb")(s) })
	v.AwaitStall(v1alpha1.ReasonMigrationFailed)
	expectRedirect := func(t *testing.T, promoted cluster.Server) {
		cluster.Promptly(t, func() error {
			_, err := v.Endpoint().Ask(promoted.IP, "EXISTS", tag+"absent")
			if err == nil {
				t.Fatal("the new primary takes a key that may have moved for absent")
			}
			return checkDenied(err, "ASK "+slot)
		})
	}

	v.Step("its agent hands the open slots over", func(t *testing.T) {
		cluster.WithoutOperator(t, func() {
			v.KillServer(source.Pod.Name)
			expectRedirect(t, heir)
		})
	})
	v.Step("and the operator does for a primary that is lost", func(t *testing.T) {
		cluster.Eventually(t, func() error {
			return errors.Join(v.Endpoint().CheckField(source.IP, "master_link_status", "up", "INFO", "replication"), checkFenced(v, source))
		})
		v.Lose(heir.Pod.Name)
		expectRedirect(t, source)
	})
	v.Step("no key is lost", func(t *testing.T) {
		v.Edit(setting("maxmemory", "100mb"))
		v.AwaitApplied()
		v.ExpectKeys()
		destination, _ := v.Shard(1)
		if got, err := v.Endpoint().Ask(destination.IP, "CLUSTER", "COUNTKEYSINSLOT", slot); got != count {
			t.Errorf("the slot has %s keys (%v), want %s", got, err, count)
		}
		v.ExpectSetting("cluster-replica-no-failover", "no")
	})
}

func checkFenced(v *cluster.Valkey, replica cluster.Server) error {
	setting, err := v.Endpoint().Ask(replica.IP, "CONFIG", "GET", "cluster-replica-no-failover")
	if err == nil && !strings.HasSuffix(setting, "yes") {
		return fmt.Errorf("the server of pod %s can be elected", replica.Pod.Name)
	}
	return err
}

func TestSoakRedisReplicaThatMissedATakeoverKeepsTheLastCopy(t *testing.T) {
	v := startValkey(parallel(t), redis, shards(3), replicas(2))
	first, astray := v.Shard(0)
	servers := v.Servers()
	second := servers[slices.IndexFunc(servers, func(s cluster.Server) bool { return s.Follows == first.ID && s.ID != astray.ID })]
	// The first primary is still empty when the second is lost.
	_, err := v.Endpoint().Ask(second.IP, "CONFIG", "SET", "repl-diskless-sync-delay", "600")
	must.Succeed(t, err)
	v.WhileCutOff(astray.Pod.Name, func() {
		v.KillServer(first.Pod.Name)
		v.AwaitPromoted(second)
		cluster.Eventually(t, func() error { return v.Endpoint().CheckField(first.IP, "role", "slave", "INFO", "replication") })
		v.Lose(second.Pod.Name)
	})
	v.AwaitHealthy()
	v.ExpectKeys()
}
