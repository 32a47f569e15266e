package plan

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/untrusted"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/deployment"
)

// invalid finds bad input that the schema cannot see, and that leaves the policy nothing to work on.
func (s State) invalid() *report.Report {
	if fault := s.absurdSize(); fault != nil {
		return fault
	}
	target := s.Policy.Spec.Target
	if target.ClaimSelector != nil {
		return s.invalidSelection()
	}
	if target.Deployment != "" {
		return s.invalidDeployment()
	}
	if _, err := metav1.LabelSelectorAsSelector(target.Selector); err != nil {
		return report.Stall(v1alpha1.ReasonInvalidSpec, "The selector cannot be read: %s. Correct spec.target.selector.", report.Quote(err))
	}
	if len(s.Sets) == 0 && target.Selector == nil {
		return report.Stall(v1alpha1.ReasonTargetNotFound,
			"There is no StatefulSet %s in this namespace. Create it, or correct spec.target.statefulSet.", target.StatefulSet)
	}
	if len(s.Sets) == 0 {
		return report.Stall(v1alpha1.ReasonTargetNotFound,
			"No StatefulSet in this namespace has the labels %s. Create one, or correct spec.target.selector, "+
				"which matches the labels of StatefulSets and not of pods.", report.Clip(metav1.FormatLabelSelector(target.Selector), report.MaxQuote))
	}
	return nil
}

func (s State) invalidDeployment() *report.Report {
	switch name := s.Policy.Spec.Target.Deployment; {
	case s.Deployment == nil:
		return report.Stall(v1alpha1.ReasonTargetNotFound, "There is no Deployment %s in this namespace. Create it, or correct spec.target.deployment.", name)
	case len(deployment.Volumes(s.Deployment.Deployment)) > model.MaxVolumes:
		return report.Stall(v1alpha1.ReasonInvalidSpec, "Deployment %s has over %d PVCs. Take it out of spec.target.", name, model.MaxVolumes)
	}
	return nil
}

func (s State) invalidSelection() *report.Report {
	selector := s.Policy.Spec.Target.ClaimSelector
	if _, err := metav1.LabelSelectorAsSelector(selector); err != nil {
		return report.Stall(v1alpha1.ReasonInvalidSpec, "The selector cannot be read: %s. Correct spec.target.claimSelector.", report.Quote(err))
	}
	if slices.ContainsFunc(s.Policy.Spec.Volumes, func(volume v1alpha1.Volume) bool { return len(volume.MayStart) > 0 }) {
		return report.Stall(v1alpha1.ReasonInvalidSpec, "A claimSelector has no claim templates for mayStart to apply to. Remove it from spec.volumes.")
	}
	if len(s.Selection.Claims) == 0 {
		return report.Stall(v1alpha1.ReasonTargetNotFound,
			"No PVC in this namespace has the labels %s. Label the PVCs, or correct spec.target.claimSelector.",
			report.Clip(metav1.FormatLabelSelector(selector), report.MaxQuote))
	}
	return nil
}

// absurdSize finds a size that Kubernetes has stored, but that would take seconds for each comparison.
func (s State) absurdSize() *report.Report {
	var faults []*report.Report
	check := func(kind string, claim *corev1.PersistentVolumeClaim) {
		for _, sizes := range []corev1.ResourceList{claim.Spec.Resources.Requests, claim.Status.Capacity, claim.Status.AllocatedResources} {
			if err := untrusted.CheckQuantity(sizes.Storage().String()); err != nil {
				faults = append(faults, report.Stall(v1alpha1.ReasonInvalidSpec, "%s %s has to be replaced, as %s. Recreate it with another resources.requests.storage, "+
					"or take it out of spec.target.", kind, claim.Name, report.Quote(err)))
			}
		}
	}
	for _, selected := range s.Selection.Claims {
		check("PVC", selected.Claim)
	}
	if d := s.Deployment; d != nil {
		for _, claim := range slices.AppendSeq(slices.Clip(d.Kept), maps.Values(d.Claims)) {
			check("PVC", claim)
		}
	}
	for _, set := range s.Sets {
		for i := range set.Spec.VolumeClaimTemplates {
			check("Template", &set.Spec.VolumeClaimTemplates[i])
		}
		for _, claim := range set.Claims {
			check("PVC", claim)
		}
		for _, claim := range set.Kept {
			check("PVC", claim)
		}
	}
	if len(faults) == 0 {
		return nil
	}
	// The claims come in any order, and the status has to stay the same.
	return slices.MinFunc(faults, func(a, b *report.Report) int { return strings.Compare(a.Message, b.Message) })
}
