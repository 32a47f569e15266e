package controller

import (
	"cmp"
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	etcd "stowage.dev/stowage/internal/etcd/manifest"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/vault/config"
	"stowage.dev/stowage/internal/vault/manifest"
	"stowage.dev/stowage/internal/vault/plan"
	"stowage.dev/stowage/internal/workload"
)

// +kubebuilder:rbac:groups=stowage.dev,resources=etcdclusters,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups="",resources=services,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=get;list;watch;create;update

// keepCurrent writes only from a spec that is the latest. The cache may even have a VaultService that is gone.
func (p *pass) keepCurrent(ctx context.Context) (state plan.State, err error) {
	keep := func() {
		state = plan.State{Now: p.Now(), Vault: p.vault, Waited: p.pace.Waited(p.Now())}
		err = p.keepObjects(ctx, &state)
	}
	if p.Rehearse(&p.keeper, keep) {
		if err = p.checkCurrent(ctx); err == nil {
			keep()
		}
	}
	return state, err
}

// keepObjects writes all that follows from the spec alone. An obstacle keeps the nodes as they are, and etcd's disks
// still grow, certificates are still renewed and nodes still unsealed.
func (p *pass) keepObjects(ctx context.Context, state *plan.State) error {
	return workload.KeepAll(ctx, state, &state.Blocked, p.keepRecord, p.checkSpec, p.keepNetwork, p.keepEtcd, p.keepServices, p.keepShared, p.keepSet)
}

// keepRecord takes the active node's version from the status, as the nodes are asked later.
func (p *pass) keepRecord(ctx context.Context, _ *plan.State) error {
	status := &p.vault.Status
	return p.KeepRecord(ctx, workload.Recorded{
		Product: manifest.Product, Owner: p.vault, DefaultImage: &status.DefaultImage, DataVersion: &status.DataVersion,
		HasRun: status.Summary != v1alpha1.VaultSummary{}, Claims: etcd.Labels(manifest.EtcdName(p.vault.Name)), Writers: []string{status.Version},
	})
}

func (p *pass) keepNetwork(ctx context.Context, _ *plan.State) error {
	return p.KeepNetworkPolicy(ctx, p.keeper, p.vault.Spec.NetworkPolicy, manifest.Ports)
}

func (p *pass) checkSpec(ctx context.Context, _ *plan.State) error {
	if err := config.Check(config.Clean(p.vault.Spec.Config)); err != nil {
		return workload.Obstacle{Report: report.Stall(v1alpha1.ReasonInvalidSetting, "No node is changed, because of spec.config, %s.", report.Quote(err))}
	}
	template, err := manifest.PodTemplate(p.vault, workload.Platform{})
	if err != nil {
		return workload.Obstacle{Report: report.Stall(v1alpha1.ReasonInvalidSpec, "No node is changed, because of %s. Correct that field.", report.Quote(err))}
	}
	return p.checkImage(ctx, template.Spec.Containers[0].Image)
}

// checkImage leaves an image that the nodes already have to be judged by what they say.
func (p *pass) checkImage(ctx context.Context, image string) error {
	stall := manifest.Product.DowngradeByTag(p.vault, p.vault.Status.DataVersion, image)
	if stall == nil {
		return nil
	}
	var set appsv1.StatefulSet
	if exists, err := p.keeper.Read(ctx, p.vault.Name, &set); err != nil || (exists && set.Spec.Template.Spec.Containers[0].Image == image) {
		return err
	}
	return workload.Obstacle{Report: stall}
}

func (p *pass) keepEtcd(ctx context.Context, state *plan.State) error {
	var etcd v1alpha1.EtcdCluster
	keeper := p.keeper
	keeper.Cache = p.Client
	err := keeper.Keep(ctx, manifest.EtcdName(p.vault.Name), &etcd, func() error {
		p.vault.Spec.Etcd.DeepCopyInto(&etcd.Spec)
		return nil
	})
	if err == nil {
		state.Etcd = &etcd
	}
	return err
}

func (p *pass) keepServices(ctx context.Context, _ *plan.State) error {
	var (
		all, active, headless corev1.Service
		budget                policyv1.PodDisruptionBudget
	)
	name := p.vault.Name
	return cmp.Or(
		p.keeper.Keep(ctx, name, &all, func() error { manifest.Service(&all, name); return nil }),
		p.keeper.Keep(ctx, manifest.ActiveName(name), &active, func() error { manifest.ActiveService(&active, name); return nil }),
		p.keeper.Keep(ctx, manifest.NodesName(name), &headless, func() error { manifest.HeadlessService(&headless, name); return nil }),
		p.keeper.Keep(ctx, name, &budget, func() error { manifest.Budget(&budget, p.vault); return nil }),
	)
}

func (p *pass) keepSet(ctx context.Context, state *plan.State) error {
	state.Replicas = p.vault.Spec.Nodes
	var (
		set appsv1.StatefulSet
		err error
	)
	if state.Blocked != nil {
		_, err = p.keeper.Read(ctx, p.vault.Name, &set)
	} else {
		platform := p.SiteOf(ctx, p.vault.Namespace)
		err = p.keeper.Keep(ctx, p.vault.Name, &set, func() error { return manifest.StatefulSet(&set, p.vault, platform) })
	}
	if err != nil || !metav1.IsControlledBy(&set, p.vault) {
		return err
	}
	p.set, state.Replicas = set, *set.Spec.Replicas
	if set.Status.ObservedGeneration == set.Generation {
		state.Revision = set.Spec.Template.Annotations[v1alpha1.RevisionAnnotation]
	}
	return nil
}
