//go:build bench

package bench

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

const (
	writersPerRate = 4
	writingSeconds = 600
	// writer takes so many KiB a second, after a delay. It prints what it has used, or 0 if the disk was full.
	writer = `sleep %d; rate=%d; start=$(date +%%s); used=0
while [ $used -lt $((rate * %d)) ]; do
  sleep 1
  due=$((rate * ($(date +%%s) - start)))
  fallocate -o ${used}K -l $((due - used))K /mnt/data/file || { echo 0; exit; }
  used=$due
done
echo $used`
)

// rung is one rate of writing under one policy.
type rung struct {
	set          string
	mibPerSecond float64
	// spare has the claim's size over the space used, for each writer that never met a full disk.
	spare []float64
}

// BenchmarkAutoGrow finds the fastest steady writer that never meets a full disk, with the look-ahead on and off. A rate
// counts only if all its writers, and all slower ones, last.
func BenchmarkAutoGrow(b *testing.B) {
	n := cluster.NewNamespace(b)
	// In between, luck with the kubelets' random periods counts. Each last rate is beyond any luck.
	ahead := ladder(n, true, 4, 5, 6, 7, 8, 10, 14, 32)
	baseline := ladder(n, false, 1.25, 1.5, 1.75, 2, 2.25, 2.5, 3, 12)
	rungs := slices.Concat(ahead, baseline)
	for _, r := range rungs {
		cluster.Eventually(b, func() error {
			rows := cluster.Get[v1alpha1.VolumePolicy](n, r.set).Status.Claims
			if len(rows) < writersPerRate || slices.ContainsFunc(rows, func(row v1alpha1.ClaimStatus) bool { return row.Usage == nil }) {
				return errors.New("a claim has no statistics yet")
			}
			return nil
		})
	}

	var writers errgroup.Group
	random := rand.New(rand.NewPCG(1, 2))
	for _, r := range rungs {
		r.spare = make([]float64, writersPerRate)
		for ordinal := range writersPerRate {
			// Each begins at another point of its kubelet's cycle.
			script := fmt.Sprintf(writer, random.IntN(120), int(r.mibPerSecond*1024), writingSeconds)
			writers.Go(func() (err error) {
				r.spare[ordinal], err = write(n, fmt.Sprintf("%s-%d", r.set, ordinal), script)
				return err
			})
		}
	}
	must.Succeed(b, writers.Wait())

	fastest, base := fastestOf(b, ahead), fastestOf(b, baseline)
	report(b, "MiB/s", []float64{fastest.mibPerSecond})
	report(b, "MiB/s-no-look-ahead", []float64{base.mibPerSecond})
	b.ReportMetric(fastest.mibPerSecond/base.mibPerSecond, "times-baseline")
	b.ReportMetric(slices.Max(fastest.spare), "size/used")
}

func ladder(n *cluster.Namespace, lookAhead bool, rates ...float64) []*rung {
	var rungs []*rung
	for i, rate := range rates {
		r := &rung{set: fmt.Sprintf("ahead-%t-%d", lookAhead, i), mibPerSecond: rate}
		policy := cluster.Policy(r.set, v1alpha1.AllowOnline)
		policy.Spec.Volumes = []v1alpha1.Volume{{
			Name: "data", AutoGrow: &v1alpha1.AutoGrow{Threshold: "80%", Step: "25%", Limit: resource.MustParse("100Gi"), LookAhead: &lookAhead},
		}}
		n.Add(policy)
		n.Start(cluster.Set(r.set, writersPerRate, cluster.Template("data", "1Gi", "online")))
		rungs = append(rungs, r)
	}
	return rungs
}

func write(n *cluster.Namespace, pod, script string) (spare float64, err error) {
	output, err := n.TryShell(pod, script)
	if err != nil || output == "0" {
		return 0, err
	}
	used, err := resource.ParseQuantity(output + "Ki")
	if err != nil {
		return 0, err
	}
	claim, err := cluster.Find[corev1.PersistentVolumeClaim](n, "data-"+pod)
	return claim.Spec.Resources.Requests.Storage().AsApproximateFloat64() / used.AsApproximateFloat64(), err
}

func fastestOf(b *testing.B, rungs []*rung) *rung {
	b.Helper()
	var said string
	for _, r := range rungs {
		said += fmt.Sprintf("%g MiB/s %.2f; ", r.mibPerSecond, r.spare)
	}
	b.Logf("size over space used, or 0 for a full disk: %s", said)
	full := slices.IndexFunc(rungs, func(r *rung) bool { return slices.Contains(r.spare, 0) })
	if full < 1 {
		b.Fatal("the fastest rate is not within the ladder")
	}
	return rungs[full-1]
}
