package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/manifest"
	"stowage.dev/stowage/internal/etcd/plan"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/workload"
)

// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups=stowage.dev,resources=volumepolicies,verbs=get;list;watch;create;update

func (p *pass) keepRecord(_ context.Context, d workload.Draft) error {
	status := &p.cluster.Status
	return d.KeepRecord(workload.Recorded{
		Product: manifest.Product, Owner: p.cluster, DefaultImage: &status.DefaultImage, DataVersion: &status.Version,
		HasRun: status.Summary != v1alpha1.EtcdSummary{}, Claims: p.claims,
	})
}

func (p *pass) keepNetwork(ctx context.Context, d workload.Draft) error {
	return d.KeepNetworkPolicy(ctx, p.cluster.Spec.NetworkPolicy, manifest.Ports(p.cluster.Name))
}

func (p *pass) keepServices(ctx context.Context, d workload.Draft) error {
	name := p.cluster.Name
	return cmp.Or(d.KeepService(ctx, name, manifest.Service), d.KeepService(ctx, manifest.MembersName(name), manifest.HeadlessService))
}

// keepSet raises the replicas even when a new template is refused. It starts no cluster that something is in the way of.
func (p *pass) keepSet(ctx context.Context, d workload.Draft) error {
	var set appsv1.StatefulSet
	var refusal error
	err := d.Keep(ctx, p.cluster.Name, &set, func() error {
		if set.UID == "" && p.state.Blocked != nil {
			return workload.Obstacle{Report: p.state.Blocked}
		}
		refusal = manifest.StatefulSet(&set, p.cluster, p.state.LeastReplicas(), p.Platform(ctx))
		if set.UID == "" {
			return refusal
		}
		return nil
	})
	if d.Pending() {
		return nil
	}
	if err == nil && set.Generation >= p.set.Generation {
		p.set = set
	}
	if !metav1.IsControlledBy(&p.set, p.cluster) {
		return err
	}
	p.state.Replicas, p.state.Revision = int(*p.set.Spec.Replicas), workload.SeenRevision(&p.set)
	if err := cmp.Or(err, refusal); err != nil {
		return err
	}
	return p.explainMissingPod(d)
}

func (p *pass) explainMissingPod(d workload.Draft) error {
	at := slices.IndexFunc(p.state.Members, func(m *plan.Member) bool { return m.Pod == nil && m.Ordinal < p.state.Replicas })
	if at < 0 || !p.Pace.Stuck(p.Now) {
		return nil
	}
	claims := map[string]string{}
	if p.cluster.Spec.Storage.Persistent() {
		claims[manifest.DataVolume] = manifest.ClaimName(p.cluster.Name, at)
	}
	return d.TryPod(p.state.Members[at].Name, &p.set.Spec.Template, claims)
}

func (p *pass) keepClaims(ctx context.Context, d workload.Draft) error {
	var errs []error
	for _, m := range p.state.Members {
		if m.Claim != nil && m.Claim.DeletionTimestamp == nil {
			errs = append(errs, d.KeepClaim(m.Claim, p.cluster.Spec.Storage))
		} else if m.Claim == nil && m.Pod != nil && p.cluster.Spec.Storage.Persistent() {
			errs = append(errs, d.LabelClaim(ctx, manifest.ClaimName(p.cluster.Name, m.Ordinal)))
		}
	}
	return errors.Join(errs...)
}

// markPods tells the engine which pod leads, and has a kubelet mount changed files or probe now, and not at its next turn.
// A pod that is silent may have certificates that no longer let the operator in.
func (p *pass) markPods(_ context.Context, d workload.Draft) error {
	var errs []error
	for _, m := range p.state.Members {
		if workload.ServerRunning(m.Pod) == nil || m.Pod.DeletionTimestamp != nil {
			continue
		}
		errs = append(errs, d.MarkPod(m.Pod, func(pod *metav1.ObjectMeta) {
			if p.state.Leader != nil {
				workload.MarkRestartLast(pod, m == p.state.Leader)
			}
			eager := p.state.Waited < time.Minute
			if (m.Agent != nil && m.Agent.Files != p.state.Files) || (m.Agent == nil && p.state.Waited > 5*time.Second) {
				workload.Nudge(pod, p.state.Files, eager, p.Now)
			} else if m.Server != nil && m.Server.Leader != 0 && !m.Server.Learner && !m.Agent.Restarting && !workload.IsReady(m.Pod) {
				workload.Nudge(pod, "ready", eager && !report.Of(p.cluster.Status.Conditions).Stalled, p.Now)
			}
		}))
	}
	return errors.Join(errs...)
}

func (p *pass) keepBudget(ctx context.Context, d workload.Draft) error {
	minAvailable := plan.Decide(p.state).MinAvailable
	var budget policyv1.PodDisruptionBudget
	return d.Keep(ctx, p.cluster.Name, &budget, func() error { manifest.Budget(&budget, p.cluster.Name, minAvailable); return nil })
}

func (p *pass) keepPolicy(ctx context.Context, d workload.Draft) (err error) {
	volumes := p.state.Volumes()
	// A policy that targets nothing would call that a stall.
	if len(volumes) == 0 || p.state.Replicas == 0 || p.noBudget != nil {
		return nil
	}
	claims := map[string]*corev1.PersistentVolumeClaim{}
	for _, m := range p.state.Members {
		if m.Claim != nil && len(p.state.Changes) == 0 {
			claims[m.Claim.Name] = m.Claim
		}
	}
	p.state.Policy, err = d.KeepPolicy(ctx, p.state.Policy, func(spec *v1alpha1.VolumePolicySpec) {
		workload.DropSpentRollbacks(spec, claims)
		workload.DeclareVolumes(spec, p.Labels, volumes, p.cluster.Spec.PodOptions)
	})
	return err
}
