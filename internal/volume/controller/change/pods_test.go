package change

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

func TestAnEvictionThatIsOnlyTooEarlyIsNoStall(t *testing.T) {
	// The API server asks for a retry while a budget's status is older than its spec, and for none once it refuses.
	for retryAfter, stalled := range map[int]bool{10: false, 0: true} {
		server := interceptor.NewClient(nil, interceptor.Funcs{
			SubResourceCreate: func(context.Context, client.Client, string, client.Object, client.Object, ...client.SubResourceCreateOption) error {
				return apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", retryAfter)
			},
		})
		if said, err := evict(t.Context(), server, &corev1.Pod{}, nil); err != nil || said == nil || said.Stalled != stalled {
			t.Errorf("With a retry after %d s: got %+v and the error %v.", retryAfter, said, err)
		}
	}
}
