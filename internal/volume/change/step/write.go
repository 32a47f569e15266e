package step

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Write creates, patches or deletes the very object that was observed. The manager and the plugin share it.
func Write(ctx context.Context, writer client.Writer, next Action) error {
	object := next.Object.DeepCopyObject().(client.Object)
	switch next.Verb {
	case Create:
		return writer.Create(ctx, object)
	case Patch:
		return writer.Patch(ctx, object, client.MergeFromWithOptions(next.Base, client.MergeFromWithOptimisticLock{}))
	default:
		options := []client.DeleteOption{client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}}
		if next.Grace > 0 {
			options = append(options, client.GracePeriodSeconds(int64(next.Grace.Seconds())))
		}
		return writer.Delete(ctx, object, options...)
	}
}
