package clusterpolicy

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/inherit"
	"stowage.dev/stowage/internal/volume/observe"
)

// summaryDelay lets the news of many policies share one count, which goes through them all.
const summaryDelay = 2 * time.Second

// Summaries writes the status of each ClusterVolumePolicy.
type Summaries struct {
	Client client.Client
}

// Setup adds the controller to a manager.
func (r Summaries) Setup(manager ctrl.Manager, options controller.Options) error {
	type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]
	recount := func(q queue, policies ...client.Object) {
		for _, policy := range policies {
			if name := policy.GetAnnotations()[v1alpha1.InheritedFromAnnotation]; name != "" {
				q.AddAfter(ctrl.Request{NamespacedName: client.ObjectKey{Name: name}}, summaryDelay)
			}
		}
	}
	return ctrl.NewControllerManagedBy(manager).
		For(&v1alpha1.ClusterVolumePolicy{}).
		Watches(&v1alpha1.VolumePolicy{}, handler.Funcs{
			CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { recount(q, e.Object) },
			UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) { recount(q, e.ObjectOld, e.ObjectNew) },
			DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) { recount(q, e.Object) },
		}).
		WithOptions(options).
		Complete(observe.RetryConflicts(r))
}

// +kubebuilder:rbac:groups=stowage.dev,resources=clustervolumepolicies/status,verbs=update

// Reconcile reads from the cache.
func (r Summaries) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	policy, err := observe.Find[v1alpha1.ClusterVolumePolicy](ctx, r.Client, "", request.Name)
	if policy == nil {
		return ctrl.Result{}, err
	}
	var inherited v1alpha1.VolumePolicyList
	if err := r.Client.List(ctx, &inherited, client.HasLabels{v1alpha1.InheritedLabel}, client.UnsafeDisableDeepCopy); err != nil {
		return ctrl.Result{}, err
	}
	status := inherit.Status(policy, inherited.Items, time.Now())
	if equality.Semantic.DeepEqual(status, policy.Status) {
		return ctrl.Result{}, nil
	}
	policy.Status = status
	return ctrl.Result{}, client.IgnoreNotFound(r.Client.Status().Update(ctx, policy))
}
