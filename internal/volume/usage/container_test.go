package usage

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/volume/autosize"
)

func TestUsageContainerTakesOnlyTheImageAndUserOfWhatCrashed(t *testing.T) {
	pod := &corev1.Pod{
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Name: "server", Image: "not-pulled-yet"}},
			InitContainers: []corev1.Container{{
				Name: "recover", Image: "db", VolumeMounts: []corev1.VolumeMount{{Name: "data"}}, Env: []corev1.EnvVar{{Name: "PASSWORD"}},
				SecurityContext: &corev1.SecurityContext{RunAsUser: new(int64(999)), Privileged: new(true)},
			}},
		},
		Status: corev1.PodStatus{
			ContainerStatuses:     []corev1.ContainerStatus{{Name: "server"}},
			InitContainerStatuses: []corev1.ContainerStatus{{Name: "recover", RestartCount: 2}},
		},
	}
	for noShell, want := range map[bool][]string{false: {"db", "sh"}, true: {"stowage", "/stowage-agent"}} {
		got := Container(autosize.UsageContainer{NoShell: noShell}, pod, "stowage")
		if !slices.Equal([]string{got.Image, got.Command[0]}, want) || *got.SecurityContext.RunAsUser != 999 ||
			got.SecurityContext.Privileged != nil || len(got.VolumeMounts)+len(got.Env) > 0 {
			t.Errorf("got %+v, want %q as user 999 and nothing else", got, want)
		}
	}
}
