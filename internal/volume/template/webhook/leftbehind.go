package webhook

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/untrusted"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template"
)

// check says why a policy does not let a set be as it is.
type check func(*v1alpha1.VolumePolicy, statefulset.Set) error

// createSet refuses a set that its owner makes again on claims which a fill has left behind.
func (w webhooks) createSet(ctx context.Context, request admission.Request) admission.Response {
	var set appsv1.StatefulSet
	if err := untrusted.Unmarshal[untrusted.Set](request.Object.Raw, &set); err != nil {
		return failOpen(ctx, err)
	}
	set.Namespace = request.Namespace
	policies, err := w.cluster.Policies(ctx, &set)
	if err != nil {
		return failOpen(ctx, err)
	}
	if len(policies) > 0 {
		if refusal := w.permit(ctx, &policies[0], &set, template.CheckStart); refusal != nil {
			return deny(&set, refusal)
		}
	}
	return admission.Allowed("")
}

// permit asks the API server before it refuses, as the policy may have been edited or a claim deleted a moment ago.
func (w webhooks) permit(ctx context.Context, policy *v1alpha1.VolumePolicy, statefulSet *appsv1.StatefulSet, permits check) error {
	sets, err := w.cluster.WithPods(ctx, statefulSet)
	if err == nil {
		err = w.cluster.AddClaimsOf(ctx, &sets[0], template.EditVolumes(policy, statefulSet))
	}
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Checking a StatefulSet without its PVCs")
		return permits(policy, statefulset.Set{StatefulSet: statefulSet})
	}
	set := sets[0]
	refusal := permits(policy, set)
	if refusal == nil {
		return nil
	}
	live := policy // The stored one may be older.
	if !model.Inherited(policy) {
		live, _ = observe.Find[v1alpha1.VolumePolicy](ctx, w.cluster.Live, policy.Namespace, policy.Name)
	}
	clear(set.Claims)
	if live == nil || w.cluster.AddLiveClaims(ctx, &set, template.EditVolumes(live, statefulSet)) != nil {
		return refusal
	}
	return permits(live, set)
}
