// Package controller adapts VaultServices to the workloads' loop: how to observe one through its agents, its objects,
// and how to take each step of its plan.
package controller

import (
	"crypto/tls"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/vault/manifest"
	"stowage.dev/stowage/internal/vault/plan"
	"stowage.dev/stowage/internal/workload"
)

// +kubebuilder:rbac:groups=stowage.dev,resources=vaultservices,verbs=get;list;watch
// +kubebuilder:rbac:groups=stowage.dev,resources=vaultservices/status,verbs=update

// Kind runs VaultServices.
var Kind = workload.Kind[*v1alpha1.VaultService, struct{}, plan.Step]{
	Application: manifest.Application,
	WatchAll:    []client.Object{&v1alpha1.EtcdCluster{}},
	Status: func(vault *v1alpha1.VaultService) (*[]metav1.Condition, *int64) {
		return &vault.Status.Conditions, &vault.Status.ObservedGeneration
	},
	Begin: func(view workload.View, vault *v1alpha1.VaultService, _ *struct{}) workload.Pass[*v1alpha1.VaultService, plan.Step] {
		return &pass{View: view, vault: vault}
	},
}

type pass struct {
	workload.View
	vault *v1alpha1.VaultService
	state plan.State
	set   appsv1.StatefulSet
	// claims are etcd's.
	claims []*corev1.PersistentVolumeClaim
	// agents is nil until there is an identity.
	agents *tls.Config
	keys   corev1.Secret
}

// Parts go on past any obstacle. That keeps the nodes as they are, and etcd's disks still grow, certificates are still
// renewed and nodes still unsealed.
func (p *pass) Parts() []workload.Part {
	return workload.PastObstacles(&p.state.Blocked,
		p.keepRecord, p.checkSpec, p.keepNetwork, p.keepEtcd, p.keepServices, p.keepShared, p.keepSet, p.explainMissingPod, p.markPods)
}

func (p *pass) Decide() workload.Decision[*v1alpha1.VaultService, plan.Step] {
	next, vault := plan.Decide(p.state), p.vault.DeepCopy()
	vault.Status.VaultNodes, vault.Status.Summary = next.Nodes, next.Summary
	return workload.Decision[*v1alpha1.VaultService, plan.Step]{Steps: next.Steps, Report: next.Report, Updated: vault}
}
