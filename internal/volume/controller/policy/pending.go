package policy

import (
	"context"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/plan"
)

// tidySets removes the records that no longer count. They have no effect where they are, so a failure must not hold up
// the rest. The next look tries again.
func (r *Reconciler) tidySets(ctx context.Context, next *plan.Plan) {
	note := func(set *appsv1.StatefulSet, err error) {
		if err != nil && !apierrors.IsConflict(err) {
			ctrl.LoggerFrom(ctx).Info("Cannot remove a lapsed annotation", "statefulSet", set.Name, "error", err.Error())
		}
	}
	for _, set := range next.Lapsed {
		note(set, r.removePendingEdit(ctx, set))
	}
	for _, edit := range next.FormerClasses {
		note(edit.Set, r.annotateSet(ctx, edit.Set, v1alpha1.FormerClassesAnnotation, edit.Former.Annotation()))
	}
}

// removePendingEdit takes a lapsed pending edit off, so that no later spelling can revive it.
func (r *Reconciler) removePendingEdit(ctx context.Context, cached *appsv1.StatefulSet) error {
	return r.annotateSet(ctx, cached, v1alpha1.PendingEditAnnotation, nil)
}

// annotateSet sets or removes an annotation on the very version of a set that was judged. It does not if admission would
// change the set's spec on the way, which might restart the pods.
func (r *Reconciler) annotateSet(ctx context.Context, cached *appsv1.StatefulSet, key string, value *string) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	// A computed patch could remove the whole map, with the annotations that the cache leaves out.
	patch := client.RawPatch(types.MergePatchType,
		fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s},"resourceVersion":%q}}`, key, text, cached.ResourceVersion))
	rehearsed := cached.DeepCopy()
	if err := r.Client.Patch(ctx, rehearsed, patch, client.DryRunAll); err != nil || rehearsed.Generation != cached.Generation {
		return client.IgnoreNotFound(err)
	}
	return client.IgnoreNotFound(r.Client.Patch(ctx, rehearsed, patch))
}
