package controller

import (
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/manifest"
	"stowage.dev/stowage/internal/valkey/plan"
	"stowage.dev/stowage/internal/workload"
)

// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups=apps,resources=statefulsets;deployments,verbs=get;list;watch;create;update

// adoptNodes takes back those that an orphaning delete has left.
func (p *pass) adoptNodes(_ context.Context, d workload.Draft) error {
	var errs []error
	for _, m := range p.state.Members {
		if !metav1.IsControlledBy(m.Node, p.cluster) {
			errs = append(errs, d.Update(m.Node, func() { m.Node.OwnerReferences = append(m.Node.OwnerReferences, p.Owner) }))
		}
	}
	return errors.Join(errs...)
}

// keepMember lets an obstacle hold up only its own member.
func (p *pass) keepMember(ctx context.Context, d workload.Draft, m *plan.Member) error {
	m.Files, m.Revised, m.Refused = p.filesDigest(m.Node), false, nil
	err := workload.Block(&m.Refused, p.keepObjectsOf(ctx, d, m))
	return errors.Join(err, p.markPod(d, m))
}

func (p *pass) keepObjectsOf(ctx context.Context, d workload.Draft, m *plan.Member) error {
	node := m.Node
	d.Owner = workload.Reference("ValkeyNode", node)
	d.Labels = manifest.MemberLabels(p.cluster.Name, node.Spec.Shard, node.Name, node.Labels[v1alpha1.LayoutLabel])
	var config corev1.ConfigMap
	err := d.Keep(ctx, node.Name, &config, func() error {
		config.Data = map[string]string{contract.ConfigFile: string(manifest.ConfigFile(node.Spec.Server.Config))}
		return nil
	})
	if err != nil {
		return err
	}
	platform := p.Platform(ctx)
	var template *corev1.PodTemplateSpec
	if len(manifest.Volumes(&node.Spec.Server)) > 0 {
		var set appsv1.StatefulSet
		err = d.Keep(ctx, node.Name, &set, func() error { return manifest.StatefulSet(&set, p.cluster, node, platform) })
		template, m.Revised = &set.Spec.Template, err == nil && set.Status.ObservedGeneration == set.Generation
	} else {
		var deployment appsv1.Deployment
		err = d.Keep(ctx, node.Name, &deployment, func() error { return manifest.Deployment(&deployment, p.cluster, node, platform) })
		template, m.Revised = &deployment.Spec.Template, err == nil
	}
	claims := map[string]string{}
	for _, volume := range manifest.Volumes(&node.Spec.Server) {
		name := manifest.ClaimName(volume.Name, node.Name)
		if claims[volume.Name] = name; err == nil && m.Pod != nil && p.state.Claims[name] == nil {
			err = d.LabelClaim(ctx, name)
		}
	}
	if err != nil || m.Pod != nil || !p.Pace.Stuck(p.Now) {
		return err
	}
	return d.TryPod(contract.Host(node.Name), template, claims)
}

// markPod tells the engine which pods are primaries, and has a kubelet mount changed files or probe now, and not at
// its next turn.
func (p *pass) markPod(d workload.Draft, m *plan.Member) error {
	if m.Agent == nil || m.Pod.DeletionTimestamp != nil {
		return nil
	}
	return d.MarkPod(m.Pod, func(pod *metav1.ObjectMeta) {
		if m.Server != nil {
			workload.MarkRestartLast(pod, m.Serves())
		}
		eager := m.Agent.Problem == "" && p.Pace.Unchanged(p.Now) <= time.Minute
		if m.Agent.Started && m.Agent.Applied != m.Files {
			workload.Nudge(pod, m.Files, eager, p.Now)
		} else if m.Agent.Ready && !workload.IsReady(m.Pod) {
			workload.Nudge(pod, "ready", eager, p.Now)
		}
	})
}
