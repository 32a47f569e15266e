package observe

import (
	"context"
	"errors"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/inherit"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/deployment"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// +kubebuilder:rbac:groups=stowage.dev,resources=clustervolumepolicies,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get

// Inheritance reads what some workloads of a namespace inherit their policies by, and gives them their claims if those count.
// Namespaces are never cached, as a confined operator may not list them.
func (c Cluster) Inheritance(ctx context.Context, from client.Reader, name string, workloads []inherit.Workload) (inherit.Namespace, error) {
	var cluster v1alpha1.ClusterVolumePolicyList
	policies, err := listPolicies(ctx, from, name)
	if err := errors.Join(err, from.List(ctx, &cluster, client.UnsafeDisableDeepCopy)); err != nil {
		return inherit.Namespace{}, err
	}
	n := inherit.NewNamespace(cluster.Items, policies)
	if n.ReadsLabels() && len(workloads) > 0 {
		var namespace corev1.Namespace
		if err := c.Live.Get(ctx, client.ObjectKey{Name: name}, &namespace); err != nil {
			return n, err
		}
		n.Labels = namespace.Labels
	}
	for i := 0; i < len(workloads) && n.ReadsClaims(); i++ {
		if workloads[i].Claims, err = c.claimsOfWorkload(ctx, workloads[i]); err != nil {
			return n, err
		}
	}
	return n, nil
}

func (c Cluster) claimsOfWorkload(ctx context.Context, w inherit.Workload) ([]*corev1.PersistentVolumeClaim, error) {
	if d, is := w.Object.(*appsv1.Deployment); is {
		found := map[string]*corev1.PersistentVolumeClaim{}
		var errs []error
		for _, name := range deployment.ClaimNames(d) {
			errs = append(errs, addCached(ctx, c, found, d.Namespace, name))
		}
		return slices.Collect(maps.Values(found)), errors.Join(errs...)
	}
	set := statefulset.NewSet(w.Object.(*appsv1.StatefulSet))
	err := c.AddClaimsOf(ctx, &set, w.Volumes)
	return slices.Collect(maps.Values(set.Claims)), err
}

// PoliciesNow returns the policies of a set that may have come under them a moment ago, or does in this very request. One that it
// inherits need not be stored yet.
func (c Cluster) PoliciesNow(ctx context.Context, set *appsv1.StatefulSet) ([]v1alpha1.VolumePolicy, error) {
	hasOwn := func(policies []v1alpha1.VolumePolicy) bool {
		return len(policies) > 0 && !model.Inherited(&policies[0])
	}
	policies, err := c.Policies(ctx, set)
	if err == nil && !hasOwn(policies) {
		policies, err = Policies(ctx, c.Live, set)
	}
	if err != nil || hasOwn(policies) {
		return policies, err
	}
	workloads := []inherit.Workload{inherit.OfSet(set)}
	n, err := c.Inheritance(ctx, c.Live, set.Namespace, workloads)
	if policy := n.Policy(workloads[0]); policy != nil && err == nil {
		return []v1alpha1.VolumePolicy{*policy}, nil
	}
	return nil, err
}
