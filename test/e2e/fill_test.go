//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

const klio = "backup-klio"

var klioPaths = map[string]string{"data": "data", "queue": "queue", "cachetier1": "cache_tier1", "cachetier2": "cache_tier2"}

// oldKlio starts a server as Klio before 0.0.21 does. Each volume has a file that names it and its pod.
func oldKlio(n *cluster.Namespace, replicas int32, class string, access corev1.PersistentVolumeAccessMode, volumes ...string) *appsv1.StatefulSet {
	n.T.Helper()
	var templates []corev1.PersistentVolumeClaim
	for _, volume := range volumes {
		template := cluster.Template(volume, small, class)
		template.Spec.AccessModes[0] = access
		templates = append(templates, template)
	}
	set := cluster.Set(klio, replicas, templates...)
	// Its last write comes as it stops, after any warm copy.
	set.Spec.Template.Spec.Containers[0].Command[2] = `trap 'echo bye > /mnt/data/last; exit 0' TERM; sleep inf & wait`
	n.Add(set)
	n.AwaitPods(cluster.PodsOf(set)...)
	for _, pod := range cluster.PodsOf(set) {
		n.Shell(pod, `cd /mnt; for v in *; do mkdir $v/deep; echo $v-$HOSTNAME > $v/deep/name; done`)
	}
	return set
}

// upgradeKlio deletes the set, and makes one with another selector and a single template.
func upgradeKlio(n *cluster.Namespace, old *appsv1.StatefulSet) {
	n.T.Helper()
	n.Remove(old)
	n.Add(newKlio(old))
}

func newKlio(old *appsv1.StatefulSet) *appsv1.StatefulSet {
	set := cluster.Set(klio, *old.Spec.Replicas, cluster.Template("klio", small, *old.Spec.VolumeClaimTemplates[0].Spec.StorageClassName))
	set.Spec.Selector.MatchLabels["layout"], set.Spec.Template.Labels["layout"] = "single", "single"
	set.Spec.Template.Spec.Containers[0].Command[2] = "ls /mnt/klio > /mnt/klio/seen-at-start; " + cluster.Serve
	return set
}

func applyKlioExample(n *cluster.Namespace) {
	cluster.Run(n.T, "kubectl", "-n", n.Name, "apply", "-f", cluster.Root+"/examples/klio.yaml")
}

func awaitPrepared(n *cluster.Namespace, words ...string) {
	n.T.Helper()
	cluster.Eventually(n.T, func() error {
		return n.CheckCondition(klio, v1alpha1.ConditionPrepared, v1alpha1.ReasonPrepared, words...)
	})
}

func expectMerged(n *cluster.Namespace, old *appsv1.StatefulSet) {
	n.T.Helper()
	volumes := old.Spec.VolumeClaimTemplates
	for _, pod := range cluster.PodsOf(old) {
		cluster.Eventually(n.T, func() error { return n.CheckCapacity(fmt.Sprint(320*len(volumes), "Mi"), "klio-"+pod) })
		n.AwaitPods(pod)
		n.Shell(pod, "grep bye /mnt/klio/data/last")
		for _, volume := range volumes {
			n.Shell(pod, fmt.Sprintf("cd /mnt/klio; grep -x %[1]s seen-at-start; grep -x %[2]s-%[3]s %[1]s/deep/name", klioPaths[volume.Name], volume.Name, pod))
		}
	}
	n.AwaitReady(klio)
	n.AwaitTidy(int(*old.Spec.Replicas) * (len(volumes) + 1))
}

func TestKlioUpgradeMergesItsVolumes(t *testing.T) {
	sideBySide(t)
	for name, c := range map[string]struct {
		replicas    int32
		class, says string
		access      corev1.PersistentVolumeAccessMode
		volumes     []string
	}{
		"four volumes":             {1, "zonal", "safe to upgrade", corev1.ReadWriteOnce, []string{"data", "queue", "cachetier1", "cachetier2"}},
		"three replicas, no tiers": {3, "online", "left out: cachetier1, cachetier2", corev1.ReadWriteOnce, []string{"data", "queue"}},
		"a cold copy":              {1, "online", "nothing has been copied", corev1.ReadWriteOncePod, []string{"data", "queue"}},
	} {
		t.Run(name, func(t *testing.T) {
			n := parallel(t)
			old := oldKlio(n, c.replicas, c.class, c.access, c.volumes...)
			applyKlioExample(n)
			awaitPrepared(n, c.says)
			n.ExpectStops()

			upgradeKlio(n, old)

			expectMerged(n, old)
		})
	}
}

