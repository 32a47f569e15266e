package cli

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/eviction"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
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
	// numbered are claims by their name without its ordinal.
	numbered map[string][]*corev1.PersistentVolumeClaim
	// users are pods by the name of a claim.
	users map[string][]*corev1.Pod
}

type label struct{ key, value string }

// index is made on first use, so a file has to be laid over the inventory before.
func (s *inventory) index() *index {
	if s.indexed != nil {
		return s.indexed
	}
	stem := func(name string) []string {
		stem, _, _ := model.SplitNumber(name)
		return []string{stem}
	}
	s.indexed = &index{
		sets: byName(s.sets.Items), claims: byName(s.claims.Items),
		labelled: groupBy(s.sets.Items, func(set *appsv1.StatefulSet) (all []label) {
			for key, value := range set.Labels {
				all = append(all, label{key, value})
			}
			return all
		}),
		pods:     groupBy(s.pods.Items, func(pod *corev1.Pod) []string { return stem(pod.Name) }),
		users:    groupBy(s.pods.Items, eviction.ClaimNames),
		numbered: groupBy(s.claims.Items, func(claim *corev1.PersistentVolumeClaim) []string { return stem(claim.Name) }),
		kept:     groupBy(s.claims.Items, func(claim *corev1.PersistentVolumeClaim) []string { return []string{model.KeptIn(claim)} }),
		policies: map[string][]string{}, changes: map[string][]v1alpha1.VolumeChange{},
	}
	for _, change := range s.changes {
		key := observe.TargetOfChange(&change)
		s.indexed.changes[key] = append(s.indexed.changes[key], change)
	}
	for i := range s.policies {
		for _, set := range s.targets(&s.policies[i]) {
			s.indexed.policies[set.Name] = append(s.indexed.policies[set.Name], s.policies[i].Name)
		}
	}
	return s.indexed
}

// candidates are some sets among which are all that a policy targets.
func (s *inventory) candidates(target v1alpha1.Target) []*appsv1.StatefulSet {
	switch {
	case target.Selector == nil:
		if set := s.index().sets[target.StatefulSet]; set != nil {
			return []*appsv1.StatefulSet{set}
		}
		return nil
	case len(target.Selector.MatchLabels) == 0:
		all := make([]*appsv1.StatefulSet, len(s.sets.Items))
		for i := range all {
			all[i] = &s.sets.Items[i]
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

func groupBy[T any, K comparable](items []T, keys func(*T) []K) map[K][]*T {
	groups := map[K][]*T{}
	for i := range items {
		for _, key := range keys(&items[i]) {
			groups[key] = append(groups[key], &items[i])
		}
	}
	return groups
}

func byName[T any, P interface {
	*T
	client.Object
}](items []T) map[string]P {
	named := make(map[string]P, len(items))
	for i := range items {
		named[P(&items[i]).GetName()] = &items[i]
	}
	return named
}
