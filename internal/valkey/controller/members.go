package controller

import (
	"context"
	"errors"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/manifest"
	"stowage.dev/stowage/internal/valkey/plan"
	"stowage.dev/stowage/internal/workload"
)

// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups=apps,resources=statefulsets;deployments,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups="",resources=pods,verbs=patch

func (p *pass) keepMembers(ctx context.Context, state *plan.State) error {
	var errs []error
	for _, m := range state.Members {
		m.Files = p.filesDigest(m.Node)
		err := p.keepMember(ctx, m, state)
		if m.Refused = workload.ObstacleOf(err); m.Refused == nil {
			errs = append(errs, err)
		}
		errs = append(errs, p.markPod(ctx, m, state.Now))
	}
	return errors.Join(errs...)
}

func (p *pass) keepMember(ctx context.Context, m *plan.Member, state *plan.State) error {
	node, keeper := m.Node, p.keeper
	keeper.Owner = workload.Reference("ValkeyNode", node)
	keeper.Labels = manifest.MemberLabels(p.cluster.Name, node.Spec.Shard, node.Name, node.Labels[v1alpha1.LayoutLabel])
	var config corev1.ConfigMap
	err := keeper.Keep(ctx, node.Name, &config, func() error {
		config.Data = map[string]string{contract.ConfigFile: string(manifest.ConfigFile(node.Spec.Server.Config))}
		return nil
	})
	if err != nil {
		return err
	}
	platform := p.SiteOf(ctx, p.cluster.Namespace)
	var template *corev1.PodTemplateSpec
	if len(manifest.Volumes(&node.Spec.Server)) > 0 {
		var set appsv1.StatefulSet
		err = keeper.Keep(ctx, node.Name, &set, func() error { return manifest.StatefulSet(&set, p.cluster, node, platform) })
		template, m.Revised = &set.Spec.Template, err == nil && set.Status.ObservedGeneration == set.Generation
	} else {
		var deployment appsv1.Deployment
		err = keeper.Keep(ctx, node.Name, &deployment, func() error { return manifest.Deployment(&deployment, p.cluster, node, platform) })
		template, m.Revised = &deployment.Spec.Template, err == nil
	}
	claims := map[string]string{}
	for _, volume := range manifest.Volumes(&node.Spec.Server) {
		name := manifest.ClaimName(volume.Name, node.Name)
		if claims[volume.Name] = name; err == nil && m.Pod != nil && state.Claims[name] == nil {
			err = p.LabelClaim(ctx, client.ObjectKey{Namespace: node.Namespace, Name: name}, keeper.Labels)
		}
	}
	if err != nil || m.Pod != nil || !p.memory.Stuck(state.Now) {
		return err
	}
	return p.TryPod(ctx, client.ObjectKey{Namespace: node.Namespace, Name: contract.Host(node.Name)}, template, claims)
}

// markPod tells the engine which pods are primaries, and has a kubelet mount changed files or probe now, and not at
// its next turn.
func (p *pass) markPod(ctx context.Context, m *plan.Member, now time.Time) error {
	if m.Agent == nil || m.Pod.DeletionTimestamp != nil {
		return nil
	}
	marks := map[string]string{}
	if m.Server != nil && (m.Serves() || m.Pod.Annotations[v1alpha1.RestartLastAnnotation] != "") {
		marks[v1alpha1.RestartLastAnnotation] = strconv.FormatBool(m.Serves())
	}
	eager := m.Agent.Problem == "" && p.memory.Quiet(now) <= time.Minute
	if m.Agent.Started && m.Agent.Applied != m.Files {
		marks[v1alpha1.FilesAnnotation] = workload.Nudge(m.Files, eager, now)
	} else if m.Agent.Ready && !workload.IsReady(m.Pod) {
		marks[v1alpha1.FilesAnnotation] = workload.Nudge("ready", eager, now)
	}
	return p.Annotate(ctx, m.Pod, marks)
}
