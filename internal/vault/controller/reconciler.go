// Package controller owns the reconciler of VaultServices: it keeps their objects, observes the nodes through their
// agents, and carries out the plan.
package controller

import (
	"context"
	"crypto/tls"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/vault/manifest"
	"stowage.dev/stowage/internal/vault/plan"
	"stowage.dev/stowage/internal/workload"
)

// Reconciler runs VaultServices.
type Reconciler struct {
	workload.Operator

	paces workload.Memories[workload.Pace]
}

// pass is one reconcile of one VaultService.
type pass struct {
	workload.Operator
	vault  *v1alpha1.VaultService
	keeper workload.Keeper
	pace   *workload.Pace
	set    appsv1.StatefulSet
	// agents is nil until there is an identity.
	agents *tls.Config
	keys   corev1.Secret
}

// +kubebuilder:rbac:groups=stowage.dev,resources=vaultservices,verbs=get;list;watch

// Setup watches a VaultService's objects. Its nodes and the user's Secrets are polled.
func (r *Reconciler) Setup(manager ctrl.Manager, options controller.Options) error {
	byLabel := workload.ByLabels(manifest.Application)
	controller := ctrl.NewControllerManagedBy(manager).WithOptions(options).
		For(&v1alpha1.VaultService{}, workload.Edited()).Watches(&v1alpha1.EtcdCluster{}, byLabel)
	return r.WatchOwned(controller, byLabel, &corev1.Pod{}, &corev1.Secret{}, &corev1.Service{}, &appsv1.StatefulSet{}, &policyv1.PodDisruptionBudget{}).Complete(r)
}

// Reconcile takes a VaultService one step further.
func (r *Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var vault v1alpha1.VaultService
	if err := r.Client.Get(ctx, request.NamespacedName, &vault); err != nil || vault.DeletionTimestamp != nil {
		r.paces.Drop(request.NamespacedName)
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	p := &pass{Operator: r.Operator, vault: &vault, pace: r.paces.Of(request.NamespacedName), keeper: r.Keeper("VaultService", &vault, manifest.Labels(vault.Name))}
	next, err := p.run(ctx)
	if obstacle := workload.ObstacleOf(err); obstacle != nil {
		next, err = plan.Plan{Report: *obstacle, Nodes: vault.Status.VaultNodes, Summary: vault.Status.Summary}, nil
	}
	if err == nil {
		err = p.saveStatus(ctx, next)
	}
	return p.pace.Conclude(next.Report, err, r.Now())
}

// run acts only on what the API server says. The cache shows whether there is anything to do.
func (p *pass) run(ctx context.Context) (plan.Plan, error) {
	state, err := p.keepCurrent(ctx)
	if err != nil {
		return plan.Plan{}, err
	}
	next, err := p.decide(ctx, state, p.Owned)
	if err != nil || len(next.Steps) == 0 {
		return next, err
	}
	if err := p.checkCurrent(ctx); err != nil {
		return next, err
	}
	if next, err = p.decide(ctx, state, p.Live); err != nil {
		return next, err
	}
	if failure := p.act(ctx, next.Steps); failure != nil && (failure.Stalled || !next.Report.Stalled) {
		next.Report = *failure
	}
	return next, nil
}

func (p *pass) decide(ctx context.Context, state plan.State, pods client.Reader) (plan.Plan, error) {
	if err := p.observe(ctx, &state, pods); err != nil {
		return plan.Plan{}, err
	}
	return plan.Decide(state), p.markPods(ctx, state)
}

// +kubebuilder:rbac:groups=stowage.dev,resources=vaultservices/status,verbs=update

func (p *pass) saveStatus(ctx context.Context, next plan.Plan) error {
	vault := p.vault.DeepCopy()
	vault.Status.ObservedGeneration, vault.Status.VaultNodes, vault.Status.Summary = vault.Generation, next.Nodes, next.Summary
	next.Report.SetConditions(&vault.Status.Conditions, vault.Generation, time.Now())
	if equality.Semantic.DeepEqual(vault.Status, p.vault.Status) {
		return nil
	}
	return p.SaveStatus(ctx, vault, p.vault.Status.Conditions, next.Report)
}
