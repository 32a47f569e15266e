package model

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
)

// StartupPatience is how long a new pod counts as on its way up, and not as down.
const StartupPatience = 30 * time.Second

func ReadySince(pod *corev1.Pod) (time.Time, bool) {
	if pod == nil || pod.DeletionTimestamp != nil {
		return time.Time{}, false
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.LastTransitionTime.Time, condition.Status == corev1.ConditionTrue
		}
	}
	return time.Time{}, false
}

func IsReady(pod *corev1.Pod) bool {
	_, ready := ReadySince(pod)
	return ready
}

func Terminal(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// OnNode reports whether a kubelet has the pod's volumes mounted, or is about to.
func OnNode(pod *corev1.Pod) bool {
	return pod != nil && pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil && !Terminal(pod)
}

// Stopped reports whether only finalizers keep a pod. Its kubelet sets the grace period to zero once it has ended the
// containers and unmounted the volumes. A forced delete does that too, which is why the phase must agree.
func Stopped(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) == 0 &&
		(Terminal(pod) || pod.Spec.NodeName == "")
}

// EvictedAt undoes the grace period that the API server adds to a deletion's timestamp.
func EvictedAt(pod *corev1.Pod) time.Time {
	return pod.DeletionTimestamp.Add(-time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second)
}

// Young reports whether a pod is new and has not crashed.
func Young(pod *corev1.Pod, now time.Time) bool {
	crashed := slices.ContainsFunc(ContainerStatuses(pod), func(c corev1.ContainerStatus) bool { return c.RestartCount > 0 })
	return !crashed && now.Sub(pod.CreationTimestamp.Time) < StartupPatience
}

// Starting reports whether stopping the pod would cut short a start that may yet succeed.
func Starting(pod *corev1.Pod, now time.Time) bool {
	return slices.ContainsFunc(ContainerStatuses(pod), IsRunning) && !IsReady(pod) && Young(pod, now)
}

func ContainerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// VolumeOf is the name under which a pod has a claim, or empty.
func VolumeOf(pod *corev1.Pod, claim string) string {
	for i := range pod.Spec.Volumes {
		if source := pod.Spec.Volumes[i].PersistentVolumeClaim; source != nil && source.ClaimName == claim {
			return pod.Spec.Volumes[i].Name
		}
	}
	return ""
}

func UsesClaim(pod *corev1.Pod, claim string) bool { return VolumeOf(pod, claim) != "" }

func MountedBy(claim string, pod *corev1.Pod) bool {
	return OnNode(pod) && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim && slices.Contains(MountedVolumes(&pod.Spec), v.Name)
	})
}

// Begun reports whether a container of the pod has run, if only an init container, so that its volumes are in place.
func Begun(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning || slices.ContainsFunc(pod.Status.InitContainerStatuses, func(c corev1.ContainerStatus) bool {
		return c.State.Running != nil || c.RestartCount > 0
	})
}

// EndedAt is when a pod's last container ended, by its node's clock.
func EndedAt(pod *corev1.Pod) time.Time {
	var last time.Time
	for _, container := range ContainerStatuses(pod) {
		if ended := container.State.Terminated; ended != nil && ended.FinishedAt.After(last) {
			last = ended.FinishedAt.Time
		}
	}
	return last
}

// HeldBy names the change that holds a pod, if one does.
func HeldBy(pod *corev1.Pod) string {
	if pod == nil || !slices.Contains(pod.Finalizers, v1alpha1.HoldFinalizer) {
		return ""
	}
	return pod.Annotations[v1alpha1.HeldByAnnotation]
}

// Release takes the hold off a pod.
func Release(pod *corev1.Pod) {
	pod.Finalizers = slices.DeleteFunc(pod.Finalizers, func(name string) bool { return name == v1alpha1.HoldFinalizer })
	delete(pod.Annotations, v1alpha1.HeldByAnnotation)
	delete(pod.Labels, v1alpha1.HeldLabel)
}

// MountedVolumes lists the volumes that a pod's containers use.
func MountedVolumes(pod *corev1.PodSpec) []string {
	var names []string
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			for _, mount := range containers[i].VolumeMounts {
				names = append(names, mount.Name)
			}
			for _, device := range containers[i].VolumeDevices {
				names = append(names, device.Name)
			}
		}
	}
	return names
}

func IsRunning(c corev1.ContainerStatus) bool { return c.State.Running != nil }

func Unscheduled(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.Status.Phase == corev1.PodPending
}
