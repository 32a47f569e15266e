package model

import (
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
)

// Volume is what is declared for the claims of one template.
type Volume struct {
	Name string
	// Size is zero if none is declared: each claim then keeps its own.
	Size resource.Quantity
	// Class is nil when none is named, and the claims are not on their way back to the default: each claim then keeps its own.
	Class *string
	// AttributesClass is nil when none is named: each claim then keeps its own.
	AttributesClass *string
	Expansion       v1alpha1.Expansion
	AutoGrow        *v1alpha1.AutoGrow
	// Selector is the template's choice among existing volumes.
	Selector *metav1.LabelSelector
}

// Override returns the policy's entry for a template, which is empty if there is none.
func Override(policy *v1alpha1.VolumePolicy, template string) v1alpha1.Volume {
	for _, volume := range policy.Spec.Volumes {
		if volume.Name == template {
			return volume
		}
	}
	return v1alpha1.Volume{}
}

// The API server fills these in. The defaults here serve a policy that it has not seen.

func MaxUnavailable(policy *v1alpha1.VolumePolicy) int {
	return int(ptr.Deref(policy.Spec.MaxUnavailable, 1))
}

func MaxDowntime(policy *v1alpha1.VolumePolicy) time.Duration {
	return ptr.Deref(policy.Spec.MaxDowntime, metav1.Duration{Duration: 15 * time.Minute}).Duration
}
