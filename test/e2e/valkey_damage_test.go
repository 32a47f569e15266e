//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

// Ways to damage a server's files, from the shell of withShell.
const (
	lastLog       = "log=$(ls -t /mnt/data/db/appendonlydir/*.incr.aof | head -n 1); "
	cutLog        = lastLog + "truncate -s $(($(stat -c %s $log) * 9 / 10)) $log; "
	garbleLog     = lastLog + "printf X | dd of=$log conv=notrunc; "
	mendLog       = lastLog + "printf '*' | dd of=$log conv=notrunc; "
	emptyIdentity = ": > /mnt/data/cluster/nodes.conf; "
)

func crashWith(v *cluster.Valkey, server cluster.Server, damage string) {
	v.T.Helper()
	inShell(v, server.Pod.Name, damage)
	v.KillServer(server.Pod.Name)
}

func TestValkeyDamagedServerCopiesAHealthyOne(t *testing.T) {
	v := startValkey(parallel(t), persistent, withShell("data"))
	ids := serverIDs(v)
	heals := func(server cluster.Server, damage string) {
		v.Keep(1000, 0) // It returns once the replica has them all.
		inShell(v, server.Pod.Name, "rm -rf /mnt/data/damaged")
		crashWith(v, server, damage)
		v.AwaitHealthy()
		v.ExpectKeys()
		inShell(v, server.Pod.Name, "grep -rq "+cluster.KeyPrefix+" /mnt/data/damaged")
		if member := server.Pod.Labels[v1alpha1.MemberLabel]; serverIDs(v)[member] != ids[member] {
			v.T.Errorf("%s has another identity", member)
		}
	}
	v.Step("a primary has an empty nodes.conf, and its log lacks its tail", func(*testing.T) {
		primary, _ := v.Shard(0)
		heals(primary, emptyIdentity+cutLog)
	})
	v.Step("a primary's log cannot be read", func(*testing.T) {
		primary, _ := v.Shard(0)
		heals(primary, garbleLog)
	})
	v.Step("neither of a replica's files can be read", func(*testing.T) {
		_, replica := v.Shard(0)
		heals(replica, garbleLog+"echo nonsense > /mnt/data/cluster/nodes.conf")
	})
}

func TestValkeyDamagedOnlyCopyIsKept(t *testing.T) {
	v := startValkey(parallel(t), persistent, shards(2), replicas(0), withShell("data"))
	only, _ := v.Shard(1)
	v.Step("its identity comes back from the other shard", func(*testing.T) {
		crashWith(v, only, "rm /mnt/data/cluster/nodes.conf")
		v.AwaitHealthy()
		v.ExpectKeys()
	})
	v.Step("a log that cannot be read stalls, until it is repaired", func(*testing.T) {
		crashWith(v, only, garbleLog)
		v.AwaitStall(v1alpha1.ReasonDamagedData, "Bad file format")
		inShell(v, only.Pod.Name, mendLog)
		v.AwaitHealthy()
		v.ExpectKeys()
	})
}

func TestValkeyOnlyServerLosesBothFiles(t *testing.T) {
	v := startValkey(parallel(t), persistent, replicas(0), withShell("data"))
	only, _ := v.Shard(0)
	crashWith(v, only, emptyIdentity+garbleLog)
	v.AwaitStall(v1alpha1.ReasonDamagedData, "Bad file format")
	inShell(v, only.Pod.Name, mendLog)
	v.AwaitHealthy()
	v.ExpectKeys()
}

// keepDown stops a server, which then takes its volume for another's.
func keepDown(v *cluster.Valkey, server cluster.Server) (release func()) {
	crashWith(v, server, "cd /mnt/data; mv stowage.json mark; echo nonsense > stowage.json")
	v.AwaitStall(v1alpha1.ReasonForeignData)
	return func() { inShell(v, server.Pod.Name, "cd /mnt/data; mv mark stowage.json") }
}

func TestValkeyReplicaThatWasAwayReplacesNoDamagedPrimary(t *testing.T) {
	v := startValkey(parallel(t), persistent, withShell("data"))
	primary, replica := v.Shard(0)
	survives := func(t *testing.T, damage string, then func()) {
		release := keepDown(v, replica)
		_, err := v.Endpoint().Ask(primary.IP, "SET", "late", damage)
		must.Succeed(t, err)
		crashWith(v, primary, damage)
		release()
		then()
		v.AwaitHealthy()
		v.ExpectKeys()
		if got, err := v.Endpoint().Ask(primary.IP, "GET", "late"); got != damage {
			t.Errorf("the write that the replica missed gives %q and %v", got, err)
		}
	}
	v.Step("a whole log is kept", func(t *testing.T) { survives(t, emptyIdentity, func() {}) })
	v.Step("a damaged one stalls", func(t *testing.T) {
		survives(t, garbleLog, func() {
			v.AwaitStall(v1alpha1.ReasonDamagedData, "not known to have been in sync")
			inShell(v, primary.Pod.Name, mendLog)
		})
	})
}

func TestValkeyLeavesAnUnreadyPodWhoseClaimIsDeleted(t *testing.T) {
	v := startValkey(parallel(t), persistent, withShell("data"))
	_, replica := v.Shard(0)
	keepDown(v, replica)
	cluster.Run(t, "kubectl", "-n", v.Name, "delete", "pvc", "data-"+replica.Pod.Name, "--wait=false")
	v.Edit(memoryLimit("232Mi"))
	v.AwaitStall(v1alpha1.ReasonClaimDeleted, replica.Pod.Name)
	inShell(v, replica.Pod.Name, "grep -rq "+cluster.KeyPrefix+" /mnt/data/db")
}

func TestValkeyHungServerIsRestarted(t *testing.T) {
	v := startValkey(parallel(t), persistent, withShell("data"), func(s *valkeySpec) {
		podTemplate(strings.Replace(string(s.PodTemplate.Raw), `{"spec": {`, `{"spec": {"shareProcessNamespace": true, `, 1))(s)
	})
	primary, _ := v.Shard(0)
	inShell(v, primary.Pod.Name, `kill -STOP $(grep -l '^valkey-server$' /proc/[0-9]*/comm | cut -d / -f 3)`)
	cluster.Eventually(t, func() error {
		if cluster.Restarts(cluster.Get[corev1.Pod](v.Namespace, primary.Pod.Name)) == 0 {
			return fmt.Errorf("the server of pod %s has not restarted", primary.Pod.Name)
		}
		return v.CheckHealthy()
	})
	v.ExpectKeys()
}
