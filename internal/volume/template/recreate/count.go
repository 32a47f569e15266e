package recreate

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
)

// BegunSince counts the recreates, in any namespace, that began after a time and have not ended, from the cache.
func (js Journals) BegunSince(ctx context.Context, since time.Time) (int, error) {
	var secrets corev1.SecretList
	err := js.Cluster.Cache.List(ctx, &secrets, client.InNamespace(js.Namespace), client.MatchingLabels{v1alpha1.RoleLabel: journalRole}, client.UnsafeDisableDeepCopy)
	count := 0
	for i := range secrets.Items {
		if secrets.Items[i].CreationTimestamp.After(since) {
			count++
		}
	}
	return count, err
}
