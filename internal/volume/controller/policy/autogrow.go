package policy

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/autosize"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/plan"
	"stowage.dev/stowage/internal/volume/usage"
)

// +kubebuilder:rbac:groups="",resources=resourcequotas;limitranges,verbs=list

// decide reads the namespace's bounds only when a claim is filling up, so that none has to be cached.
func (r *Reconciler) decide(ctx context.Context, state plan.State) (plan.Plan, error) {
	next := plan.For(state)
	if !next.ReadsBounds {
		return next, nil
	}
	var quotas corev1.ResourceQuotaList
	var limits corev1.LimitRangeList
	within := client.InNamespace(state.Policy.Namespace)
	err := errors.Join(r.Cluster.Live.List(ctx, &quotas, within), r.Cluster.Live.List(ctx, &limits, within))
	state.Bounds = autosize.Bounds{Quotas: quotas.Items, LimitRanges: limits.Items}
	next = plan.For(state)
	recheckWithin(&next, refusalRecheck) // Nothing reports that a bound was raised.
	return next, err
}

// +kubebuilder:rbac:groups="",resources=pods/ephemeralcontainers,verbs=patch

func (r *Reconciler) measure(ctx context.Context, policy *v1alpha1.VolumePolicy, wanted autosize.UsageContainer) error {
	live, err := observe.Find[corev1.Pod](ctx, r.Cluster.Live, wanted.Pod.Namespace, wanted.Pod.Name)
	if live == nil || live.UID != wanted.Pod.UID ||
		slices.ContainsFunc(live.Spec.EphemeralContainers, func(c corev1.EphemeralContainer) bool { return c.Name == wanted.Name }) {
		return err
	}
	pod := live.DeepCopy()
	pod.Spec.EphemeralContainers = append(pod.Spec.EphemeralContainers, usage.Container(wanted, live, r.Image))
	if err := r.Client.SubResource("ephemeralcontainers").Patch(ctx, pod, client.StrategicMergeFrom(live, client.MergeFromWithOptimisticLock{})); err != nil {
		return client.IgnoreNotFound(err)
	}
	r.Events.Eventf(policy, pod, corev1.EventTypeNormal, "Measuring", "Measure",
		"Pod %s keeps crashing. Added the ephemeral container %s, so that its kubelet reports how full its volumes are.", pod.Name, wanted.Name)
	return nil
}
