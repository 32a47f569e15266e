package usage

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/internal/volume/autosize"
)

// Container builds the ephemeral container that has a kubelet report a crashed pod. It mounts nothing, and passes the
// same Pod Security level as the pod. It prefers the pod's own image, as a pod cannot be given a pull secret for another.
func Container(wanted autosize.UsageContainer, pod *corev1.Pod, stowageImage string) corev1.EphemeralContainer {
	crashed := crashedContainer(pod)
	identity := ptr.Deref(crashed.SecurityContext, corev1.SecurityContext{})
	container := corev1.EphemeralContainerCommon{
		Name: wanted.Name, Image: crashed.Image, ImagePullPolicy: corev1.PullIfNotPresent,
		// As a first process, sleep alone would ignore SIGTERM, and keep the pod for its whole grace period.
		Command: []string{"sh", "-c", fmt.Sprintf("trap 'exit 0' TERM; sleep %.0f & wait $!", autosize.UsageContainerLifetime.Seconds())},
		// The image's own may be on a volume.
		WorkingDir: "/",
		SecurityContext: &corev1.SecurityContext{
			RunAsUser: identity.RunAsUser, RunAsGroup: identity.RunAsGroup, RunAsNonRoot: identity.RunAsNonRoot,
			SeccompProfile: identity.SeccompProfile, SELinuxOptions: identity.SELinuxOptions,
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
	if wanted.NoShell {
		container.Image, container.Command = stowageImage, []string{"/stowage-agent", "sleep", autosize.UsageContainerLifetime.String()}
	}
	return corev1.EphemeralContainer{EphemeralContainerCommon: container}
}

// crashedContainer has run, so its image is on the node.
func crashedContainer(pod *corev1.Pod) corev1.Container {
	statuses := slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses)
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		if slices.ContainsFunc(statuses, func(status corev1.ContainerStatus) bool {
			return status.Name == container.Name && status.RestartCount > 0
		}) {
			return container
		}
	}
	return pod.Spec.Containers[0]
}
