package pending

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// EditsTemplates reports whether Kubernetes refuses an update's claim templates, unless they are recorded as a pending edit.
func EditsTemplates(stored, updated *appsv1.StatefulSet) bool {
	return !slices.EqualFunc(stored.Spec.VolumeClaimTemplates, updated.Spec.VolumeClaimTemplates, same)
}

// ImmutableChanges names the fields, other than the claim templates, that an update changes and that no release of
// Kubernetes lets change. No pending edit covers them. The updated set may lack the API server's defaults.
func ImmutableChanges(stored, updated *appsv1.StatefulSet) []string {
	was, is := &stored.Spec, &updated.Spec
	var fields []string
	if !equality.Semantic.DeepEqual(was.Selector, is.Selector) {
		fields = append(fields, "spec.selector")
	}
	if was.ServiceName != is.ServiceName {
		fields = append(fields, "spec.serviceName")
	}
	if cmp.Or(was.PodManagementPolicy, appsv1.OrderedReadyPodManagement) != cmp.Or(is.PodManagementPolicy, appsv1.OrderedReadyPodManagement) {
		fields = append(fields, "spec.podManagementPolicy")
	}
	return fields
}
