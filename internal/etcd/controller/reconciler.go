// Package controller adapts EtcdClusters to the workloads' loop: how to observe one, its objects, and how to take each
// step of its plan.
package controller

import (
	"crypto/tls"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/manifest"
	"stowage.dev/stowage/internal/etcd/plan"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/workload"
)

// +kubebuilder:rbac:groups=stowage.dev,resources=etcdclusters,verbs=get;list;watch
// +kubebuilder:rbac:groups=stowage.dev,resources=etcdclusters/status,verbs=update

// Kind runs EtcdClusters.
var Kind = workload.Kind[*v1alpha1.EtcdCluster, memory, plan.Step]{
	Application: manifest.Application,
	Owned:       []client.Object{&corev1.PersistentVolumeClaim{}, &batchv1.CronJob{}, &batchv1.Job{}, &v1alpha1.VolumePolicy{}},
	Status: func(cluster *v1alpha1.EtcdCluster) (*[]metav1.Condition, *int64) {
		return &cluster.Status.Conditions, &cluster.Status.ObservedGeneration
	},
	Begin: func(view workload.View, cluster *v1alpha1.EtcdCluster, memory *memory) workload.Pass[*v1alpha1.EtcdCluster, plan.Step] {
		return &pass{View: view, cluster: cluster, memory: memory}
	},
}

// memory only spares requests and pauses.
type memory struct {
	restsUntil                    [plan.MaxMembers]time.Time
	backupMessage, restoreMessage jobMessage
}

type pass struct {
	workload.View
	cluster *v1alpha1.EtcdCluster
	memory  *memory
	state   plan.State
	claims  []*corev1.PersistentVolumeClaim
	set     appsv1.StatefulSet
	restore batchv1.Job
	backups backups
	// noBudget is why the budget could not be written.
	noBudget *report.Report
	// login is nil without TLS, and until there are certificates.
	login *tls.Config
}

// Parts have the budget before the policy, as the engine may evict a pod as soon as it sees one.
func (p *pass) Parts() []workload.Part {
	return slices.Concat(
		[]workload.Part{p.explainRestore},
		workload.PastObstacles(&p.state.Blocked, p.keepRecord, p.keepNetwork, p.keepServices, p.keepSecrets, p.keepSet, p.keepClaims, p.markPods, p.keepBackup),
		workload.PastObstacles(&p.noBudget, p.keepBudget),
		workload.PastObstacles(&p.state.Blocked, p.keepPolicy),
	)
}

// Decide allows no step without the budget. The backups go on, so they are still reported.
func (p *pass) Decide() workload.Decision[*v1alpha1.EtcdCluster, plan.Step] {
	next, cluster := plan.Decide(p.state), p.cluster.DeepCopy()
	if p.noBudget != nil {
		next = plan.Plan{Report: *p.noBudget, Status: cluster.Status}
	}
	cluster.Status = next.Status
	return workload.Decision[*v1alpha1.EtcdCluster, plan.Step]{Steps: next.Steps, Report: next.Report, Updated: cluster, Warnings: p.backups.record(cluster, p.Now)}
}
