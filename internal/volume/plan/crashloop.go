package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
)

// This file is about a pod that crashes on its full disk: how that disk is measured, and how the pod gets to start again.

const (
	// UsageContainerLifetime is long, because an ephemeral container stays in its pod's spec once it has ended.
	UsageContainerLifetime = 24 * time.Hour
	usageContainerStem     = "stowage-usage"
	// usageContainerTries may end within one lifetime before no more are added.
	usageContainerTries = 4
	// crashPatience lets a container that has crashed once start again.
	crashPatience = 5 * time.Second
	// longBackOff is worth a new pod. It also keeps an eviction well clear of the container's next start.
	longBackOff = 30 * time.Second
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

func isRunning(c corev1.ContainerStatus) bool { return c.State.Running != nil }

// measureCrashed has a crashed pod's claims reported again. It returns a report for as long as they could be full unseen.
func (r *rollout) measureCrashed(pod *corev1.Pod, needs []need) *Report {
	needs = pick.Where(needs, func(n need) bool {
		_, asked := r.Usage[n.claim.Name]
		return n.watched() && asked
	})
	if len(needs) == 0 || !r.crashed(pod) {
		return nil
	}
	measuring := progressing("Pod %s keeps crashing. Measuring claim %s, in case it is full.", pod.Name, needs[0].claim.Name)
	cannot := func(why string) *Report {
		return Stall(v1alpha1.ReasonStatisticsMissing, "Pod %s keeps crashing, and claim %s cannot be measured. %s "+
			"If the disk is full, declare a larger size.", pod.Name, needs[0].claim.Name, why)
	}
	switch readings := r.Usage[needs[0].claim.Name]; {
	case readings.Problem == "":
	case r.Now.Sub(readings.ProblemSince) < problemPatience:
		return measuring
	default:
		return cannot(clip(readings.Problem, maxQuote))
	}
	ours := pick.Where(pod.Status.EphemeralContainerStatuses, func(c corev1.ContainerStatus) bool { return IsUsageContainer(c.Name) })
	next, tries := UsageContainer{Pod: pod, Name: numbered(usageContainerStem, len(ours)+1)}, 0
	for _, c := range ours {
		// A kubelet shows one that failed to start as waiting, though it never tries again.
		switch ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated); {
		case isRunning(c) && r.measuredSince(needs, c.State.Running.StartedAt.Time):
			return nil
		case !isRunning(c) && ended != nil:
			// These are the codes of a shell and of a runtime for a program that cannot be run.
			next.NoShell = next.NoShell || (ended.ExitCode >= 126 && ended.ExitCode <= 128)
			if r.Now.Sub(ended.FinishedAt.Time) < UsageContainerLifetime {
				tries++
			}
			if tries >= usageContainerTries {
				return cannot(fmt.Sprintf("Its ephemeral containers keep ending, %s with code %d.", c.Name, ended.ExitCode))
			}
		case c.State.Waiting != nil && c.State.Waiting.Message != "":
			return cannot(fmt.Sprintf("Its ephemeral container %s does not start: %s.", c.Name, clip(c.State.Waiting.Message, maxQuote)))
		default:
			return measuring
		}
	}
	if !slices.Contains(r.plan.Measure, next) {
		r.plan.Measure = append(r.plan.Measure, next)
	}
	return measuring
}

func (r *rollout) crashed(pod *corev1.Pod) bool {
	since, ready := readySince(pod)
	if !onNode(pod) || ready {
		return false
	}
	containers := containerStatuses(pod)
	if slices.ContainsFunc(containers, isRunning) || !slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool { return c.RestartCount > 0 }) {
		return false
	}
	left := since.Add(crashPatience).Sub(r.Now)
	r.recheckAfter(left)
	return left <= 0
}

func (r *rollout) measuredSince(needs []need, since time.Time) bool {
	return !slices.ContainsFunc(needs, func(n need) bool {
		samples := r.Usage[n.claim.Name].Samples
		return len(samples) == 0 || samples[len(samples)-1].Time.Before(since)
	})
}

// endBackOff replaces a pod that has been given room, and whose kubelet would not try it again for minutes.
func (r *rollout) endBackOff(pod *podWork) {
	if pod.change == nil && backsOff(r.Policy, pod.set, pod.ordinal, pod.needs, r.Now) &&
		r.outage.obstacle(pod.set, pod.ordinal) == nil && r.outage.blockingReplacement(pod.set, pod.ordinal).Len() == 0 {
		r.start(pod, v1alpha1.ExpansionOffline, nil, 0)
		r.outage.reserve(pod.set, pod.ordinal)
	}
}

// backsOff reports whether a container has not been tried since autoGrow grew a claim of its pod, and will not be soon.
// Below allow: Restart, nothing of the pod may be running. A pod that would return on another template is left alone.
func backsOff(policy *v1alpha1.VolumePolicy, set Set, ordinal int, needs []need, now time.Time) bool {
	pod := set.Pods[ordinal]
	if !onNode(pod) || isReady(pod) || !set.wants(ordinal) || !set.upToDate(pod) || slices.ContainsFunc(needs, need.fillsUp) {
		return false
	}
	containers := containerStatuses(pod)
	return slices.ContainsFunc(needs, func(n need) bool {
		_, grew := ownGrowth(n.claim)
		grewAt := lastResized(n.claim)
		return grew && n.watched() && pod.CreationTimestamp.Time.Before(grewAt) &&
			(mayRestart(policy, n.volume.Name) || !slices.ContainsFunc(containers, isRunning)) &&
			slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool {
				last := c.LastTerminationState.Terminated
				return last != nil && last.StartedAt.Time.Before(grewAt) && last.FinishedAt.Add(backOffOf(c)).Sub(now) > longBackOff
			})
	})
}

// backOffOf reads "back-off 2m40s restarting failed container…", the only place where a kubelet says how long it waits.
func backOffOf(c corev1.ContainerStatus) time.Duration {
	if c.State.Waiting == nil || c.State.Waiting.Reason != "CrashLoopBackOff" {
		return 0
	}
	text, _, _ := strings.Cut(strings.TrimPrefix(c.State.Waiting.Message, "back-off "), " ")
	delay, _ := time.ParseDuration(text) // Other words leave the pod to its kubelet.
	return delay
}
