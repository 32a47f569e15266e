// Package webhook owns the webhooks that make claim templates editable. All fail open.
package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/untrusted"
	"stowage.dev/stowage/internal/volume/inherit"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// webhooks take a request for a tenant's own text, as any pod can send one.
type webhooks struct {
	cluster observe.Cluster
}

// Setup serves the webhooks at the paths that the chart names.
func Setup(manager ctrl.Manager, cluster observe.Cluster) {
	w := webhooks{cluster: cluster}
	manager.GetWebhookServer().Register("/statefulsets", &admission.Webhook{Handler: admission.HandlerFunc(w.updateSet)})
	manager.GetWebhookServer().Register("/new-statefulsets", &admission.Webhook{Handler: admission.HandlerFunc(w.createSet)})
	manager.GetWebhookServer().Register("/scale", &admission.Webhook{Handler: admission.HandlerFunc(w.scaleSet)})
	manager.GetWebhookServer().Register("/claim-edits", &admission.Webhook{Handler: admission.HandlerFunc(w.updateClaim)})
	manager.GetWebhookServer().Register("/claims", &admission.Webhook{Handler: admission.HandlerFunc(w.createClaim)})
}

// updateSet records an edit of a targeted set's claim templates, and lets the rest of the update through.
func (w webhooks) updateSet(ctx context.Context, request admission.Request) admission.Response {
	var stored, updated appsv1.StatefulSet
	if err := cmp.Or(untrusted.Unmarshal[untrusted.Set](request.OldObject.Raw, &stored), untrusted.Unmarshal[untrusted.Set](request.Object.Raw, &updated)); err != nil {
		return w.unreadable(ctx, request, err)
	}
	policies, err := w.policiesOf(ctx, &stored, &updated)
	if err != nil {
		return failOpen(ctx, err)
	}

	recorded := updated.DeepCopy()
	edits, err := pending.RecordBy(author(request), &stored, recorded)
	asksMore := err != nil || template.AsksMore(&stored, recorded, edits)
	if _, mistyped := inherit.OfSet(&updated).Allow(); mistyped != nil && asksMore && (len(policies) == 0 || model.Inherited(&policies[0])) {
		return deny(&updated, mistyped)
	}
	if len(policies) == 0 {
		return untargeted(ctx, &stored, &updated, recorded, asksMore)
	}
	policy := &policies[0]
	if err == nil && asksMore {
		err = w.checkInstalled(ctx)
	}
	if err == nil && len(statefulset.ChangedFields(recorded)) > 0 && leftToOperator(policy, &updated) {
		return admission.Allowed("")
	}
	if err == nil && template.ReshapesAnew(&stored, recorded) {
		err = w.permit(ctx, policy, recorded, func(policy *v1alpha1.VolumePolicy, set statefulset.Set) error {
			return cmp.Or(template.ReshapeOf(recorded).Check(policy), template.CheckEdit(policy, set))
		})
	}
	if err != nil && leftToOperator(policy, &updated) {
		return admission.Allowed("")
	} else if err != nil {
		return deny(&updated, err)
	}
	unnamed, err := w.followDefaultClass(ctx, policy, &stored, recorded, edits)
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Recording an edit without its PVCs' former StorageClass")
	}
	effects := slices.Concat(warnings(policy, edits), unnamed, template.ReshapeOf(recorded).Effects(template.ReshapeOf(&stored), inBackground(policy)))
	return patchSet(ctx, updated, *recorded).WithWarnings(announce(effects, policies)...)
}

// policiesOf counts the templates that an update takes away, as a set with none inherits no policy.
func (w webhooks) policiesOf(ctx context.Context, stored, updated *appsv1.StatefulSet) ([]v1alpha1.VolumePolicy, error) {
	both := *updated
	both.Spec.VolumeClaimTemplates = slices.Concat(stored.Spec.VolumeClaimTemplates, updated.Spec.VolumeClaimTemplates)
	return w.cluster.PoliciesNow(ctx, &both)
}

// leftToOperator reports whether Kubernetes should refuse what Stowage cannot do. Operators such as prometheus-operator then
// recreate their set by themselves, and nobody has chosen a policy for this one that would keep them from it.
func leftToOperator(policy *v1alpha1.VolumePolicy, set *appsv1.StatefulSet) bool {
	return model.Inherited(policy) && metav1.GetControllerOf(set) != nil
}

// checkInstalled refuses a new pending edit during an uninstall, which may be past its last look for them.
func (w webhooks) checkInstalled(ctx context.Context) error {
	if left, _ := w.cluster.Drain.Left(ctx, w.cluster.Live); left > 0 {
		return errors.New("its claim templates cannot change while Stowage is being uninstalled. Install Stowage again, " +
			"or wait two minutes if the uninstall has failed, and then send the edit again")
	}
	return nil
}

// deny is a 403, since some operators delete a StatefulSet on a 422, and Flux does on the words "is immutable".
func deny(set metav1.Object, why error) admission.Response {
	return admission.Denied(fmt.Sprintf("StatefulSet %s: %v.", set.GetName(), why))
}

// unreadable refuses a targeted set with an absurd quantity, and leaves anything else to Kubernetes.
func (w webhooks) unreadable(ctx context.Context, request admission.Request, why error) admission.Response {
	var set metav1.PartialObjectMetadata
	if errors.Is(why, untrusted.ErrOutOfRange) && json.Unmarshal(request.Object.Raw, &set) == nil {
		if policies, _ := observe.Policies(ctx, w.cluster.Live, &set); len(policies) > 0 {
			return deny(&set, why)
		}
	}
	return failOpen(ctx, why)
}

// author names a writer by its field manager, which outlasts a change of user. These of kubectl's edit what they read,
// so that leaving a template out says nothing.
func author(request admission.Request) string {
	var options metav1.UpdateOptions
	if json.Unmarshal(request.Options.Raw, &options) != nil || options.FieldManager == "" {
		return request.UserInfo.Username
	}
	if slices.Contains([]string{"kubectl-edit", "kubectl-patch", "kubectl-replace"}, options.FieldManager) {
		return ""
	}
	return options.FieldManager
}

// patchSet leaves the bulk of a set out of the comparison, where it is the same.
func patchSet(ctx context.Context, before, after appsv1.StatefulSet) admission.Response {
	before.ManagedFields, after.ManagedFields = nil, nil
	if reflect.DeepEqual(&before.Spec.Template, &after.Spec.Template) {
		before.Spec.Template, after.Spec.Template = corev1.PodTemplateSpec{}, corev1.PodTemplateSpec{}
	}
	return patchResponse(ctx, &before, &after)
}

// patchResponse compares two encodings of ours, so that fields unknown to this release are never patched away.
func patchResponse(ctx context.Context, before, after client.Object) admission.Response {
	original, err := json.Marshal(before)
	if err != nil {
		return failOpen(ctx, err)
	}
	edited, err := json.Marshal(after)
	if err != nil {
		return failOpen(ctx, err)
	}
	return admission.PatchResponseFromRaw(original, edited)
}

// failOpen leaves the request to Kubernetes. An error in a reply would refuse it, whatever the failure policy.
func failOpen(ctx context.Context, err error) admission.Response {
	ctrl.LoggerFrom(ctx).Error(err, "Letting the request through unchanged")
	return admission.Allowed("")
}
