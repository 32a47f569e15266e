package change

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/eviction"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/change/swap"
	"stowage.dev/stowage/internal/volume/change/transfer"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
)

// refusalPoll paces a write that was refused. A quota takes a moment to see a claim go.
const refusalPoll = time.Second

// release takes the hold off a pod, or a step that has to come first. The change is nil if it is gone.
func (r *Reconciler) release(ctx context.Context, pod *corev1.Pod, vc *v1alpha1.VolumeChange) (recheck time.Duration, err error) {
	if recheck, err := r.awaitColdMover(ctx, vc); recheck > 0 || err != nil {
		return recheck, err
	}
	member, workload, err := r.memberOfPod(ctx, pod)
	if err != nil {
		return 0, err
	}
	state, err := eviction.ObserveStorage(ctx, r.Cluster.Live, pod)
	if err != nil {
		return 0, err
	}
	if next, due := swap.RecreateDeletedClaims(pod, vc, member, state); due && next.Verb == step.Wait {
		return next.RecheckAfter, nil
	} else if due {
		answer, err := attempt(ctx, r.Client, next)
		switch {
		case answer == nil && err == nil && next.Verb == step.Create:
			r.Events.Eventf(workload, nil, corev1.EventTypeWarning, v1alpha1.ReasonClaimDeleted, "Release",
				"PVC %s was deleted while Stowage had its pod stopped, and is back on the same volume. To give up the data, delete it once more.",
				next.Object.GetName())
			return next.RecheckAfter, nil
		case answer == nil:
			return next.RecheckAfter, err
		case !answer.NamespaceGoing:
			r.Events.Eventf(workload, nil, corev1.EventTypeWarning, answer.Refusal.Reason, "Release",
				"%s", report.Stall(answer.Refusal.Reason, "Pod %s stays held until its deleted PVC is back. %s", pod.Name, answer.Refusal.Message).Note())
			return refusalPoll, nil
		}
	}
	if r.gated(ctx, pod) {
		return gatePoll, nil
	}
	return time.Millisecond, client.IgnoreNotFound(patchPod(ctx, r.Client, pod, model.Release))
}

// awaitColdMover returns zero once the pod can mount its old volumes as it asks to.
func (r *Reconciler) awaitColdMover(ctx context.Context, vc *v1alpha1.VolumeChange) (recheck time.Duration, err error) {
	if !transfer.AwaitsColdMover(vc) {
		return 0, nil
	}
	mover, err := observe.Find[corev1.Pod](ctx, r.Cluster.Live, vc.Namespace, transfer.ReaderName(vc))
	next, _ := transfer.StopColdMover(vc, mover, time.Now())
	if next.Object == nil {
		return next.RecheckAfter, err
	}
	// A refusal must not keep the pod down.
	if refused, err := attempt(ctx, r.Client, next); refused != nil || err != nil {
		return 0, err
	}
	return next.RecheckAfter, nil
}
