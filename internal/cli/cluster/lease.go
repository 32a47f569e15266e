package cluster

import (
	"context"
	"errors"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/internal/cli/failure"
)

const (
	// leadPeriod is how long the Lease is taken for, and so how long a plugin that is killed delays the operator.
	leadPeriod = time.Minute
	// leadMargin is for a request that is still on its way when the work is cut off.
	leadMargin = 15 * time.Second
)

// Lead is the operator's place as leader. While the plugin has it, no replica that starts runs its controllers.
type Lead struct {
	Cluster
	// lease is nil if there is none, as when the operator's namespace is gone.
	lease *coordinationv1.Lease
}

// TakeLead returns nil if an operator leads. As in an election, only this machine's clock says that a Lease has run out.
func (c Cluster) TakeLead(ctx context.Context, beforeWaiting func()) (*Lead, error) {
	var leases coordinationv1.LeaseList
	err := c.List(ctx, &leases, client.InNamespace(c.operatorNamespace), client.MatchingFields{"metadata.name": operatorName})
	switch {
	case err != nil:
		return nil, err
	case len(leases.Items) == 0 && c.operatorNamespace != "":
		return nil, failure.Misuse("Namespace %s has no Lease %s, so the operator may be running in another. Leave out --operator-namespace.",
			c.operatorNamespace, operatorName)
	case len(leases.Items) == 0:
		return &Lead{Cluster: c}, nil
	case len(leases.Items) > 1:
		return nil, failure.Misuse("Several namespaces have a Lease %s, such as %s and %s. Name the operator's with --operator-namespace.",
			operatorName, leases.Items[0].Namespace, leases.Items[1].Namespace)
	}
	lease := &leases.Items[0]
	if ptr.Deref(lease.Spec.HolderIdentity, "") != "" {
		beforeWaiting()
		if renewed, err := c.renewed(ctx, lease); renewed || err != nil {
			return nil, err
		}
	}
	now := metav1.NowMicro()
	lease.Spec.HolderIdentity, lease.Spec.LeaseDurationSeconds = new(FieldManager+"_"+rand.String(8)), new(int32(leadPeriod.Seconds()))
	lease.Spec.AcquireTime, lease.Spec.RenewTime = &now, &now
	switch err := c.Update(ctx, lease); {
	case apierrors.IsConflict(err):
		return nil, nil
	case err != nil:
		return nil, err
	default:
		return &Lead{Cluster: c, lease: lease}, nil
	}
}

// renewed watches a Lease for as long as it lasts.
func (c Cluster) renewed(ctx context.Context, seen *coordinationv1.Lease) (bool, error) {
	expires := time.Now().Add(time.Duration(ptr.Deref(seen.Spec.LeaseDurationSeconds, 0)) * time.Second)
	var now coordinationv1.Lease
	err := Poll(ctx, PollInterval, func(ctx context.Context) (bool, error) {
		now = coordinationv1.Lease{}
		err := c.Get(ctx, client.ObjectKeyFromObject(seen), &now)
		return now.ResourceVersion != seen.ResourceVersion || time.Now().After(expires), err
	})
	renewed := now.ResourceVersion != seen.ResourceVersion && ptr.Deref(now.Spec.HolderIdentity, "") != ""
	*seen = now
	return renewed, err
}

// During does some work within the lead, and then gives that up.
func (l *Lead) During(ctx context.Context, work func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, leadPeriod-leadMargin)
	defer cancel()
	err := work(limited)
	if errors.Is(err, context.DeadlineExceeded) {
		err = failure.Exit(failure.TimedOut, "The cluster answers too slowly, and the pod may still be held. Run this again.")
	}
	if l.lease != nil {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), dialTimeout)
		defer cancel()
		l.lease.Spec.HolderIdentity = new("")
		_ = l.Update(last, l.lease) // Otherwise it runs out.
	}
	return err
}
