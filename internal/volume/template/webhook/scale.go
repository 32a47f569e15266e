package webhook

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/observe"
)

// scaleSet refuses to scale a set that a recreate has deleted, as the write might be lost with it. The chart's admission
// policy cannot, since a Scale shows nothing of its set.
func (w webhooks) scaleSet(ctx context.Context, request admission.Request) admission.Response {
	set, err := observe.Find[appsv1.StatefulSet](ctx, w.cluster.Cache, request.Namespace, request.Name)
	// The cache may have missed the mark, but not the pending edit, which is a quiet period older.
	if set != nil && set.Annotations[v1alpha1.PendingEditAnnotation] != "" {
		set, err = observe.Find[appsv1.StatefulSet](ctx, w.cluster.Live, request.Namespace, request.Name)
	}
	switch {
	case err != nil:
		return failOpen(ctx, err)
	case set != nil && set.DeletionTimestamp != nil && set.Annotations[v1alpha1.RecreatingAnnotation] == string(set.UID):
		return deny(set, errors.New("it is being recreated while its pods keep running. Try again in a few seconds"))
	}
	return admission.Allowed("")
}
