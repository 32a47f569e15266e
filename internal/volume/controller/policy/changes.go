package policy

import (
	"context"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/plan"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// cacheRecheck covers a catching up that raises no event.
const cacheRecheck = time.Second

// start creates a change. One that rests on a stale cache ends at once, and its end would bring on the next for as
// long as the cache lags. So each after a pod's first waits until the cache is current.
func (r *Reconciler) start(ctx context.Context, policy *v1alpha1.VolumePolicy, change *v1alpha1.VolumeChange, next *plan.Plan) error {
	if model.Sequence(change) > 1 {
		if current, err := r.seesAllOf(ctx, policy, change.Spec); !current || err != nil {
			next.RecheckAfter = cacheRecheck
			return err
		}
	}
	return client.IgnoreAlreadyExists(r.Client.Create(ctx, change))
}

// seesAllOf reports whether the cache has the last version of each object that a change was decided on.
func (r *Reconciler) seesAllOf(ctx context.Context, policy *v1alpha1.VolumePolicy, change v1alpha1.VolumeChangeSpec) (bool, error) {
	var current []bool
	var errs []error
	note := func(is bool, err error) { current, errs = append(current, is), append(errs, err) }
	note(r.isCurrent(ctx, policy))
	if change.SelectedClaim != "" {
		note(observe.Current[corev1.PersistentVolumeClaim](ctx, r.Cluster, policy.Namespace, change.SelectedClaim))
		return !slices.Contains(current, false), errors.Join(errs...)
	}
	if change.Deployment != "" {
		r.seesDeployment(ctx, policy.Namespace, change, note)
		return !slices.Contains(current, false), errors.Join(errs...)
	}
	set, err := observe.Find[appsv1.StatefulSet](ctx, r.Cluster.Cache, policy.Namespace, change.StatefulSet)
	if set == nil {
		return false, err
	}
	note(observe.Current[appsv1.StatefulSet](ctx, r.Cluster, set.Namespace, set.Name))
	note(observe.Current[corev1.Pod](ctx, r.Cluster, set.Namespace, change.Pod))
	for _, volume := range statefulset.VolumeNames(policy, set) {
		note(observe.Current[corev1.PersistentVolumeClaim](ctx, r.Cluster, set.Namespace, statefulset.ClaimName(volume, change.Pod)))
	}
	for _, move := range change.Moves {
		if move.Restore != nil {
			note(observe.Current[corev1.PersistentVolumeClaim](ctx, r.Cluster, set.Namespace, move.Restore.Name))
		}
	}
	return !slices.Contains(current, false), errors.Join(errs...)
}
