//go:build bench

package bench

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

const (
	// uncached is node-local, and keeps its disks out of the machine's page cache. memoryLimit keeps them out of the node's.
	uncached    = "local-direct"
	memoryLimit = "384Mi"
)

// full is the size that the targets are for, unless -test.short asks only whether a benchmark works.
func full(size, short int) int {
	if testing.Short() {
		return short
	}
	return size
}

func limitMemory(set *appsv1.StatefulSet) {
	set.Spec.Template.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(memoryLimit)}
}

func allowMoves(n *cluster.Namespace) {
	policy := cluster.Policy("db", v1alpha1.AllowShrink)
	policy.Spec.KeepReplaced, policy.Spec.MaxDowntime = "0s", &metav1.Duration{Duration: time.Hour}
	policy.Spec.Mover.Resources = &v1alpha1.MoverResources{Limits: v1alpha1.Compute{Memory: new(resource.MustParse(memoryLimit))}}
	n.Add(policy)
	n.AwaitReady("db")
}

// onOneNode shrinks the volume a little, which is a move.
func onOneNode(n *cluster.Namespace) {
	size := cluster.Get[corev1.PersistentVolumeClaim](n, "data-db-0").Status.Capacity[corev1.ResourceStorage]
	size.Sub(resource.MustParse("16Mi"))
	cluster.Edit(n, "db", func(policy *v1alpha1.VolumePolicy) {
		policy.Spec.Volumes = []v1alpha1.Volume{{Name: "data", Size: &size}}
	})
}

func acrossNodes(n *cluster.Namespace) {
	cluster.Run(n.T, "kubectl", "-n", n.Name, "annotate", "pvc/data-db-0", v1alpha1.LeaveAnnotation+"=node/"+n.NodeOf("db-0"))
}

// timedMoves has the seconds of each.
type timedMoves struct{ downtimes, predictions []float64 }

