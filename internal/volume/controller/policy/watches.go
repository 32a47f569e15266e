package policy

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/eviction"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/target/claims"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template/recreate"
)

// Setup adds the controller to a manager.
func (r *Reconciler) Setup(manager ctrl.Manager, options controller.Options) error {
	r.pods.manager, r.pods.handler = manager, enqueue(r.ofClaimUser)
	r.writes.delay = progressDelay
	return ctrl.NewControllerManagedBy(manager).
		WatchesRawSource(&r.pods).
		WatchesRawSource(r.Usage.Updates()).
		WatchesRawSource(r.Webhook.Changes(enqueue(r.neighbours))).
		For(&v1alpha1.VolumePolicy{}).
		Watches(&v1alpha1.VolumePolicy{}, enqueue(r.possibleRivals), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&storagev1.StorageClass{}, enqueue(r.neighbours)).
		Watches(&corev1.Secret{}, enqueue(r.ofJournal)).
		Watches(&appsv1.StatefulSet{}, enqueue(r.ofSet)).
		Watches(&appsv1.Deployment{}, enqueue(r.ofDeployment), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&corev1.PersistentVolumeClaim{}, enqueue(r.ofDeploymentsClaim)).
		Watches(&corev1.Pod{}, enqueue(r.ofPod)).
		Watches(&corev1.PersistentVolumeClaim{}, enqueue(r.ofClaim)).
		Watches(&corev1.PersistentVolumeClaim{}, enqueue(r.selecting)).
		Watches(&appsv1.StatefulSet{}, enqueue(r.withClaimSelector), builder.WithPredicates(
			predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.LabelChangedPredicate{}))).
		Watches(&v1alpha1.VolumeChange{}, enqueue(r.ofChange)).
		Watches(&corev1.Node{}, handler.EnqueueRequestsFromMapFunc(r.ofNode), builder.WithPredicates(nodeEvents)).
		Watches(&corev1.PersistentVolume{}, enqueue(r.ofVolume), builder.WithPredicates(afterStart)).
		Watches(&coordinationv1.Lease{}, enqueue(r.ofDrain)).
		WithOptions(options).
		Complete(observe.RetryConflicts(r))
}

type policies = []v1alpha1.VolumePolicy

func enqueue(concerned func(context.Context, client.Object) (policies, error)) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(requestsFor(concerned))
}

func requestsFor(concerned func(context.Context, client.Object) (policies, error)) handler.MapFunc {
	return func(ctx context.Context, object client.Object) []ctrl.Request {
		found, err := concerned(ctx, object)
		if err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot list the policies that an event concerns")
		}
		var requests []ctrl.Request
		for i := range found {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&found[i])})
		}
		return requests
	}
}

// neighbours are the policies of an object's namespace, or all of them if it has none.
func (r *Reconciler) neighbours(ctx context.Context, object client.Object) (policies, error) {
	var list v1alpha1.VolumePolicyList
	err := r.Cluster.Cache.List(ctx, &list, client.InNamespace(object.GetNamespace()), client.UnsafeDisableDeepCopy)
	return list.Items, err
}

func (r *Reconciler) ofDrain(ctx context.Context, _ client.Object) (policies, error) {
	return r.neighbours(ctx, &v1alpha1.VolumePolicy{})
}

func (r *Reconciler) ofJournal(ctx context.Context, secret client.Object) (policies, error) {
	journal, err := recreate.Read(secret.(*corev1.Secret))
	if journal == nil {
		return nil, err
	}
	return r.ofSet(ctx, journal.Set)
}

func (r *Reconciler) ofSet(ctx context.Context, set client.Object) (policies, error) {
	return r.Cluster.Policies(ctx, set)
}

func (r *Reconciler) ofSetNamed(ctx context.Context, namespace, name string) (policies, error) {
	set, err := observe.Find[appsv1.StatefulSet](ctx, r.Cluster.Cache, namespace, name)
	if set == nil {
		return nil, err
	}
	return r.ofSet(ctx, set)
}

func (r *Reconciler) ofPod(ctx context.Context, pod client.Object) (policies, error) {
	return r.ofSetNamed(ctx, pod.GetNamespace(), statefulset.SetOf(pod.GetName()))
}

func (r *Reconciler) ofChange(ctx context.Context, object client.Object) (policies, error) {
	change, member := object.(*v1alpha1.VolumeChange), model.MemberOfChange(object.GetName())
	if model.IsDeploymentMember(member) {
		return r.Cluster.PoliciesOfMember(ctx, change.Namespace, member)
	}
	if !model.IsClaimMember(member) {
		return r.ofSetNamed(ctx, change.Namespace, statefulset.SetOf(member))
	}
	all, err := r.withClaimSelector(ctx, change)
	claim, claimErr := observe.Find[corev1.PersistentVolumeClaim](ctx, r.Cluster.Cache, change.Namespace, change.Spec.SelectedClaim)
	if claim == nil || model.ClaimMember(claim.Name) != member {
		return all, errors.Join(err, claimErr)
	}
	return slices.DeleteFunc(all, func(policy v1alpha1.VolumePolicy) bool {
		return !claims.Selects(&policy, claim) && !metav1.IsControlledBy(change, &policy)
	}), err
}

func (r *Reconciler) ofClaim(ctx context.Context, claim client.Object) (policies, error) {
	if set := model.KeptIn(claim.(*corev1.PersistentVolumeClaim)); set != "" {
		return r.ofSetNamed(ctx, claim.GetNamespace(), set)
	}
	var all policies
	for _, origin := range statefulset.Origins(claim.GetName()) {
		found, err := r.ofSetNamed(ctx, claim.GetNamespace(), origin.StatefulSet)
		if err != nil {
			return all, err
		}
		all = append(all, found...)
	}
	return all, nil
}

func (r *Reconciler) possibleRivals(ctx context.Context, policy client.Object) (policies, error) {
	return r.Cluster.PossibleRivals(ctx, policy.(*v1alpha1.VolumePolicy))
}

// withClaimSelector are the policies that a set may come into conflict with, without being their target.
func (r *Reconciler) withClaimSelector(ctx context.Context, object client.Object) (policies, error) {
	return r.Cluster.ClaimSelectors(ctx, object.GetNamespace())
}

func (r *Reconciler) selecting(ctx context.Context, claim client.Object) (policies, error) {
	all, err := r.withClaimSelector(ctx, claim)
	return slices.DeleteFunc(all, func(policy v1alpha1.VolumePolicy) bool { return !claims.Selects(&policy, claim) }), err
}

// ofClaimUser relies on trimPod, which leaves a pod no volumes but its claims.
func (r *Reconciler) ofClaimUser(ctx context.Context, pod client.Object) (policies, error) {
	if len(pod.(*corev1.Pod).Spec.Volumes) == 0 {
		return nil, nil
	}
	selecting, err := r.withClaimSelector(ctx, pod)
	mounting, mountErr := r.mounting(ctx, pod.GetNamespace(), eviction.ClaimNames(pod.(*corev1.Pod))...)
	return append(selecting, mounting...), errors.Join(err, mountErr)
}
