//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

// holdWhileGrowing starts a growth to medium that hangs in the driver, with the pod held, until the fault is cleared.
func holdWhileGrowing(n *cluster.Namespace, pod string) {
	n.T.Helper()
	n.Fault("data-"+pod, "hang")
	n.Resize("db", medium)
	cluster.Eventually(n.T, func() error {
		claim := cluster.Get[corev1.PersistentVolumeClaim](n, "data-"+pod)
		if !hasCondition(claim, corev1.PersistentVolumeClaimResizing) || claim.Spec.Resources.Requests.Storage().String() != medium {
			return errors.New("the resizer has not taken the claim up")
		}
		return nil
	})
	if held := cluster.Get[corev1.Pod](n, pod); held.DeletionTimestamp == nil || !slices.Contains(held.Finalizers, v1alpha1.HoldFinalizer) {
		n.T.Fatalf("pod %s is not held while its disk grows", pod)
	}
}

func hasCondition(claim *corev1.PersistentVolumeClaim, name corev1.PersistentVolumeClaimConditionType) bool {
	return slices.ContainsFunc(claim.Status.Conditions, func(c corev1.PersistentVolumeClaimCondition) bool { return c.Type == name })
}

// remountOnOldKubernetes does what the stall would advise after 15 minutes, where a disk grows under its released pod and
// the kubelet cannot say that the filesystem will not. It reports whether the cluster is that old.
func remountOnOldKubernetes(n *cluster.Namespace, pod string) bool {
	n.T.Helper()
	if cluster.Has(n.T, cluster.ExpansionRecovery) {
		return false
	}
	cluster.Eventually(n.T, func() error {
		if hasCondition(cluster.Get[corev1.PersistentVolumeClaim](n, "data-"+pod), corev1.PersistentVolumeClaimFileSystemResizePending) {
			return nil
		}
		return n.CheckCapacity(medium, "data-"+pod)
	})
	n.AwaitPods(pod)
	n.Remove(cluster.Get[corev1.Pod](n, pod))
	return true
}

func awaitPodsGone(n *cluster.Namespace, pods ...string) {
	n.T.Helper()
	cluster.Eventually(n.T, func() error {
		var list corev1.PodList
		must.Succeed(n.T, n.List(n.T.Context(), &list))
		if slices.ContainsFunc(list.Items, func(pod corev1.Pod) bool { return slices.Contains(pods, pod.Name) }) {
			return fmt.Errorf("one of the pods %v is still there", pods)
		}
		return nil
	})
}

func TestHeldPodIsReleased(t *testing.T) {
	sideBySide(t)
	for name, c := range map[string]struct{ interrupt, goOn func(*cluster.Namespace) }{
		"policy paused": {
			interrupt: func(n *cluster.Namespace) {
				editPolicy(n, pause)
				n.ExpectData("db-1")
				n.AwaitReason("db", v1alpha1.ReasonPaused)
			},
			goOn: func(n *cluster.Namespace) { editPolicy(n, resume) },
		},
		"policy deleted": {
			interrupt: func(n *cluster.Namespace) {
				n.Remove(cluster.Get[v1alpha1.VolumePolicy](n, "db"))
				n.ExpectData("db-1")
			},
			goOn: func(n *cluster.Namespace) { n.Add(cluster.Policy("db", v1alpha1.AllowRestart)) },
		},
		"set scaled down": {
			interrupt: func(n *cluster.Namespace) {
				n.Scale("db", 1)
				awaitPodsGone(n, "db-1")
				n.AwaitGrown("db", medium)
			},
			goOn: func(n *cluster.Namespace) { n.Scale("db", 2) },
		},
		"set deleted": {
			interrupt: func(n *cluster.Namespace) {
				n.Remove(cluster.Get[appsv1.StatefulSet](n, "db"))
				awaitPodsGone(n, "db-0", "db-1")
				n.AwaitReason("db", v1alpha1.ReasonTargetNotFound)
			},
			goOn: func(n *cluster.Namespace) { n.Add(cluster.Set("db", 2, cluster.Template("data", medium, "offline"))) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := parallel(t)
			manage(n, database(2, "offline"), v1alpha1.AllowRestart)
			holdWhileGrowing(n, "db-1")

			c.interrupt(n)

			n.Fault("data-db-1", "clear")
			c.goOn(n)
			n.AwaitPods("db-1")
			remountOnOldKubernetes(n, "db-1")
			n.AwaitGrown("db", medium)
		})
	}
}

func TestDriverFailureReleasesTheHeldPod(t *testing.T) {
	sideBySide(t)
	for _, fault := range driverFaults {
		t.Run(fault, func(t *testing.T) {
			n := parallel(t)
			manage(n, database(2, "offline"), v1alpha1.AllowRestart)
			n.Fault("data-db-1", fault, "the array is out of space")

			n.Resize("db", medium)

			n.AwaitReason("db", v1alpha1.ReasonExpansionFailed, "the array is out of space", "delete VolumeChange db-1-1")
			n.Fault("data-db-1", "clear")
			n.ExpectData("db-1")
			must.Succeed(t, n.CheckRequest(small, "data-db-0"))

			n.Remove(cluster.Get[v1alpha1.VolumeChange](n, "db-1-1"))
			n.AwaitGrown("db", medium)
			n.ExpectMostDown(1)
		})
	}
}

// shortDowntime leaves a busy machine time to stop the pod and detach its volume.
func shortDowntime(spec *v1alpha1.VolumePolicySpec) {
	spec.MaxDowntime = &metav1.Duration{Duration: 30 * time.Second}
}

// No other test uses the class local-offline, so this one may stop its resizer.
func TestMaxDowntimePassesWithTheResizerStopped(t *testing.T) {
	n := parallel(t)
	manage(n, database(2, "local-offline"), v1alpha1.AllowRestart, shortDowntime)
	resizer := func(verb string) { cluster.Run(t, cluster.Lab, "service", verb, "resizer-local-offline") }
	resizer("stop")
	defer resizer("start")

	n.Resize("db", medium)

	expectDowntimeExceeded(n)
	resizer("start")
	if !cluster.Has(t, cluster.ExpansionRecovery) {
		// No error on the claim shows that the resizer is back, so the next try takes the stall's remedy.
		n.Remove(cluster.Get[v1alpha1.VolumeChange](n, "db-1-1"))
	}
	n.AwaitGrown("db", medium)
	n.ExpectMostDown(1)
}

func TestMaxDowntimePassesMidExpansion(t *testing.T) {
	n := parallel(t)
	manage(n, database(2, "offline"), v1alpha1.AllowRestart, shortDowntime)

	holdWhileGrowing(n, "db-1")

	expectDowntimeExceeded(n)
	n.Fault("data-db-1", "clear")
	byHand := remountOnOldKubernetes(n, "db-1")
	n.AwaitGrown("db", medium)
	if !byHand {
		n.ExpectMostDown(1)
	}
}

func expectDowntimeExceeded(n *cluster.Namespace) {
	n.T.Helper()
	n.AwaitReason("db", v1alpha1.ReasonDowntimeExceeded, "db-1", "did not grow within maxDowntime")
	n.ExpectData("db-1")
	n.ExpectStops("db-1")
	must.Succeed(n.T, n.CheckCapacity(small, "data-db-0", "data-db-1"))
}
