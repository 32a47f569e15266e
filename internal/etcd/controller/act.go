package controller

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/manifest"
	"stowage.dev/stowage/internal/etcd/plan"
	"stowage.dev/stowage/internal/etcd/server"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/workload"
)

// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=delete

func (p *pass) act(ctx context.Context, state plan.State, steps []plan.Step) (done bool, failure *report.Report) {
	return workload.Act(ctx, steps, func(ctx context.Context, step plan.Step) error {
		err := p.take(ctx, state, step)
		if err == nil && step.Event != "" {
			p.Events.Eventf(p.cluster, nil, corev1.EventTypeNormal, cmp.Or(string(step.Order.Action), string(step.Action)), "Reconcile", "%s", step.Event)
		}
		return err
	}, func(_ plan.Step, err error) bool { return apierrors.IsNotFound(err) || server.TooEarly(err) })
}

func (p *pass) take(ctx context.Context, state plan.State, step plan.Step) error {
	m := step.On
	switch step.Action {
	case plan.Tell:
		return p.agent(m).Order(ctx, step.Order)
	case plan.Evict:
		return p.Evict(ctx, m.Pod)
	case plan.Defragment:
		return p.defragment(ctx, m)
	case plan.Retire:
		from := cmp.Or(p.cluster.Status.ClusterID, "true")
		return p.EditClaim(ctx, m.Claim, func() { metav1.SetMetaDataAnnotation(&m.Claim.ObjectMeta, v1alpha1.RetiredAnnotation, from) })
	case plan.Reclaim:
		return p.EditClaim(ctx, m.Claim, func() { delete(m.Claim.Annotations, v1alpha1.RetiredAnnotation) })
	case plan.DeleteClaim:
		return p.Client.Delete(ctx, m.Claim, client.Preconditions{UID: &m.Claim.UID})
	case plan.Shrink:
		p.set.Spec.Replicas = new(int32(step.Replicas))
		return p.Client.Update(ctx, &p.set)
	case plan.CreateRestore:
		return p.createRestore(ctx)
	case plan.DeleteRestore:
		// The Job stays until its pod has gone.
		return p.Client.Delete(ctx, &p.restore, client.Preconditions{UID: &p.restore.UID}, client.PropagationPolicy(metav1.DeletePropagationForeground))
	default:
		return p.talk(state.Leader, func(conn server.Conn) error { return p.command(ctx, conn, state, step) })
	}
}

func (p *pass) command(ctx context.Context, leader server.Conn, state plan.State, step plan.Step) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	switch step.Action {
	case plan.Join:
		roster, err := leader.AddLearner(ctx, manifest.PeerURL(p.cluster, step.On.Ordinal))
		if err != nil {
			return err
		}
		var peers []string
		for _, m := range state.Members {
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
func (p *pass) defragment(ctx context.Context, m *plan.Member) error {
	began := time.Now()
	err := p.talk(m, func(conn server.Conn) error { return conn.Defragment(ctx) })
	rest := max(10*time.Since(began), 5*time.Second)
	if err != nil {
		rest = max(rest, time.Minute)
	}
	p.memory.restsUntil[m.Ordinal] = p.Now().Add(rest)
	return err
}
