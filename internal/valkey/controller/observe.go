package controller

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/plan"
	"stowage.dev/stowage/internal/workload"
)

// +kubebuilder:rbac:groups=stowage.dev,resources=valkeynodes,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=pods;persistentvolumeclaims,verbs=list;watch

// observe reads Stowage's own kinds from one reader, and the cluster's other objects from another.
func (p *pass) observe(ctx context.Context, kinds, owned client.Reader) (plan.State, error) {
	state := plan.State{Now: p.Now(), Cluster: p.cluster, Asked: p.memory.asked, Syncs: p.memory.syncs, Claims: map[string]*corev1.PersistentVolumeClaim{}}
	var (
		nodes  v1alpha1.ValkeyNodeList
		pods   corev1.PodList
		claims corev1.PersistentVolumeClaimList
	)
	here, labelled := client.InNamespace(p.cluster.Namespace), client.MatchingLabels(p.keeper.Labels)
	err := errors.Join(kinds.List(ctx, &nodes, here, labelled), owned.List(ctx, &pods, here, labelled), owned.List(ctx, &claims, here, labelled),
		p.observeVolumes(ctx, kinds, &state), p.readLogin(ctx))
	if err != nil {
		return state, err
	}
	for i := range claims.Items {
		claim := &claims.Items[i]
		if slices.ContainsFunc(claim.OwnerReferences, p.keeper.IsPredecessor) {
			return state, workload.Obstacle{Report: report.Progressing("Waiting for claim %s of an earlier cluster to be deleted.", claim.Name)}
		}
		state.Claims[claim.Name] = claim
	}
	slices.SortFunc(nodes.Items, func(a, b v1alpha1.ValkeyNode) int { return strings.Compare(a.Name, b.Name) })
	for i := range nodes.Items {
		node := &nodes.Items[i]
		if err := p.adopt(ctx, node); err != nil {
			return state, err
		}
		if node.DeletionTimestamp == nil {
			state.Members = append(state.Members, &plan.Member{Name: node.Name, Node: node})
		}
	}
	matchPods(&state, pods.Items)
	p.probe(ctx, state)
	return state, nil
}

func (p *pass) adopt(ctx context.Context, node *v1alpha1.ValkeyNode) error {
	if metav1.IsControlledBy(node, p.cluster) {
		return nil
	}
	if err := p.keeper.Claim(node, true); err != nil {
		return err
	}
	return p.Client.Update(ctx, node)
}

func (p *pass) observeVolumes(ctx context.Context, reader client.Reader, state *plan.State) (err error) {
	state.Policy, state.Changes, err = workload.ReadPolicy(ctx, reader, p.cluster)
	return err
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

// readCluster makes sure that the spec is the latest.
func (p *pass) readCluster(ctx context.Context) error {
	var live v1alpha1.ValkeyCluster
	if err := p.ReadAgain(ctx, p.cluster, &live); err != nil {
		return err
	}
	*p.cluster = live
	return nil
}
