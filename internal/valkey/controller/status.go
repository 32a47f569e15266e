package controller

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/internal/valkey/plan"
	"stowage.dev/stowage/internal/workload"
)

// +kubebuilder:rbac:groups=stowage.dev,resources=valkeyclusters/status;valkeynodes/status,verbs=update

// saveStatus writes the nodes' first, so that whoever sees the cluster Ready finds their roles.
func (p *pass) saveStatus(ctx context.Context, state plan.State, next plan.Plan) error {
	for _, m := range state.Members {
		if status := next.Nodes[m.Name]; status != m.Node.Status {
			m.Node.Status = status
			// A step of this pass may have written or deleted the node. What it has to say of that still counts.
			if err := p.Client.Status().Update(ctx, m.Node); client.IgnoreNotFound(err) != nil && (len(next.Steps) == 0 || !workload.LostRace(err)) {
				return err
			}
		}
	}
	cluster := p.cluster.DeepCopy()
	cluster.Status.ObservedGeneration, cluster.Status.Summary, cluster.Status.Formed = cluster.Generation, next.Summary, next.Formed
	next.Report.SetConditions(&cluster.Status.Conditions, cluster.Generation, time.Now())
	if equality.Semantic.DeepEqual(cluster.Status, p.cluster.Status) {
		return nil
	}
	return p.SaveStatus(ctx, cluster, p.cluster.Status.Conditions, next.Report)
}
