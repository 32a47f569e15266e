//go:build bench

package scale

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/test/must"
)

// BenchmarkClusterPolicy has ten claims to a namespace. It covers them with one cluster policy, and then with a policy for each set.
func BenchmarkClusterPolicy(b *testing.B) {
	given := *namespaces
	*namespaces = max(1, *sets*replicas/10)
	defer func() { *namespaces = given }()
	f := &fleet{cluster: startCluster(b), sets: *sets}
	f.maker, f.simulator = f.newMaker(), f.startSimulator()
	f.kubelets = f.startKubelets(f.simulator, nodesFor(f.sets))
	b.ReportMetric(0, "ns/op")
	f.each(0, f.sets, func(ctx context.Context, i int) error { return f.maker.addSet(ctx, target(i), i, true) })
	f.timeCommand("s/get-pvc", filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), "kubectl"), "get", "pvc", "-A")
	f.timeCommand("s/savings", filepath.Join(filepath.Dir(*program), "kubectl-stowage"), "savings", "-A")

	manager := f.startManager(f.kubelets.flags...)
	defer manager.stop()
	settle := func(name, suffix string, cover func()) {
		f.suffix = suffix
		f.measure(manager, name, f.sets*replicas, func() {
			cover()
			f.awaitPolicies(manager, f.sets, func(status *v1alpha1.VolumePolicyStatus) bool {
				return ready(status, func(v1alpha1.ClaimStatus) bool { return true })
			})
		})
	}
	everything := &v1alpha1.ClusterVolumePolicy{ObjectMeta: metav1.ObjectMeta{Name: "everything"}}
	settle("cluster", ".statefulset", func() { must.Succeed(f, f.admin.Create(f.Context(), everything)) })
	f.extend(manager, f.sets)
	f.measureOrdinaryUpdates()
	f.kubelets.awaitRounds(manager, 1)
	f.report(float64(f.newWrites(0).total()), "writes/settled")

	must.Succeed(f, f.admin.Delete(f.Context(), everything))
	manager.await(func() error {
		var left v1alpha1.VolumePolicyList
		if err := f.simulator.List(f.Context(), &left); err != nil || len(left.Items) > 0 {
			return fmt.Errorf("%d inherited policies are left: %w", len(left.Items), err)
		}
		return nil
	})
	f.newWrites(quiet)
	settle("single", "", func() { f.each(0, f.sets, f.maker.addPolicy) })
}

func (f *fleet) measureOrdinaryUpdates() {
	made := func() float64 { return f.webhookCalls(setWebhook) + f.webhookCalls("claim-edits.stowage.dev") }
	before, relabel := made(), merge(`{"metadata": {"annotations": {"example.com/owner": "someone"}}}`)
	f.each(0, f.sets, func(ctx context.Context, i int) error {
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: target(i)}
		claim.Name = statefulset.ClaimName(volume, podName(claim.Name, 0))
		if err := f.admin.Patch(ctx, claim, relabel); err != nil {
			return err
		}
		return f.admin.Patch(ctx, &appsv1.StatefulSet{ObjectMeta: target(i)}, relabel)
	})
	f.report(made()-before, "calls/ordinary-updates")
}

// timeCommand reports the median of 5 runs.
func (c *cluster) timeCommand(unit, program string, arguments ...string) {
	var seconds []float64
	for range 5 {
		start := time.Now()
		if said, err := exec.Command(program, append(arguments, "--kubeconfig", c.kubeconfig)...).CombinedOutput(); err != nil {
			c.Fatalf("%s: %v\n%s", program, err, said)
		}
		seconds = append(seconds, time.Since(start).Seconds())
	}
	slices.Sort(seconds)
	c.report(seconds[len(seconds)/2], unit)
}
