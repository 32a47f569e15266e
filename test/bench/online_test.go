//go:build bench

package bench

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

// BenchmarkOnlineGrowth times an edit until three pods see the space, for three like sets in turn.
func BenchmarkOnlineGrowth(b *testing.B) {
	n := cluster.NewNamespace(b)
	pods := map[string][]string{}
	for _, name := range []string{"stowage", "floor", "hand"} {
		set := cluster.Set(name, 3, cluster.Template("data", sizeAt(0), "online"))
		n.Start(set)
		pods[name] = cluster.PodsOf(set)
	}
	n.Add(cluster.Policy("stowage", v1alpha1.AllowOnline))
	n.AwaitReady("stowage")

	var stowage, floor, hand []float64
	random := rand.New(rand.NewPCG(1, 2))
	for round := 1; round <= rounds; round++ {
		size := sizeAt(round)
		stowage = append(stowage, untilSpace(n, pods["stowage"], func() { n.Resize("stowage", size) }))
		floor = append(floor, untilSpace(n, pods["floor"], func() { patchAndAnnotate(n, pods["floor"], size) }))
		// A user's edit falls anywhere in the kubelet's cycle, not just after the sync that ended the last round.
		time.Sleep(time.Duration(random.Int64N(int64(time.Minute))))
		hand = append(hand, untilSpace(n, pods["hand"], func() {
			for _, pod := range pods["hand"] {
				n.ResizeClaim("data-"+pod, size)
			}
		}))
	}
	ours := report(b, "s/stowage", stowage)
	b.ReportMetric(report(b, "s/by-hand", hand)/ours, "times-sooner")
	b.ReportMetric(ours/report(b, "s/floor", floor), "times-floor")
}

// untilSpace returns the seconds from an edit until the last pod's filesystem is larger. The pods watch for themselves.
func untilSpace(n *cluster.Namespace, pods []string, edit func()) float64 {
	const blocks = "$(stat -f -c %b /mnt/data)"
	errs := make([]error, len(pods))
	var watching sync.WaitGroup
	for i, pod := range pods {
		before := n.Shell(pod, "echo "+blocks)
		watching.Go(func() { _, errs[i] = n.TryShell(pod, "until [ "+blocks+" -gt "+before+" ]; do sleep 0.05; done") })
	}
	time.Sleep(2 * time.Second) // The watchers start, and the last run's writes end.
	began := time.Now()
	edit()
	watching.Wait()
	must.Succeed(n.T, errors.Join(errs...))
	return time.Since(began).Seconds()
}

// patchAndAnnotate is the least that a script could do: all claims at once, with no canary and no check.
func patchAndAnnotate(n *cluster.Namespace, pods []string, size string) {
	for _, pod := range pods {
		n.ResizeClaim("data-"+pod, size)
	}
	waitsForNode := func(c corev1.PersistentVolumeClaimCondition) bool {
		return c.Type == corev1.PersistentVolumeClaimFileSystemResizePending
	}
	deadline := time.Now().Add(time.Minute)
	for _, pod := range pods {
		for {
			claim := cluster.Get[corev1.PersistentVolumeClaim](n, "data-"+pod)
			if slices.ContainsFunc(claim.Status.Conditions, waitsForNode) || claim.Status.Capacity.Storage().String() == size {
				break
			}
			if time.Now().After(deadline) {
				n.T.Fatalf("the disk of pod %s did not grow", pod)
			}
			time.Sleep(10 * time.Millisecond)
		}
		cluster.Edit(n, pod, func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "size", size) })
	}
}
