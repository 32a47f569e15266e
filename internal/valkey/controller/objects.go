package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/manifest"
	"stowage.dev/stowage/internal/valkey/plan"
	"stowage.dev/stowage/internal/workload"
)

// +kubebuilder:rbac:groups="",resources=services,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups=stowage.dev,resources=volumepolicies,verbs=get;list;watch;create;update;delete

// keepObjects writes all that follows from the spec and the nodes alone. The pods are marked before the policy changes,
// so that the engine knows the primaries.
func (p *pass) keepObjects(ctx context.Context, state *plan.State) error {
	return workload.KeepAll(ctx, state, &state.Blocked,
		p.keepRecord, p.checkTemplate, p.keepNetwork, p.keepServices, p.keepShared, p.keepMembers, p.keepClaims, p.keepVolumes)
}

func (p *pass) keepRecord(ctx context.Context, state *plan.State) error {
	status := &p.cluster.Status
	return p.KeepRecord(ctx, workload.Recorded{
		Product: manifest.Products[p.cluster.Spec.Engine], Owner: p.cluster, DefaultImage: &status.DefaultImage, DataVersion: &status.DataVersion,
		HasRun: status.Summary != v1alpha1.ValkeySummary{}, Claims: p.keeper.Labels, Writers: state.PrimaryVersions(),
	})
}

func (p *pass) keepNetwork(ctx context.Context, _ *plan.State) error {
	return p.KeepNetworkPolicy(ctx, p.keeper, p.cluster.Spec.NetworkPolicy, manifest.Ports)
}

func (p *pass) checkTemplate(_ context.Context, state *plan.State) error {
	sample := &v1alpha1.ValkeyNode{Spec: v1alpha1.ValkeyNodeSpec{Server: p.cluster.Spec.ValkeyServer}}
	if _, err := manifest.PodTemplate(p.cluster, sample, workload.Platform{}); err != nil {
		return workload.Obstacle{Report: report.Stall(v1alpha1.ReasonInvalidSpec, "Nothing is changed, because of %s. Correct that field.", report.Quote(err))}
	}
	if stall := state.Downgrade(); stall != nil {
		return workload.Obstacle{Report: stall}
	}
	return nil
}

func (p *pass) keepServices(ctx context.Context, _ *plan.State) error {
	var service, headless corev1.Service
	name := p.cluster.Name
	return cmp.Or(
		p.keeper.Keep(ctx, name, &service, func() error { manifest.Service(&service, name); return nil }),
		p.keeper.Keep(ctx, manifest.ServersName(name), &headless, func() error { manifest.HeadlessService(&headless, name); return nil }),
	)
}

func (p *pass) keepClaims(ctx context.Context, state *plan.State) error {
	storages := map[string]*v1alpha1.Storage{contract.DataVolume: p.cluster.Spec.Storage, contract.NodeConfVolume: p.cluster.Spec.NodeConfStorage}
	var errs []error
	for name, claim := range state.Claims {
		// A second owner would keep a claim that is to go with its retired node.
		going := claim.DeletionTimestamp != nil || slices.ContainsFunc(claim.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == "ValkeyNode" })
		for volume, storage := range storages {
			if name == manifest.ClaimName(volume, claim.Labels[v1alpha1.MemberLabel]) && !going {
				errs = append(errs, p.EditClaim(ctx, claim, func() { workload.KeepClaim(claim, storage, p.keeper.Owner) }))
			}
		}
	}
	return errors.Join(errs...)
}

// keepVolumes writes the budgets first, as the engine may evict a pod as soon as it sees the policy.
func (p *pass) keepVolumes(ctx context.Context, state *plan.State) error {
	volumes := state.Volumes()
	layout := workload.Layout(volumes)
	declare := func(spec *v1alpha1.VolumePolicySpec) {
		if len(state.Changes) == 0 {
			workload.DropSpentRollbacks(spec, state.Claims)
		}
		workload.DeclareVolumes(spec, manifest.LayoutLabels(p.cluster.Name, layout), volumes, p.cluster.Spec.PodOptions)
	}
	changing := false
	if state.Policy != nil && len(volumes) > 0 {
		wanted := state.Policy.Spec.DeepCopy()
		declare(wanted)
		changing = !equality.Semantic.DeepEqual(*wanted, state.Policy.Spec)
	}
	if err := p.keepBudgets(ctx, state.Budgets(changing)); err != nil {
		return err
	}
	var policy v1alpha1.VolumePolicy
	if len(volumes) == 0 {
		return p.keeper.Discard(ctx, p.cluster.Name, &policy)
	}
	// A policy that targets nothing would call that a stall.
	if !slices.ContainsFunc(state.Members, func(m *plan.Member) bool { return m.Node.Labels[v1alpha1.LayoutLabel] == layout && m.Revised }) {
		return nil
	}
	err := p.keeper.Keep(ctx, p.cluster.Name, &policy, func() error { declare(&policy.Spec); return nil })
	if err == nil {
		state.Policy = &policy
	}
	return err
}

func (p *pass) keepBudgets(ctx context.Context, minAvailable map[int32]int32) error {
	var errs []error
	wanted := map[string]bool{}
	for shard, count := range minAvailable {
		var budget policyv1.PodDisruptionBudget
		name := manifest.ShardName(p.cluster.Name, shard)
		wanted[name] = true
		errs = append(errs, p.keeper.Keep(ctx, name, &budget, func() error { manifest.Budget(&budget, p.cluster, shard, count); return nil }))
	}
	var budgets policyv1.PodDisruptionBudgetList
	errs = append(errs, p.Owned.List(ctx, &budgets, client.InNamespace(p.cluster.Namespace), client.MatchingLabels(p.keeper.Labels)))
	for i := range budgets.Items {
		if budget := &budgets.Items[i]; !wanted[budget.Name] {
			errs = append(errs, p.keeper.Discard(ctx, budget.Name, budget))
		}
	}
	return errors.Join(errs...)
}
