package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/manifest"
	"stowage.dev/stowage/internal/etcd/plan"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/workload"
)

// +kubebuilder:rbac:groups="",resources=services,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups="",resources=pods,verbs=patch
// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups=stowage.dev,resources=volumepolicies,verbs=get;list;watch;create;update

// keepObjects writes all that needs no decision.
func (p *pass) keepObjects(ctx context.Context, state *plan.State) error {
	return workload.KeepAll(ctx, state, &state.Blocked, p.keepRecord, p.keepNetwork, p.keepServices, p.keepSecrets, p.keepSet, p.keepClaims, p.markPods, p.keepBackup)
}

func (p *pass) keepRecord(ctx context.Context, _ *plan.State) error {
	status := &p.cluster.Status
	return p.KeepRecord(ctx, workload.Recorded{
		Product: manifest.Product, Owner: p.cluster, DefaultImage: &status.DefaultImage, DataVersion: &status.Version,
		HasRun: status.Summary != v1alpha1.EtcdSummary{}, Claims: p.keeper.Labels,
	})
}

func (p *pass) keepNetwork(ctx context.Context, _ *plan.State) error {
	return p.KeepNetworkPolicy(ctx, p.keeper, p.cluster.Spec.NetworkPolicy, manifest.Ports(p.cluster.Name))
}

func (p *pass) keepServices(ctx context.Context, _ *plan.State) error {
	var service, headless corev1.Service
	name := p.cluster.Name
	return cmp.Or(
		p.keeper.Keep(ctx, name, &service, func() error { manifest.Service(&service, name); return nil }),
		p.keeper.Keep(ctx, manifest.MembersName(name), &headless, func() error { manifest.HeadlessService(&headless, name); return nil }),
	)
}

// keepSet raises the replicas even when a new template is refused. It starts no cluster that something is in the way of.
func (p *pass) keepSet(ctx context.Context, state *plan.State) error {
	var set appsv1.StatefulSet
	var refusal error
	err := p.keeper.Keep(ctx, p.cluster.Name, &set, func() error {
		if set.UID == "" && state.Blocked != nil {
			return workload.Obstacle{Report: state.Blocked}
		}
		refusal = manifest.StatefulSet(&set, p.cluster, state.LeastReplicas(), p.SiteOf(ctx, p.cluster.Namespace))
		if set.UID == "" {
			return refusal
		}
		return nil
	})
	if err == nil && set.Generation >= p.set.Generation {
		p.set = set
	}
	if !metav1.IsControlledBy(&p.set, p.cluster) {
		return err
	}
	state.Replicas = int(*p.set.Spec.Replicas)
	if p.set.Status.ObservedGeneration == p.set.Generation {
		state.Revision = p.set.Spec.Template.Annotations[v1alpha1.RevisionAnnotation]
	}
	if err := cmp.Or(err, refusal); err != nil {
		return err
	}
	return p.explainMissingPod(ctx, state)
}

func (p *pass) explainMissingPod(ctx context.Context, state *plan.State) error {
	at := slices.IndexFunc(state.Members, func(m *plan.Member) bool { return m.Pod == nil && m.Ordinal < state.Replicas })
	if at < 0 || !p.memory.Stuck(state.Now) {
		return nil
	}
	claims := map[string]string{}
	if p.cluster.Spec.Storage.Persistent() {
		claims[manifest.DataVolume] = manifest.ClaimName(p.cluster.Name, at)
	}
	return p.TryPod(ctx, client.ObjectKey{Namespace: p.cluster.Namespace, Name: state.Members[at].Name}, &p.set.Spec.Template, claims)
}

func (p *pass) keepClaims(ctx context.Context, state *plan.State) error {
	var errs []error
	for _, m := range state.Members {
		if m.Claim != nil && m.Claim.DeletionTimestamp == nil {
			errs = append(errs, p.EditClaim(ctx, m.Claim, func() { workload.KeepClaim(m.Claim, p.cluster.Spec.Storage, p.keeper.Owner) }))
		} else if m.Claim == nil && m.Pod != nil && p.cluster.Spec.Storage.Persistent() {
			key := client.ObjectKey{Namespace: p.cluster.Namespace, Name: manifest.ClaimName(p.cluster.Name, m.Ordinal)}
			errs = append(errs, p.LabelClaim(ctx, key, p.keeper.Labels))
		}
	}
	return errors.Join(errs...)
}

// markPods tells the engine which pod leads, and has a kubelet mount changed files or probe now, and not at its next turn.
// A pod that is silent may have certificates that no longer let the operator in.
func (p *pass) markPods(ctx context.Context, state *plan.State) error {
	var errs []error
	for _, m := range state.Members {
		if workload.ServerRunning(m.Pod) == nil || m.Pod.DeletionTimestamp != nil {
			continue
		}
		marks := map[string]string{}
		if leads := m == state.Leader; leads || (state.Leader != nil && m.Pod.Annotations[v1alpha1.RestartLastAnnotation] != "") {
			marks[v1alpha1.RestartLastAnnotation] = strconv.FormatBool(leads)
		}
		eager := state.Waited < time.Minute && !report.Of(p.cluster.Status.Conditions).Stalled
		if (m.Agent != nil && m.Agent.Files != state.Files) || (m.Agent == nil && state.Waited > 5*time.Second) {
			marks[v1alpha1.FilesAnnotation] = workload.Nudge(state.Files, state.Waited < time.Minute, state.Now)
		} else if m.Server != nil && m.Server.Leader != 0 && !m.Server.Learner && !m.Agent.Restarting && !workload.IsReady(m.Pod) {
			marks[v1alpha1.FilesAnnotation] = workload.Nudge("ready", eager, state.Now)
		}
		errs = append(errs, p.Annotate(ctx, m.Pod, marks))
	}
	return errors.Join(errs...)
}

func (p *pass) keepBudget(ctx context.Context, minAvailable int) error {
	var budget policyv1.PodDisruptionBudget
	return p.keeper.Keep(ctx, p.cluster.Name, &budget, func() error { manifest.Budget(&budget, p.cluster.Name, minAvailable); return nil })
}

func (p *pass) keepPolicy(ctx context.Context, state *plan.State) error {
	volumes := state.Volumes()
	// A policy that targets nothing would call that a stall.
	if len(volumes) == 0 || state.Replicas == 0 {
		return nil
	}
	claims := map[string]*corev1.PersistentVolumeClaim{}
	for _, m := range state.Members {
		if m.Claim != nil && len(state.Changes) == 0 {
			claims[m.Claim.Name] = m.Claim
		}
	}
	var policy v1alpha1.VolumePolicy
	err := p.keeper.Keep(ctx, p.cluster.Name, &policy, func() error {
		workload.DropSpentRollbacks(&policy.Spec, claims)
		workload.DeclareVolumes(&policy.Spec, p.keeper.Labels, volumes, p.cluster.Spec.PodOptions)
		return nil
	})
	if err == nil {
		state.Policy = &policy
	}
	return err
}
