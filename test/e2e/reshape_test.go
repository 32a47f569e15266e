//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

// awaitShape waits until a set stores just these templates, and all its pods run with just their claims.
func awaitShape(n *cluster.Namespace, name string, templates ...string) {
	n.T.Helper()
	cluster.Eventually(n.T, func() error {
		set, err := cluster.Find[appsv1.StatefulSet](n, name)
		if err != nil {
			return err
		}
		if !slices.EqualFunc(set.Spec.VolumeClaimTemplates, templates, func(t corev1.PersistentVolumeClaim, name string) bool { return t.Name == name }) {
			return fmt.Errorf("set %s does not store the templates %v", name, templates)
		}
		var errs []error
		for _, pod := range cluster.PodsOf(set) {
			errs = append(errs, checkClaimVolumes(n, pod, templates), n.CheckReady(pod))
		}
		return errors.Join(errs...)
	})
}

func checkClaimVolumes(n *cluster.Namespace, name string, want []string) error {
	pod, err := cluster.Find[corev1.Pod](n, name)
	var got []string
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			got = append(got, volume.Name)
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		return errors.Join(err, fmt.Errorf("pod %s has claims for %v, want %v", name, got, want))
	}
	return nil
}

func expectClaimKept(n *cluster.Namespace, name string) {
	n.T.Helper()
	cluster.Eventually(n.T, func() error {
		if claim := cluster.Get[corev1.PersistentVolumeClaim](n, name); claim.DeletionTimestamp != nil || len(claim.OwnerReferences) > 0 {
			return fmt.Errorf("claim %s is not left to its user: %+v", name, claim.ObjectMeta)
		}
		return nil
	})
}

func reshapeTo(n *cluster.Namespace, wanted *appsv1.StatefulSet) {
	n.T.Helper()
	must.Succeed(n.T, tryReshape(n, wanted))
}

func tryReshape(n *cluster.Namespace, wanted *appsv1.StatefulSet) error {
	return cluster.TryEdit(n, "db", func(set *appsv1.StatefulSet) {
		set.Spec.Template, set.Spec.VolumeClaimTemplates = wanted.Spec.Template, wanted.Spec.VolumeClaimTemplates
	})
}

func mayStart(state v1alpha1.VolumeState, volumes ...string) func(*v1alpha1.VolumePolicySpec) {
	return func(spec *v1alpha1.VolumePolicySpec) {
		for _, volume := range volumes {
			spec.Volumes = append(spec.Volumes, v1alpha1.Volume{Name: volume, MayStart: []v1alpha1.VolumeState{state}})
		}
	}
}

func expectForbidden(t testing.TB, err error, words ...string) {
	t.Helper()
	if !apierrors.IsForbidden(err) || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(err.Error(), word) }) {
		t.Fatalf("got %v, want a 403 with %q", err, words)
	}
}

// onData mounts its one template at the path of database's.
func onData(template string) *appsv1.StatefulSet {
	set := cluster.Set("db", 1, cluster.Template(template, small, "online"))
	set.Spec.Template.Spec.Containers[0].VolumeMounts[0].MountPath = "/mnt/data"
	return set
}