// add makes one more, and returns when the old volume has been audited and is gone.
func (m *timedMoves) add(n *cluster.Namespace, begin func(*cluster.Namespace)) {
	stops := len(n.Stops())
	m.downtimes = append(m.downtimes, downtimeAfter(n, func() {
		begin(n)
		cluster.AtLength(n.T, func() error {
			if len(n.Stops()) == stops {
				return fmt.Errorf("the pod has not stopped: %+v", n.Changes())
			}
			return nil
		})
	}))
	cluster.AtLength(n.T, func() error { return n.CheckTidy(1) })
	change := slices.MaxFunc(n.Changes(), func(a, b v1alpha1.VolumeChange) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	if change.Status.Step != v1alpha1.StepSucceeded || change.Status.Copy.Cold {
		n.T.Fatalf("the move ended with %+v", change.Status)
	}
	m.predictions = append(m.predictions, float64(change.Status.Copy.DowntimeSeconds))
}

func (m *timedMoves) report(b *testing.B, name string) {
	b.Helper()
	report(b, "s/"+name, m.downtimes)
	report(b, "s/"+name+"-predicted", m.predictions)
}

func timeRestart(n *cluster.Namespace) float64 {
	return downtimeAfter(n, func() { n.Remove(cluster.Get[corev1.Pod](n, "db-0")) })
}

// startScribbler makes a pod that has one file under random writes, and the volumes that are named besides data.
func startScribbler(b *testing.B, mebibytes int, volumes ...string) *cluster.Namespace {
	n := cluster.NewNamespace(b)
	var templates []corev1.PersistentVolumeClaim
	for _, volume := range append(volumes, "data") {
		templates = append(templates, cluster.Template(volume, fmt.Sprint(mebibytes*9/8+512, "Mi"), uncached))
	}
	set := cluster.Set("db", 1, templates...)
	limitMemory(set)
	server := &set.Spec.Template.Spec.Containers[0]
	server.Image, server.Command[2] = scribbleImage, fmt.Sprint("scribble /mnt/data/file ", mebibytes, " & ", cluster.Serve)
	n.Start(set)
	cluster.AtLength(b, func() error { _, err := n.TryShell("db-0", "test -e /mnt/data/file"); return err })
	return n
}

const scribbleImage = "lab.test/scribble:1"

// BenchmarkLargeFile moves one file under random writes with the write tracker, as a small file and as a large one.
// Its other baseline is rsync's last pass over the large one.
func BenchmarkLargeFile(b *testing.B) {
	cluster.Run(b, cluster.Lab, "image", scribbleImage, os.Getenv("STOWAGE_LAB")+"/own/scribble", "/usr/bin/rsync")
	cluster.TrackWrites(b)
	large, turns := full(8<<10, 256), full(rounds, 1)

	light, heavy := startScribbler(b, 64), startScribbler(b, large)
	allowMoves(light)
	allowMoves(heavy)
	for name, begin := range map[string]func(*cluster.Namespace){"local": onOneNode, "remote": acrossNodes} {
		var small, big timedMoves
		for range turns {
			small.add(light, begin)
			big.add(heavy, begin)
		}
		small.report(b, name+"-64MiB")
		big.report(b, name+"-8GiB")
	}
	light.Scale("db", 0)
	heavy.Scale("db", 0)
	report(b, "s/rsync+restart", timeRsync(startScribbler(b, large, "copy"), full(3, 1)))
}

// timeRsync takes the faster of rsync's two ways to update a file in place, from one volume of a pod to another.
func timeRsync(n *cluster.Namespace, turns int) (runs []float64) {
	lastPass := func(flag string) float64 {
		time.Sleep(5 * time.Second)
		n.Shell("db-0", "killall -STOP scribble")
		defer n.Shell("db-0", "killall -CONT scribble")
		began := time.Now()
		n.Shell("db-0", "rsync --times --inplace "+flag+" /mnt/data/file /mnt/copy/; sync -f /mnt/copy")
		return time.Since(began).Seconds()
	}
	lastPass("--whole-file")
	for range turns {
		runs = append(runs, min(lastPass("--whole-file"), lastPass("--no-whole-file"))+timeRestart(n))
	}
	return runs
}

// BenchmarkPostgreSQL moves a database between nodes under pgbench, and counts its transactions before and during the copy.
func BenchmarkPostgreSQL(b *testing.B) {
	cluster.TrackWrites(b)
	n := cluster.NewNamespace(b)
	n.InstallPostgres("persistence.size="+strconv.Itoa(full(8, 1))+"Gi", "persistence.storageClassName="+uncached)
	n.AwaitPods("db-0")
	downtimeAfter(n, func() { cluster.Edit(n, "db", limitMemory) })
	n.Shell("db-0", fmt.Sprintf("pgbench --initialize --scale %d --quiet postgres", full(274, 5))) // 15 MiB each
	client := cluster.Set("client", 1)
	server := &client.Spec.Template.Spec.Containers[0]
	server.Image = "lab.test/postgres:1"
	server.Command[2] = "while sleep 0.5; do PGCONNECT_TIMEOUT=2 pgbench -h db -U postgres --no-vacuum --client 2 --time 86400 postgres; done & " + cluster.Serve
	n.Add(client)
	n.AwaitPods("client-0")
	allowMoves(n)

	perSecond := func(from, to time.Time) float64 {
		count := n.Shell("db-0", fmt.Sprintf(`psql -Atc 'select count(*) from pgbench_history where extract(epoch from mtime) between %d / 1e3 and %d / 1e3' postgres`,
			from.UnixMilli(), to.UnixMilli()))
		return must.Get(strconv.ParseFloat(count, 64)) / to.Sub(from).Seconds()
	}
	// underLoad returns the transactions per second, once pgbench has found the server again and warmed it.
	underLoad := func() float64 {
		cluster.Eventually(b, func() error {
			if perSecond(time.Now().Add(-time.Second), time.Now()) == 0 {
				return errors.New("pgbench commits nothing")
			}
			return nil
		})
		length := time.Duration(full(20, 2)) * time.Second
		time.Sleep(2 * length)
		return perSecond(time.Now().Add(-length), time.Now())
	}
	var (
		moves                    timedMoves
		restarts, alone, copying []float64
	)
	for range full(3, 1) {
		underLoad()
		restarts = append(restarts, timeRestart(n))
		alone = append(alone, underLoad())
		began := time.Now()
		moves.add(n, acrossNodes)
		stops := n.Stops()
		copying = append(copying, perSecond(began, stops[len(stops)-1].Began))
	}
	moves.report(b, "move")
	report(b, "s/restart", restarts)
	report(b, "tps/alone", alone)
	report(b, "tps/copying", copying)
}
