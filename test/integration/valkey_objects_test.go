package integration

import (
	"maps"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

func TestValkeyServiceThatWasEditedIsPutBack(t *testing.T) {
	s := newScene(t)
	s.addValkey(v1alpha1.ValkeyClusterSpec{})
	s.awaitOnlyThePod()
	want := get[corev1.Service](s, db).Spec.Selector

	must.Succeed(s, edit(s, admin, get[corev1.Service](s, db), func(service *corev1.Service) {
		service.Spec.Selector = map[string]string{v1alpha1.ClusterLabel: "other"}
	}))

	must.Await(s, "the Service's own selector", func() (bool, any) {
		got := get[corev1.Service](s, db).Spec.Selector
		return maps.Equal(got, want), got
	})
}

func TestValkeyDeploymentWithNoPodTakesACorrectedImage(t *testing.T) {
	s := newScene(t)
	s.addValkey(v1alpha1.ValkeyClusterSpec{})
	s.awaitOnlyThePod()

	s.editValkey(func(spec *v1alpha1.ValkeyClusterSpec) { spec.Image = "valkey:corrected" })

	must.Await(s, "the new image", func() (bool, any) {
		got := get[appsv1.Deployment](s, firstServer).Spec.Template.Spec.Containers[0].Image
		return got == "valkey:corrected", got
	})
}
