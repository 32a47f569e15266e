package need

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/untrusted"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
)

// SilenceLimit is how long an online growth may go without an answer before it counts as stalled.
const SilenceLimit = 15 * time.Minute

func (n Need) Unanswered() *report.Report {
	n.Failure = "its driver has not answered in " + SilenceLimit.String()
	return model.ExpansionFailed(n.Claim.Name, n.Growth, "Get the driver's csi-resizer to run: `kubectl describe pvc "+n.Claim.Name+"` shows whether it has taken up the request.")
}

// AwaitKubelet returns a stall, or else the time until one, if the filesystem has yet to grow under a running pod.
// Before Kubernetes 1.32, a kubelet whose driver will not grow a mounted filesystem gives up and tells nobody.
func (n Need) AwaitKubelet(pod *corev1.Pod, now time.Time) (*report.Report, time.Duration) {
	if n.Idle || !model.OnNode(pod) || !model.Begun(pod) || n.NodeBusy || n.NodeDueAt.IsZero() {
		return nil, 0
	}
	if left := n.NodeDueAt.Add(SilenceLimit).Sub(now); left > 0 {
		return nil, left
	}
	n.Failure = "its disk has grown, but not its filesystem in " + SilenceLimit.String()
	return model.ExpansionFailed(n.Claim.Name, n.Growth,
		"`kubectl describe pod "+pod.Name+"` has its kubelet's errors. If the driver grows a filesystem only as it mounts it, delete pod "+pod.Name+"."), 0
}

// NudgeToken is a pod's next NudgeAnnotation, and whether that has news of some claims. It keeps what the pod has been told
// of other volumes, or of a larger size, as two writers would otherwise take turns for ever.
func NudgeToken(pod *corev1.Pod, waiting []Need) (token string, due bool) {
	told := map[string]string{}
	for entry := range strings.SplitSeq(pod.Annotations[v1alpha1.NudgeAnnotation], ",") {
		if volume, size, ok := strings.Cut(entry, "="); ok && untrusted.CheckQuantity(size) == nil {
			told[volume] = size
		}
	}
	for _, n := range waiting {
		volume := cmp.Or(model.VolumeOf(pod, n.Claim.Name), n.Volume.Name)
		if size, err := resource.ParseQuantity(told[volume]); err != nil || size.Cmp(n.Size) < 0 {
			told[volume], due = n.Size.String(), true
		}
	}
	var entries []string
	for _, volume := range slices.Sorted(maps.Keys(told)) {
		entries = append(entries, volume+"="+told[volume])
	}
	return strings.Join(entries, ","), due
}
