// Package uninstall owns what comes before Stowage is removed: it has the manager bring every change to a safe point,
// and waits for that. Helm asks through a hook, and kubectl through a webhook.
package uninstall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"stowage.dev/stowage/internal/volume/observe"
)

const (
	// leaseSeconds leaves time to delete the manager before it would go back to work.
	leaseSeconds = 120
	// renewal is rarer than the poll, as each wakes every policy.
	renewal = 10 * time.Second
	poll    = time.Second
)

// errNoRights means that the manager can do nothing more, so that waiting is of no use.
var errNoRights = errors.New("the operator's RBAC permissions are gone")

// Drainer has the rights of the operator.
type Drainer struct {
	// Client has no cache.
	Client client.Client
	// Namespace is the operator's own.
	Namespace string
	// Watched are the namespaces that it serves, or all if there is none.
	Watched []string
}

// Drain returns once nothing needs Stowage any more. If the context ends first, the error says what still does.
//
// The controllers read the Lease from the API server before each step that stops a pod or deletes a set. So what is
// begun after a look cannot get that far, and what was begun before is seen.
func (d Drainer) Drain(ctx context.Context) error {
	err := d.ask(ctx, observe.DrainWaiting)
	for !errors.Is(err, errNoRights) {
		// This comes before the first look too, so that the manager's cache has the Lease by then.
		select {
		case <-ctx.Done():
			return errors.Join(cmp.Or(err, ctx.Err()), d.giveUp(ctx))
		case <-time.After(poll):
		}
		// An attempt that the deadline cuts short has less to say than the one before.
		if now := d.attempt(ctx); now == nil {
			return nil
		} else if ctx.Err() == nil {
			err = now
		}
	}
	return err
}

// attempt lets final recreates begin only while one is needed. They are stopped before the look that has to see them all.
func (d Drainer) attempt(ctx context.Context) error {
	stale, staleErr := d.inWatched(d.staleSets)(ctx)
	step := observe.DrainWaiting
	if len(stale) > 0 {
		step = observe.DrainRecreating
	}
	if err := cmp.Or(d.ask(ctx, step), staleErr); err != nil {
		return err
	}
	if err := cmp.Or(d.unfinished(ctx), waitingFor(stale)); err != nil {
		return err
	}
	return d.ask(ctx, observe.DrainSafe)
}

// giveUp lets no more sets be deleted, since kubectl goes on to remove the admission policy that guards them.
func (d Drainer) giveUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*poll)
	defer cancel()
	return d.ask(ctx, observe.DrainWaiting)
}

// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=get;create;update,namespace=stowage-system,roleName=stowage

func (d Drainer) ask(ctx context.Context, step observe.DrainStep) error {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: observe.DrainLease}}
	_, err := controllerutil.CreateOrUpdate(ctx, d.Client, lease, func() error {
		if last := lease.Spec; ptr.Deref(last.HolderIdentity, "") != string(step) || last.RenewTime == nil || time.Since(last.RenewTime.Time) > renewal {
			lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: new(string(step)), RenewTime: new(metav1.NowMicro()), LeaseDurationSeconds: new(int32(leaseSeconds))}
		}
		return nil
	})
	if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
		return fmt.Errorf("%w: %w", errNoRights, err)
	}
	return err
}
