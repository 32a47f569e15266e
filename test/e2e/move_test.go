//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

// roomy is the set db, with one template, data, that can shrink to small.
func roomy(replicas int32, class string) *appsv1.StatefulSet {
	return cluster.Set("db", replicas, cluster.Template("data", medium, class))
}

// declare overrides volume data. An empty class names none.
func declare(size, class string) func(*v1alpha1.VolumePolicySpec) {
	return func(spec *v1alpha1.VolumePolicySpec) {
		spec.Volumes = []v1alpha1.Volume{{Name: "data", Size: new(resource.MustParse(size))}}
		if class != "" {
			spec.Volumes[0].StorageClassName = &class
		}
	}
}

func expectClass(n *cluster.Namespace, class string, claims ...string) {
	n.T.Helper()
	for _, claim := range claims {
		volume := cluster.Get[corev1.PersistentVolume](n, n.VolumeOf(claim))
		if named := cluster.Get[corev1.PersistentVolumeClaim](n, claim).Spec.StorageClassName; volume.Spec.StorageClassName != class || *named != class {
			n.T.Fatalf("claim %s has class %s and its volume %s, want %s", claim, *named, volume.Spec.StorageClassName, class)
		}
	}
}

func TestShrinkKeepsClaimsAndTheOldVolumes(t *testing.T) {
	n := parallel(t)
	set := ownsItsClaims(2)
	cluster.SetSize(set, medium)
	set.Spec.PodManagementPolicy = appsv1.OrderedReadyPodManagement
	server := &set.Spec.Template.Spec.Containers[0]
	server.VolumeMounts = append(server.VolumeMounts, corev1.VolumeMount{Name: "data", SubPath: "made/by/kubelet", MountPath: "/tmp"})
	set.Spec.VolumeClaimTemplates[0].Labels = map[string]string{"tier": "gold"}
	set.Spec.VolumeClaimTemplates[0].Annotations = map[string]string{"backup": "nightly"}
	manage(n, set, v1alpha1.AllowShrink)
	old := n.VolumeOf("data-db-0")

	editPolicy(n, declare(small, ""))

	n.AwaitGrown("db", small)
	n.ExpectStops("db-1", "db-0")
	n.ExpectMostDown(1)
	n.AwaitTidy(4)
	n.Shell("db-0", "touch /tmp/new; test -e /mnt/data/made/by/kubelet/new")
	claim := cluster.Get[corev1.PersistentVolumeClaim](n, "data-db-0")
	if claim.Labels["tier"] != "gold" || claim.Annotations["backup"] != "nightly" || !ownsClaim(t, set, claim) {
		t.Errorf("the claim has lost a label, an annotation or its owner: %v", claim.ObjectMeta)
	}
	if kept := n.VolumeOf(keptClaim(n)); kept != old {
		t.Errorf("the kept claim has volume %s, want %s", kept, old)
	}
}

func TestMoveToAnotherClass(t *testing.T) {
	sideBySide(t)
	for name, c := range map[string]struct{ from, to string }{
		"that waits for its consumer": {"online", "late"},
		"bound to a zone":             {"zonal", "zonal-now"},
		"that attaches":               {"online", "offline"},
		"from one that attaches":      {"offline", "zonal"},
	} {
		t.Run(name, func(t *testing.T) {
			n := parallel(t)
			manage(n, roomy(1, c.from), v1alpha1.AllowMove)

			// A template's lower size shrinks nothing, even in a move.
			cluster.Edit(n, "db", func(set *appsv1.StatefulSet) {
				set.Spec.VolumeClaimTemplates[0] = cluster.Template("data", small, c.to)
			})

			n.AwaitStep("db-0", v1alpha1.StepSucceeded)
			n.AwaitReady("db")
			n.ExpectData("db-0")
			expectClass(n, c.to, "data-db-0")
			must.Succeed(t, errors.Join(n.CheckCapacity(medium, "data-db-0"), n.CheckStops("db-0")))
			n.AwaitTidy(2)
		})
	}
}

func TestOneRestartMovesTwoVolumesAndGrowsAThird(t *testing.T) {
	n := parallel(t)
	set := cluster.Set("db", 1,
		cluster.Template("data", small, "fixed"), cluster.Template("wal", small, "fixed"), cluster.Template("logs", small, "offline"))
	manage(n, set, v1alpha1.AllowMove)
	logs := n.VolumeOf("logs-db-0")

	n.Resize("db", medium)

	n.AwaitGrown("db", medium)
	n.ExpectStops("db-0")
	n.AwaitTidy(5)
	if n.VolumeOf("logs-db-0") != logs {
		t.Error("a volume that can grow in place was copied")
	}
}

func TestReadWriteOncePodIsCopiedCold(t *testing.T) {
	n := parallel(t)
	set := roomy(1, "online")
	set.Spec.VolumeClaimTemplates[0].Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}
	manage(n, set, v1alpha1.AllowShrink)

	editPolicy(n, declare(small, ""))

	n.AwaitReason("db", v1alpha1.ReasonProgressing, "cold copy")
	n.AwaitGrown("db", small)
	n.AwaitTidy(2)
	if modes := cluster.Get[corev1.PersistentVolumeClaim](n, "data-db-0").Spec.AccessModes; modes[0] != corev1.ReadWriteOncePod {
		t.Errorf("the claim has the access modes %v", modes)
	}
}

