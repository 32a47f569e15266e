//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

// One kill serves for all, as this test runs alone. Scheduling gates hold a creation and a roll halfway. Nothing can
// hold a migration, so that one goes key by key and starts last.
func TestValkeyOperatorKilledMidway(t *testing.T) {
	n := cluster.NewNamespace(t)
	created, rolled, migrated, paired, single := n.Valkey("created"), n.Valkey("rolled"), n.Valkey("migrated"), n.Valkey("paired"), n.Valkey("single")
	created.Declare(valkeyOf(persistent, shards(2), replicas(0), gated))
	rolled.Declare(valkeyOf(persistent))
	migrated.Declare(valkeyOf(redis, image(cluster.OldRedisImage), replicas(0)))
	paired.Declare(valkeyOf(persistent))
	single.Declare(valkeyOf(persistent, replicas(0)))
	ungate(created, awaitGated(created))
	for _, v := range []*cluster.Valkey{rolled, migrated, paired, single} {
		v.AwaitApplied()
		v.Keep(500, 0)
	}
	migrated.Keep(50000, 0)

	rolled.Planned(func() {
		migrated.Planned(func() {
			rolled.Edit(gated)
			awaitGated(rolled)
			source, _ := migrated.Shard(0)
			migrated.Edit(shards(2))
			cluster.Promptly(t, func() error { return checkHalfMigrated(migrated.Endpoint(), source) })

			cluster.Run(t, cluster.Lab, "crash", cluster.OperatorNamespace, cluster.Leader(t))

			must.Succeed(t, checkHalfMigrated(migrated.Endpoint(), source))
			cluster.WithoutOperator(t, func() {
				restartAlone(paired, single)
				cluster.DropLease(t)
			})
			cluster.Eventually(t, func() error {
				ungate(created, gatedPods(created)...)
				ungate(rolled, gatedPods(rolled)...)
				return errors.Join(created.CheckHealthy(), rolled.CheckHealthy(), migrated.CheckHealthy())
			})
		})
	})
	created.Keep(500, 0)
	paired.AwaitHealthy()
	single.AwaitHealthy()
}

// restartAlone kills a primary that has a replica, and one that has only its own data.
func restartAlone(paired, single *cluster.Valkey) {
	primary, _ := paired.Shard(0)
	only, _ := single.Shard(0)
	paired.Crash(crashRate, func() {
		paired.KillServer(primary.Pod.Name)
		single.KillServer(only.Pod.Name)
		cluster.Eventually(paired.T, func() error { return errors.Join(paired.CheckFormed(), single.CheckFormed()) })
	})
	single.ExpectKeys()
}

func checkHalfMigrated(endpoint cluster.Endpoint, source cluster.Server) error {
	self, err := endpoint.Self(source.IP)
	if err == nil && (self.Slots == cluster.Slots || self.Slots == cluster.Slots/2) {
		return fmt.Errorf("no migration is under way: the source has %d slots", self.Slots)
	}
	return err
}

var gated = podTemplate(`{"spec": {"schedulingGates": [{"name": "lab.test/hold"}]}}`)

func gatedPods(v *cluster.Valkey) []corev1.Pod {
	return slices.DeleteFunc(v.Pods(), func(pod corev1.Pod) bool { return len(pod.Spec.SchedulingGates) == 0 })
}

func awaitGated(v *cluster.Valkey) (pod corev1.Pod) {
	v.T.Helper()
	cluster.Eventually(v.T, func() error {
		pods := gatedPods(v)
		if len(pods) == 0 {
			return fmt.Errorf("no pod of %s=%s waits at the gate", v1alpha1.ClusterLabel, v.Cluster)
		}
		pod = pods[0]
		return nil
	})
	return pod
}

func ungate(v *cluster.Valkey, pods ...corev1.Pod) {
	v.T.Helper()
	open := client.RawPatch(types.MergePatchType, []byte(`{"spec": {"schedulingGates": null}}`))
	for i := range pods {
		must.Succeed(v.T, client.IgnoreNotFound(v.Patch(v.T.Context(), &pods[i], open)))
	}
}
