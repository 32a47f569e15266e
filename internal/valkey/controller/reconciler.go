// Package controller adapts ValkeyClusters to the workloads' loop: how to observe one, its objects, and how to take each
// step of its plan. It writes the ValkeyNodes too, so that one pass sees all there is.
package controller

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/manifest"
	"stowage.dev/stowage/internal/valkey/plan"
	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/internal/workload"
)

// +kubebuilder:rbac:groups=stowage.dev,resources=valkeyclusters,verbs=get;list;watch
// +kubebuilder:rbac:groups=stowage.dev,resources=valkeyclusters/status;valkeynodes/status,verbs=update

// Kind runs ValkeyClusters.
var Kind = workload.Kind[*v1alpha1.ValkeyCluster, memory, plan.Step]{
	Application: manifest.Application,
	Owned:       []client.Object{&corev1.PersistentVolumeClaim{}, &appsv1.Deployment{}, &v1alpha1.VolumePolicy{}},
	WatchEdits:  []client.Object{&v1alpha1.ValkeyNode{}},
	Status: func(cluster *v1alpha1.ValkeyCluster) (*[]metav1.Condition, *int64) {
		return &cluster.Status.Conditions, &cluster.Status.ObservedGeneration
	},
	Begin: func(view workload.View, cluster *v1alpha1.ValkeyCluster, memory *memory) workload.Pass[*v1alpha1.ValkeyCluster, plan.Step] {
		return &pass{View: view, cluster: cluster, memory: memory}
	},
}

type pass struct {
	workload.View
	cluster *v1alpha1.ValkeyCluster
	memory  *memory
	state   plan.State
	claims  []*corev1.PersistentVolumeClaim
	// shared is the Secret that the pods mount, and login gets into the servers.
	shared corev1.Secret
	login  server.Login
	// users are nil unless all that are declared will do.
	users []contract.User
	// warned is the last warning of a step, which several steps may share.
	warned *report.Report
}

// Parts mark the pods before the policy changes, so that the engine knows the primaries.
func (p *pass) Parts() []workload.Part {
	parts := []workload.Part{p.keepRecord, p.checkTemplate, p.keepNetwork, p.keepServices, p.keepUsers, p.keepShared}
	for _, m := range p.state.Members {
		parts = append(parts, func(ctx context.Context, d workload.Draft) error { return p.keepMember(ctx, d, m) })
	}
	return append([]workload.Part{p.adoptNodes}, workload.PastObstacles(&p.state.Blocked, append(parts, p.keepClaims, p.keepVolumes)...)...)
}

func (p *pass) Decide() workload.Decision[*v1alpha1.ValkeyCluster, plan.Step] {
	next, cluster := plan.Decide(p.state), p.cluster.DeepCopy()
	cluster.Status.Summary, cluster.Status.Formed = next.Summary, next.Formed
	p.memory.syncs = next.Syncs // The counters are the servers' own, so they hold even if the loop drops this decision.
	var nodes []client.Object
	for _, m := range p.state.Members {
		if status := next.Nodes[m.Name]; status != m.Node.Status {
			node := m.Node.DeepCopy()
			node.Status, nodes = status, append(nodes, node)
		}
	}
	return workload.Decision[*v1alpha1.ValkeyCluster, plan.Step]{Steps: next.Steps, Report: next.Report, Updated: cluster, Children: nodes}
}
