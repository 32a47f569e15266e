package cli

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/internal/kit/untrusted"
)

// findReverts recognises a file that takes back an update which is staged under OnDelete: the set then has its pods'
// revision again. For a user who may not read that revision, the update stays staged.
func (o overlay) findReverts(ctx context.Context) {
	for name, sent := range o.applied {
		set, pods := o.index().sets[name], o.index().pods[name]
		if sent.reshapes || set.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType || len(pods) == 0 {
			continue
		}
		var (
			revision appsv1.ControllerRevision
			earlier  appsv1.StatefulSet
		)
		key := client.ObjectKey{Namespace: o.namespace, Name: pods[0].Labels[appsv1.StatefulSetRevisionLabel]}
		if key.Name != set.Status.UpdateRevision && o.Get(ctx, key, &revision) == nil &&
			untrusted.Unmarshal[untrusted.Set](revision.Data.Raw, &earlier) == nil && samePod(set.Spec.Template, earlier.Spec.Template) {
			set.Status.UpdateRevision = key.Name
		}
	}
}
