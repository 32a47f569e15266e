package plan_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/preview"
)

// Without the checks, this test does not end.
func TestPreviewComputesNothingWithAnAbsurdQuantity(t *testing.T) {
	absurd := resource.MustParse("1e999999999")
	observed := preview.Input{State: newCluster(t, overrideSize("2Gi")).policyState()}
	observed.Quotas = []corev1.ResourceQuota{{Status: corev1.ResourceQuotaStatus{
		Hard: corev1.ResourceList{corev1.ResourceRequestsStorage: absurd}, Used: corev1.ResourceList{corev1.ResourceRequestsStorage: resource.MustParse("3Gi")},
	}}}
	if steps, blockers := describePreview(preview.Of(observed)); steps == "" || blockers != "" {
		t.Errorf("Under such a quota the steps are %q, and the blockers %q.", steps, blockers)
	}

	observed.Sets[0].Claims["data-db-0"].Status.Capacity = corev1.ResourceList{corev1.ResourceStorage: absurd}
	if _, blockers := describePreview(preview.Of(observed)); blockers != v1alpha1.ReasonInvalidSpec {
		t.Errorf("With such a capacity the blockers are %q.", blockers)
	}
}
