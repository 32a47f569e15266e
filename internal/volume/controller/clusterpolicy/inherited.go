// Package clusterpolicy owns the controllers that store the policies which workloads inherit, and sum them up.
package clusterpolicy

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/inherit"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/target/deployment"
	"stowage.dev/stowage/internal/volume/template/recreate"
)

// labelRecheck is how soon an edit of a namespace's labels takes effect, as namespaces are not watched.
const labelRecheck = time.Minute

// Inherited keeps the inherited policies of one namespace at a time up to date. Its requests have no name.
type Inherited struct {
	Client   client.Client
	Cluster  observe.Cluster
	Journals recreate.Journals
	Events   events.EventRecorder
}

// Setup adds the controller to a manager.
func (r *Inherited) Setup(manager ctrl.Manager, options controller.Options) error {
	edited := builder.WithPredicates(predicate.Or[client.Object](
		predicate.GenerationChangedPredicate{}, predicate.LabelChangedPredicate{}, predicate.AnnotationChangedPredicate{}))
	return ctrl.NewControllerManagedBy(manager).
		Named("inherited-policy").
		Watches(&v1alpha1.ClusterVolumePolicy{}, handler.EnqueueRequestsFromMapFunc(r.everywhere), edited).
		Watches(&v1alpha1.VolumePolicy{}, handler.EnqueueRequestsFromMapFunc(itsNamespace), edited).
		Watches(&appsv1.StatefulSet{}, handler.EnqueueRequestsFromMapFunc(itsNamespace), edited).
		Watches(&appsv1.Deployment{}, handler.EnqueueRequestsFromMapFunc(ofDeployment), edited).
		Watches(&corev1.PersistentVolumeClaim{}, handler.EnqueueRequestsFromMapFunc(r.ofClaim), builder.WithPredicates(predicate.LabelChangedPredicate{})).
		WithOptions(options).
		Complete(observe.RetryConflicts(r))
}

func requestFor(namespace string) ctrl.Request {
	return ctrl.Request{NamespacedName: client.ObjectKey{Namespace: namespace}}
}

func itsNamespace(_ context.Context, object client.Object) []ctrl.Request {
	return []ctrl.Request{requestFor(object.GetNamespace())}
}

// ofDeployment is asked about it both before and after an edit.
func ofDeployment(ctx context.Context, d client.Object) []ctrl.Request {
	if len(deployment.Volumes(d.(*appsv1.Deployment))) == 0 {
		return nil
	}
	return itsNamespace(ctx, d)
}

func (r *Inherited) ofClaim(ctx context.Context, claim client.Object) []ctrl.Request {
	if selecting, err := r.Cluster.ClaimSelectors(ctx, claim.GetNamespace()); err == nil && len(selecting) == 0 {
		return nil
	}
	return itsNamespace(ctx, claim)
}

func (r *Inherited) everywhere(ctx context.Context, _ client.Object) (requests []ctrl.Request) {
	workloads, err := r.workloads(ctx, metav1.NamespaceAll)
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot list the workloads that an event concerns")
	}
	for _, w := range workloads {
		requests = append(requests, requestFor(w.GetNamespace()))
	}
	return requests
}

// workloads are those that have volumes. They are the cache's own.
func (r *Inherited) workloads(ctx context.Context, namespace string) ([]inherit.Workload, error) {
	var statefulSets appsv1.StatefulSetList
	var deployments appsv1.DeploymentList
	within := []client.ListOption{client.InNamespace(namespace), client.UnsafeDisableDeepCopy}
	err := errors.Join(r.Cluster.Cache.List(ctx, &statefulSets, within...), r.Cluster.Cache.List(ctx, &deployments, within...))
	var all []inherit.Workload
	for i := range deployments.Items {
		all = append(all, inherit.OfDeployment(&deployments.Items[i]))
	}
	for i := range statefulSets.Items {
		all = append(all, inherit.OfSet(&statefulSets.Items[i]))
	}
	return slices.DeleteFunc(all, func(w inherit.Workload) bool { return len(w.Volumes) == 0 }), err
}

