package observe

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/eviction"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/claims"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// Selected returns the claims that a policy's claimSelector matches, by name. Pods are read from podsFrom, which must
// have all those of the namespace.
func Selected(ctx context.Context, from, podsFrom client.Reader, policy *v1alpha1.VolumePolicy) ([]claims.Selected, error) {
	selector, err := metav1.LabelSelectorAsSelector(policy.Spec.Target.ClaimSelector)
	if err != nil || policy.Spec.Target.ClaimSelector == nil {
		return nil, nil //nolint:nilerr // It matches nothing, and the plan reports it.
	}
	pvcs, err := listClaims(ctx, from, policy.Namespace, client.MatchingLabelsSelector{Selector: selector})
	if err != nil {
		return nil, err
	}
	users, err := usersByClaim(ctx, podsFrom, policy.Namespace)
	if err != nil {
		return nil, err
	}
	rivalsOf, err := Rivals(ctx, from, policy)
	if err != nil {
		return nil, err
	}
	var selected []claims.Selected
	for _, claim := range pvcs {
		if claims.Selects(policy, claim) {
			selected = append(selected, claims.Selected{Claim: claim, Pods: users[claim.Name], Rivals: rivalsOf(claim)})
		}
	}
	return selected, nil
}

func usersByClaim(ctx context.Context, from client.Reader, namespace string) (map[string][]*corev1.Pod, error) {
	var pods corev1.PodList
	err := from.List(ctx, &pods, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	slices.SortFunc(pods.Items, func(a, b corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	return pick.GroupBy(pods.Items, eviction.ClaimNames), err
}

// Rivals returns a function that names the policies, other than this one, which target a claim.
func Rivals(ctx context.Context, from client.Reader, policy *v1alpha1.VolumePolicy) (func(*corev1.PersistentVolumeClaim) []string, error) {
	var policies v1alpha1.VolumePolicyList
	if err := from.List(ctx, &policies, client.InNamespace(policy.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	others := slices.DeleteFunc(policies.Items, func(other v1alpha1.VolumePolicy) bool { return other.Name == policy.Name || model.Inherited(&other) })
	var sets appsv1.StatefulSetList
	if err := from.List(ctx, &sets, client.InNamespace(policy.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	byName := pick.ByName(sets.Items)
	return func(claim *corev1.PersistentVolumeClaim) []string {
		origins := pick.Where(statefulset.Origins(claim.Name), func(origin statefulset.Origin) bool { return byName[origin.StatefulSet] != nil })
		var names []string
		for i := range others {
			other := &others[i]
			if claims.Selects(other, claim) || slices.ContainsFunc(origins, func(origin statefulset.Origin) bool {
				set := byName[origin.StatefulSet]
				return statefulset.Targets(other, set) && slices.Contains(statefulset.VolumeNames(other, set), origin.Volume)
			}) {
				names = append(names, other.Name)
			}
		}
		slices.Sort(names)
		return names
	}, nil
}
