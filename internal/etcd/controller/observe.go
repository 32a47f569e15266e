package controller

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/internal/etcd/manifest"
	"stowage.dev/stowage/internal/etcd/plan"
	"stowage.dev/stowage/internal/workload"
)

// Observe reads in an order that matters: the budget before the pods, and the agents before the roster.
func (p *pass) Observe(ctx context.Context) (err error) {
	p.state = plan.State{Now: p.Now, Cluster: p.cluster, Waited: p.Pace.Waited(p.Now)}
	for ordinal := range plan.MaxMembers {
		name := manifest.MemberName(p.cluster.Name, ordinal)
		p.state.Members = append(p.state.Members, &plan.Member{Ordinal: ordinal, Name: name, RestsUntil: p.memory.restsUntil[ordinal]})
	}
	var budget policyv1.PodDisruptionBudget
	key := client.ObjectKeyFromObject(p.cluster)
	p.state.Policy, p.state.Changes, err = workload.ReadPolicy(ctx, p.Kinds, p.cluster)
	err = errors.Join(err, client.IgnoreNotFound(p.Owned.Get(ctx, key, &budget)), client.IgnoreNotFound(p.Owned.Get(ctx, key, &p.set)),
		p.observeMembers(ctx), p.observeRestore(ctx), p.observeBackups(ctx), p.readLogin(ctx))
	if err != nil {
		return err
	}
	if budget.Spec.MinAvailable != nil {
		p.state.MinAvailable = budget.Spec.MinAvailable.IntValue()
	}
	p.probe(ctx)
	return nil
}

func (p *pass) observeMembers(ctx context.Context) (err error) {
	var pods corev1.PodList
	if err := p.List(ctx, p.Owned, &pods); err != nil {
		return err
	}
	if p.claims, err = p.ListClaims(ctx, p.Labels); err != nil {
		return err
	}
	for _, m := range p.state.Members {
		if at := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Name == m.Name }); at >= 0 {
			// The pods of an earlier cluster of the same name may still be stopping.
			if pod := &pods.Items[at]; metav1.IsControlledBy(pod, &p.set) {
				m.Pod = pod
			}
		}
		name := manifest.ClaimName(p.cluster.Name, m.Ordinal)
		at := slices.IndexFunc(p.claims, func(claim *corev1.PersistentVolumeClaim) bool { return claim.Name == name })
		if at < 0 || !p.cluster.Spec.Storage.Persistent() {
			continue
		}
		m.Claim = p.claims[at]
		if err := p.CheckClaim(m.Claim); err != nil {
			return err
		}
	}
	return nil
}