// Reconcile decides from the cache, and reads a policy from the API server before it changes it.
func (r *Inherited) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	workloads, err := r.workloads(ctx, request.Namespace)
	if err != nil {
		return ctrl.Result{}, err
	}
	namespace, err := r.Cluster.Inheritance(ctx, r.Cluster.Cache, request.Namespace, workloads)
	if err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	var list v1alpha1.VolumePolicyList
	if err := r.Cluster.Cache.List(ctx, &list, client.InNamespace(request.Namespace), client.HasLabels{v1alpha1.InheritedLabel}, client.UnsafeDisableDeepCopy); err != nil {
		return ctrl.Result{}, err
	}
	stored := pick.ByName(list.Items)
	var result ctrl.Result
	var errs []error
	for _, w := range workloads {
		if _, err := w.Allow(); err != nil {
			r.warn(w, v1alpha1.ReasonInvalidSpec, "%s %s: %v.", w.Kind, w.GetName(), err)
		}
		err := r.store(ctx, stored[w.PolicyName()], namespace.Policy(w))
		delete(stored, w.PolicyName())
		switch {
		case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
			return ctrl.Result{}, nil
		case observe.Refused(err):
			r.warn(w, v1alpha1.ReasonRequestRefused, "Its VolumePolicy %s cannot be stored: %s. Change the rule: "+report.FindRule+".", w.PolicyName(), report.Quote(err))
			result.RequeueAfter = labelRecheck
		default:
			errs = append(errs, err)
		}
	}
	for _, policy := range stored {
		stays, err := r.dropOrphan(ctx, policy)
		if errs = append(errs, err); stays {
			result.RequeueAfter = labelRecheck
		}
	}
	if err := errors.Join(errs...); err != nil {
		return ctrl.Result{}, err
	}
	if namespace.ReadsLabels() && len(workloads) > 0 {
		result.RequeueAfter = labelRecheck
	}
	return result, nil
}

func (r *Inherited) warn(w inherit.Workload, reason, format string, args ...any) {
	r.Events.Eventf(w.Object, nil, corev1.EventTypeWarning, reason, "Inherit", "%s", report.Stall(reason, format, args...).Note())
}

// dropOrphan deletes a policy whose workload is gone, unless that may be on its way back and would miss it.
func (r *Inherited) dropOrphan(ctx context.Context, policy *v1alpha1.VolumePolicy) (stays bool, _ error) {
	journals, journalErr := r.Journals.InNamespace(ctx, policy.Namespace)
	changes, err := r.Cluster.BusyChanges(ctx, policy.Namespace)
	if err := errors.Join(journalErr, err); err != nil {
		return false, err
	}
	if inherit.HasOrders(policy) || slices.ContainsFunc(journals, func(journal *recreate.Journal) bool { return journal.Policy.UID == policy.UID }) ||
		slices.ContainsFunc(changes, func(change v1alpha1.VolumeChange) bool { return metav1.IsControlledBy(&change, policy) }) {
		return true, nil
	}
	return false, r.store(ctx, policy, nil)
}

// +kubebuilder:rbac:groups=stowage.dev,resources=volumepolicies,verbs=create;update;delete

// store turns one policy into another. Either may be nil.
func (r *Inherited) store(ctx context.Context, cached, wanted *v1alpha1.VolumePolicy) error {
	switch {
	case cached == nil && wanted == nil:
		return nil
	case cached == nil:
		return client.IgnoreAlreadyExists(r.Client.Create(ctx, wanted))
	case wanted != nil && equality.Semantic.DeepEqual(cached.Spec, wanted.Spec) && maps.Equal(cached.Annotations, wanted.Annotations):
		return nil
	}
	live, err := observe.Find[v1alpha1.VolumePolicy](ctx, r.Cluster.Live, cached.Namespace, cached.Name)
	switch {
	case live == nil || live.UID != cached.UID || live.Generation != cached.Generation:
		return err // The cache has an event to come.
	case !model.Inherited(live):
		inherit.Disinherit(live)
		if err := r.Client.Update(ctx, live); err != nil {
			return err
		}
		r.Events.Eventf(live, nil, corev1.EventTypeNormal, "Edited", "Inherit", "It was edited, and is now the namespace's own. Delete it to inherit one again.")
		return nil
	case wanted == nil:
		return client.IgnoreNotFound(r.Client.Delete(ctx, live, client.Preconditions{UID: &live.UID, ResourceVersion: &live.ResourceVersion}))
	}
	live.Spec, live.Annotations = wanted.Spec, labels.Merge(live.Annotations, wanted.Annotations)
	return r.Client.Update(ctx, live)
}
