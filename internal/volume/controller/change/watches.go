package change

import (
	"context"
	"errors"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/moverpod"
	"stowage.dev/stowage/internal/volume/observe"
)

// Setup adds the controller to a manager, whose cache has these namespaces.
func (r *Reconciler) Setup(manager ctrl.Manager, options controller.Options, namespaces map[string]cache.Config) error {
	// A cache takes one selector for a kind, so these pods have caches of their own. That of movers serves only for their events.
	podsWith := func(label, value string) (cache.Cache, error) {
		pods, err := cache.New(manager.GetConfig(), cache.Options{
			HTTPClient: manager.GetHTTPClient(), Scheme: manager.GetScheme(), Mapper: manager.GetRESTMapper(),
			DefaultLabelSelector: labels.SelectorFromSet(labels.Set{label: value}), DefaultNamespaces: maps.Clone(namespaces),
		})
		if err == nil {
			err = manager.Add(pods)
		}
		return pods, err
	}
	movers, moverErr := podsWith(v1alpha1.RoleLabel, moverpod.Role)
	held, err := podsWith(v1alpha1.HeldLabel, "true")
	if err := errors.Join(moverErr, err); err != nil {
		return err
	}
	r.held = held
	pod := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}}
	return ctrl.NewControllerManagedBy(manager).
		WatchesRawSource(source.Kind[client.Object](movers, pod, handler.EnqueueRequestsFromMapFunc(maker))).
		WatchesRawSource(source.Kind[client.Object](held, &corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(r.ofPod))).
		WatchesRawSource(source.Func(r.channels.start)).
		For(&v1alpha1.VolumeChange{}).
		Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(r.ofPod)).
		Watches(&corev1.PersistentVolumeClaim{}, handler.EnqueueRequestsFromMapFunc(r.ofClaim)).
		Watches(&appsv1.StatefulSet{}, handler.EnqueueRequestsFromMapFunc(r.ofSet)).
		Watches(&appsv1.Deployment{}, handler.EnqueueRequestsFromMapFunc(r.ofDeployment), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&v1alpha1.VolumePolicy{}, handler.EnqueueRequestsFromMapFunc(r.inNamespace),
			builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&storagev1.VolumeAttachment{}, handler.EnqueueRequestsFromMapFunc(r.detaching)).
		Watches(&coordinationv1.Lease{}, handler.EnqueueRequestsFromMapFunc(r.draining)).
		WithOptions(options).
		Complete(observe.RetryConflicts(r))
}

func (r *Reconciler) ofPod(ctx context.Context, object client.Object) []ctrl.Request {
	requests := r.ofSetsPod(ctx, object)
	// The holder may be finished or gone, and must let go all the same.
	if holder := model.HeldBy(object.(*corev1.Pod)); holder != "" {
		requests = append(requests, requestFor(&metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: holder}))
	}
	return requests
}

// maker is the change that made an object, if one did.
func maker(_ context.Context, object client.Object) []ctrl.Request {
	if name := object.GetAnnotations()[v1alpha1.ChangeAnnotation]; name != "" {
		return []ctrl.Request{requestFor(&metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: name})}
	}
	return nil
}

func (r *Reconciler) ofClaim(ctx context.Context, claim client.Object) []ctrl.Request {
	selected, err := r.Cluster.ChangesOfMember(ctx, claim.GetNamespace(), model.ClaimMember(claim.GetName()))
	return slices.Concat(maker(ctx, claim), unfinished(ctx, selected, err, anyChange), r.ofSetsClaim(ctx, claim), r.ofDeploymentsClaim(ctx, claim))
}

// inNamespace wakes more than a policy's own changes, since a new policy may conflict with another.
func (r *Reconciler) inNamespace(ctx context.Context, policy client.Object) []ctrl.Request {
	return r.among(ctx, policy.GetNamespace(), anyChange)
}

func (r *Reconciler) detaching(ctx context.Context, _ client.Object) []ctrl.Request {
	return r.among(ctx, metav1.NamespaceAll, func(change *v1alpha1.VolumeChange) bool { return change.Status.Step == v1alpha1.StepDetaching })
}

func (r *Reconciler) draining(ctx context.Context, _ client.Object) []ctrl.Request {
	return r.among(ctx, metav1.NamespaceAll, model.Drains)
}

func anyChange(*v1alpha1.VolumeChange) bool { return true }

func (r *Reconciler) among(ctx context.Context, namespace string, concerned func(*v1alpha1.VolumeChange) bool) []ctrl.Request {
	changes, err := r.Cluster.BusyChanges(ctx, namespace)
	return unfinished(ctx, changes, err, concerned)
}

func unfinished(ctx context.Context, changes []v1alpha1.VolumeChange, err error, concerned func(*v1alpha1.VolumeChange) bool) []ctrl.Request {
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot list the changes that an event concerns")
	}
	var requests []ctrl.Request
	for i := range changes {
		if change := &changes[i]; model.Busy(change) && concerned(change) {
			requests = append(requests, requestFor(change))
		}
	}
	return requests
}

func requestFor(change metav1.Object) ctrl.Request {
	return ctrl.Request{NamespacedName: client.ObjectKey{Namespace: change.GetNamespace(), Name: change.GetName()}}
}
