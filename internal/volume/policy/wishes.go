package policy

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
)

// removeWish takes a lapsed wish off the very version of a set that was judged, so that no later spelling can revive it.
// It leaves it there if admission would change the set's spec on the way, which might restart the pods.
func (r *Reconciler) removeWish(ctx context.Context, cached *appsv1.StatefulSet) error {
	// A computed patch could remove the whole map, with the annotations that the cache leaves out.
	patch := client.RawPatch(types.MergePatchType,
		fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null},"resourceVersion":%q}}`, v1alpha1.WishAnnotation, cached.ResourceVersion))
	rehearsed := cached.DeepCopy()
	if err := r.Client.Patch(ctx, rehearsed, patch, client.DryRunAll); err != nil || rehearsed.Generation != cached.Generation {
		return client.IgnoreNotFound(err)
	}
	return client.IgnoreNotFound(r.Client.Patch(ctx, rehearsed, patch))
}
