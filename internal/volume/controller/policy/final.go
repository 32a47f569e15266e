package policy

import (
	"context"
	"errors"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template"
	"stowage.dev/stowage/internal/volume/template/recreate"
)

// FinalRecreates begins the recreate of each set with stale claim templates that has lost its policy, or is about to lose
// Stowage. It goes by the sets alone, so it needs no finalizer on a policy and misses nothing while it is down.
type FinalRecreates struct {
	Journals recreate.Journals
	Events   events.EventRecorder
	// QuietPeriod is how long a set must have been left alone. An uninstall does not wait for that.
	QuietPeriod time.Duration

	mutex   sync.Mutex
	waiting map[client.ObjectKey]*finalWait
}

// finalWait stands in for the status that a set with no policy lacks.
type finalWait struct {
	set   types.UID
	since time.Time
	said  report.Report
	// begun means that the last look found a recreate under way.
	begun bool
}

// Setup adds the controller to a manager.
func (r *FinalRecreates) Setup(manager ctrl.Manager, options controller.Options) error {
	return ctrl.NewControllerManagedBy(manager).
		Named("final-recreate").
		For(&appsv1.StatefulSet{}, builder.WithPredicates(predicate.NewPredicateFuncs(hasPendingEdit))).
		Watches(&v1alpha1.VolumePolicy{}, handler.EnqueueRequestsFromMapFunc(r.ofPolicy), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&coordinationv1.Lease{}, handler.EnqueueRequestsFromMapFunc(r.ofDrain)).
		WithOptions(options).
		Complete(observe.RetryConflicts(r))
}

func hasPendingEdit(set client.Object) bool {
	return set.GetAnnotations()[v1alpha1.PendingEditAnnotation] != ""
}

func (r *FinalRecreates) ofPolicy(ctx context.Context, policy client.Object) []ctrl.Request {
	sets, err := observe.Targets(ctx, r.Journals.Cluster.Cache, policy.(*v1alpha1.VolumePolicy))
	return withPendingEdits(ctx, sets, err)
}

func (r *FinalRecreates) ofDrain(ctx context.Context, _ client.Object) []ctrl.Request {
	var list appsv1.StatefulSetList
	err := r.Journals.Cluster.Cache.List(ctx, &list, client.UnsafeDisableDeepCopy)
	var sets []*appsv1.StatefulSet
	for i := range list.Items {
		sets = append(sets, &list.Items[i])
	}
	return withPendingEdits(ctx, sets, err)
}

func withPendingEdits(ctx context.Context, sets []*appsv1.StatefulSet, err error) []ctrl.Request {
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot list the StatefulSets that an event concerns")
	}
	var requests []ctrl.Request
	for _, set := range sets {
		if hasPendingEdit(set) {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(set)})
		}
	}
	return requests
}

// Reconcile reads from the cache. The recreate checks all of it again against the API server.
func (r *FinalRecreates) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	cluster := r.Journals.Cluster
	cached, err := observe.Find[appsv1.StatefulSet](ctx, cluster.Cache, request.Namespace, request.Name)
	if cached == nil || cached.DeletionTimestamp != nil || !template.HasStaleTemplates(cached) {
		r.forget(request.NamespacedName)
		return ctrl.Result{}, err
	}
	policies, policiesErr := cluster.Policies(ctx, cached)
	step, err := cluster.Drain.Step(ctx, cluster.Cache)
	if err := errors.Join(policiesErr, err); err != nil {
		return ctrl.Result{}, err
	}
	quietPeriod := r.QuietPeriod
	switch {
	case step == observe.DrainRecreating:
		quietPeriod = 0
	case len(policies) > 0:
		r.forget(request.NamespacedName)
		return ctrl.Result{}, nil
	case step != observe.NotDraining:
		return ctrl.Result{RequeueAfter: refusalRecheck}, nil // A Lease runs out with no event.
	}
	wait := r.waitOf(cached)
	begun, err := r.Journals.Has(ctx, cached)
	if wait.begun {
		wait.since = time.Now() // One that was called off is followed by another quiet period.
	}
	if wait.begun = begun; begun || err != nil {
		return ctrl.Result{RequeueAfter: turnRecheck}, err
	}
	report, err := r.begin(ctx, cached, wait.since, quietPeriod)
	if report == nil || err != nil {
		return ctrl.Result{RequeueAfter: turnRecheck}, err
	}
	kind, recheck := corev1.EventTypeNormal, turnRecheck
	if report.Reason != v1alpha1.ReasonRecreatePending {
		kind, recheck = corev1.EventTypeWarning, refusalRecheck
	}
	if wait.said != *report {
		wait.said = *report
		r.Events.Eventf(cached, nil, kind, report.Reason, "Recreate", "%s", report.Note())
	}
	return ctrl.Result{RequeueAfter: recheck}, nil
}

// begin returns what holds the recreate back, unless that passes by itself within seconds.
func (r *FinalRecreates) begin(ctx context.Context, cached *appsv1.StatefulSet, lost time.Time, quietPeriod time.Duration) (*report.Report, error) {
	cluster := r.Journals.Cluster
	sets, err := cluster.WithPods(ctx, cached)
	if err != nil {
		return nil, err
	}
	set := &sets[0]
	set.Changes, err = cluster.Changes(ctx, set.Namespace, set.Name)
	if err := errors.Join(err, cluster.AddClaimsOf(ctx, set, statefulset.VolumeNames(&v1alpha1.VolumePolicy{}, cached))); err != nil {
		return nil, err
	}
	if report := template.FinalRecreate(*set, lost, time.Now(), quietPeriod); report != nil {
		return report, nil
	}
	if turn, err := hasTurn(ctx, r.Journals); !turn {
		return nil, err
	}
	whole, err := wholeSet(ctx, cluster, cached)
	if whole == nil {
		return nil, err
	}
	return r.Journals.BeginFinal(ctx, whole)
}

func (r *FinalRecreates) waitOf(set *appsv1.StatefulSet) *finalWait {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.waiting == nil {
		r.waiting = map[client.ObjectKey]*finalWait{}
	}
	key := client.ObjectKeyFromObject(set)
	if wait := r.waiting[key]; wait == nil || wait.set != set.UID {
		r.waiting[key] = &finalWait{set: set.UID, since: time.Now()}
	}
	return r.waiting[key]
}

func (r *FinalRecreates) forget(set client.ObjectKey) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	delete(r.waiting, set)
}
