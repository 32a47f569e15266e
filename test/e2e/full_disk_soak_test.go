//go:build e2e && soak

package e2e

import (
	"fmt"
	"os"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

func TestSoakPodWithRoomAgainLeavesItsBackOff(t *testing.T) {
	// The tests' kubelets wait for 10 s at most, and a real one for up to five minutes.
	const node = "node3"
	restartNode := func(backOff string) {
		cluster.Run(t, cluster.Lab, "stop", node)
		cluster.Run(t, "env", "LAB_RESTART_BACKOFF="+backOff, cluster.Lab, "start", node)
		cluster.AwaitOperator(t)
	}
	t.Cleanup(func() { restartNode(os.Getenv("LAB_RESTART_BACKOFF")) })
	restartNode("")
	n := cluster.NewNamespace(t)
	set := fillingAsItStarts(database(1, "online"))
	set.Spec.Template.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node}
	manage(n, set, v1alpha1.AllowOnline)
	fillAndCrash(n, "db-0")
	cluster.Eventually(t, func() error {
		pod := cluster.Get[corev1.Pod](n, "db-0")
		if status := pod.Status.ContainerStatuses[0]; status.RestartCount < 4 || status.State.Running != nil {
			return fmt.Errorf("the container has restarted %d times, and is %v", status.RestartCount, &status.State)
		}
		return nil
	})

	editPolicy(n, doubling(large))

	awaitFilesystem(n, "data-db-0", medium)
	n.ExpectData("db-0")
	n.ExpectStops("db-0")
	n.AwaitReady("db")
}

func TestSoakAutoGrowSpendsADailyBudget(t *testing.T) {
	cluster.Reconfigure(t, "changesPerDay: {online.lab.test: 2}")
	n := cluster.NewNamespace(t)
	manage(n, database(1, "online"), v1alpha1.AllowOnline, doubling("10Gi"))
	for _, size := range []string{medium, "1280Mi"} {
		fillDisk(n, "db-0")
		awaitFilesystem(n, "data-db-0", size)
	}

	fillDisk(n, "db-0")

	n.AwaitReason("db", v1alpha1.ReasonProgressing, "2 changes in 24 hours")
	must.Succeed(t, n.CheckRequest("1280Mi", "data-db-0"))
}

// These are the steps of make demo.
func TestSoakDatabaseThatWasJustLoadedIsNotAboutToFill(t *testing.T) {
	n := cluster.NewNamespace(t)
	n.InstallPostgres()
	n.Add(cluster.Policy("db", v1alpha1.AllowOnline))
	n.AwaitPods("db-0")
	awaitFilesystem(n, "data-db-0", large)
	usage := func() *v1alpha1.Usage { return cluster.Get[v1alpha1.VolumePolicy](n, "db").Status.Claims[0].Usage }

	n.Shell("db-0", "pgbench --initialize --scale 10 --quiet postgres; pgbench --client 4 --rate 200 --time 20 postgres")

	if now := usage(); now.FullAt != nil && time.Until(now.FullAt.Time) < 2*time.Minute {
		t.Errorf("the load is taken to go on: %+v", now)
	}
	cluster.Eventually(t, func() error {
		if now := usage(); now.FullAt != nil || now.UsedBytes < 150<<20 {
			return fmt.Errorf("the idle disk's use is %+v", now)
		}
		return nil
	})
}
