package observe

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/inherit"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
	"stowage.dev/stowage/internal/volume/target/claims"
	"stowage.dev/stowage/internal/volume/target/deployment"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=get;list;watch

// Deployment reads one with its claims, and is nil if there is none. Pods are read from podsFrom, which must have all those of the namespace.
func Deployment(ctx context.Context, from, podsFrom client.Reader, namespace, name string) (*deployment.Workload, error) {
	d, err := Find[appsv1.Deployment](ctx, from, namespace, name)
	if d == nil {
		return nil, err
	}
	w := &deployment.Workload{Deployment: d, Claims: map[string]*corev1.PersistentVolumeClaim{}}
	for _, name := range deployment.ClaimNames(d) {
		claim, err := Find[corev1.PersistentVolumeClaim](ctx, from, namespace, name)
		if err != nil {
			return nil, err
		}
		if foreign, err := belongsElsewhere(ctx, from, claim); err != nil {
			return nil, err
		} else if claim != nil && !foreign {
			w.Claims[name] = claim
		}
	}
	var pods corev1.PodList
	err = podsFrom.List(ctx, &pods, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	for i := range pods.Items {
		w.Pods = append(w.Pods, &pods.Items[i])
	}
	slices.SortFunc(w.Pods, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	return w, err
}

// belongsElsewhere reports whether a claim is a StatefulSet's or a move's, which a Deployment that mounts it has no say in.
func belongsElsewhere(ctx context.Context, from client.Reader, claim *corev1.PersistentVolumeClaim) (bool, error) {
	if claim == nil || claim.Labels[v1alpha1.RoleLabel] != "" {
		return true, nil
	}
	for _, origin := range statefulset.Origins(claim.Name) {
		if set, err := Find[appsv1.StatefulSet](ctx, from, claim.Namespace, origin.StatefulSet); err != nil || (set != nil && statefulset.MakesClaim(set, claim.Name)) {
			return true, err
		}
	}
	return false, nil
}

// Complete gives a Deployment all else that a policy's decisions read, from the cache.
func (c Cluster) Complete(ctx context.Context, w *deployment.Workload, policy *v1alpha1.VolumePolicy) error {
	member := model.DeploymentMember(w.Name)
	var keptErr, changeErr error
	w.Kept, keptErr = listClaims(ctx, c.Cache, w.Namespace, client.MatchingFields{keptBySet: member})
	w.Changes, changeErr = c.Changes(ctx, w.Namespace, member)
	others, err := c.policiesWith(ctx, w.Namespace, member, ByClaimSelector)
	if err := errors.Join(keptErr, changeErr, err); err != nil {
		return err
	}
	w.Rivals = RivalsOfDeployment(w, policy, others)
	w.Topology = newTopology()
	own := pick.Where(w.Pods, func(pod *corev1.Pod) bool { return deployment.Owns(w.Name, pod) })
	return c.fillTopology(ctx, w.Topology, w.Namespace, &w.Spec.Template.Spec, slices.AppendSeq(slices.Clip(w.Kept), maps.Values(w.Claims)), own,
		func(classes model.Classes) bool { return need.ReadsAllNodes(policy, classes, w.Target(policy)) })
}

// RivalsOfDeployment names those among some policies that keep this one from a Deployment.
func RivalsOfDeployment(w *deployment.Workload, policy *v1alpha1.VolumePolicy, among []v1alpha1.VolumePolicy) []string {
	own := slices.Collect(maps.Values(w.Claims))
	rivals := pick.Where(among, func(other v1alpha1.VolumePolicy) bool {
		return other.Name != policy.Name && !model.Inherited(&other) && (deployment.Targets(&other, w.Name) ||
			slices.ContainsFunc(own, func(claim *corev1.PersistentVolumeClaim) bool { return claims.Selects(&other, claim) }))
	})
	return slices.Sorted(slices.Values(pick.Names(rivals)))
}

// DeploymentsOf returns those that name a claim, by name. They are the cache's own, and must not be changed.
func (c Cluster) DeploymentsOf(ctx context.Context, namespace, claim string) ([]appsv1.Deployment, error) {
	var list appsv1.DeploymentList
	err := c.Cache.List(ctx, &list, client.InNamespace(namespace), client.MatchingFields{deploymentsByClaim: claim}, client.UnsafeDisableDeepCopy)
	slices.SortFunc(list.Items, func(a, b appsv1.Deployment) int { return strings.Compare(a.Name, b.Name) })
	return list.Items, err
}

// PoliciesOfMember returns the policies that target a Deployment, given the name of its member, from the cache.
func (c Cluster) PoliciesOfMember(ctx context.Context, namespace, member string) ([]v1alpha1.VolumePolicy, error) {
	return c.policiesWith(ctx, namespace, member)
}

// PolicyOfClaim is PoliciesNow for a Deployment's claim, and also names its volume there. It is nil for any other claim.
func (c Cluster) PolicyOfClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) (*v1alpha1.VolumePolicy, string, error) {
	users, err := c.DeploymentsOf(ctx, claim.Namespace, claim.Name)
	if len(users) == 0 {
		return nil, "", err
	}
	if foreign, err := belongsElsewhere(ctx, c.Cache, claim); foreign {
		return nil, "", err
	}
	var workloads []inherit.Workload
	for i := range users {
		// Its annotation may have come a moment ago.
		if live, err := Find[appsv1.Deployment](ctx, c.Live, claim.Namespace, users[i].Name); err != nil {
			return nil, "", err
		} else if live != nil {
			workloads = append(workloads, inherit.OfDeployment(live))
		}
	}
	n, err := c.Inheritance(ctx, c.Live, claim.Namespace, workloads)
	for _, w := range workloads {
		volumes := deployment.Volumes(w.Object.(*appsv1.Deployment))
		i := slices.IndexFunc(volumes, func(volume deployment.Volume) bool { return volume.Claim == claim.Name })
		if policy := cmp.Or(n.Named(w), n.Policy(w)); policy != nil && i >= 0 && err == nil {
			return policy, volumes[i].Name, nil
		}
	}
	return nil, "", err
}
