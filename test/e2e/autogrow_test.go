//go:build e2e

package e2e

import (
	"fmt"
	"strings"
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

// doubling takes small to medium, whenever the samples happen to be taken.
func doubling(limit string, edits ...func(*v1alpha1.AutoGrow)) func(*v1alpha1.VolumePolicySpec) {
	rules := &v1alpha1.AutoGrow{Step: "100%", Limit: resource.MustParse(limit), LookAhead: new(false)}
	for _, edit := range edits {
		edit(rules)
	}
	return func(spec *v1alpha1.VolumePolicySpec) {
		spec.Volumes = []v1alpha1.Volume{{Name: "data", AutoGrow: rules}}
	}
}

// fillDisk leaves a tenth of a pod's volume free.
func fillDisk(n *cluster.Namespace, pod string) {
	n.T.Helper()
	n.Shell(pod, "fallocate -l $(($(stat -f -c '(%a - %b / 10) * %S' /mnt/data))) $(mktemp /mnt/data/ballast.XXXXXX)")
}

// awaitFilesystem waits until a claim has a size, and the policy shows that space.
func awaitFilesystem(n *cluster.Namespace, claim, size string) {
	n.T.Helper()
	want := resource.MustParse(size)
	cluster.Eventually(n.T, func() error {
		for _, row := range cluster.Get[v1alpha1.VolumePolicy](n, "db").Status.Claims {
			if row.Name == claim && row.Usage != nil && row.Usage.UsedBytes+row.Usage.AvailableBytes > want.Value()*2/3 {
				return n.CheckCapacity(size, claim)
			}
		}
		return fmt.Errorf("claim %s does not show %s", claim, size)
	})
}

func awaitEvents(n *cluster.Namespace, words ...string) {
	n.T.Helper()
	cluster.Eventually(n.T, func() error {
		events, err := n.Kubectl("", "events", "--for", "volumepolicy/db")
		for _, word := range words {
			if !strings.Contains(events, word) {
				return fmt.Errorf("no event says %q (%w):\n%s", word, err, events)
			}
		}
		return nil
	})
}

func TestAutoGrowUpToTheLimit(t *testing.T) {
	n := parallel(t)
	manage(n, database(2, "online"), v1alpha1.AllowShrink, doubling(medium), recreates)
	before := cluster.Get[appsv1.StatefulSet](n, "db")

	fillDisk(n, "db-0")
	awaitFilesystem(n, "data-db-0", medium)
	n.AwaitReady("db")
	must.Succeed(t, n.CheckRequest(small, "data-db-1"))
	if after := cluster.Get[appsv1.StatefulSet](n, "db"); after.UID != before.UID || after.Generation != before.Generation {
		t.Error("the set was changed")
	}

	n.Scale("db", 3)
	fillDisk(n, "db-0")
	n.AwaitReason("db", v1alpha1.ReasonLimitReached, "data-db-0", "autoGrow.limit")
	awaitEvents(n, "LimitReached", "grows from 320Mi to 640Mi")
	n.AwaitPods("db-2")
	must.Succeed(t, n.CheckCapacity(medium, "data-db-0", "data-db-2"))

	editPolicy(n, doubling(large))
	awaitFilesystem(n, "data-db-0", large)
	n.AwaitReady("db")
	n.ExpectData("db-0", "db-1")
	n.ExpectStops()
}

func TestAutoGrowStopsThePodWhereThatIsAllowed(t *testing.T) {
	sideBySide(t)
	for name, c := range map[string]struct {
		class   string
		allow   v1alpha1.Allow
		refusal string
		fill    func(*cluster.Namespace, string)
	}{
		"for inodes, offline": {"few-inodes", v1alpha1.AllowRestart, v1alpha1.ReasonRestartNotAllowed, func(n *cluster.Namespace, pod string) {
			n.Shell(pod, "cd /mnt/data; seq $(($(stat -f -c '%d - %c / 10' .))) | xargs touch")
		}},
		"by a move": {"fixed", v1alpha1.AllowMove, v1alpha1.ReasonClassNotExpandable, fillDisk},
	} {
		t.Run(name, func(t *testing.T) {
			n := parallel(t)
			manage(n, database(1, c.class), v1alpha1.AllowOnline)
			editPolicy(n, doubling(large))
			n.AwaitReason("db", v1alpha1.ReasonAutoGrowBlocked, "data-db-0", "spec.allow to "+string(c.allow))
			c.fill(n, "db-0")
			n.AwaitReason("db", c.refusal, "data-db-0")
			n.ExpectStops()

			editPolicy(n, func(spec *v1alpha1.VolumePolicySpec) { spec.Allow = c.allow })

			awaitFilesystem(n, "data-db-0", medium)
			n.AwaitReady("db")
			n.ExpectData("db-0")
			n.ExpectStops("db-0")
		})
	}
}

func TestAutoGrowHealsAPodThatCrashLoopsOnAFullDisk(t *testing.T) {
	n := parallel(t)
	manage(n, needingRoom(database(1, "online")), v1alpha1.AllowOnline)
	n.Shell("db-0", leaveOneMebibyte)
	// A kubelet reports no pod without a running container, so the last sample has to do.
	cluster.Eventually(t, func() error {
		if usage := cluster.Get[v1alpha1.VolumePolicy](n, "db").Status.Claims[0].Usage; usage == nil || usage.AvailableBytes > usage.UsedBytes {
			return fmt.Errorf("the use is %+v", usage)
		}
		return nil
	})
	crashLoop(n, "db-0")

	editPolicy(n, doubling(large))

	awaitFilesystem(n, "data-db-0", medium)
	n.AwaitPods("db-0")
	n.ExpectData("db-0")
}

func TestAutoGrowWaitsForItsCooldown(t *testing.T) {
	n := parallel(t)
	waits := func(rules *v1alpha1.AutoGrow) { rules.Cooldown = &metav1.Duration{Duration: time.Hour} }
	manage(n, database(1, "online"), v1alpha1.AllowOnline, doubling(large, waits))
	fillDisk(n, "db-0")
	awaitFilesystem(n, "data-db-0", medium)

	fillDisk(n, "db-0")

	n.AwaitReason("db", v1alpha1.ReasonProgressing, "cooldown ends")
	must.Succeed(t, n.CheckRequest(medium, "data-db-0"))
}

func TestAutoGrowLooksAhead(t *testing.T) {
	n := parallel(t)
	manage(n, cluster.Set("db", 1, cluster.Template("data", large, "online")), v1alpha1.AllowOnline, func(spec *v1alpha1.VolumePolicySpec) {
		spec.Volumes = []v1alpha1.Volume{{Name: "data", AutoGrow: &v1alpha1.AutoGrow{Threshold: "99%", Limit: resource.MustParse("2Gi")}}}
	})
	awaitFilesystem(n, "data-db-0", large)

	// The writer stops short of the threshold.
	n.Shell("db-0", "for i in $(seq 44); do fallocate -l 18M /mnt/data/$i; sleep 1; done")

	awaitEvents(n, "grows from 1Gi")
}

func TestClaimOfADeploymentGrows(t *testing.T) {
	n := parallel(t)
	labels := map[string]string{"app": "web"}
	claim := cluster.Template("uploads", small, "online")
	claim.Labels = labels
	n.Add(&claim)
	pod := cluster.Set("web", 1, cluster.Template("data", small, "")).Spec.Template
	pod.Spec.Volumes = []corev1.Volume{{
		Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}},
	}}
	n.Add(&appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: pod},
	})
	policy := cluster.Policy("db", v1alpha1.AllowOnline)
	policy.Spec.Target = v1alpha1.Target{ClaimSelector: &metav1.LabelSelector{MatchLabels: labels}}
	doubling(large)(&policy.Spec)
	n.Add(policy)
	awaitFilesystem(n, claim.Name, small)
	name := cluster.Get[v1alpha1.VolumePolicy](n, "db").Status.Claims[0].Pod
	n.Seed(name)

	fillDisk(n, name)
	awaitFilesystem(n, claim.Name, medium)
	editPolicy(n, declare(large, ""))

	n.AwaitGrown("db", large)
	n.ExpectStops()
	if nudge := cluster.Get[corev1.Pod](n, name).Annotations[v1alpha1.NudgeAnnotation]; nudge != "data=1Gi" {
		t.Errorf("the pod's nudge is %q", nudge)
	}
}
