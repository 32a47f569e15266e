package controller

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/manifest"
	"stowage.dev/stowage/internal/etcd/plan"
	"stowage.dev/stowage/internal/etcd/server"
	"stowage.dev/stowage/internal/workload"
)

// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=delete

func (p *pass) Take(ctx context.Context, o workload.Operator, step plan.Step) error {
	err := p.take(ctx, o, step)
	if err == nil && step.Event != "" {
		o.Events.Eventf(p.cluster, nil, corev1.EventTypeNormal, cmp.Or(string(step.Order.Action), string(step.Action)), "Reconcile", "%s", step.Event)
	} else if err != nil && server.TooEarly(err) {
		return workload.ErrTooEarly
	}
	return err
}

func (p *pass) take(ctx context.Context, o workload.Operator, step plan.Step) error {
	m := step.On
	switch step.Action {
	case plan.Tell:
		return p.agent(m).Order(ctx, step.Order)
	case plan.Evict:
		return o.Evict(ctx, m.Pod)
	case plan.Defragment:
		return p.defragment(ctx, o, m)
	case plan.Retire:
		from := cmp.Or(p.cluster.Status.ClusterID, "true")
		return o.EditClaim(ctx, m.Claim, func() { metav1.SetMetaDataAnnotation(&m.Claim.ObjectMeta, v1alpha1.RetiredAnnotation, from) })
	case plan.Reclaim:
		return o.EditClaim(ctx, m.Claim, func() { delete(m.Claim.Annotations, v1alpha1.RetiredAnnotation) })
	case plan.DeleteClaim:
		return o.Delete(ctx, m.Claim)
	case plan.Shrink:
		p.set.Spec.Replicas = new(int32(step.Replicas))
		return o.Client.Update(ctx, &p.set)
	case plan.CreateRestore:
		return p.createRestore(ctx, o)
	case plan.DeleteRestore:
		// The Job stays until its pod has gone.
		return o.Delete(ctx, &p.restore, client.PropagationPolicy(metav1.DeletePropagationForeground))
	default:
		return p.connect(p.state.Leader, func(conn server.Conn) error { return p.command(ctx, conn, step) })
	}
}

func (p *pass) command(ctx context.Context, leader server.Conn, step plan.Step) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	switch step.Action {
	case plan.Join:
		roster, err := leader.AddLearner(ctx, manifest.PeerURL(p.cluster, step.On.Ordinal))
		if err != nil {
			return err
		}
		var peers []string
		for _, m := range p.state.Members {
			for _, entry := range roster {
				if entry.PeerURL == manifest.PeerURL(p.cluster, m.Ordinal) {
					peers = append(peers, m.Name+"="+entry.PeerURL)
				}
			}
		}
		step.Order.Peers = strings.Join(peers, ",")
		return p.agent(step.On).Order(ctx, step.Order)
	case plan.Promote:
		return leader.Promote(ctx, step.ID)
	case plan.Remove:
		return leader.Remove(ctx, step.ID)
	case plan.HandOver:
		return leader.HandOver(ctx, step.ID)
	case plan.Disarm:
		return leader.Disarm(ctx)
	default:
		return fmt.Errorf("there is no action %s", step.Action)
	}
}

// defragment gives a member a rest afterwards, so that one which fails or frees nothing does not block it over and over.
func (p *pass) defragment(ctx context.Context, o workload.Operator, m *plan.Member) error {
	began := time.Now()
	err := p.connect(m, func(conn server.Conn) error { return conn.Defragment(ctx) })
	rest := max(10*time.Since(began), 5*time.Second)
	if err != nil {
		rest = max(rest, time.Minute)
	}
	p.memory.restsUntil[m.Ordinal] = o.Now().Add(rest)
	return err
}
