// Package admission owns the labels with which the pods and claims of a change pass a namespace's admission rules.
package admission

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/change/swap"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/moverpod"
)

// An admission rule may demand labels of every pod and claim. A move takes those from the workload, and no others, as
// every label may be one that something selects by.

// standIn is the value of a demanded label whose real one would make an object part of the workload.
const standIn = "stowage"

// Selector is something that finds objects by their labels.
type Selector struct {
	// Of names it in a message.
	Of string
	labels.Selector
}

// Selectors lists what must not find the objects that a move makes for itself.
func Selectors(state step.State, services []corev1.Service, budgets []policyv1.PodDisruptionBudget) []Selector {
	var all []Selector
	add := func(of string, written *metav1.LabelSelector) {
		if selector, err := metav1.LabelSelectorAsSelector(written); err == nil {
			all = append(all, Selector{of, selector})
		}
	}
	for _, service := range services {
		add("Service "+service.Name, &metav1.LabelSelector{MatchLabels: service.Spec.Selector})
	}
	for _, budget := range budgets {
		add("PodDisruptionBudget "+budget.Name, budget.Spec.Selector)
	}
	if state.Target != nil {
		add(state.Target.String(), state.Target.Workload.Selector)
	}
	if pod := state.MoveState.Pod; pod != nil && pod.Spec.Affinity != nil && pod.Spec.Affinity.PodAntiAffinity != nil {
		for _, term := range pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			add("the anti-affinity of pod "+pod.Name, term.LabelSelector)
		}
	}
	return all
}

func (s Selector) gains(before, after labels.Set) bool { return s.Matches(after) && !s.Matches(before) }

// CheckMoverMetadata refuses a policy's labels or annotations for a mover that has them.
func CheckMoverMetadata(settings v1alpha1.Mover, mover *corev1.Pod, selectors []Selector) *report.Report {
	if field, key := moverpod.Reserved(settings); key != "" {
		return report.Stall(v1alpha1.ReasonInvalidSpec, "Stowage sets the key %s on a mover itself. Remove it from spec.mover.%s.", report.Clip(key, report.MaxQuote), field)
	}
	without := maps.Clone(mover.Labels)
	maps.DeleteFunc(without, func(key, _ string) bool { _, given := settings.Labels[key]; return given })
	for _, selector := range selectors {
		if selector.gains(without, mover.Labels) {
			return report.Stall(v1alpha1.ReasonInvalidSpec, "With the labels in spec.mover.labels, %s would treat the mover as one of its pods, "+
				"as it selects %s. Remove one of those labels, or give it another value.", selector.Of, report.Clip(selector.String(), report.MaxQuote))
		}
	}
	return nil
}

// SpareLabels are those of the workload that an object lacks.
func SpareLabels(state step.State, object metav1.Object) map[string]string {
	spare := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(state.MoveState.Claims)) {
		maps.Copy(spare, state.MoveState.Claims[name].Labels)
	}
	if state.Target != nil {
		maps.Copy(spare, state.Target.Workload.Pod.Labels)
	}
	if state.MoveState.Pod != nil {
		maps.Copy(spare, state.MoveState.Pod.Labels)
	}
	spare = swap.Portable(spare)
	maps.DeleteFunc(spare, func(key, _ string) bool {
		_, has := object.GetLabels()[key]
		return has || key == v1alpha1.NoBackupLabel
	})
	return spare
}

// AvoidSelectors changes the values of the labels that would get one of a move's own objects selected. A pod's claim is left as it is.
func AvoidSelectors(object metav1.Object, demanded map[string]string, selectors []Selector) map[string]string {
	demanded, has := maps.Clone(demanded), object.GetLabels()
	if has[v1alpha1.RoleLabel] == "" {
		return demanded
	}
	joins := func(selector Selector) bool { return selector.gains(has, labels.Merge(has, demanded)) }
	for _, selector := range selectors {
		requirements, _ := selector.Requirements()
		for _, requirement := range requirements {
			if _, ours := demanded[requirement.Key()]; ours && joins(selector) {
				demanded[requirement.Key()] = standIn
			}
		}
	}
	if slices.ContainsFunc(selectors, joins) {
		return nil // One selects any value. The object is better refused.
	}
	return demanded
}

// Labelled is a copy of an object with more labels.
func Labelled(object step.Object, more map[string]string) step.Object {
	object = object.DeepCopyObject().(step.Object)
	object.SetLabels(labels.Merge(object.GetLabels(), more))
	if claim, is := object.(*corev1.PersistentVolumeClaim); is {
		model.PreventPruning(claim)
	}
	return object
}
