package autosize

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
)

// Bounds are what a namespace lets its claims ask for.
type Bounds struct {
	Quotas      []corev1.ResourceQuota
	LimitRanges []corev1.LimitRange
}

// quotaItem is one limit of one quota.
type quotaItem struct {
	quota    string
	resource corev1.ResourceName
}

// fit lowers an automatic growth to the room that the namespace has, or says why that is too little to be of use.
func (r *Sizer) fit(n need.Need, size resource.Quantity) (resource.Quantity, *report.Report) {
	r.growths.ReadsBounds = true
	capacity := n.Claim.Status.Capacity.Storage()
	var tightest *report.Report
	lowerTo := func(most resource.Quantity, why *report.Report) {
		if most.Cmp(size) < 0 {
			size, tightest = *resource.NewQuantity(most.Value()/mebibyte*mebibyte, resource.BinarySI), why
		}
	}
	for _, limits := range r.bounds.LimitRanges {
		for _, limit := range limits.Spec.Limits {
			if most, limited := limit.Max[corev1.ResourceStorage]; limited && limit.Type == corev1.LimitTypePersistentVolumeClaim {
				lowerTo(most, report.Stall(v1alpha1.ReasonRequestRefused,
					"PVC %s is filling up, and LimitRange %s allows no PVC over %s. Raise its max, or free some space.", n.Claim.Name, limits.Name, &most))
			}
		}
	}
	class, attributes, paid := model.ClassName(n.Claim), attributesClassesOf(n.Claim), model.Charged(n.Claim)
	// A move is charged for the new volume beside the old one.
	if !r.Classes.Expands(n.Claim) && model.MayMove(r.Policy, n.Volume.Name) {
		class, attributes, paid = ptr.Deref(n.Volume.Class, class), []string{n.AttributesAfterMove()}, resource.Quantity{}
	}
	var items []quotaItem
	for _, quota := range r.bounds.Quotas {
		for _, name := range model.QuotaResources(class) {
			if free, limited := model.QuotaLeft(quota, name); limited && inScope(quota, attributes) {
				item := quotaItem{quota.Name, name}
				items = append(items, item)
				free.Sub(*resource.NewQuantity(r.promised[item], resource.BinarySI))
				most := paid.DeepCopy()
				most.Add(free)
				lowerTo(most, report.Stall(v1alpha1.ReasonQuotaExceeded,
					"PVC %s is filling up, and ResourceQuota %s has only %s of %s left. Raise the quota with `kubectl edit resourcequota`, or free some space.",
					n.Claim.Name, quota.Name, new(model.Larger(free, resource.Quantity{})), name))
			}
		}
	}
	if tightest != nil && size.Value()-capacity.Value() < leastStep {
		return size, tightest
	}
	// Two claims of a pod that each counted on the same room would both be refused.
	if more := size.Value() - paid.Value(); more > 0 && !n.Stalled() {
		for _, item := range items {
			r.promised[item] += more
		}
	}
	return size, nil
}

// attributesClassesOf lists those that a quota counts a claim under: the one it has, asks for, and is getting. Any may be empty.
func attributesClassesOf(claim *corev1.PersistentVolumeClaim) []string {
	return []string{
		ptr.Deref(claim.Status.CurrentVolumeAttributesClassName, ""), ptr.Deref(claim.Spec.VolumeAttributesClassName, ""),
		ptr.Deref(claim.Status.ModifyVolumeStatus, corev1.ModifyVolumeStatus{}).TargetVolumeAttributesClassName,
	}
}

// inScope reports whether a quota counts a claim with some attributes classes. Every other scope is one of pods.
func inScope(quota corev1.ResourceQuota, attributes []string) bool {
	attributes = pick.Where(attributes, func(name string) bool { return name != "" })
	terms := slices.Clone(ptr.Deref(quota.Spec.ScopeSelector, corev1.ScopeSelector{}).MatchExpressions)
	for _, scope := range quota.Spec.Scopes {
		terms = append(terms, corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists})
	}
	return !slices.ContainsFunc(terms, func(term corev1.ScopedResourceSelectorRequirement) bool {
		return term.ScopeName != corev1.ResourceQuotaScopeVolumeAttributesClass || !selectsAttributes(term, attributes)
	})
}

func selectsAttributes(term corev1.ScopedResourceSelectorRequirement, attributes []string) bool {
	listed := pick.Where(attributes, func(name string) bool { return slices.Contains(term.Values, name) })
	switch term.Operator {
	case corev1.ScopeSelectorOpIn:
		return len(listed) > 0
	case corev1.ScopeSelectorOpNotIn:
		return len(attributes) == 0 || len(listed) < len(attributes)
	case corev1.ScopeSelectorOpExists:
		return len(attributes) > 0
	default:
		return len(attributes) == 0
	}
}
