package inventory

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/eviction"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// index spares each set a walk through its whole namespace.
type index struct {
	sets     map[string]*appsv1.StatefulSet
	labelled map[label][]*appsv1.StatefulSet
	// These are by the name of a set.
	policies map[string][]string
	pods     map[string][]*corev1.Pod
	kept     map[string][]*corev1.PersistentVolumeClaim
	changes  map[string][]v1alpha1.VolumeChange

	claims map[string]*corev1.PersistentVolumeClaim
	// byStem are claims by their name without its ordinal.
	byStem map[string][]*corev1.PersistentVolumeClaim
	// users are pods by the name of a claim.
	users map[string][]*corev1.Pod
}

type label struct{ key, value string }

// index is made on first use, so a file has to be laid over the inventory before.
func (s *Inventory) index() *index {
	if s.indexed != nil {
		return s.indexed
	}
	s.indexed = &index{
		sets: pick.ByName(s.Sets.Items), claims: pick.ByName(s.Claims.Items),
		labelled: pick.GroupBy(s.Sets.Items, func(set *appsv1.StatefulSet) (all []label) {
			for key, value := range set.Labels {
				all = append(all, label{key, value})
			}
			return all
		}),
		pods:     pick.GroupBy(s.pods.Items, func(pod *corev1.Pod) []string { return []string{statefulset.SetOf(pod.Name)} }),
		users:    pick.GroupBy(s.pods.Items, eviction.ClaimNames),
		byStem:   pick.GroupBy(s.Claims.Items, func(claim *corev1.PersistentVolumeClaim) []string { return []string{statefulset.StemOf(claim.Name)} }),
		kept:     pick.GroupBy(s.Claims.Items, func(claim *corev1.PersistentVolumeClaim) []string { return []string{model.KeptIn(claim)} }),
		policies: map[string][]string{}, changes: map[string][]v1alpha1.VolumeChange{},
	}
	for _, change := range s.changes {
		key := observe.TargetOfChange(&change)
		s.indexed.changes[key] = append(s.indexed.changes[key], change)
	}
	for i := range s.Policies {
		for _, set := range s.targets(&s.Policies[i]) {
			s.indexed.policies[set.Name] = append(s.indexed.policies[set.Name], s.Policies[i].Name)
		}
	}
	return s.indexed
}

// candidates are some sets among which are all that a policy targets.
func (s *Inventory) candidates(target v1alpha1.Target) []*appsv1.StatefulSet {
	switch {
	case target.Selector == nil:
		if set := s.index().sets[target.StatefulSet]; set != nil {
			return []*appsv1.StatefulSet{set}
		}
		return nil
	case len(target.Selector.MatchLabels) == 0:
		all := make([]*appsv1.StatefulSet, len(s.Sets.Items))
		for i := range all {
			all[i] = &s.Sets.Items[i]
		}
		return all
	}
	var fewest []*appsv1.StatefulSet
	for key, value := range target.Selector.MatchLabels {
		sets := s.index().labelled[label{key, value}]
		if len(sets) == 0 {
			return nil
		}
		if fewest == nil || len(sets) < len(fewest) {
			fewest = sets
		}
	}
	return fewest
}