func TestKlioDowngradeIsRefusedUntilItIsMeant(t *testing.T) {
	n := parallel(t)
	old := oldKlio(n, 1, "online", corev1.ReadWriteOnce, "data")
	applyKlioExample(n)
	awaitPrepared(n)
	upgradeKlio(n, old)
	expectMerged(n, old)
	remake := func(set *appsv1.StatefulSet) error {
		return n.Create(t.Context(), &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: klio}, Spec: set.Spec})
	}

	n.Remove(cluster.Get[appsv1.StatefulSet](n, klio))
	expectForbidden(t, remake(old), "old data of PVC data-backup-klio-0", "mayStart: [Stale]")

	cluster.Edit(n, klio, func(policy *v1alpha1.VolumePolicy) { mayStart(v1alpha1.VolumeStale, "data")(&policy.Spec) })
	must.Succeed(t, remake(old))
	cluster.Eventually(t, func() error {
		if cluster.Get[corev1.PersistentVolumeClaim](n, "klio-backup-klio-0").Annotations[v1alpha1.FilledAnnotation] != "data" {
			return errors.New("the merged claim is not marked as outdated")
		}
		return n.CheckCondition(klio, v1alpha1.ConditionPrepared, v1alpha1.ReasonDataLeftBehind)
	})
	n.Remove(cluster.Get[appsv1.StatefulSet](n, klio))
	expectForbidden(t, remake(newKlio(old)), "old data of PVC klio-backup-klio-0")
}

// layOut has the examples' two layouts, with small volumes that Argo CD would track.
func layOut(mounts map[string]string) *appsv1.StatefulSet {
	set := cluster.Set("db", 1)
	server := &set.Spec.Template.Spec.Containers[0]
	for _, volume := range slices.Sorted(maps.Keys(mounts)) {
		set.Spec.VolumeClaimTemplates = append(set.Spec.VolumeClaimTemplates, cluster.Template(volume, small, "online"))
		server.VolumeMounts = append(server.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: mounts[volume]})
	}
	return tracked(set)
}

func TestMergeGoingBackAndMergingAgain(t *testing.T) {
	n := parallel(t)
	apart, together := layOut(map[string]string{"texts": "/mnt/texts", "photos": "/mnt/photos"}), layOut(map[string]string{"all": "/mnt"})
	merging := func(spec *v1alpha1.VolumePolicySpec) {
		spec.Volumes = []v1alpha1.Volume{{Name: "all", From: []v1alpha1.Source{{Volume: "texts", Path: "texts"}, {Volume: "photos", Path: "photos"}}}}
	}
	// switchTo requires that the pod finds every line that has been written, and adds one.
	lines := 0
	switchTo := func(set *appsv1.StatefulSet, templates ...string) {
		lines++
		n.Shell("db-0", "echo line >> /mnt/texts/log")
		reshapeTo(n, set)
		awaitShape(n, "db", templates...)
		n.AwaitReady("db")
		n.ExpectData("db-0")
		n.Shell("db-0", fmt.Sprintf("test $(wc -l < /mnt/texts/log) = %d", lines))
		expectNothingPruned(n)
	}
	remove := func(claims ...string) {
		for _, claim := range claims {
			n.Remove(cluster.Get[corev1.PersistentVolumeClaim](n, claim))
		}
	}
	manage(n, apart.DeepCopy(), v1alpha1.AllowMove, recreates)
	editPolicy(n, merging)
	switchTo(together, "all")

	expectForbidden(t, tryReshape(n, apart), "old data of PVC photos-db-0")
	remove("texts-db-0", "photos-db-0")
	expectForbidden(t, tryReshape(n, apart), "empty volume", "from: [{volume: all, subPath: photos}]")
	editPolicy(n, func(spec *v1alpha1.VolumePolicySpec) {
		spec.Volumes = nil
		for _, volume := range []string{"texts", "photos"} {
			spec.Volumes = append(spec.Volumes, v1alpha1.Volume{
				Name: volume, Size: new(resource.MustParse(small)), From: []v1alpha1.Source{{Volume: "all", SubPath: volume}},
			})
		}
	})
	switchTo(apart, "photos", "texts")

	editPolicy(n, merging)
	cluster.Eventually(t, func() error {
		return n.CheckCondition("db", v1alpha1.ConditionPrepared, v1alpha1.ReasonDataLeftBehind, "all-db-0")
	})
	expectForbidden(t, tryReshape(n, together), "old data of PVC all-db-0")
	remove("all-db-0")
	switchTo(together, "all")
}

func TestKlioPolicyComesTooLate(t *testing.T) {
	n := parallel(t)
	old := oldKlio(n, 1, "online", corev1.ReadWriteOnce, "data", "queue")
	upgradeKlio(n, old)
	cluster.Eventually(t, func() error { return n.CheckCapacity(small, "klio-backup-klio-0") })

	applyKlioExample(n)
	n.AwaitReason(klio, v1alpha1.ReasonDestinationNotEmpty, "klio-backup-klio-0", "scale StatefulSet backup-klio to 0")

	n.Scale(klio, 0)
	n.Remove(cluster.Get[corev1.PersistentVolumeClaim](n, "klio-backup-klio-0"))
	awaitPrepared(n)
	n.Scale(klio, 1)
	expectMerged(n, old)
}

