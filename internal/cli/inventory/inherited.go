package inventory

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/cluster"
	"stowage.dev/stowage/internal/cli/failure"
	"stowage.dev/stowage/internal/cli/manifest"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/inherit"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/deployment"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// clusterPolicies are the cluster's, before and after some files are applied.
type clusterPolicies struct {
	before, after []v1alpha1.ClusterVolumePolicy
	// positions are those of the files' own, by name.
	positions map[string]int
	// hidden means that the user may not list them.
	hidden bool
}

func (a *admission) admitCluster(ctx context.Context, c cluster.Cluster, documents []manifest.Document) (clusterPolicies, error) {
	var list v1alpha1.ClusterVolumePolicyList
	err := c.List(ctx, &list)
	all := clusterPolicies{before: list.Items, after: slices.Clone(list.Items), positions: map[string]int{}, hidden: apierrors.IsForbidden(err)}
	if !all.hidden && client.IgnoreNotFound(err) != nil {
		return all, err
	} else if len(documents) == 0 {
		return all, nil
	}
	stored, err := a.prepare(ctx, c, cluster.ClusterPolicyKind)
	if err != nil {
		return all, err
	}
	for _, d := range documents {
		var policy v1alpha1.ClusterVolumePolicy
		if err = a.definitions[cluster.ClusterPolicyKind].Admit(ctx, d.Unstructured, stored[d.GetName()]); err == nil {
			err = runtime.DefaultUnstructuredConverter.FromUnstructured(d.Object, &policy)
		}
		if err != nil {
			return all, failure.New("%s would be refused: %v.", d, err)
		}
		if fault := inherit.SelectorFault(&policy); fault != nil {
			return all, failure.New("%s would stall. %s", d, fault.Message)
		}
		all.positions[policy.Name] = d.Position
		all.after = append(slices.DeleteFunc(all.after, func(was v1alpha1.ClusterVolumePolicy) bool { return was.Name == policy.Name }), policy)
	}
	return all, nil
}

// addNamespaces adds to some files every namespace that their cluster policies may concern.
func addNamespaces(ctx context.Context, c cluster.Cluster, read manifest.Files) error {
	if len(read.ClusterPolicies) == 0 {
		return nil
	}
	c.Namespace = metav1.NamespaceAll
	var claims corev1.PersistentVolumeClaimList
	err := c.ListInNamespace(ctx, &claims)
	for i := range claims.Items {
		if name := claims.Items[i].Namespace; read.Namespaces[name] == nil {
			read.Namespaces[name] = &manifest.Namespace{}
		}
	}
	return err
}

// inherit brings the inherited policies up to date with the files, as the operator would.
func (o overlay) inherit(ctx context.Context, all clusterPolicies) error {
	before, after := inherit.NewNamespace(all.before, o.Policies), inherit.NewNamespace(all.after, o.Policies)
	if before.ReadsLabels() || after.ReadsLabels() {
		var namespace corev1.Namespace
		err := o.Get(ctx, client.ObjectKey{Name: o.Namespace}, &namespace)
		if all.hidden = apierrors.IsForbidden(err); !all.hidden && client.IgnoreNotFound(err) != nil {
			return err
		}
		before.Labels, after.Labels = namespace.Labels, namespace.Labels
	}
	stored := pick.ByName(o.Policies)
	policies := pick.Where(o.Policies, func(policy v1alpha1.VolumePolicy) bool { return !model.Inherited(&policy) })
	for _, w := range o.workloads() {
		policy := after.Policy(w)
		if was := stored[w.PolicyName()]; all.hidden && was != nil && model.Inherited(was) && !after.HasOwn(w) {
			allow, _ := w.Allow() // A mistyped one refuses the edit.
			policy = was.DeepCopy()
			policy.Spec.Allow = cmp.Or(allow, was.Spec.Allow)
		}
		if policy == nil {
			continue
		}
		policies = append(policies, *policy)
		// The annotation comes with the set, and so the webhook has the policy, unless that needs a cluster policy of the files.
		if position, inFile := all.positions[policy.Annotations[v1alpha1.InheritedFromAnnotation]]; inFile {
			o.positions[policy.Name] = position
			policy = cmp.Or(before.Policy(w), o.livePolicies[policy.Name])
		}
		o.webhookPolicies[w.PolicyName()] = policy
	}
	o.Policies = policies
	return nil
}

// workloads have their claims.
func (o overlay) workloads() (all []inherit.Workload) {
	byName := pick.ByName(o.Claims.Items)
	byStem := pick.GroupBy(o.Claims.Items, func(claim *corev1.PersistentVolumeClaim) []string { return []string{statefulset.StemOf(claim.Name)} })
	for i := range o.Sets.Items {
		w := inherit.OfSet(&o.Sets.Items[i])
		for _, volume := range w.Volumes {
			w.Claims = append(w.Claims, byStem[statefulset.ClaimName(volume, w.GetName())]...)
		}
		all = append(all, w)
	}
	for i := range o.deployments.Items {
		w := inherit.OfDeployment(&o.deployments.Items[i])
		for _, name := range deployment.ClaimNames(&o.deployments.Items[i]) {
			if byName[name] != nil {
				w.Claims = append(w.Claims, byName[name])
			}
		}
		all = append(all, w)
	}
	return all
}
