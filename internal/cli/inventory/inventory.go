// Package inventory owns a namespace as the plugin has read it, and the plans for it once a request or some manifests
// are laid over it.
package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/cluster"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/plan"
	"stowage.dev/stowage/internal/volume/target/deployment"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template"
)

// Inventory is a namespace as it was read. It stands in for the operator's cache, and can have a file laid over it.
type Inventory struct {
	cluster.Cluster
	Installed bool
	Policies  []v1alpha1.VolumePolicy
	changes   []v1alpha1.VolumeChange
	Sets      appsv1.StatefulSetList
	pods      corev1.PodList
	Claims    corev1.PersistentVolumeClaimList
	// deployments are read only if the user may list them.
	deployments appsv1.DeploymentList
	indexed     *index

	// These are read only for a plan.
	Classes model.Classes
	quotas  corev1.ResourceQuotaList
	budgets policyv1.PodDisruptionBudgetList
	// caveats say what could not be read.
	caveats []string
}

// Read has what it takes to judge the claims.
func Read(ctx context.Context, c cluster.Cluster) (*Inventory, error) {
	s := &Inventory{Cluster: c}
	var reads errgroup.Group
	reads.Go(func() (err error) {
		if s.Policies, err = c.Policies(ctx); err == nil {
			s.changes, err = c.Changes(ctx)
		}
		s.Installed = !errors.Is(err, cluster.ErrNotInstalled)
		return cluster.IgnoreNotInstalled(err)
	})
	reads.Go(func() error {
		if err := c.ListInNamespace(ctx, &s.deployments); !apierrors.IsForbidden(err) {
			return err
		}
		return nil
	})
	for _, list := range []client.ObjectList{&s.Sets, &s.pods, &s.Claims} {
		reads.Go(func() error { return c.ListInNamespace(ctx, list) })
	}
	return s, reads.Wait()
}

// ReadForPlan adds what could block a change.
func ReadForPlan(ctx context.Context, c cluster.Cluster) (*Inventory, error) {
	s, err := Read(ctx, c)
	if err != nil {
		return nil, err
	}
	var guessed bool
	if s.Classes, guessed, err = c.StorageClasses(ctx); err != nil {
		return nil, err
	}
	if guessed && s.Installed {
		s.caveats = append(s.caveats, "You may not read Stowage's Deployment, so this assumes the chart's default onlineProvisioners.")
	}
	err = s.listIfAllowed(ctx, &s.quotas, "ResourceQuotas")
	if err == nil {
		err = s.listIfAllowed(ctx, &s.budgets, "PodDisruptionBudgets")
	}
	return s, err
}

func (s *Inventory) listIfAllowed(ctx context.Context, into client.ObjectList, kinds string) error {
	err := s.ListInNamespace(ctx, into)
	if apierrors.IsForbidden(err) {
		s.caveats = append(s.caveats, fmt.Sprintf("You may not list %s, so this does not check them.", kinds))
		return nil
	}
	return err
}

func (s *Inventory) Resolve(name string) (cluster.Target, error) {
	wanted, err := cluster.ParseReference(name)
	if err != nil {
		return cluster.Target{}, err
	}
	return wanted.Resolve(s.Namespace, s.Policies, func() ([]appsv1.StatefulSet, error) { return s.Sets.Items, nil })
}

// State is what the policy's controller would observe, but for statistics and a recreate's journal.
func (s *Inventory) State(ctx context.Context, policy *v1alpha1.VolumePolicy) (plan.State, error) {
	state := plan.State{Now: time.Now(), Policy: policy, Classes: s.Classes}
	for _, set := range s.targets(policy) {
		state.Sets = append(state.Sets, s.setOf(policy, set))
	}
	state.Selection.Changes = s.index().changes[observe.ByClaimSelector]
	var err error
	if state.Selection.Claims, err = observe.Selected(ctx, s, s.Cluster, policy); err == nil {
		state.Deployment, err = s.deploymentOf(ctx, policy)
	}
	return state, err
}

// deploymentOf is nil unless the policy targets one that exists. It has the inventory's claims, over which a file may have been laid.
func (s *Inventory) deploymentOf(ctx context.Context, policy *v1alpha1.VolumePolicy) (*deployment.Workload, error) {
	w, err := observe.Deployment(ctx, s.Cluster, s.Cluster, s.Namespace, policy.Spec.Target.Deployment)
	if w == nil || err != nil {
		return nil, err
	}
	index, member := s.index(), model.DeploymentMember(w.Name)
	for name, claim := range w.Claims {
		w.Claims[name] = cmp.Or(index.claims[name], claim)
	}
	w.Kept, w.Changes, w.Rivals = index.kept[member], index.changes[member], observe.RivalsOfDeployment(w, policy, s.Policies)
	return w, nil
}

// List gives observe.Selected the inventory's policies, whose kind the cluster may not have.
func (s *Inventory) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if policies, ok := list.(*v1alpha1.VolumePolicyList); ok {
		policies.Items = slices.Clone(s.Policies)
		return nil
	}
	return s.Cluster.List(ctx, list, options...)
}

func (s *Inventory) targets(policy *v1alpha1.VolumePolicy) []*appsv1.StatefulSet {
	return pick.Where(s.candidates(policy.Spec.Target), func(set *appsv1.StatefulSet) bool { return statefulset.Targets(policy, set) })
}

func (s *Inventory) setOf(policy *v1alpha1.VolumePolicy, statefulSet *appsv1.StatefulSet) statefulset.Set {
	index, name := s.index(), statefulSet.Name
	set := statefulset.NewSet(statefulSet)
	set.Kept, set.Changes = index.kept[name], index.changes[name]
	set.Rivals = pick.Where(index.policies[name], func(other string) bool { return other != policy.Name })
	for _, pod := range index.pods[name] {
		if pod.Labels[appsv1.StatefulSetPodNameLabel] != "" {
			set.AddPod(pod)
		}
	}
	for _, volume := range template.EditVolumes(policy, statefulSet) {
		for _, claim := range index.byStem[statefulset.ClaimName(volume, name)] {
			set.Claims[claim.Name] = claim
		}
	}
	return set
}
