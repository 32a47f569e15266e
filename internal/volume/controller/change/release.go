package change

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/eviction"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/plan"
)

// refusalPoll paces a write that was refused. A quota takes a moment to see a claim go.
const refusalPoll = time.Second

// release takes the hold off a pod, or a step that has to come first. The change is nil if it is gone.
func (r *Reconciler) release(ctx context.Context, pod *corev1.Pod, change *v1alpha1.VolumeChange) (recheck time.Duration, err error) {
	if recheck, err := r.awaitColdMover(ctx, change); recheck > 0 || err != nil {
		return recheck, err
	}
	name, _, _ := plan.SplitOrdinal(pod.Name)
	set, err := observe.Find[appsv1.StatefulSet](ctx, r.Cluster.Live, pod.Namespace, name)
	if err != nil {
		return 0, err
	}
	state, err := eviction.ObserveStorage(ctx, r.Cluster.Live, pod)
	if err != nil {
		return 0, err
	}
	if next, due := plan.ForDeletedClaims(pod, change, set, state); due && next.Verb == plan.Wait {
		return next.RecheckAfter, nil
	} else if due {
		answer, err := attempt(ctx, r.Client, next)
		switch {
		case answer == nil && err == nil && next.Verb == plan.Create:
			r.Events.Eventf(set, nil, corev1.EventTypeWarning, v1alpha1.ReasonClaimDeleted, "Release",
				"Claim %s was deleted while Stowage had its pod stopped, and is back on the same volume. To give up the data, delete it once more.",
				next.Object.GetName())
			return next.RecheckAfter, nil
		case answer == nil:
			return next.RecheckAfter, err
		case !answer.NamespaceGoing:
			r.Events.Eventf(set, nil, corev1.EventTypeWarning, answer.Refusal.Reason, "Release",
				"%s", plan.Stall(answer.Refusal.Reason, "Pod %s stays held until its deleted claim is back. %s", pod.Name, answer.Refusal.Message).Note())
			return refusalPoll, nil
		}
	}
	return time.Millisecond, client.IgnoreNotFound(patchPod(ctx, r.Client, pod, func(pod *corev1.Pod) {
		controllerutil.RemoveFinalizer(pod, v1alpha1.HoldFinalizer)
		delete(pod.Annotations, v1alpha1.HeldByAnnotation)
	}))
}

// awaitColdMover returns zero once the pod can mount its old volumes as it asks to.
func (r *Reconciler) awaitColdMover(ctx context.Context, change *v1alpha1.VolumeChange) (recheck time.Duration, err error) {
	if !plan.AwaitsColdMover(change) {
		return 0, nil
	}
	mover, err := observe.Find[corev1.Pod](ctx, r.Cluster.Live, change.Namespace, plan.MoverName(change))
	next, _ := plan.ForColdMover(change, mover, time.Now())
	if next.Object == nil {
		return next.RecheckAfter, err
	}
	// A refusal must not keep the pod down.
	if refused, err := attempt(ctx, r.Client, next); refused != nil || err != nil {
		return 0, err
	}
	return next.RecheckAfter, nil
}
