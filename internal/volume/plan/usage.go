package plan

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
)

const (
	// sampleLifetime is how long a sample is acted on, and so how long a silence lasts before it is a gap.
	sampleLifetime = 5 * time.Minute
	// problemPatience is how long a source may fail before that is a gap.
	problemPatience = 30 * time.Second
	// firstSampleTime is how long a running pod may go unreported: a kubelet's longest period, and a scrape.
	firstSampleTime = 3 * time.Minute
)

// Sample is one measurement of a filesystem.
type Sample struct {
	// Time is when it was reported, by the operator's clock. It was measured up to Lag before that.
	Time time.Time
	Lag  time.Duration
	// Capacity is the filesystem's size, which includes what is reserved for root.
	Capacity, Used, Available int64
	UsedInodes, FreeInodes    int64
}

// Readings are what is known of one claim's use.
type Readings struct {
	// Samples are oldest first. Each is a measurement of its own, and older ones are thinned out.
	Samples []Sample
	// Since is when the claim was first asked about on the node where it is now.
	Since time.Time
	// Answered is when the source was asked for its last answer, which may have been about other claims. It is zero during a problem.
	Answered time.Time
	// Problem says why the source has not answered since ProblemSince, with the remedy. It is empty if it answers.
	// One that does not pass by itself has no ProblemSince.
	Problem      string
	ProblemSince time.Time
}

// Mount is a claim and where a pod has it mounted.
type Mount struct {
	Claim, Node, HostIP string
}

// Mounts lists the claims whose use a policy wants to know.
func (w PolicyState) Mounts() []Mount {
	var mounts []Mount
	add := func(claim *corev1.PersistentVolumeClaim, pod *corev1.Pod) {
		if claim != nil && !isBlock(claim) && mountedBy(claim.Name, pod) && pod.Status.HostIP != "" && begun(pod) {
			mounts = append(mounts, Mount{Claim: claim.Name, Node: pod.Spec.NodeName, HostIP: pod.Status.HostIP})
		}
	}
	for _, set := range w.Sets {
		for _, ordinal := range set.podOrdinals() {
			for _, template := range set.Spec.VolumeClaimTemplates {
				add(set.Claims[ClaimName(template.Name, set.podName(ordinal))], set.Pods[ordinal])
			}
		}
	}
	for _, selected := range w.Selected {
		add(selected.Claim, selected.user())
	}
	return mounts
}

// current returns a claim's samples, unless the last is old, or may be from before the volume last grew.
func (w PolicyState) current(claim *corev1.PersistentVolumeClaim) []Sample {
	samples := w.Usage[claim.Name].Samples
	// Earlier ones are of another volume.
	for len(samples) > 0 && samples[0].Time.Before(claim.CreationTimestamp.Time) {
		samples = samples[1:]
	}
	if len(samples) == 0 {
		return nil
	}
	last := samples[len(samples)-1]
	sinceGrowth := last.Time.Add(-last.Lag).After(lastResized(claim).Add(clockSlack))
	if target, ok := ownGrowth(claim); ok {
		// This needs no clock, and stops the growth of a volume whose filesystem does not follow.
		sinceGrowth = last.Capacity > target.Bytes
	}
	if !sinceGrowth || w.Now.Sub(last.Time) >= sampleLifetime {
		return nil
	}
	return samples
}

// ownGrowth returns a claim's target if the claim has grown to it, and has been asked for nothing else since.
func ownGrowth(claim *corev1.PersistentVolumeClaim) (autoTarget, bool) {
	target, ok := autoTargetOf(claim)
	return target, ok && target.Size.Equal(*claim.Spec.Resources.Requests.Storage()) && target.Size.Cmp(*claim.Status.Capacity.Storage()) <= 0
}

// lastResized is when a claim's volume was last grown or modified, by anyone. Kubernetes records that only as a write to
// the claim's status. The controller manager's writes are those of binding.
func lastResized(claim *corev1.PersistentVolumeClaim) time.Time {
	return lastWrite(claim, func(write metav1.ManagedFieldsEntry) bool {
		return write.Subresource == "status" && write.Manager != "kube-controller-manager"
	})
}

