package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/manifest"
	"stowage.dev/stowage/internal/valkey/plan"
	"stowage.dev/stowage/internal/workload"
)

// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups=stowage.dev,resources=volumepolicies,verbs=get;list;watch;create;update;delete

func (p *pass) keepRecord(_ context.Context, d workload.Draft) error {
	status := &p.cluster.Status
	return d.KeepRecord(workload.Recorded{
		Product: manifest.Products[p.cluster.Spec.Engine], Owner: p.cluster, DefaultImage: &status.DefaultImage, DataVersion: &status.DataVersion,
		HasRun: status.Summary != v1alpha1.ValkeySummary{}, Claims: p.claims, Writers: p.state.PrimaryVersions(),
	})
}

func (p *pass) keepNetwork(ctx context.Context, d workload.Draft) error {
	return d.KeepNetworkPolicy(ctx, p.cluster.Spec.NetworkPolicy, manifest.Ports)
}

func (p *pass) checkTemplate(context.Context, workload.Draft) error {
	sample := &v1alpha1.ValkeyNode{Spec: v1alpha1.ValkeyNodeSpec{Server: p.cluster.Spec.ValkeyServer}}
	if _, err := manifest.PodTemplate(p.cluster, sample, workload.Platform{}); err != nil {
		return workload.Stall(v1alpha1.ReasonInvalidSpec, "Nothing is changed, because of %s. Correct that field.", report.Quote(err))
	}
	if stall := p.state.Downgrade(); stall != nil {
		return workload.Obstacle{Report: stall}
	}
	return nil
}

func (p *pass) keepServices(ctx context.Context, d workload.Draft) error {
	name := p.cluster.Name
	return cmp.Or(d.KeepService(ctx, name, manifest.Service), d.KeepService(ctx, manifest.ServersName(name), manifest.HeadlessService))
}

func (p *pass) keepClaims(_ context.Context, d workload.Draft) error {
	storages := map[string]*v1alpha1.Storage{contract.DataVolume: p.cluster.Spec.Storage, contract.NodeConfVolume: p.cluster.Spec.NodeConfStorage}
	var errs []error
	for name, claim := range p.state.Claims {
		// A second owner would keep a claim that is to go with its retired node.
		going := claim.DeletionTimestamp != nil || slices.ContainsFunc(claim.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == "ValkeyNode" })
		for volume, storage := range storages {
			if name == manifest.ClaimName(volume, claim.Labels[v1alpha1.MemberLabel]) && !going {
				errs = append(errs, d.KeepClaim(claim, storage))
			}
		}
	}
	return errors.Join(errs...)
}

// keepVolumes writes the budgets first, as the engine may evict a pod as soon as it sees the policy.
func (p *pass) keepVolumes(ctx context.Context, d workload.Draft) (err error) {
	volumes := p.state.Volumes()
	layout := workload.Layout(volumes)
	declare := func(spec *v1alpha1.VolumePolicySpec) {
		if len(p.state.Changes) == 0 {
			workload.DropSpentRollbacks(spec, p.state.Claims)
		}
		workload.DeclareVolumes(spec, manifest.LayoutLabels(p.cluster.Name, layout), volumes, p.cluster.Spec.PodOptions)
	}
	changing := false
	if p.state.Policy != nil && len(volumes) > 0 {
		wanted := p.state.Policy.Spec.DeepCopy()
		declare(wanted)
		changing = !equality.Semantic.DeepEqual(*wanted, p.state.Policy.Spec)
	}
	if err := p.keepBudgets(ctx, d, p.state.Budgets(changing)); err != nil {
		return err
	}
	if len(volumes) == 0 {
		return d.Discard(ctx, p.cluster.Name, &v1alpha1.VolumePolicy{})
	}
	// A policy that targets nothing would call that a stall.
	if !slices.ContainsFunc(p.state.Members, func(m *plan.Member) bool { return m.Node.Labels[v1alpha1.LayoutLabel] == layout && m.Revised }) {
		return nil
	}
	p.state.Policy, err = d.KeepPolicy(ctx, p.state.Policy, declare)
	return err
}

func (p *pass) keepBudgets(ctx context.Context, d workload.Draft, minAvailable map[int32]int32) error {
	var errs []error
	wanted := map[string]bool{}
	for shard, count := range minAvailable {
		var budget policyv1.PodDisruptionBudget
		name := manifest.ShardName(p.cluster.Name, shard)
		wanted[name] = true
		errs = append(errs, d.Keep(ctx, name, &budget, func() error { manifest.Budget(&budget, p.cluster, shard, count); return nil }))
	}
	var budgets policyv1.PodDisruptionBudgetList
	errs = append(errs, p.List(ctx, p.Cache, &budgets))
	for i := range budgets.Items {
		if budget := &budgets.Items[i]; !wanted[budget.Name] {
			errs = append(errs, d.Discard(ctx, budget.Name, budget))
		}
	}
	return errors.Join(errs...)
}
