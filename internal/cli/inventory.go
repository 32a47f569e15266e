package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/plan"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template"
)

// inventory is a namespace as it was read. It stands in for the operator's cache, and can have a file laid over it.
type inventory struct {
	cluster
	installed bool
	policies  []v1alpha1.VolumePolicy
	changes   []v1alpha1.VolumeChange
	sets      appsv1.StatefulSetList
	pods      corev1.PodList
	claims    corev1.PersistentVolumeClaimList
	indexed   *index

	// These are read only for a plan.
	classes model.Classes
	quotas  corev1.ResourceQuotaList
	budgets policyv1.PodDisruptionBudgetList
	// caveats say what could not be read.
	caveats []string
}

// shared is what belongs to no namespace, and so is read once for all the plans of a run. Each part is nil until then.
type shared struct {
	classes *model.Classes
	// guessed means that the classes have the chart's onlineProvisioners, as the operator's could not be read.
	guessed   bool
	placement *placement
}

func (c cluster) inventory(ctx context.Context) (*inventory, error) {
	s := &inventory{cluster: c}
	var reads errgroup.Group
	reads.Go(func() (err error) {
		if s.policies, err = c.policies(ctx); err == nil {
			s.changes, err = c.changes(ctx)
		}
		s.installed = !errors.Is(err, errNotInstalled)
		return ignoreNotInstalled(err)
	})
	for _, list := range []client.ObjectList{&s.sets, &s.pods, &s.claims} {
		reads.Go(func() error { return c.list(ctx, list) })
	}
	return s, reads.Wait()
}

func (c cluster) inventoryForPlan(ctx context.Context) (*inventory, error) {
	s, err := c.inventory(ctx)
	if err != nil {
		return nil, err
	}
	if c.shared.classes == nil {
		var classes storagev1.StorageClassList
		if err := c.List(ctx, &classes); err != nil {
			return nil, err
		}
		provisioners, guessed, err := c.onlineProvisioners(ctx)
		if err != nil {
			return nil, err
		}
		c.shared.classes, c.shared.guessed = &model.Classes{All: classes.Items, OnlineProvisioners: provisioners}, guessed
	}
	s.classes = *c.shared.classes
	if c.shared.guessed && s.installed {
		s.caveats = append(s.caveats, "You may not read Stowage's Deployment, so this takes the chart's default onlineProvisioners.")
	}
	err = s.listIfAllowed(ctx, &s.quotas, "ResourceQuotas")
	if err == nil {
		err = s.listIfAllowed(ctx, &s.budgets, "PodDisruptionBudgets")
	}
	return s, err
}

func (s *inventory) listIfAllowed(ctx context.Context, into client.ObjectList, kinds string) error {
	err := s.list(ctx, into)
	if apierrors.IsForbidden(err) {
		s.caveats = append(s.caveats, fmt.Sprintf("You may not list %s, so this does not check them.", kinds))
		return nil
	}
	return err
}

func (s *inventory) resolve(name string) (target, error) {
	return resolve(name, s.namespace, s.policies, func() ([]appsv1.StatefulSet, error) { return s.sets.Items, nil })
}

// world is what the policy's controller would observe, but for statistics and a recreate's journal.
func (s *inventory) world(ctx context.Context, policy *v1alpha1.VolumePolicy) (plan.State, error) {
	world := plan.State{Now: time.Now(), Policy: policy, Classes: s.classes}
	for _, set := range s.targets(policy) {
		world.Sets = append(world.Sets, s.setOf(policy, set))
	}
	world.Selection.Changes = s.index().changes[observe.ByClaimSelector]
	var err error
	world.Selection.Claims, err = observe.Selected(ctx, s, s.cluster, policy)
	return world, err
}

// List gives observe.Selected the inventory's policies, whose kind the cluster may not have.
func (s *inventory) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if policies, ok := list.(*v1alpha1.VolumePolicyList); ok {
		policies.Items = slices.Clone(s.policies)
		return nil
	}
	return s.cluster.List(ctx, list, options...)
}

func (s *inventory) targets(policy *v1alpha1.VolumePolicy) []*appsv1.StatefulSet {
	return pick.Where(s.candidates(policy.Spec.Target), func(set *appsv1.StatefulSet) bool { return statefulset.Targets(policy, set) })
}

func (s *inventory) setOf(policy *v1alpha1.VolumePolicy, statefulSet *appsv1.StatefulSet) statefulset.Set {
	index, name := s.index(), statefulSet.Name
	set := statefulset.Set{
		StatefulSet: statefulSet, Pods: map[int]*corev1.Pod{}, Claims: map[string]*corev1.PersistentVolumeClaim{},
		Kept: index.kept[name], Changes: index.changes[name],
		Rivals: pick.Where(index.policies[name], func(other string) bool { return other != policy.Name }),
	}
	for _, pod := range index.pods[name] {
		if _, ordinal, _ := model.SplitNumber(pod.Name); pod.Labels[appsv1.StatefulSetPodNameLabel] != "" {
			set.Pods[ordinal] = pod
		}
	}
	for _, volume := range template.EditVolumes(policy, statefulSet) {
		for _, claim := range index.numbered[statefulset.ClaimName(volume, name)] {
			set.Claims[claim.Name] = claim
		}
	}
	return set
}
