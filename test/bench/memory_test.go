//go:build bench

package bench

import (
	"fmt"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

// BenchmarkMemory reads a new manager's resident memory with no policy, and after it has grown 10 sets of 3 pods.
func BenchmarkMemory(b *testing.B) {
	n := cluster.NewNamespace(b)
	var names []string
	for i := range 10 {
		set := cluster.Set(fmt.Sprintf("db%d", i), 3, cluster.Template("data", sizeAt(0), "online"))
		n.Start(set)
		names = append(names, set.Name)
	}

	var idle, busy []float64
	for round := 1; round <= rounds; round++ {
		cluster.WithoutOperator(b, func() {})
		idle = append(idle, residentMiB(b))

		for _, name := range names {
			n.Add(cluster.Policy(name, v1alpha1.AllowOnline))
			n.Resize(name, sizeAt(round))
		}
		for _, name := range names {
			n.AwaitGrown(name, sizeAt(round))
		}
		busy = append(busy, residentMiB(b))
		for _, name := range names {
			n.Remove(cluster.Get[v1alpha1.VolumePolicy](n, name))
		}
	}
	report(b, "MiB/no-policy", idle)
	report(b, "MiB/10-sets", busy)
}

func residentMiB(b *testing.B) float64 {
	b.Helper()
	time.Sleep(3 * time.Second) // A new leader fills its caches.
	response, err := http.Get("http://" + net.JoinHostPort(cluster.OperatorPods(b)[0].Status.PodIP, "8080") + "/metrics")
	must.Succeed(b, err)
	defer response.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	must.Succeed(b, err)
	return families["process_resident_memory_bytes"].GetMetric()[0].GetGauge().GetValue() / (1 << 20)
}