func lastWrite(claim *corev1.PersistentVolumeClaim, counts func(metav1.ManagedFieldsEntry) bool) time.Time {
	var last time.Time
	for _, write := range claim.ManagedFields {
		if write.Time != nil && write.Time.After(last) && counts(write) {
			last = write.Time.Time
		}
	}
	return last
}

// gap says why a mounted claim has had no usable statistics for too long, if that is so.
func (r *rollout) gap(n need) string {
	name := n.claim.Name
	readings, asked := r.Usage[name]
	if isBlock(n.claim) && n.volume.AutoGrow != nil {
		return fmt.Sprintf("Claim %s is a block device, whose use Kubernetes cannot measure. Remove autoGrow from volume %s.", name, n.volume.Name)
	}
	if !asked {
		return ""
	}
	lasted := func(since time.Time, patience time.Duration) bool {
		left := since.Add(patience).Sub(r.Now)
		r.recheckAfter(left)
		return left <= 0
	}
	if readings.Problem != "" && lasted(readings.ProblemSince, problemPatience) {
		return fmt.Sprintf("There are no statistics of claim %s. %s", name, clip(readings.Problem, maxQuote))
	}
	// An answer that was asked for as the watch began may not cover the claim.
	if r.neverMeasured(n) && readings.Answered.Sub(readings.Since) > time.Second && !n.runningSince.IsZero() && lasted(n.runningSince, firstSampleTime) {
		return fmt.Sprintf("The source of use answers, but has no statistics of claim %s. Its volume may be a hostPath, or its driver may lack "+
			"NodeGetVolumeStats: declare a storageClassName whose driver has that. If Prometheus is the source, have it scrape the kubelets.", name)
	}
	heard := readings.Since
	if len(readings.Samples) > 0 && readings.Samples[len(readings.Samples)-1].Time.After(heard) {
		heard = readings.Samples[len(readings.Samples)-1].Time
	}
	if lasted(heard, sampleLifetime) {
		return fmt.Sprintf("There have been no statistics of claim %s for %s. A kubelet has none while no container of the pod runs: "+
			"if that crashes on a full disk, set autoGrow or declare a larger size. Otherwise declare a storageClassName whose driver has NodeGetVolumeStats, "+
			"and have Prometheus, if it is the source, scrape the kubelets.", name, sampleLifetime)
	}
	if r.current(n.claim) != nil {
		return ""
	}
	if n.satisfied() && lasted(lastResized(n.claim), sampleLifetime) && lasted(readings.Since, sampleLifetime) {
		return fmt.Sprintf("The statistics of claim %s do not show its last growth. Check its filesystem with df, "+
			"and remove its annotation %s if that is as it should be.", name, v1alpha1.AutoGrowAnnotation)
	}
	return r.inheritedGap(n)
}

// inheritedGap is the stored one, as a restart of the operator ends no gap. That is not about a pod which has just started.
func (r *rollout) inheritedGap(n need) string {
	justStarted := !n.runningSince.IsZero() && !r.longRunning(n)
	if message, was := LastGap(r.Policy.Status); was && r.lastRow(n.claim.Name).Usage == nil && !justStarted {
		return message
	}
	return ""
}

func (r *rollout) neverMeasured(n need) bool {
	return len(r.Usage[n.claim.Name].Samples) == 0 && r.lastRow(n.claim.Name).Usage == nil
}

func (r *rollout) longRunning(n need) bool {
	return !n.runningSince.IsZero() && r.Now.Sub(n.runningSince) >= firstSampleTime
}

// runningSince is the start of a pod's oldest running container, or zero if none runs.
func runningSince(pod *corev1.Pod) (since time.Time) {
	if pod == nil {
		return since
	}
	for _, container := range containerStatuses(pod) {
		if running := container.State.Running; running != nil && (since.IsZero() || running.StartedAt.Time.Before(since)) {
			since = running.StartedAt.Time
		}
	}
	return since
}

// LastGap returns what a status says of a gap in the statistics, if it has one.
func LastGap(status v1alpha1.VolumePolicyStatus) (string, bool) {
	known := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionUsageKnown)
	if known == nil || known.Reason != v1alpha1.ReasonStatisticsMissing {
		return "", false
	}
	return known.Message, true
}