func TestRenameIsRefusedUntilThePolicySaysWhatIsMeant(t *testing.T) {
	sideBySide(t)
	t.Run("the data follows", func(t *testing.T) {
		n := parallel(t)
		manage(n, onData("data"), v1alpha1.AllowRestart, recreates)
		expectForbidden(t, tryReshape(n, onData("disk")), "empty volume at /mnt/data", "from: [{volume: data}]")

		editPolicy(n, func(spec *v1alpha1.VolumePolicySpec) {
			spec.Allow, spec.Volumes = v1alpha1.AllowMove, []v1alpha1.Volume{{Name: "disk", From: []v1alpha1.Source{{Volume: "data"}}}}
		})
		reshapeTo(n, onData("disk"))

		awaitShape(n, "db", "disk")
		n.ExpectData("db-0")
		n.ExpectStops("db-0")
	})
	t.Run("it starts empty", func(t *testing.T) {
		n := parallel(t)
		manage(n, onData("data"), v1alpha1.AllowRestart, recreates, pause, mayStart(v1alpha1.VolumeEmpty, "disk"))
		reshapeTo(n, onData("disk"))
		editPolicy(n, func(spec *v1alpha1.VolumePolicySpec) { spec.Paused, spec.Volumes = false, nil })
		n.AwaitReason("db", v1alpha1.ReasonDataLeftBehind, "mayStart: [Empty]")
		n.ExpectStops()

		editPolicy(n, mayStart(v1alpha1.VolumeEmpty, "disk"))

		awaitShape(n, "db", "disk")
		n.Shell("db-0", "test ! -e /mnt/data/seed")
		expectClaimKept(n, "data-db-0")
	})
}

func TestRevertOfATemplateWhoseClaimCannotBind(t *testing.T) {
	n := parallel(t)
	data, logs := cluster.Template("data", small, "online"), cluster.Template("logs", small, "online")
	logs.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"matches": "nothing"}}
	set := cluster.Set("db", 2, data)
	set.Spec.PodManagementPolicy = appsv1.OrderedReadyPodManagement
	manage(n, set, v1alpha1.AllowRestart, recreates)
	reshapeTo(n, cluster.Set("db", 2, data, logs))
	cluster.Eventually(t, func() error { return checkClaimVolumes(n, "db-0", []string{"data", "logs"}) })

	reshapeTo(n, cluster.Set("db", 2, data))

	awaitShape(n, "db", "data")
	n.AwaitReady("db")
	n.ExpectData("db-0", "db-1")
	n.ExpectMostDown(1)
}

func TestReshapeAddsATemplate(t *testing.T) {
	sideBySide(t)
	data, logs := cluster.Template("data", small, "online"), cluster.Template("logs", small, "online")
	for _, management := range []appsv1.PodManagementPolicyType{appsv1.OrderedReadyPodManagement, appsv1.ParallelPodManagement} {
		t.Run("second/"+string(management), func(t *testing.T) {
			n := parallel(t)
			set := cluster.Set("db", 3, data)
			set.Spec.PodManagementPolicy = management
			manage(n, set, v1alpha1.AllowRestart, recreates)

			reshapeTo(n, cluster.Set("db", 3, data, logs))

			awaitShape(n, "db", "data", "logs")
			n.AwaitGrown("db", small)
			n.ExpectStops("db-0", "db-1", "db-2")
			n.ExpectMostDown(1)
		})
		t.Run("first/"+string(management), func(t *testing.T) {
			n := parallel(t)
			set, policy := cluster.Set("db", 2), cluster.Policy("db", v1alpha1.AllowRestart)
			set.Spec.PodManagementPolicy = management
			recreates(&policy.Spec)
			n.Add(policy)
			n.Add(set)
			n.AwaitPods("db-0", "db-1")

			reshapeTo(n, cluster.Set("db", 2, data))

			awaitShape(n, "db", "data")
			n.AwaitGrown("db", small)
			n.ExpectStops("db-0", "db-1")
			n.ExpectMostDown(1)
		})
	}
}

func TestReshapeKeepsTheClaimsOfARemovedTemplate(t *testing.T) {
	n := parallel(t)
	data, logs := cluster.Template("data", small, "online"), cluster.Template("logs", small, "online")
	set := cluster.Set("db", 2, data, logs)
	set.Spec.PersistentVolumeClaimRetentionPolicy = ownsItsClaims(2).Spec.PersistentVolumeClaimRetentionPolicy
	manage(n, set, v1alpha1.AllowRestart, recreates)
	expectForbidden(t, tryReshape(n, cluster.Set("db", 2, data)), "lose PVC logs-db-0", "volume logs mayStart: [Empty]")

	editPolicy(n, mayStart(v1alpha1.VolumeEmpty, "logs"))
	reshapeTo(n, cluster.Set("db", 2, data))

	awaitShape(n, "db", "data")
	n.AwaitRecreated("db", small)
	n.AwaitReady("db")
	n.ExpectStops("db-1", "db-0")
	expectClaimKept(n, "logs-db-0")
	expectClaimKept(n, "logs-db-1")

	reshapeTo(n, cluster.Set("db", 2, data, logs))

	awaitShape(n, "db", "data", "logs")
	n.ExpectData("db-0", "db-1")
	n.ExpectMostDown(1)
}

