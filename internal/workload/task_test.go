package workload

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
)

func TestATaskRunsAsTheWorkloadAndOwnsWhatItWrites(t *testing.T) {
	pod := Pod{Platform: Platform{AgentImage: "stowage:1"}, Sidecars: []corev1.Container{{Name: "exporter"}}, Options: v1alpha1.PodOptions{
		ServiceAccountName: "db", VolumePermissions: true, SecurityContext: &corev1.PodSecurityContext{RunAsUser: new(int64(7))},
		ImagePullSecrets: []corev1.LocalObjectReference{{Name: "registry"}},
	}}
	spec, err := pod.Task(corev1.Container{VolumeMounts: []corev1.VolumeMount{{MountPath: "/read", ReadOnly: true}, {MountPath: "/write"}}})
	if err != nil || len(spec.Containers) != 1 || spec.Containers[0].Image != "stowage:1" || *spec.SecurityContext.RunAsUser != 7 ||
		*spec.AutomountServiceAccountToken || len(spec.ImagePullSecrets) != 1 {
		t.Fatalf("Got %+v, %v.", spec, err)
	}
	if want := []string{"own", "--user=7", "--group=1001", "/write"}; len(spec.InitContainers) != 1 || !slices.Equal(spec.InitContainers[0].Args, want) {
		t.Errorf("The init containers are %+v, want one with %q.", spec.InitContainers, want)
	}
}
