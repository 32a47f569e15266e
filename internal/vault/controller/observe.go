package controller

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	etcd "stowage.dev/stowage/internal/etcd/manifest"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/vault/contract"
	"stowage.dev/stowage/internal/vault/manifest"
	"stowage.dev/stowage/internal/vault/plan"
)

const (
	maxNodes     = 9
	probeTimeout = 4 * time.Second
)

// Observe reads the keys last, so that those which an agent has just forgotten are seen in the Secret.
func (p *pass) Observe(ctx context.Context) (err error) {
	p.state = plan.State{Now: p.Now, Vault: p.vault, Waited: p.Pace.Waited(p.Now)}
	if p.claims, err = p.ListClaims(ctx, etcd.Labels(manifest.EtcdName(p.vault.Name))); err != nil {
		return err
	}
	var pods corev1.PodList
	if err := errors.Join(client.IgnoreNotFound(p.Owned.Get(ctx, p.Key(p.vault.Name), &p.set)), p.List(ctx, p.Owned, &pods), p.readShared(ctx)); err != nil {
		return err
	}
	if p.Adopt(p.set.DeepCopy(), true) != nil {
		p.set = appsv1.StatefulSet{} // Another's pods are not even asked.
	}
	for ordinal := range maxNodes {
		node := &plan.Node{Name: manifest.NodeName(p.vault.Name, ordinal)}
		if at := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Name == node.Name && metav1.IsControlledBy(&pod, &p.set) }); at >= 0 {
			node.Pod = &pods.Items[at]
		}
		if node.Pod != nil || ordinal < int(p.vault.Spec.Nodes) {
			p.state.Nodes = append(p.state.Nodes, node)
		}
	}
	p.probe(ctx, p.state.Nodes)
	p.probeAudit(ctx, p.state.Nodes)
	if p.vault.Spec.Unseal == nil {
		return nil
	}
	err = p.Live.Get(ctx, p.Key(manifest.KeysName(p.vault)), &p.keys)
	keys := manifest.KeysOf(&p.keys)
	p.state.Keys = plan.Keys{Some: !keys.Empty(), Unseal: len(keys.Unseal)}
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
			probes.Go(func() { n.Agent, n.ProbeError = p.agent(n).State(ctx, auditFiles...) })
		}
	}
	probes.Wait()
}

func (p *pass) agent(n *plan.Node) contract.Agent {
	return contract.Agent{IP: n.Pod.Status.PodIP, Pod: string(n.Pod.UID), TLS: p.agents}
}
