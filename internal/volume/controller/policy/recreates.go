package policy

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/plan"
	"stowage.dev/stowage/internal/volume/template"
	"stowage.dev/stowage/internal/volume/template/recreate"
)

const (
	// maxRecreates is how many sets are replaced at once. They take their steps in turns, so that with more of them each
	// set would be missing for longer.
	maxRecreates = 8
	// recreateTurn is how long a recreate counts among those. One that is stuck must not hold up the others.
	recreateTurn = 10 * time.Second
	// turnRecheck is how soon, at the earliest, a set asks again for its turn.
	turnRecheck = 3 * time.Second
)

func (r *Reconciler) beginRecreates(ctx context.Context, policy *v1alpha1.VolumePolicy, next *plan.Plan) error {
	for _, set := range next.Recreate {
		turn, err := hasTurn(ctx, r.Journals)
		if err != nil {
			return err
		}
		if !turn {
			next.Templates = *template.RecreatePending(set.Name, "fewer StatefulSets are being recreated")
			recheckWithin(next, wait.Jitter(turnRecheck, 1))
			return nil
		}
		if err := r.beginRecreate(ctx, policy, set); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reconciler) beginRecreate(ctx context.Context, policy *v1alpha1.VolumePolicy, cached *appsv1.StatefulSet) error {
	set, err := wholeSet(ctx, r.Journals.Cluster, cached)
	if set == nil {
		return err
	}
	refusal, err := r.Journals.Begin(ctx, policy, set)
	if err == nil {
		r.refusals.note(policy, set, refusal)
	}
	return err
}

func hasTurn(ctx context.Context, journals recreate.Journals) (bool, error) {
	underWay, err := journals.BegunSince(ctx, time.Now().Add(-recreateTurn))
	return err == nil && underWay < maxRecreates, err
}

// wholeSet is nil if the cache has an event to come.
func wholeSet(ctx context.Context, cluster observe.Cluster, cached *appsv1.StatefulSet) (*appsv1.StatefulSet, error) {
	set, err := observe.Find[appsv1.StatefulSet](ctx, cluster.Live, cached.Namespace, cached.Name)
	if set == nil || set.ResourceVersion != cached.ResourceVersion {
		return nil, err
	}
	return set, nil
}

func recheckWithin(next *plan.Plan, delay time.Duration) {
	if next.RecheckAfter == 0 || delay < next.RecheckAfter {
		next.RecheckAfter = delay
	}
}
