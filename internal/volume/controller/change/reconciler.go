// Package change owns the VolumeChange controller. It carries out the steps that package volume/change decides on.
package change

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/fair"
	"stowage.dev/stowage/internal/mover/channel"
	"stowage.dev/stowage/internal/volume/change"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/metrics"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
)

// Reconciler takes each change one step further.
type Reconciler struct {
	Client  client.Client
	Cluster observe.Cluster
	Events  events.EventRecorder
	Totals  *metrics.Totals
	// Pods reads the logs of movers.
	Pods typedcorev1.PodsGetter
	// Latest returns a claim's newest measurement.
	Latest func(types.NamespacedName) (model.Sample, bool)
	// MoverImage is Stowage's own.
	MoverImage string
	// WriteTracker means that the nodes run one.
	WriteTracker bool
	// HoldLead is that of step.State.
	HoldLead time.Duration
	// Dial connects to a mover's channel.
	Dial channel.Dialer
	// Namespace is the operator's own, and HostNetwork means that its pod is on its node's network.
	Namespace   string
	HostNetwork bool

	// evicting lets one change of a namespace at a time count the pods that are down and act on the count.
	evicting fair.Locks
	channels channels
	// held has the held pods that are no StatefulSet's.
	held client.Reader
}

// Reconcile asks the cache whether there is anything to do, and the API server what it is: a step taken on a stale
// view could stop a pod twice, or ask for a size that was taken back.
func (r *Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	if idle, recheck, err := r.idle(ctx, request.NamespacedName); err != nil {
		return ctrl.Result{}, err
	} else if idle {
		r.channels.forget(request.NamespacedName)
		return ctrl.Result{RequeueAfter: recheck}, nil
	}
	vc, err := observe.Find[v1alpha1.VolumeChange](ctx, r.Cluster.Live, request.Namespace, request.Name)
	if err != nil {
		return ctrl.Result{}, err
	}
	if vc != nil && vc.Status.Step == v1alpha1.StepEvicting {
		unlock := r.evicting.Lock(vc.Namespace)
		defer unlock()
	}
	seen, err := r.observe(ctx, r.Cluster.Live, request.NamespacedName, vc)
	switch {
	case err != nil:
		return ctrl.Result{}, err
	case seen.staleHold != nil:
		recheck, err := r.release(ctx, seen.staleHold, vc)
		return ctrl.Result{RequeueAfter: recheck}, err
	case vc == nil || !model.Busy(vc) || seen.early:
		return ctrl.Result{}, nil
	}
	if claim := halfWoken(seen.Target); claim != nil {
		// A refusal must not keep the change, and its held pod, waiting.
		if err := finishWake(ctx, r.Client, claim); !observe.Refused(err) {
			return ctrl.Result{RequeueAfter: time.Millisecond}, err
		}
	}
	if change.ReadsComeback(vc) {
		if seen.Comeback, err = r.observeComeback(ctx, vc, seen.pod); err != nil {
			return ctrl.Result{}, err
		}
	}
	return r.step(ctx, seen.State)
}

// idle reports whether the cache shows nothing to do. It holds no volumes and no nodes, so it cannot tell for a move, or
// for a pod that may be stopped.
func (r *Reconciler) idle(ctx context.Context, key client.ObjectKey) (bool, time.Duration, error) {
	vc, err := observe.Find[v1alpha1.VolumeChange](ctx, r.Cluster.Cache, key.Namespace, key.Name)
	if err != nil || (vc != nil && model.Busy(vc) && (len(vc.Spec.Moves) > 0 || change.ReadsComeback(vc) || vc.Spec.Deployment != "")) {
		return false, 0, err
	}
	if model.IsDeploymentMember(model.MemberOfChange(key.Name)) {
		held, err := heldIn(ctx, cmp.Or(r.held, r.Cluster.Live), key)
		return len(held) == 0, 0, err
	}
	seen, err := r.observe(ctx, r.Cluster.Cache, key, vc)
	if err != nil || seen.staleHold != nil || halfWoken(seen.Target) != nil {
		return false, 0, err
	}
	if vc == nil || !model.Busy(vc) {
		return true, 0, nil
	}
	if next := change.Next(seen.State); next.Verb == step.Wait {
		return true, next.RecheckAfter, nil
	}
	return false, 0, nil
}

// step acts once, and once more if the API server's answer is something to decide on.
func (r *Reconciler) step(ctx context.Context, state step.State) (ctrl.Result, error) {
	next, err := r.decide(ctx, &state)
	if err == nil {
		state.Answer, err = r.act(ctx, state, next)
	}
	if err == nil && state.Answer != nil {
		if next, err = r.decide(ctx, &state); err == nil {
			_, err = r.act(ctx, state, next)
		}
	}
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: model.Sooner(next.RecheckAfter, pollOf(state.Change))}, nil
}