func TestKlioUpgradeIsRefusedUntilItIsPrepared(t *testing.T) {
	n := parallel(t)
	old := oldKlio(n, 1, "online", corev1.ReadWriteOnce, "data", "queue")
	n.Remove(old)
	applyKlioExample(n)
	n.AwaitReason(klio, v1alpha1.ReasonTargetNotFound)
	set := newKlio(old)
	set.Namespace = n.Name

	expectForbidden(t, n.Create(t.Context(), set.DeepCopy()), "empty volume", "data-backup-klio-0", "0 replicas")

	set.Spec.Replicas = new(int32(0))
	n.Add(set)
	awaitPrepared(n)
	n.Scale(klio, 1)
	expectMerged(n, old)
}

func TestFillIsNotPreparedWhileItsSourcesGoWithTheSet(t *testing.T) {
	n := parallel(t)
	oldKlio(n, 1, "online", corev1.ReadWriteOnce, "data")
	applyKlioExample(n)
	awaitPrepared(n)
	retention := func(policy appsv1.PersistentVolumeClaimRetentionPolicyType) {
		cluster.Edit(n, klio, func(set *appsv1.StatefulSet) { set.Spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted = policy })
	}

	retention(appsv1.DeletePersistentVolumeClaimRetentionPolicyType)

	cluster.Eventually(t, func() error {
		return n.CheckCondition(klio, v1alpha1.ConditionPrepared, v1alpha1.ReasonSourceNotRetained)
	})
	retention(appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	awaitPrepared(n)
}

func TestFillThatIsCalledOffLeavesNothing(t *testing.T) {
	n := parallel(t)
	oldKlio(n, 1, "online", corev1.ReadWriteOnce, "data", "queue")
	applyKlioExample(n)
	awaitPrepared(n)

	n.Remove(cluster.Get[v1alpha1.VolumePolicy](n, klio))

	n.AwaitTidy(2)
	n.ExpectStops()
}

func TestDirectoryIsSplitIntoAVolumeOfItsOwn(t *testing.T) {
	n := parallel(t)
	set := roomy(2, "online")
	set.Spec.PodManagementPolicy = appsv1.OrderedReadyPodManagement
	manage(n, set, v1alpha1.AllowMove, recreates)
	for _, pod := range []string{"db-0", "db-1"} {
		n.Shell(pod, `mkdir '/mnt/data/wal $(HOME)'; echo $HOSTNAME > '/mnt/data/wal $(HOME)/segment'`)
	}
	editPolicy(n, func(spec *v1alpha1.VolumePolicySpec) {
		spec.Volumes = []v1alpha1.Volume{{
			Name: "wal", Size: new(resource.MustParse(small)), From: []v1alpha1.Source{{Volume: "data", SubPath: "wal $(HOME)"}},
		}}
	})

	// The edit need not wait for Prepared, as the recreate does.
	cluster.Edit(n, "db", func(set *appsv1.StatefulSet) {
		wanted := cluster.Set("db", 2, set.Spec.VolumeClaimTemplates[0], cluster.Template("wal", small, "online"))
		set.Spec.VolumeClaimTemplates, set.Spec.Template = wanted.Spec.VolumeClaimTemplates, wanted.Spec.Template
	})

	cluster.Eventually(t, func() error { return n.CheckCapacity(small, "wal-db-0", "wal-db-1") })
	n.ExpectData("db-0", "db-1")
	for _, pod := range []string{"db-0", "db-1"} {
		n.Shell(pod, "grep -x "+pod+" /mnt/wal/segment")
	}
	n.ExpectStops("db-0", "db-1")
	n.ExpectMostDown(1)

	// A new replica has nothing to be filled from, which is not "too late".
	n.Scale("db", 3)
	n.AwaitPods("db-2")
	n.AwaitTidy(6)
	n.AwaitReady("db")
}

func TestFillHasTheLastWriteOfAPodThatIsForceDeleted(t *testing.T) {
	n := parallel(t)
	data := cluster.Template("data", small, "online")
	set := cluster.Set("db", 1, data)
	set.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(15))
	set.Spec.Template.Spec.Containers[0].Command[2] = `trap '' TERM; mkdir /mnt/data/wal; while sleep 0.1; do echo line >> /mnt/data/wal/log; done`
	manage(n, set, v1alpha1.AllowMove, recreates)
	editPolicy(n, func(spec *v1alpha1.VolumePolicySpec) {
		spec.Volumes = []v1alpha1.Volume{{Name: "wal", From: []v1alpha1.Source{{Volume: "data", SubPath: "wal"}}}}
	})
	reshapeTo(n, cluster.Set("db", 1, data, cluster.Template("wal", small, "online")))
	n.AwaitStep("db-0", v1alpha1.StepFinishing)

	must.Succeed(t, n.Delete(t.Context(), cluster.Get[corev1.Pod](n, "db-0"), client.GracePeriodSeconds(0)))

	awaitShape(n, "db", "data", "wal")
	n.Shell("db-0", "cmp /mnt/data/wal/log /mnt/wal/log")
}