// slowCopy gives the pod so much data, and the mover so little bandwidth, that a test can act during the warm copy.
func slowCopy(n *cluster.Namespace, seconds int) {
	n.T.Helper()
	n.Shell("db-0", fmt.Sprintf("dd if=/dev/urandom of=/mnt/data/bulk bs=1M count=%d conv=fsync", seconds))
	editPolicy(n, func(spec *v1alpha1.VolumePolicySpec) { spec.Mover.Bandwidth = new(resource.MustParse("1Mi")) })
}

func awaitProgress(n *cluster.Namespace) v1alpha1.CopyStatus {
	n.T.Helper()
	var progress v1alpha1.CopyStatus
	cluster.Eventually(n.T, func() error {
		for _, change := range n.Changes() {
			if progress = ptr.Deref(change.Status.Copy, progress); progress.Bytes > 0 && progress.SecondsLeft > 0 {
				return nil
			}
		}
		return errors.New("no change shows a copy under way")
	})
	return progress
}

func TestMoverIsConfiguredAndShowsItsProgress(t *testing.T) {
	n := parallel(t)
	manage(n, roomy(1, "online"), v1alpha1.AllowShrink, func(spec *v1alpha1.VolumePolicySpec) {
		spec.Mover.Resources = &v1alpha1.MoverResources{Limits: v1alpha1.Compute{Memory: new(resource.MustParse("200Mi"))}}
		spec.Mover.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "registry"}}
	})
	slowCopy(n, 12)

	editPolicy(n, declare(small, ""))

	if progress := awaitProgress(n); progress.TotalBytes < 12<<20 || progress.TotalFiles < 2 || progress.BytesPerSecond == 0 {
		t.Errorf("the progress is %+v", progress)
	}
	mover := n.Movers()[0]
	if mover.Labels["app"] != "" || mover.Spec.ImagePullSecrets[0].Name != "registry" || mover.Spec.Containers[0].Resources.Limits.Memory().String() != "200Mi" {
		t.Errorf("the mover is %v", mover)
	}
	n.Shell("db-0", "echo late > /mnt/data/note")
	n.AwaitGrown("db", small)
	if note := n.Shell("db-0", "cat /mnt/data/note"); note != "late" {
		t.Errorf("a write during the copy reads %q", note)
	}
}

// Its image starts as root and drops to uid 999, and its chart names no user.
func TestPostgreSQLIsShrunkOntoAnotherClassUnderLoad(t *testing.T) {
	sideBySide(t)
	t.Run("warm", func(t *testing.T) { shrinkPostgreSQL(parallel(t), "online", "offline", "") })
	t.Run("on a driver that refuses a second mount", func(t *testing.T) { shrinkPostgreSQL(parallel(t), "one-mount", "per-pod", "already mounted") })
}

func shrinkPostgreSQL(n *cluster.Namespace, from, to, whyCold string) {
	t := n.T
	n.InstallPostgres("persistence.storageClassName=" + from)
	n.Add(cluster.Policy("db", v1alpha1.AllowShrink))
	n.AwaitPods("db-0")
	n.Shell("db-0", "pgbench --initialize --scale 2 --quiet postgres")
	// pgbench ends with the server, having counted the transactions that it was told are committed.
	report := make(chan string)
	client := cluster.Set("client", 1)
	client.Spec.Template.Spec.Containers[0].Image = "lab.test/postgres:1"
	n.Add(client)
	n.AwaitPods("client-0")
	host := cluster.Get[corev1.Pod](n, "db-0").Status.PodIP
	go func() {
		output, _ := n.TryShell("client-0", "pgbench -h "+host+" -U postgres --no-vacuum --client 2 --rate 100 --time 600 postgres || true")
		report <- output
	}()

	editPolicy(n, declare("512Mi", to))

	n.AwaitStep("db-0", v1alpha1.StepSucceeded)
	must.Succeed(t, n.CheckCapacity("512Mi", "data-db-0"))
	expectClass(n, to, "data-db-0")
	if copied := n.Changes()[0].Status.Copy; copied.Cold != (whyCold != "") || !strings.Contains(copied.WhyCold, whyCold) {
		t.Errorf("the copy was %+v", copied)
	}
	_, counted, _ := strings.Cut(<-report, "actually processed: ")
	var acknowledged, stored int
	_, err := fmt.Sscan(counted+" ", &acknowledged)
	must.Succeed(t, err)
	_, err = fmt.Sscan(n.Shell("db-0", "psql -Atc 'select count(*) from pgbench_history' postgres"), &stored)
	must.Succeed(t, err)
	if acknowledged == 0 || stored < acknowledged {
		t.Errorf("%d transactions were acknowledged, and %d are stored", acknowledged, stored)
	}
	n.Shell("db-0", "pg_amcheck --install-missing --heapallindexed --parent-check postgres")
}
