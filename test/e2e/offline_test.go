//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

func TestOfflinePodsRestartOnceEachAndInTurn(t *testing.T) {
	n := parallel(t)
	set := cluster.Set("db", 3,
		cluster.Template("data", small, "offline"), cluster.Template("wal", small, "offline"), cluster.Template("logs", small, "online"))
	set.Spec.PodManagementPolicy = appsv1.OrderedReadyPodManagement
	manage(n, set, v1alpha1.AllowRestart)

	n.Resize("db", medium)

	n.AwaitGrown("db", medium)
	n.ExpectStops("db-2", "db-1", "db-0")
	n.ExpectMostDown(1)
}

func TestMaxUnavailableLetsPodsRestartTogether(t *testing.T) {
	n := parallel(t)
	manage(n, database(3, "offline"), v1alpha1.AllowRestart, func(spec *v1alpha1.VolumePolicySpec) { spec.MaxUnavailable = new(int32(2)) })

	n.Resize("db", medium)

	n.AwaitGrown("db", medium)
	n.ExpectMostDown(2)
}

func TestSizeChangesWithTheImage(t *testing.T) {
	sideBySide(t)
	for _, class := range []string{"online", "offline"} {
		t.Run(class, func(t *testing.T) {
			n := parallel(t)
			manage(n, database(2, class), v1alpha1.AllowRestart, recreates)

			cluster.Edit(n, "db", func(set *appsv1.StatefulSet) {
				cluster.SetSize(set, medium)
				set.Spec.Template.Spec.Containers[0].Image = "lab.test/busybox:2"
			})

			n.AwaitRecreated("db", medium)
			n.AwaitGrown("db", medium)
			n.ExpectMostDown(1)
			for _, pod := range []string{"db-0", "db-1"} {
				if image := cluster.Get[corev1.Pod](n, pod).Spec.Containers[0].Image; image != "lab.test/busybox:2" {
					t.Errorf("pod %s runs %s", pod, image)
				}
			}
		})
	}
}

func TestSecondEditWhileAPodIsHeld(t *testing.T) {
	n := parallel(t)
	manage(n, database(2, "offline"), v1alpha1.AllowRestart)
	holdWhileGrowing(n, "db-1")

	n.Resize("db", large)
	n.Fault("data-db-1", "clear")

	n.AwaitGrown("db", large)
	n.ExpectStops("db-1", "db-1", "db-0")
	n.ExpectMostDown(1)
}

func TestUnknownProvisionerNeedsARestart(t *testing.T) {
	n := parallel(t)
	// This driver can grow online, but nothing says so.
	manage(n, database(1, addClass(n).Name), v1alpha1.AllowOnline)

	n.Resize("db", medium)
	n.AwaitReason("db", v1alpha1.ReasonRestartNotAllowed, "data-db-0", "spec.allow")
	must.Succeed(t, errors.Join(n.CheckRequest(small, "data-db-0"), n.CheckStops()))
	editPolicy(n, allowRestart)

	n.AwaitGrown("db", medium)
	n.ExpectStops("db-0")
}

func TestDriverThatRefusesOnlineFallsBackToOffline(t *testing.T) {
	cluster.Needs(t, cluster.ExpansionRecovery)
	n := parallel(t)
	manage(n, database(2, "refuses"), v1alpha1.AllowOnline)

	n.Resize("db", medium)
	n.AwaitReason("db", v1alpha1.ReasonExpansionFailed, "the volume is in use", "spec.allow")
	must.Succeed(t, errors.Join(n.CheckRequest(small, "data-db-0"), n.CheckStops()))
	editPolicy(n, allowRestart)

	n.AwaitGrown("db", medium)
	n.ExpectStops("db-1", "db-0")
	n.ExpectMostDown(1)
}

// Where Kubernetes has no recovery from a failed expansion, this takes the place of the fallback.
func TestDriverThatRefusesOnlineGrowsOfflineWhenToldTo(t *testing.T) {
	n := parallel(t)
	manage(n, database(1, "refuses"), v1alpha1.AllowOnline)
	n.Resize("db", medium)
	n.AwaitReason("db", v1alpha1.ReasonExpansionFailed, "data-db-0", "cannot grow an attached volume")

	editPolicy(n, func(spec *v1alpha1.VolumePolicySpec) {
		spec.Allow, spec.Volumes = v1alpha1.AllowRestart, []v1alpha1.Volume{{Name: "data", Expansion: v1alpha1.ExpansionOffline}}
	})

	n.AwaitGrown("db", medium)
	n.ExpectStops("db-0")
}

func TestFallbackOutlastsASecondEdit(t *testing.T) {
	cluster.Needs(t, cluster.ExpansionRecovery)
	n := parallel(t)
	manage(n, database(1, "refuses"), v1alpha1.AllowOnline)
	n.Resize("db", medium)
	n.AwaitReason("db", v1alpha1.ReasonExpansionFailed, medium)

	n.Resize("db", large)
	n.AwaitReason("db", v1alpha1.ReasonExpansionFailed, large)
	editPolicy(n, allowRestart)

	n.AwaitGrown("db", large)
}

