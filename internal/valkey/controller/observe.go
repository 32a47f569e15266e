package controller

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/plan"
	"stowage.dev/stowage/internal/workload"
)

// +kubebuilder:rbac:groups=stowage.dev,resources=valkeynodes,verbs=list;watch

func (p *pass) Observe(ctx context.Context) (err error) {
	p.state = plan.State{Now: p.Now, Cluster: p.cluster, Asked: p.memory.asked, Syncs: p.memory.syncs, Claims: map[string]*corev1.PersistentVolumeClaim{}}
	var (
		nodes v1alpha1.ValkeyNodeList
		pods  corev1.PodList
	)
	if err := errors.Join(p.List(ctx, p.Kinds, &nodes), p.List(ctx, p.Owned, &pods), p.readLogin(ctx)); err != nil {
		return err
	}
	if p.claims, err = p.ListClaims(ctx, p.Labels); err != nil {
		return err
	}
	if p.state.Policy, p.state.Changes, err = workload.ReadPolicy(ctx, p.Kinds, p.cluster); err != nil {
		return err
	}
	for _, claim := range p.claims {
		if err := p.CheckClaim(claim); err != nil {
			return err
		}
		p.state.Claims[claim.Name] = claim
	}
	slices.SortFunc(nodes.Items, func(a, b v1alpha1.ValkeyNode) int { return strings.Compare(a.Name, b.Name) })
	for i := range nodes.Items {
		node := &nodes.Items[i]
		// Another's server is not even asked.
		if err := p.Adopt(&v1alpha1.ValkeyNode{ObjectMeta: *node.ObjectMeta.DeepCopy()}, true); err != nil {
			return err
		}
		if node.DeletionTimestamp == nil {
			p.state.Members = append(p.state.Members, &plan.Member{Name: node.Name, Node: node})
		}
	}
	matchPods(&p.state, pods.Items)
	p.probe(ctx)
	return nil
}

// matchPods gives each member its pod. A Deployment may have others that are on their way out.
func matchPods(state *plan.State, pods []corev1.Pod) {
	leaving := func(pod *corev1.Pod) int {
		if pod.DeletionTimestamp != nil || workload.HasEnded(pod) {
			return 1
		}
		return 0
	}
	slices.SortFunc(pods, func(a, b corev1.Pod) int {
		if order := leaving(&a) - leaving(&b); order != 0 {
			return order
		}
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	for i := range pods {
		pod := &pods[i]
		name := pod.Labels[v1alpha1.MemberLabel]
		at := slices.IndexFunc(state.Members, func(m *plan.Member) bool {
			// The pod of an earlier node of the same name may still be stopping. One from a backup has this node's claims, and stays.
			restored := pod.Name == contract.Host(name) && pod.DeletionTimestamp == nil && !m.Node.Spec.StartEmpty
			return m.Name == name && m.Pod == nil && (restored || pod.Annotations[v1alpha1.OwnerAnnotation] == string(m.Node.UID))
		})
		if at >= 0 {
			state.Members[at].Pod = pod
		} else {
			state.Departing = append(state.Departing, &plan.Member{Name: name, Pod: pod})
		}
	}
}
