package controller

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/internal/etcd/manifest"
	"stowage.dev/stowage/internal/etcd/plan"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/workload"
)

// +kubebuilder:rbac:groups="",resources=pods;persistentvolumeclaims,verbs=list;watch

// observe reads Stowage's own kinds from one reader, and the cluster's other objects from another. The order matters:
// the budget before the pods, and the agents before the roster.
func (p *pass) observe(ctx context.Context, kinds, owned client.Reader) (state plan.State, err error) {
	state = plan.State{Now: p.Now(), Cluster: p.cluster}
	state.Waited = p.memory.Waited(state.Now)
	for ordinal := range plan.MaxMembers {
		name := manifest.MemberName(p.cluster.Name, ordinal)
		state.Members = append(state.Members, &plan.Member{Ordinal: ordinal, Name: name, RestsUntil: p.memory.restsUntil[ordinal]})
	}
	var budget policyv1.PodDisruptionBudget
	p.set = appsv1.StatefulSet{}
	key := client.ObjectKeyFromObject(p.cluster)
	state.Policy, state.Changes, err = workload.ReadPolicy(ctx, kinds, p.cluster)
	err = errors.Join(err, client.IgnoreNotFound(owned.Get(ctx, key, &budget)), client.IgnoreNotFound(owned.Get(ctx, key, &p.set)),
		p.observeMembers(ctx, owned, &state), p.observeRestore(ctx, owned, &state), p.readLogin(ctx, &state))
	if err != nil {
		return state, err
	}
	if budget.Spec.MinAvailable != nil {
		state.MinAvailable = budget.Spec.MinAvailable.IntValue()
	}
	p.probe(ctx, &state)
	return state, nil
}

func (p *pass) observeMembers(ctx context.Context, reader client.Reader, state *plan.State) error {
	var (
		pods   corev1.PodList
		claims corev1.PersistentVolumeClaimList
	)
	here, labelled := client.InNamespace(p.cluster.Namespace), client.MatchingLabels(p.keeper.Labels)
	if err := errors.Join(reader.List(ctx, &pods, here, labelled), reader.List(ctx, &claims, here, labelled)); err != nil {
		return err
	}
	for _, m := range state.Members {
		if at := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Name == m.Name }); at >= 0 {
			// The pods of an earlier cluster of the same name may still be stopping.
			if pod := &pods.Items[at]; metav1.IsControlledBy(pod, &p.set) {
				m.Pod = pod
			}
		}
		name := manifest.ClaimName(p.cluster.Name, m.Ordinal)
		at := slices.IndexFunc(claims.Items, func(claim corev1.PersistentVolumeClaim) bool { return claim.Name == name })
		if at < 0 || !p.cluster.Spec.Storage.Persistent() {
			continue
		}
		if m.Claim = &claims.Items[at]; slices.ContainsFunc(m.Claim.OwnerReferences, p.keeper.IsPredecessor) {
			return workload.Obstacle{Report: report.Progressing("Waiting for claim %s of an earlier cluster to be deleted.", name)}
		}
	}
	return nil
}
