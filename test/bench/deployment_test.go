//go:build bench

package bench

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
)

// BenchmarkDeploymentMove times a Deployment's pod from its deletion until its replacement is Ready: in a plain restart, and in a move of 50 MiB.
func BenchmarkDeploymentMove(b *testing.B) {
	n, set := cluster.NewNamespace(b), cluster.Set("db", 1, cluster.Template("data", "1Gi", "online"))
	d := cluster.DeploymentLike(set)
	d.Annotations = map[string]string{v1alpha1.AllowAnnotation: string(v1alpha1.AllowMove)}
	n.Add(&set.Spec.VolumeClaimTemplates[0])
	n.Add(d)
	n.Shell(n.PodsOfDeployment("db")[0], "cd /mnt/data; for i in $(seq 200); do dd if=/dev/urandom of=$i bs=256k count=1; done; sync -f .")
	var restarts, moves []float64
	for round := 1; round <= rounds; round++ {
		time.Sleep(2 * time.Second)
		pod := cluster.Get[corev1.Pod](n, n.PodsOfDeployment("db")[0])
		restarts = append(restarts, downtimeAfter(n, func() { n.Remove(pod) }))
		n.PodsOfDeployment("db")
		moves = append(moves, downtimeAfter(n, func() {
			cluster.Edit(n, "data", func(claim *corev1.PersistentVolumeClaim) {
				claim.Spec.StorageClassName = &[]string{"online", "late"}[round%2]
			})
		}))
		n.AwaitTidy(round + 1)
	}
	b.ReportMetric(report(b, "s/move", moves)/report(b, "s/restart", restarts), "times-restart")
}
