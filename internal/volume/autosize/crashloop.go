package autosize

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
)

// This file measures the disk of a pod that crashes on it.

const (
	// UsageContainerLifetime is long, because an ephemeral container stays in its pod's spec once it has ended.
	UsageContainerLifetime = 24 * time.Hour
	usageContainerStem     = "stowage-usage"
	// usageContainerTries may end within one lifetime before no more are added.
	usageContainerTries = 4
	// crashPatience lets a container that has crashed once start again.
	crashPatience = 5 * time.Second
)

// UsageContainer is an ephemeral container that does nothing. A kubelet reports the volumes of a pod only while one of
// its containers runs. A second pod would have to mount them, which ReadWriteOncePod and several drivers refuse.
type UsageContainer struct {
	Pod  *corev1.Pod
	Name string
	// NoShell means that the pod's own image could not run it.
	NoShell bool
}

// IsUsageContainer tells Stowage's ephemeral containers from a user's.
func IsUsageContainer(name string) bool { return strings.HasPrefix(name, usageContainerStem+"-") }

// measureCrashed has a crashed pod's claims reported again. It returns a report for as long as they could be full unseen.
func (r *Sizer) measureCrashed(pod *corev1.Pod, needs []need.Need) *report.Report {
	needs = pick.Where(needs, func(n need.Need) bool {
		_, asked := r.Usage[n.Claim.Name]
		return n.Watched() && asked
	})
	if len(needs) == 0 || !r.crashed(pod) {
		return nil
	}
	measuring := report.Progressing("Pod %s keeps crashing. Measuring PVC %s, in case it is full.", pod.Name, needs[0].Claim.Name)
	cannot := func(why string) *report.Report {
		return report.Stall(v1alpha1.ReasonStatisticsMissing, "Pod %s keeps crashing, and PVC %s cannot be measured. %s "+
			"If the disk is full, declare a larger size.", pod.Name, needs[0].Claim.Name, why)
	}
	switch readings := r.Usage[needs[0].Claim.Name]; {
	case readings.Problem == "":
	case r.Now.Sub(readings.ProblemSince) < problemPatience:
		return measuring
	default:
		return cannot(report.Clip(readings.Problem, report.MaxQuote))
	}
	ours := pick.Where(pod.Status.EphemeralContainerStatuses, func(c corev1.ContainerStatus) bool { return IsUsageContainer(c.Name) })
	next, tries := UsageContainer{Pod: pod, Name: model.Numbered(usageContainerStem, len(ours)+1)}, 0
	for _, c := range ours {
		// A kubelet shows one that failed to start as waiting, though it never tries again.
		switch ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated); {
		case model.IsRunning(c) && r.measuredSince(needs, c.State.Running.StartedAt.Time):
			return nil
		case !model.IsRunning(c) && ended != nil:
			// These are the codes of a shell and of a runtime for a program that cannot be run.
			next.NoShell = next.NoShell || (ended.ExitCode >= 126 && ended.ExitCode <= 128)
			if r.Now.Sub(ended.FinishedAt.Time) < UsageContainerLifetime {
				tries++
			}
			if tries >= usageContainerTries {
				return cannot(fmt.Sprintf("Its ephemeral containers keep ending, %s with code %d.", c.Name, ended.ExitCode))
			}
		case c.State.Waiting != nil && c.State.Waiting.Message != "":
			return cannot(fmt.Sprintf("Its ephemeral container %s does not start: %s.", c.Name, report.Clip(c.State.Waiting.Message, report.MaxQuote)))
		default:
			return measuring
		}
	}
	if !slices.Contains(r.growths.Measure, next) {
		r.growths.Measure = append(r.growths.Measure, next)
	}
	return measuring
}

func (r *Sizer) crashed(pod *corev1.Pod) bool {
	since, ready := model.ReadySince(pod)
	if !model.OnNode(pod) || ready {
		return false
	}
	containers := model.ContainerStatuses(pod)
	if slices.ContainsFunc(containers, model.IsRunning) || !slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool { return c.RestartCount > 0 }) {
		return false
	}
	left := since.Add(crashPatience).Sub(r.Now)
	r.RecheckAfter(left)
	return left <= 0
}

func (r *Sizer) measuredSince(needs []need.Need, since time.Time) bool {
	return !slices.ContainsFunc(needs, func(n need.Need) bool {
		samples := r.Usage[n.Claim.Name].Samples
		return len(samples) == 0 || samples[len(samples)-1].Time.Before(since)
	})
}
