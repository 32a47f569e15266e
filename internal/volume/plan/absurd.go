package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/untrusted"
)

// absurdSize finds a size that Kubernetes has stored, but that would take seconds for each comparison.
func (w PolicyState) absurdSize() *Report {
	var faults []*Report
	check := func(kind string, claim *corev1.PersistentVolumeClaim) {
		for _, sizes := range []corev1.ResourceList{claim.Spec.Resources.Requests, claim.Status.Capacity, claim.Status.AllocatedResources} {
			if err := untrusted.CheckQuantity(sizes.Storage().String()); err != nil {
				faults = append(faults, Stall(v1alpha1.ReasonInvalidSpec, "%s %s has to be replaced, as %s. Make it again with another resources.requests.storage, "+
					"or take it out of spec.target.", kind, claim.Name, Quote(err)))
			}
		}
	}
	for _, selected := range w.Selected {
		check("Claim", selected.Claim)
	}
	for _, set := range w.Sets {
		for i := range set.Spec.VolumeClaimTemplates {
			check("Template", &set.Spec.VolumeClaimTemplates[i])
		}
		for _, claim := range set.Claims {
			check("Claim", claim)
		}
		for _, claim := range set.Kept {
			check("Claim", claim)
		}
	}
	if len(faults) == 0 {
		return nil
	}
	// The claims come in any order, and the status has to stay the same.
	return slices.MinFunc(faults, func(a, b *Report) int { return strings.Compare(a.Message, b.Message) })
}
