package clusterpolicy

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/inherit"
	"stowage.dev/stowage/internal/volume/observe"
)

const (
	defaultName = "default"
	defaultRole = "default-policy"
)

// Default is the chart's defaultPolicy. Helm cannot create it, as its CRD comes in the same release.
type Default struct {
	Live    client.Client
	Enabled bool
}

// +kubebuilder:rbac:groups=stowage.dev,resources=clustervolumepolicies,verbs=create
// +kubebuilder:rbac:groups=stowage.dev,resources=clustervolumepolicies,verbs=delete,resourceNames=default

// Start creates the policy or removes it, once for each leader. It leaves edits as they are, and a user's policy of that name alone.
func (d Default) Start(ctx context.Context) error {
	_ = wait.PollUntilContextCancel(ctx, 10*time.Second, true, func(ctx context.Context) (bool, error) { // It fails only as the operator stops.
		err := d.apply(ctx)
		if err != nil {
			ctrl.Log.Error(err, "Cannot apply the chart's defaultPolicy")
		}
		return err == nil, nil
	})
	return nil
}

func (d Default) apply(ctx context.Context) error {
	stored, err := observe.Find[v1alpha1.ClusterVolumePolicy](ctx, d.Live, "", defaultName)
	switch {
	case err == nil && stored == nil && d.Enabled:
		policy := inherit.Defaults(defaultName)
		policy.Labels = map[string]string{v1alpha1.RoleLabel: defaultRole}
		return d.Live.Create(ctx, policy)
	case stored != nil && !d.Enabled && stored.Labels[v1alpha1.RoleLabel] == defaultRole:
		return d.Live.Delete(ctx, stored, client.Preconditions{UID: &stored.UID})
	}
	return err
}
