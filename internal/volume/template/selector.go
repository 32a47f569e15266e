package template

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stowage.dev/stowage/internal/volume/rollout"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// Relabelling gives a pod other labels.
type Relabelling struct {
	Pod    *corev1.Pod
	Labels map[string]string
}

// labelEarly adds the labels of a new selector that the old one does not mind. A Service that has been edited with the set would
// otherwise have no endpoints until the recreate.
func (r *Syncer) labelEarly(set statefulset.Set, work *rollout.TargetWork) {
	if !r.MayStart(work) || !Recreates(r.Policy, set.StatefulSet) {
		return
	}
	asked, stored := pending.FieldsOf(set.StatefulSet).Selector, pending.Fields{Selector: set.Spec.Selector}
	for _, member := range work.Members {
		if !member.Owned || asked == nil {
			continue
		}
		if more := labels.Merge(asked.MatchLabels, member.Pod.Labels); len(more) > len(member.Pod.Labels) && stored.Selects(more) {
			r.edits.Label = append(r.edits.Label, Relabelling{Pod: member.Pod, Labels: more})
		}
	}
}

// ForAdoption returns the pods that a set would not select, with the labels under which it does.
func ForAdoption(set *appsv1.StatefulSet, pods []*corev1.Pod) (due []Relabelling) {
	keys := slices.Collect(maps.Keys(set.Spec.Selector.MatchLabels))
	for _, rule := range set.Spec.Selector.MatchExpressions {
		keys = append(keys, rule.Key)
	}
	for _, pod := range pods {
		if (pending.Fields{Selector: set.Spec.Selector}).Selects(pod.Labels) {
			continue
		}
		next := labels.Merge(pod.Labels, nil)
		for _, key := range keys {
			delete(next, key)
			if value, has := set.Spec.Template.Labels[key]; has {
				next[key] = value
			}
		}
		due = append(due, Relabelling{Pod: pod, Labels: next})
	}
	return due
}
