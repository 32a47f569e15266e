package inventory

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/cluster"
	"stowage.dev/stowage/internal/cli/failure"
	"stowage.dev/stowage/internal/cli/view"
	"stowage.dev/stowage/internal/eviction"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/plan"
	"stowage.dev/stowage/internal/volume/preview"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// preview reads the cluster's nodes and volumes only once, and all its pods only for a plan that takes one to another node.
func (s *Inventory) preview(ctx context.Context, state plan.State) (previewed preview.Preview, caveats []string, err error) {
	placed := &cluster.Placement{}
	if len(state.Sets) > 0 || state.Deployment != nil {
		if placed, err = s.Placement(ctx); err != nil {
			return previewed, nil, err
		}
	}
	unchecked := placed.Forbidden && slices.ContainsFunc(state.Sets, mayRelocate)
	for i := range state.Sets {
		if !placed.Forbidden {
			state.Sets[i].Topology = &placement.Topology{Nodes: placed.Nodes, Volumes: placed.Volumes, Claims: s.plainClaims(state.Sets[i])}
		}
	}
	previewed = preview.Of(preview.Input{
		State: state, Quotas: s.quotas.Items, Budgets: s.budgets.Items, Neighbours: s.neighbours(state.Sets),
		Comeback: func() eviction.State {
			unchecked = placed.Forbidden
			return eviction.State{Claims: s.index().claims, Volumes: placed.Volumes, Nodes: placed.Nodes}
		},
		Crowd: func(pod *corev1.Pod) placement.Cluster {
			crowd := placement.Cluster{Nodes: placed.Nodes}
			if err = crowd.ReadPods(ctx, s.Cluster, pod, ""); crowd.Partial {
				caveats = append(caveats, "You may not list the pods of all namespaces, so this does not count their requests and anti-affinity.")
			}
			return crowd
		},
	})
	if unchecked {
		caveats = append(caveats, "You may not list nodes and PersistentVolumes, so this does not check that the pods can be scheduled again.")
	}
	return previewed, caveats, err
}

// mayRelocate reports whether a set gives cause to look where its volumes are.
func mayRelocate(set statefulset.Set) bool {
	template := set.Spec.Template.Spec
	return slices.ContainsFunc(slices.Collect(maps.Values(set.Pods)), func(pod *corev1.Pod) bool {
		return !maps.Equal(pod.Spec.NodeSelector, template.NodeSelector) || !reflect.DeepEqual(pod.Spec.Affinity, template.Affinity) || model.Unscheduled(pod)
	})
}

// plainClaims are those that a set's pods have from no claim template.
func (s *Inventory) plainClaims(set statefulset.Set) map[string]*corev1.PersistentVolumeClaim {
	claims := map[string]*corev1.PersistentVolumeClaim{}
	for _, name := range eviction.ClaimNames(&corev1.Pod{Spec: set.Spec.Template.Spec}) {
		if claim := s.index().claims[name]; claim != nil {
			claims[name] = claim
		}
	}
	return claims
}

// neighbours are the sets' pods, and any other that uses one of their claims.
func (s *Inventory) neighbours(sets []statefulset.Set) []corev1.Pod {
	found := map[string]*corev1.Pod{}
	for _, set := range sets {
		for _, pod := range set.Pods {
			found[pod.Name] = pod
		}
		claims := slices.Collect(maps.Values(set.Claims))
		for _, claim := range append(claims, set.Kept...) {
			for _, pod := range s.index().users[claim.Name] {
				found[pod.Name] = pod
			}
		}
	}
	var pods []corev1.Pod
	for _, name := range slices.Sorted(maps.Keys(found)) {
		pods = append(pods, *found[name])
	}
	return pods
}

// Plan says what an edit would do.
func (s *Inventory) Plan(ctx context.Context, e Edit) (view.Plan, error) {
	policy := e.After.DeepCopy()
	if !e.ChangesNothing() {
		policy.Generation++ // An edit retries a failed change at once.
	}
	state, err := s.State(ctx, policy)
	if err != nil {
		return view.Plan{}, err
	}
	previewed, caveats, err := s.preview(ctx, state)
	if err != nil {
		return view.Plan{}, err
	}
	return view.Plan{
		Namespace: s.Namespace, Policy: policy.Name, Allow: cmp.Or(policy.Spec.Allow, v1alpha1.AllowOnline),
		Preview: previewed, Notes: slices.Concat(allowNotes(policy), expiredNotes(previewed.Expired), largerNotes(policy, previewed.Larger), s.caveats, caveats),
	}, nil
}

func (s *Inventory) NoPolicyYet(set string) string {
	if !s.Installed {
		return fmt.Sprintf("Stowage is not installed. This is what it would do with a VolumePolicy for StatefulSet %s.", set)
	}
	return fmt.Sprintf("StatefulSet %s has no VolumePolicy yet. Until it has, Kubernetes refuses any edit of its claim templates.", set)
}

func expiredNotes(expired []string) []string {
	if len(expired) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("These kept volumes are past keepReplaced, and get deleted: %s.", failure.Some(expired))}
}

// largerNotes say, for each volume, why claims that are larger than declared stay so.
func largerNotes(policy *v1alpha1.VolumePolicy, larger []v1alpha1.ClaimStatus) []string {
	var notes, said []string
	for _, row := range larger {
		if slices.Contains(said, row.Volume) {
			continue
		}
		said = append(said, row.Volume)
		remedy := "Only `--allow Shrink` makes them smaller, by a move."
		switch override := model.Override(policy, row.Volume); {
		case policy.Spec.Target.ClaimSelector != nil:
			remedy = "A claimSelector never shrinks them."
		case override.AutoShrink != nil:
			remedy = "A volume with autoShrink shrinks only by its use."
		case override.AutoGrow != nil:
			remedy = "A volume with autoGrow shrinks only by autoShrink."
		case override.Size == nil:
			remedy = "A template's size never shrinks them; `resize --allow Shrink` does."
		}
		notes = append(notes, fmt.Sprintf("PVCs of %s that are larger than %s keep their size. %s", row.Volume, &row.Declared, remedy))
	}
	return notes
}
