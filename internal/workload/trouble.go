package workload

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
)

// StallAfter is how long a state that usually passes may last before it is called a stall.
const StallAfter = 2 * time.Minute

// ReadyCondition is empty for a pod that has none yet, or does not exist.
func ReadyCondition(pod *corev1.Pod) corev1.PodCondition { return condition(pod, corev1.PodReady) }

func condition(pod *corev1.Pod, name corev1.PodConditionType) corev1.PodCondition {
	if pod != nil {
		if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == name }); i >= 0 {
			return pod.Status.Conditions[i]
		}
	}
	return corev1.PodCondition{}
}

// IsReady reports whether a pod is in its Service, and is to stay there.
func IsReady(pod *corev1.Pod) bool {
	return ReadyCondition(pod).Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil
}

// ServerRunning is nil unless the kubelet last saw the server's container run.
func ServerRunning(pod *corev1.Pod) *corev1.ContainerStateRunning {
	if pod != nil {
		for _, container := range pod.Status.ContainerStatuses {
			if container.Name == ServerContainer {
				return container.State.Running
			}
		}
	}
	return nil
}

// PodTrouble says what Kubernetes knows to be in a pod's way, or is nil if all its containers run.
func PodTrouble(pod *corev1.Pod, now time.Time) *report.Report {
	const down = v1alpha1.ReasonServerDown
	if pod.DeletionTimestamp != nil {
		if now.Sub(pod.DeletionTimestamp.Time) > StallAfter && len(pod.Finalizers) == 0 {
			return report.Stall(down, "Pod %s does not stop, so its node %s is probably lost. "+
				"Bring the node back or, once it is certain to be off, delete it.", pod.Name, pod.Spec.NodeName)
		}
		return report.Progressing("Pod %s is stopping.", pod.Name)
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if fault := faultOf(container); fault != "" {
			return report.Stall(down, "Container %s of pod %s %s. Correct spec.image, spec.resources or spec.podTemplate; "+
				"`kubectl logs %[2]s -c %[1]s --previous` shows its last output.", container.Name, pod.Name, fault)
		}
	}
	overdue := now.Sub(pod.CreationTimestamp.Time) > StallAfter
	switch scheduled := condition(pod, corev1.PodScheduled); {
	case scheduled.Status == corev1.ConditionFalse && overdue:
		return report.Stall(down, "Pod %s cannot be scheduled: %s. Add a node that suits it, or change spec.resources or spec.podTemplate.", pod.Name, sentence(scheduled.Message))
	case pod.Status.Phase == corev1.PodPending && overdue:
		return report.Stall(down, "Pod %s does not start. `kubectl describe pod %[1]s` names the volume, Secret or image that it waits for.", pod.Name)
	case ServerRunning(pod) == nil:
		return report.Progressing("Waiting for pod %s to start.", pod.Name)
	}
	return nil
}

// JustRecovered reports whether a container has failed, and has run again only for a moment. A pod whose container keeps
// failing is Ready between two failures, which must not let a roll go on.
func JustRecovered(pod *corev1.Pod, now time.Time) bool {
	const proven = 30 * time.Second
	return pod != nil && slices.ContainsFunc(pod.Status.ContainerStatuses, func(container corev1.ContainerStatus) bool {
		running := container.State.Running
		container.State.Running = nil
		return running != nil && now.Sub(running.StartedAt.Time) < proven && faultOf(container) != ""
	})
}

func faultOf(container corev1.ContainerStatus) string {
	const killed = 137
	if waiting := container.State.Waiting; waiting != nil &&
		(strings.Contains(waiting.Reason, "Image") || strings.HasSuffix(waiting.Reason, "Error")) {
		return "cannot start: " + sentence(cmp.Or(waiting.Message, waiting.Reason))
	}
	ended := cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated)
	if container.State.Running != nil || container.RestartCount == 0 || ended == nil || ended.ExitCode == 0 {
		return ""
	}
	if ended.Reason == "OOMKilled" {
		return "keeps running out of memory"
	}
	if ended.ExitCode == killed {
		return ""
	}
	// The cause is at the end of a log.
	words := []rune(strings.Join(strings.Fields(cmp.Or(ended.Message, ended.Reason)), " "))
	return "keeps failing: " + sentence(string(words[max(len(words)-report.MaxQuote, 0):]))
}

func sentence(text string) string {
	return strings.TrimSuffix(report.Clip(strings.TrimSpace(text), report.MaxQuote), ".")
}
