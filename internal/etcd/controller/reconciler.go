// Package controller owns the reconciler of EtcdClusters: it observes Kubernetes and the members, keeps the cluster's
// objects, and carries out the plan.
package controller

import (
	"context"
	"crypto/tls"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/manifest"
	"stowage.dev/stowage/internal/etcd/plan"
	"stowage.dev/stowage/internal/workload"
)

// Reconciler runs EtcdClusters.
type Reconciler struct {
	workload.Operator

	memories workload.Memories[memory]
}

// memory only spares requests and pauses.
type memory struct {
	workload.Pace
	acted      bool
	restsUntil [plan.MaxMembers]time.Time
	// words are those of the Jobs that have ended.
	backupWords, restoreWords words
}

// pass is one reconcile of one cluster.
type pass struct {
	workload.Operator
	cluster *v1alpha1.EtcdCluster
	keeper  workload.Keeper
	memory  *memory
	set     appsv1.StatefulSet
	restore batchv1.Job
	// login is nil without TLS, and until there are certificates.
	login *tls.Config
}

// +kubebuilder:rbac:groups=stowage.dev,resources=etcdclusters,verbs=get;list;watch

// Setup watches a cluster's objects. Its members and the user's Secret are polled.
func (r *Reconciler) Setup(manager ctrl.Manager, options controller.Options) error {
	byLabel := workload.ByLabels(manifest.Application)
	controller := ctrl.NewControllerManagedBy(manager).WithOptions(options).For(&v1alpha1.EtcdCluster{}, workload.Edited())
	return r.WatchOwned(controller, byLabel,
		&corev1.Pod{}, &corev1.PersistentVolumeClaim{}, &corev1.Secret{}, &corev1.Service{}, &appsv1.StatefulSet{},
		&batchv1.CronJob{}, &batchv1.Job{}, &policyv1.PodDisruptionBudget{}, &v1alpha1.VolumePolicy{},
	).Complete(r)
}

// Reconcile takes a cluster one step further.
func (r *Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var cluster v1alpha1.EtcdCluster
	if err := r.Client.Get(ctx, request.NamespacedName, &cluster); err != nil || cluster.DeletionTimestamp != nil {
		r.memories.Drop(request.NamespacedName)
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	p := &pass{Operator: r.Operator, cluster: &cluster, memory: r.memories.Of(request.NamespacedName), keeper: r.Keeper("EtcdCluster", &cluster, manifest.Labels(cluster.Name))}
	next, err := p.run(ctx)
	if obstacle := workload.ObstacleOf(err); obstacle != nil {
		next, err = plan.Plan{Report: *obstacle, Status: *cluster.Status.DeepCopy()}, nil
	}
	if err == nil {
		err = p.saveStatus(ctx, next)
	}
	return p.memory.Conclude(next.Report, err, r.Now())
}

// run acts only on what the API server says. The cache shows whether there is anything to do, unless the last pass did.
func (p *pass) run(ctx context.Context) (next plan.Plan, err error) {
	if !p.memory.acted {
		wouldWrite := p.Rehearse(&p.keeper, func() { _, next, err = p.decide(ctx, p.Client, p.Owned) })
		if !wouldWrite && (err != nil || len(next.Steps) == 0) {
			return next, err
		}
	}
	p.memory.acted = false
	var live v1alpha1.EtcdCluster
	if err := p.ReadAgain(ctx, p.cluster, &live); err != nil {
		return plan.Plan{}, err
	}
	*p.cluster = live
	state, next, err := p.decide(ctx, p.Live, p.Live)
	if err != nil {
		return next, err
	}
	done, failure := p.act(ctx, state, next.Steps)
	if failure != nil && !next.Report.Stalled {
		next.Report = *failure
	}
	p.memory.acted = done
	return next, nil
}

func (p *pass) decide(ctx context.Context, kinds, owned client.Reader) (plan.State, plan.Plan, error) {
	state, err := p.observe(ctx, kinds, owned)
	if err == nil {
		err = p.keepObjects(ctx, &state)
	}
	if err != nil {
		return state, plan.Plan{}, err
	}
	next := plan.Decide(state)
	// The budget comes first, as the engine may evict a pod as soon as it sees the policy.
	if err := p.keepBudget(ctx, next.MinAvailable); err != nil {
		return state, next, err
	}
	if err := workload.Block(&state.Blocked, p.keepPolicy(ctx, &state)); err != nil {
		return state, next, err
	}
	return state, plan.Decide(state), nil
}

// +kubebuilder:rbac:groups=stowage.dev,resources=etcdclusters/status,verbs=update

func (p *pass) saveStatus(ctx context.Context, next plan.Plan) error {
	cluster := p.cluster.DeepCopy()
	cluster.Status = next.Status
	cluster.Status.ObservedGeneration = cluster.Generation
	next.Report.SetConditions(&cluster.Status.Conditions, cluster.Generation, time.Now())
	if err := p.recordBackup(ctx, &cluster.Status); err != nil || equality.Semantic.DeepEqual(cluster.Status, p.cluster.Status) {
		return err
	}
	return p.SaveStatus(ctx, cluster, p.cluster.Status.Conditions, next.Report)
}
