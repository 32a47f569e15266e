//go:build bench

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

// BenchmarkStatus times kubectl stowage status and kubectl get pvc in turn, over 1,000 claims in 10 policies. The sets
// are scaled to 0 and the claims have no class, as the lab cannot run that many pods and disks.
func BenchmarkStatus(b *testing.B) {
	const sets, claimsPerSet = 10, 100
	n := cluster.NewNamespace(b)
	template := cluster.Template("data", sizeAt(0), "")
	template.Spec.StorageClassName = new("")
	var creating errgroup.Group
	creating.SetLimit(4)
	for i := range sets * claimsPerSet {
		claim := template.DeepCopy()
		claim.Name = fmt.Sprintf("data-db%d-%d", i/claimsPerSet, i%claimsPerSet)
		creating.Go(func() error { return n.Create(b.Context(), claim) })
	}
	must.Succeed(b, creating.Wait())
	for i := range sets {
		name := fmt.Sprintf("db%d", i)
		n.Add(cluster.Set(name, 0, template))
		n.Add(cluster.Policy(name, v1alpha1.AllowOnline))
		cluster.Eventually(b, func() error {
			if rows := len(cluster.Get[v1alpha1.VolumePolicy](n, name).Status.Claims); rows != claimsPerSet {
				return fmt.Errorf("policy %s has %d rows", name, rows)
			}
			return nil
		})
	}

	built, err := filepath.Abs(cluster.Root + "/bin")
	must.Succeed(b, err)
	b.Setenv("PATH", built+":"+os.Getenv("PATH"))
	milliseconds := func(args ...string) float64 {
		began := time.Now()
		output := cluster.Run(b, "kubectl", append(args, "--namespace", n.Name)...)
		took := time.Since(began)
		if rows := strings.Count(output, "\ndata-db"); rows != sets*claimsPerSet {
			b.Fatalf("kubectl %s prints %d rows", args, rows)
		}
		return took.Seconds() * 1000
	}
	milliseconds("get", "pvc") // It fills kubectl's discovery cache.
	var status, baseline []float64
	for range rounds {
		status, baseline = append(status, milliseconds("stowage", "status")), append(baseline, milliseconds("get", "pvc"))
	}
	b.ReportMetric(report(b, "ms/status", status)/report(b, "ms/get-pvc", baseline), "times-get-pvc")
}
