// Package write owns how the manager and the plugin carry out a plan's write.
package write

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/internal/volume/change"
)

// Object creates, patches or deletes the very object that was observed.
func Object(ctx context.Context, writer client.Writer, next change.Action) error {
	object := next.Object.DeepCopyObject().(client.Object)
	switch next.Verb {
	case change.Create:
		return writer.Create(ctx, object)
	case change.Patch:
		return writer.Patch(ctx, object, client.MergeFromWithOptions(next.Base, client.MergeFromWithOptimisticLock{}))
	default:
		options := []client.DeleteOption{client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}}
		if next.Grace > 0 {
			options = append(options, client.GracePeriodSeconds(int64(next.Grace.Seconds())))
		}
		return writer.Delete(ctx, object, options...)
	}
}