// The pause leaves a call for the earlier size in flight. The resizer ends that during the next hold, and takes up the
// rest only once the pod is back on the volume, which costs a third stop.
func TestEarlierRequestGoesThroughDuringTheHold(t *testing.T) {
	cluster.Needs(t, cluster.ExpansionRecovery)
	n := parallel(t)
	manage(n, database(1, "offline"), v1alpha1.AllowRestart)
	holdWhileGrowing(n, "db-0")
	n.Resize("db", large)
	editPolicy(n, pause)
	n.AwaitReason("db", v1alpha1.ReasonPaused)
	n.ExpectData("db-0")

	editPolicy(n, resume)
	cluster.Eventually(t, func() error { return n.CheckRequest(large, "data-db-0") })
	n.Fault("data-db-0", "clear")

	n.AwaitGrown("db", large)
	n.ExpectStops("db-0", "db-0", "db-0")
}

func TestDisruptionBudgetBlocksTheEviction(t *testing.T) {
	n := parallel(t)
	set := database(1, "offline")
	manage(n, set, v1alpha1.AllowRestart)
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "keep-one"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: set.Spec.Selector, MinAvailable: new(intstr.FromInt32(1))},
	}
	n.Add(budget)

	n.Resize("db", medium)
	n.AwaitReason("db", v1alpha1.ReasonDisruptionBlocked, "keep-one")
	cluster.Consistently(t, func() error { return checkUntouched(n, "db-0") })
	n.Remove(budget)

	n.AwaitGrown("db", medium)
	n.ExpectStops("db-0")
}

// checkUntouched requires that no pod was stopped, and that these have no hold and their first size.
func checkUntouched(n *cluster.Namespace, pods ...string) error {
	errs := []error{n.CheckStops()}
	for _, name := range pods {
		errs = append(errs, n.CheckRequest(small, "data-"+name))
		if finalizers := cluster.Get[corev1.Pod](n, name).Finalizers; len(finalizers) > 0 {
			errs = append(errs, fmt.Errorf("pod %s has the finalizers %v", name, finalizers))
		}
	}
	return errors.Join(errs...)
}

// needingRoom makes a set's pods fail to start on a full disk.
func needingRoom(set *appsv1.StatefulSet) *appsv1.StatefulSet {
	set.Spec.Template.Spec.Containers[0].Command[2] = "fallocate -l 8M /mnt/data/scratch && rm /mnt/data/scratch || exit 1; " + cluster.Serve
	return set
}

const leaveOneMebibyte = "fallocate -l $(($(stat -f -c '%a * %S' /mnt/data) - 1048576)) /mnt/data/ballast"

func crashLoop(n *cluster.Namespace, pod string) {
	n.T.Helper()
	cluster.Run(n.T, cluster.Lab, "crash", n.Name, pod)
	cluster.Eventually(n.T, func() error {
		status := cluster.Get[corev1.Pod](n, pod).Status.ContainerStatuses[0]
		if status.RestartCount == 0 || status.State.Running != nil {
			return fmt.Errorf("pod %s is not crash-looping", pod)
		}
		return nil
	})
}

func TestPodCrashLoopingOnAFullDiskGoesFirst(t *testing.T) {
	n := parallel(t)
	manage(n, needingRoom(database(3, "offline")), v1alpha1.AllowRestart)
	n.Shell("db-1", leaveOneMebibyte)
	crashLoop(n, "db-1")

	n.Resize("db", medium)

	n.AwaitGrown("db", medium)
	n.ExpectStops("db-1", "db-2", "db-0")
	n.ExpectMostDown(1)
}

func TestNoReadyPodIsEvictedWhileAnotherIsDown(t *testing.T) {
	n := parallel(t)
	set := database(2, "offline")
	set.Spec.Template.Spec.Containers[0].ReadinessProbe = &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"test", "!", "-e", "/mnt/data/broken"}}},
		PeriodSeconds: 2, TimeoutSeconds: 10, FailureThreshold: 1,
	}
	manage(n, set, v1alpha1.AllowRestart)
	n.Shell("db-0", "touch /mnt/data/broken")
	cluster.Eventually(t, func() error {
		if n.CheckReady("db-0") == nil {
			return errors.New("pod db-0 is still Ready")
		}
		return nil
	})

	n.Resize("db", medium)
	n.AwaitReason("db", v1alpha1.ReasonDisruptionBlocked, "db-0", "maxUnavailable")
	n.ExpectStops("db-0")
	must.Succeed(t, n.CheckRequest(small, "data-db-1"))
	n.Shell("db-0", "rm /mnt/data/broken")

	n.AwaitGrown("db", medium)
	n.ExpectStops("db-0", "db-1")
	n.ExpectMostDown(1)
}
