package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/vault/config"
	"stowage.dev/stowage/internal/vault/manifest"
	"stowage.dev/stowage/internal/vault/plan"
	"stowage.dev/stowage/internal/workload"
)

// +kubebuilder:rbac:groups=stowage.dev,resources=etcdclusters,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=get;list;watch;create;update

// keepRecord takes the active node's version from the status.
func (p *pass) keepRecord(_ context.Context, d workload.Draft) error {
	status := &p.vault.Status
	return d.KeepRecord(workload.Recorded{
		Product: manifest.Product, Owner: p.vault, DefaultImage: &status.DefaultImage, DataVersion: &status.DataVersion,
		HasRun: status.Summary != v1alpha1.VaultSummary{}, Claims: p.claims, Writers: []string{status.Version},
	})
}

func (p *pass) keepNetwork(ctx context.Context, d workload.Draft) error {
	return d.KeepNetworkPolicy(ctx, p.vault.Spec.NetworkPolicy, manifest.Ports)
}

func (p *pass) checkSpec(ctx context.Context, _ workload.Draft) error {
	if err := config.Check(config.Clean(p.vault.Spec.Config)); err != nil {
		return workload.Stall(v1alpha1.ReasonInvalidSetting, "No node is changed, because of spec.config, %s.", report.Quote(err))
	}
	template, err := manifest.PodTemplate(p.vault, workload.Platform{})
	if err != nil {
		return workload.Stall(v1alpha1.ReasonInvalidSpec, "No node is changed, because of %s. Correct that field.", report.Quote(err))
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
	if exists, err := p.Read(ctx, p.vault.Name, &set); err != nil || (exists && set.Spec.Template.Spec.Containers[0].Image == image) {
		return err
	}
	return workload.Obstacle{Report: stall}
}

func (p *pass) keepEtcd(ctx context.Context, d workload.Draft) error {
	var etcd v1alpha1.EtcdCluster
	d.Cache = p.Kinds
	err := d.Keep(ctx, manifest.EtcdName(p.vault.Name), &etcd, func() error {
		p.vault.Spec.Etcd.DeepCopyInto(&etcd.Spec)
		return nil
	})
	if err == nil && !d.Pending() {
		p.state.Etcd = &etcd
	}
	return err
}

func (p *pass) keepServices(ctx context.Context, d workload.Draft) error {
	var budget policyv1.PodDisruptionBudget
	name := p.vault.Name
	return cmp.Or(
		d.KeepService(ctx, name, manifest.Service),
		d.KeepService(ctx, manifest.ActiveName(name), manifest.ActiveService),
		d.KeepService(ctx, manifest.NodesName(name), manifest.HeadlessService),
		d.Keep(ctx, name, &budget, func() error { manifest.Budget(&budget, p.vault); return nil }),
	)
}

func (p *pass) keepSet(ctx context.Context, d workload.Draft) error {
	p.state.Replicas = p.vault.Spec.Nodes
	var (
		set appsv1.StatefulSet
		err error
	)
	if p.state.Blocked != nil {
		_, err = p.Read(ctx, p.vault.Name, &set)
	} else {
		platform := p.Platform(ctx)
		err = d.Keep(ctx, p.vault.Name, &set, func() error { return manifest.StatefulSet(&set, p.vault, platform) })
	}
	if err != nil || d.Pending() || !metav1.IsControlledBy(&set, p.vault) {
		return err
	}
	// The cache may be behind what was observed.
	if set.Generation >= p.set.Generation {
		p.set = set
	}
	p.state.Replicas, p.state.Revision = *p.set.Spec.Replicas, workload.SeenRevision(&p.set)
	return nil
}

func (p *pass) explainMissingPod(_ context.Context, d workload.Draft) error {
	at := slices.IndexFunc(p.state.Nodes, func(n *plan.Node) bool { return n.Pod == nil })
	if at < 0 || p.set.UID == "" || !p.Pace.Stuck(p.Now) {
		return nil
	}
	return workload.Block(&p.state.Refused, d.TryPod(p.state.Nodes[at].Name, &p.set.Spec.Template, nil))
}

// markPods points the Service at the active node, notes which etcd each node has read from, and has a kubelet mount
// changed files now, and not a minute later.
func (p *pass) markPods(_ context.Context, d workload.Draft) error {
	var errs []error
	for _, n := range p.state.Nodes {
		if n.Pod == nil {
			continue
		}
		errs = append(errs, d.MarkPod(n.Pod, func(pod *metav1.ObjectMeta) {
			// A node that is silent keeps the label until another takes over.
			if n.Active() {
				metav1.SetMetaDataLabel(pod, v1alpha1.ActiveLabel, "true")
			} else if slices.ContainsFunc(p.state.Nodes, (*plan.Node).Active) {
				delete(pod.Labels, v1alpha1.ActiveLabel)
			}
			if n.Agent != nil && p.state.Store() != "" && pod.Annotations[v1alpha1.StoreAnnotation] == "" {
				metav1.SetMetaDataAnnotation(pod, v1alpha1.StoreAnnotation, p.state.Store())
			}
			if n.Agent != nil && n.Agent.Applied != p.state.Files {
				workload.Nudge(pod, p.state.Files, p.Pace.Unchanged(p.Now) < time.Minute, p.Now)
			}
		}))
	}
	return errors.Join(errs...)
}