func TestReshapeFromAndToSizeZero(t *testing.T) {
	sideBySide(t)
	for name, with := range tools {
		t.Run(name, func(t *testing.T) {
			n := parallel(t)
			policy := cluster.Policy("db", v1alpha1.AllowRestart)
			recreates(&policy.Spec)
			mayStart(v1alpha1.VolumeEmpty, "data")(&policy.Spec)
			n.Add(policy)
			with.deploy(n, "0")
			n.AwaitPods("db-0")

			changeMind(n, with, "0", small)
			n.ExpectStops()
			awaitShape(n, "db", "data")
			n.Seed("db-0")
			n.AwaitGrown("db", small)
			n.AwaitRecreated("db", small)

			changeMind(n, with, small, "0")
			awaitShape(n, "db")
			n.AwaitRecreated("db", "")
			n.ExpectStops("db-0", "db-0")

			// The chart asks for its claims to go with the set, but this one is no longer the chart's.
			with.uninstall(n)
			awaitPodsGone(n, "db-0")
			expectClaimKept(n, "data-db-0")
		})
	}
}

// changeMind deploys a size, takes it back, and then deploys it twice, all before any of it is carried out.
func changeMind(n *cluster.Namespace, with tool, from, to string) {
	n.T.Helper()
	editPolicy(n, pause)
	defer editPolicy(n, resume)
	before := cluster.Get[appsv1.StatefulSet](n, "db").Spec.Template.String()
	with.deploy(n, to)
	n.AwaitReason("db", v1alpha1.ReasonPaused)

	with.rollBack(n, from)
	n.AwaitReady("db")

	with.deploy(n, to)
	with.deploy(n, to)
	if after := cluster.Get[appsv1.StatefulSet](n, "db").Spec.Template.String(); after != before {
		n.T.Fatalf("the pod template went from\n%s\nto\n%s", before, after)
	}
}

// The owner makes a missing set again within half a second, so it races with each recreate.
func TestReshapeOfStarRocksFromAndToSizeZero(t *testing.T) {
	n := parallel(t)
	owner := startStarRocks(n, map[string]string{"class": "online", "fe": small, "be": small, "cn": "0", "replicas": "1"})
	applyStarRocksExample(n)
	cluster.Edit(n, "starrocks", func(policy *v1alpha1.VolumePolicy) { mayStart(v1alpha1.VolumeEmpty, "be-data")(&policy.Spec) })

	// The owner's first patch of a set deletes nothing, so it could not remove the last template.
	owner.edit("be", medium)
	cluster.Eventually(t, func() error { return n.CheckCapacity(medium, "be-data-starrocks-be-0") })

	owner.edit("be", "0", "cn", small)

	awaitShape(n, "starrocks-cn", "cn-data")
	awaitShape(n, "starrocks-be")
	n.AwaitReady("starrocks")
	expectClaimKept(n, "be-data-starrocks-be-0")
	if stops := n.Stops(); len(stops) != 2 {
		t.Errorf("the stops are %v, want one each of BE and CN", stops)
	}

	// With the gap closed to Stowage, the owner is sure to win.
	park(n, "gap")
	owner.edit("be", small)

	awaitShape(n, "starrocks-be", "be-data")
	n.AwaitReady("starrocks")
	n.ExpectData("starrocks-fe-0", "starrocks-be-0")
}
