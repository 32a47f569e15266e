package observe

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// The policies that this file returns may be the cache's own, and must not be changed.

// Policies returns the policies that target a set, by name. It reads all those of the namespace.
func Policies(ctx context.Context, from client.Reader, set metav1.Object) ([]v1alpha1.VolumePolicy, error) {
	all, err := listPolicies(ctx, from, set.GetNamespace())
	return targeting(set, all), err
}

// Policies returns the policies that target a set, by name, from the cache.
func (c Cluster) Policies(ctx context.Context, set metav1.Object) ([]v1alpha1.VolumePolicy, error) {
	candidates, err := c.policiesWith(ctx, set.GetNamespace(), set.GetName(), bySelector)
	return targeting(set, candidates), err
}

// ClaimSelectors returns a namespace's policies that have a claimSelector, from the cache.
func (c Cluster) ClaimSelectors(ctx context.Context, namespace string) ([]v1alpha1.VolumePolicy, error) {
	return c.policiesWith(ctx, namespace, ByClaimSelector)
}

// PossibleRivals returns the policies that this one could be in conflict with, from the cache.
func (c Cluster) PossibleRivals(ctx context.Context, policy *v1alpha1.VolumePolicy) ([]v1alpha1.VolumePolicy, error) {
	if key := targetKey(policy); key != bySelector && key != ByClaimSelector {
		return c.policiesWith(ctx, policy.Namespace, key, bySelector, ByClaimSelector)
	}
	return listPolicies(ctx, c.Cache, policy.Namespace)
}

func (c Cluster) policiesWith(ctx context.Context, namespace string, targetKeys ...string) ([]v1alpha1.VolumePolicy, error) {
	var all []v1alpha1.VolumePolicy
	for _, key := range targetKeys {
		found, err := listPolicies(ctx, c.Cache, namespace, client.MatchingFields{policiesByTarget: key})
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

func listPolicies(ctx context.Context, from client.Reader, namespace string, filters ...client.ListOption) ([]v1alpha1.VolumePolicy, error) {
	var list v1alpha1.VolumePolicyList
	err := from.List(ctx, &list, append(filters, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)...)
	return list.Items, err
}

func targeting(set metav1.Object, policies []v1alpha1.VolumePolicy) []v1alpha1.VolumePolicy {
	policies = slices.DeleteFunc(policies, func(policy v1alpha1.VolumePolicy) bool { return !statefulset.Targets(&policy, set) })
	slices.SortFunc(policies, func(a, b v1alpha1.VolumePolicy) int { return strings.Compare(a.Name, b.Name) })
	return model.InForce(policies)
}
