package autosize

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
	"stowage.dev/stowage/internal/volume/target"
)

const (
	// problemPatience is how long a source may fail before that is a gap.
	problemPatience = 30 * time.Second
	// firstSampleTime is how long a running pod may go unreported: a kubelet's longest period, and a scrape.
	firstSampleTime = 3 * time.Minute
)

// Readings are what is known of one claim's use.
type Readings struct {
	// Samples are oldest first. Each is a measurement of its own, and older ones are thinned out.
	Samples []model.Sample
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
func Mounts(targets []*target.Target) []Mount {
	var mounts []Mount
	for _, t := range targets {
		for _, m := range t.Members {
			for i := range t.Templates {
				claim, pod := m.Claim(t.Templates[i].Name), m.Pod
				if claim != nil && !model.IsBlock(claim) && model.MountedBy(claim.Name, pod) && pod.Status.HostIP != "" && model.Begun(pod) {
					mounts = append(mounts, Mount{Claim: claim.Name, Node: pod.Spec.NodeName, HostIP: pod.Status.HostIP})
				}
			}
		}
	}
	return mounts
}

// current returns a claim's samples, unless the last is old, or may be from before the volume last grew.
func (r *Sizer) current(claim *corev1.PersistentVolumeClaim) []model.Sample {
	samples := r.Usage[claim.Name].Samples
	// Earlier ones are of another volume.
	for len(samples) > 0 && samples[0].Time.Before(claim.CreationTimestamp.Time) {
		samples = samples[1:]
	}
	if len(samples) == 0 {
		return nil
	}
	last := samples[len(samples)-1]
	sinceGrowth := last.Time.Add(-last.Lag).After(model.LastResized(claim).Add(model.ClockSlack))
	if target, ok := model.OwnGrowth(claim); ok {
		// This needs no clock, and stops the growth of a volume whose filesystem does not follow.
		sinceGrowth = last.Capacity > target.Bytes
	}
	if !sinceGrowth || r.Now.Sub(last.Time) >= model.SampleLifetime {
		return nil
	}
	return samples
}

// gap says why a mounted claim has had no usable statistics for too long, if that is so.
func (r *Sizer) gap(n need.Need, pod *corev1.Pod) string {
	name := n.Claim.Name
	readings, asked := r.Usage[name]
	if model.IsBlock(n.Claim) && n.Volume.AutoGrow != nil {
		return fmt.Sprintf("PVC %s is a block device, whose usage Kubernetes cannot measure. Remove autoGrow from volume %s.", name, n.Volume.Name)
	}
	if !asked {
		return ""
	}
	lasted := func(since time.Time, patience time.Duration) bool {
		left := since.Add(patience).Sub(r.Now)
		r.RecheckAfter(left)
		return left <= 0
	}
	if readings.Problem != "" && lasted(readings.ProblemSince, problemPatience) {
		return fmt.Sprintf("There are no statistics for PVC %s. %s", name, report.Clip(readings.Problem, report.MaxQuote))
	}
	// An answer that was asked for as the watch began may not cover the claim.
	if r.neverMeasured(n) && readings.Answered.Sub(readings.Since) > time.Second && !runningSince(pod).IsZero() && lasted(runningSince(pod), firstSampleTime) {
		return fmt.Sprintf("The kubelet or Prometheus answers, but has no statistics for PVC %s. Its volume may be a hostPath, or its driver may lack "+
			"NodeGetVolumeStats: declare a storageClassName whose driver has that. If Prometheus is the source, have it scrape the kubelets.", name)
	}
	heard := readings.Since
	if len(readings.Samples) > 0 && readings.Samples[len(readings.Samples)-1].Time.After(heard) {
		heard = readings.Samples[len(readings.Samples)-1].Time
	}
	if lasted(heard, model.SampleLifetime) {
		return fmt.Sprintf("There have been no statistics for PVC %s for %s. A kubelet has none while no container of the pod runs: "+
			"if that crashes on a full disk, set autoGrow or declare a larger size. Otherwise declare a storageClassName whose driver has NodeGetVolumeStats, "+
			"and have Prometheus, if it is the source, scrape the kubelets.", name, model.SampleLifetime)
	}
	if r.current(n.Claim) != nil {
		return ""
	}
	if n.Satisfied() && lasted(model.LastResized(n.Claim), model.SampleLifetime) && lasted(readings.Since, model.SampleLifetime) {
		return fmt.Sprintf("The statistics of PVC %s do not show its last growth. Check its filesystem with df, "+
			"and remove its annotation %s if the size is right.", name, v1alpha1.AutoGrowAnnotation)
	}
	return r.inheritedGap(n, pod)
}

// inheritedGap is the stored one, as a restart of the operator ends no gap. That is not about a pod which has just started.
func (r *Sizer) inheritedGap(n need.Need, pod *corev1.Pod) string {
	justStarted := !runningSince(pod).IsZero() && !r.longRunning(pod)
	if message, was := LastGap(r.Policy.Status); was && r.lastRows[n.Claim.Name].Usage == nil && !justStarted {
		return message
	}
	return ""
}

func (r *Sizer) neverMeasured(n need.Need) bool {
	return len(r.Usage[n.Claim.Name].Samples) == 0 && r.lastRows[n.Claim.Name].Usage == nil
}

func (r *Sizer) longRunning(pod *corev1.Pod) bool {
	return !runningSince(pod).IsZero() && r.Now.Sub(runningSince(pod)) >= firstSampleTime
}

// runningSince is the start of a pod's oldest running container, or zero if none runs.
func runningSince(pod *corev1.Pod) (since time.Time) {
	if pod == nil {
		return since
	}
	for _, container := range model.ContainerStatuses(pod) {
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
