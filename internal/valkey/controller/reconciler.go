// Package controller owns the reconciler of ValkeyClusters: it observes Kubernetes and the servers, keeps the cluster's
// objects, and carries out the plan. It writes the ValkeyNodes too, so that one pass sees all there is.
package controller

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/valkey/manifest"
	"stowage.dev/stowage/internal/valkey/plan"
	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/internal/workload"
)

// Reconciler runs ValkeyClusters.
type Reconciler struct {
	workload.Operator

	memories workload.Memories[memory]
}

// pass is one reconcile of one cluster.
type pass struct {
	workload.Operator
	cluster *v1alpha1.ValkeyCluster
	keeper  workload.Keeper
	memory  *memory
	// shared is the Secret that the pods mount, and login gets into the servers.
	shared corev1.Secret
	login  server.Login
}

// +kubebuilder:rbac:groups=stowage.dev,resources=valkeyclusters,verbs=get;list;watch

// Setup watches a cluster's objects. Its servers and its users' Secrets are polled.
func (r *Reconciler) Setup(manager ctrl.Manager, options controller.Options) error {
	byLabel, edited := workload.ByLabels(manifest.Application), workload.Edited()
	controller := ctrl.NewControllerManagedBy(manager).WithOptions(options).
		For(&v1alpha1.ValkeyCluster{}, edited).Watches(&v1alpha1.ValkeyNode{}, byLabel, edited)
	return r.WatchOwned(controller, byLabel,
		&corev1.Pod{}, &corev1.PersistentVolumeClaim{}, &corev1.Secret{}, &corev1.Service{}, &corev1.ConfigMap{},
		&appsv1.StatefulSet{}, &appsv1.Deployment{}, &policyv1.PodDisruptionBudget{}, &v1alpha1.VolumePolicy{},
	).Complete(r)
}

// Reconcile takes a cluster one step further.
func (r *Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var cluster v1alpha1.ValkeyCluster
	if err := r.Client.Get(ctx, request.NamespacedName, &cluster); err != nil || cluster.DeletionTimestamp != nil {
		r.memories.Drop(request.NamespacedName)
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	p := &pass{Operator: r.Operator, cluster: &cluster, memory: r.memories.Of(request.NamespacedName), keeper: r.Keeper("ValkeyCluster", &cluster, manifest.Labels(cluster.Name))}
	state, next, err := p.run(ctx)
	if obstacle := workload.ObstacleOf(err); obstacle != nil {
		next.Report, next.Summary, next.Formed, err = *obstacle, cluster.Status.Summary, cluster.Status.Formed, nil
	}
	if err == nil {
		err = p.saveStatus(ctx, state, next)
	}
	return p.memory.Conclude(next.Report, err, r.Now())
}

// run acts only on what the API server says. The cache shows whether there is anything to do, unless the last pass did.
func (p *pass) run(ctx context.Context) (state plan.State, next plan.Plan, err error) {
	if !p.memory.acted {
		wouldWrite := p.Rehearse(&p.keeper, func() { state, next, err = p.decide(ctx, p.Client, p.Owned) })
		if !wouldWrite && (err != nil || len(next.Steps) == 0) {
			return state, next, err
		}
	}
	p.memory.acted = false
	if err := p.readCluster(ctx); err != nil {
		return plan.State{}, plan.Plan{}, err
	}
	if state, next, err = p.decide(ctx, p.Live, p.Live); err != nil {
		return state, next, err
	}
	failure := p.act(ctx, state, next.Steps)
	if failure != nil && (failure.Stalled || !next.Report.Stalled) {
		next.Report = *failure
	}
	p.memory.acted = len(next.Steps) > 0 && failure == nil
	return state, next, nil
}

func (p *pass) decide(ctx context.Context, kinds, owned client.Reader) (plan.State, plan.Plan, error) {
	state, err := p.observe(ctx, kinds, owned)
	if err == nil {
		err = p.keepObjects(ctx, &state)
	}
	if err != nil {
		return plan.State{}, plan.Plan{}, err
	}
	next := plan.Decide(state)
	p.memory.syncs = next.Syncs
	return state, next, nil
}
