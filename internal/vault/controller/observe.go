package controller

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/vault/contract"
	"stowage.dev/stowage/internal/vault/manifest"
	"stowage.dev/stowage/internal/vault/plan"
	"stowage.dev/stowage/internal/workload"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=list;watch;patch

const (
	maxNodes     = 9
	probeTimeout = 4 * time.Second
)

// observe reads the keys last, so that those which an agent has just forgotten are seen in the Secret.
func (p *pass) observe(ctx context.Context, state *plan.State, reader client.Reader) error {
	var pods corev1.PodList
	if err := reader.List(ctx, &pods, client.InNamespace(p.vault.Namespace), client.MatchingLabels(p.keeper.Labels)); err != nil {
		return err
	}
	for ordinal := range maxNodes {
		node := &plan.Node{Name: manifest.NodeName(p.vault.Name, ordinal)}
		if at := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Name == node.Name && metav1.IsControlledBy(&pod, &p.set) }); at >= 0 {
			node.Pod = &pods.Items[at]
		}
		if node.Pod != nil || ordinal < int(p.vault.Spec.Nodes) {
			state.Nodes = append(state.Nodes, node)
		}
	}
	p.probe(ctx, state.Nodes)
	p.probeAudit(ctx, state.Nodes)
	if err := p.explainAbsence(ctx, state); err != nil || p.vault.Spec.Unseal == nil {
		return err
	}
	p.keys = corev1.Secret{}
	err := p.Live.Get(ctx, client.ObjectKey{Namespace: p.vault.Namespace, Name: manifest.KeysName(p.vault)}, &p.keys)
	keys := manifest.KeysOf(&p.keys)
	state.Keys = plan.Keys{Some: !keys.Empty(), Unseal: len(keys.Unseal)}
	return client.IgnoreNotFound(err)
}

// probeAudit asks the pods that differ from the active node's whether they could write its audit files.
func (p *pass) probeAudit(ctx context.Context, nodes []*plan.Node) {
	active := pick.First(nodes, (*plan.Node).Active)
	if active == nil || len(active.Agent.AuditFiles) == 0 {
		return
	}
	p.probe(ctx, pick.Where(nodes, func(n *plan.Node) bool {
		return n.Agent != nil && n.Pod.Annotations[v1alpha1.RevisionAnnotation] != active.Pod.Annotations[v1alpha1.RevisionAnnotation]
	}), active.Agent.AuditFiles...)
}

func (p *pass) probe(ctx context.Context, nodes []*plan.Node, auditFiles ...string) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var probes sync.WaitGroup
	for _, n := range nodes {
		if p.agents != nil && n.Pod != nil && n.Pod.Status.PodIP != "" {
			probes.Go(func() { n.Agent, n.Silence = p.agent(n).State(ctx, auditFiles...) })
		}
	}
	probes.Wait()
}

func (p *pass) agent(n *plan.Node) contract.Agent {
	return contract.Agent{IP: n.Pod.Status.PodIP, Pod: string(n.Pod.UID), TLS: p.agents}
}

func (p *pass) explainAbsence(ctx context.Context, state *plan.State) error {
	at := slices.IndexFunc(state.Nodes, func(n *plan.Node) bool { return n.Pod == nil })
	if at < 0 || p.set.UID == "" || !p.pace.Stuck(state.Now) {
		return nil
	}
	err := p.TryPod(ctx, client.ObjectKey{Namespace: p.vault.Namespace, Name: state.Nodes[at].Name}, &p.set.Spec.Template, nil)
	state.Refused = workload.ObstacleOf(err)
	if state.Refused != nil {
		return nil
	}
	return err
}

// markPods points the Service at the active node, notes which etcd each node has read from, and has a kubelet mount
// changed files now, and not a minute later.
func (p *pass) markPods(ctx context.Context, state plan.State) error {
	var errs []error
	for _, n := range state.Nodes {
		if n.Pod == nil {
			continue
		}
		pod := n.Pod.DeepCopy()
		// A node that is silent keeps the label until another takes over.
		if n.Active() {
			metav1.SetMetaDataLabel(&pod.ObjectMeta, v1alpha1.ActiveLabel, "true")
		} else if slices.ContainsFunc(state.Nodes, (*plan.Node).Active) {
			delete(pod.Labels, v1alpha1.ActiveLabel)
		}
		if n.Agent != nil && state.Store() != "" && pod.Annotations[v1alpha1.StoreAnnotation] == "" {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.StoreAnnotation, state.Store())
		}
		if n.Agent != nil && n.Agent.Applied != state.Files {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.FilesAnnotation, workload.Nudge(state.Files, p.pace.Quiet(state.Now) < time.Minute, state.Now))
		}
		if !maps.Equal(pod.Labels, n.Pod.Labels) || !maps.Equal(pod.Annotations, n.Pod.Annotations) {
			// The UID keeps this from a later pod of the same name.
			before := n.Pod.DeepCopy()
			before.UID = ""
			if err := p.Client.Patch(ctx, pod, client.MergeFrom(before)); !apierrors.IsInvalid(err) && !apierrors.IsConflict(err) {
				errs = append(errs, client.IgnoreNotFound(err))
			}
		}
	}
	return errors.Join(errs...)
}

// checkCurrent makes sure that the spec is the latest.
func (p *pass) checkCurrent(ctx context.Context) error {
	var live v1alpha1.VaultService
	err := p.ReadAgain(ctx, p.vault, &live)
	if err == nil && live.Generation != p.vault.Generation {
		return apierrors.NewConflict(v1alpha1.GroupVersion.WithResource("vaultservices").GroupResource(), p.vault.Name, errors.New("it has changed"))
	}
	return err
}
