package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/untrusted"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// updateClaim records an edit of the manifest of a targeted Deployment's claim.
func (w webhooks) updateClaim(ctx context.Context, request admission.Request) admission.Response {
	var stored, updated corev1.PersistentVolumeClaim
	if err := cmp.Or(untrusted.Unmarshal[untrusted.Claim](request.OldObject.Raw, &stored), untrusted.Unmarshal[untrusted.Claim](request.Object.Raw, &updated)); err != nil {
		return failOpen(ctx, err)
	}
	policy, volume, err := w.cluster.PolicyOfClaim(ctx, &stored)
	classes, classErr := w.cluster.Classes(ctx)
	if err := errors.Join(err, classErr); err != nil {
		return failOpen(ctx, err)
	} else if policy == nil {
		return admission.Allowed("")
	}
	// A claim that the policy has shrunk must not grow again with each apply.
	override, recorded := model.Override(policy, volume), updated.DeepCopy()
	if err := pending.RecordClaim(&stored, recorded, classes.Expands(&stored) && override.Size == nil); err != nil {
		return admission.Denied(fmt.Sprintf("PVC %s: %v.", stored.Name, err))
	}
	response := patchResponse(ctx, &updated, recorded)
	if asked, _ := pending.Claim(recorded); asked != nil && recorded.Annotations[v1alpha1.PendingEditAnnotation] != stored.Annotations[v1alpha1.PendingEditAnnotation] {
		if left, _ := w.cluster.Drain.Left(ctx, w.cluster.Live); left > 0 {
			return admission.Allowed("") // Nothing would carry it out.
		}
		return response.WithWarnings(announce([]string{claimEffect(policy, volume, &stored, asked)}, nil)...)
	}
	return response
}

func claimEffect(policy *v1alpha1.VolumePolicy, volume string, stored, asked *corev1.PersistentVolumeClaim) string {
	override, growth := model.Override(policy, volume), asked.Spec.Resources.Requests.Storage().Cmp(*stored.Spec.Resources.Requests.Storage())
	reclassed := !ptr.Equal(asked.Spec.StorageClassName, stored.Spec.StorageClassName) && override.StorageClassName == nil
	level := v1alpha1.AllowMove
	switch {
	case reclassed || !model.SameModes(asked.Spec.AccessModes, stored.Spec.AccessModes):
	case growth == 0 || override.Size != nil:
		return fmt.Sprintf("PVC %s follows VolumePolicy %s, not its manifest", stored.Name, policy.Name)
	case growth < 0 && override.AutoGrow != nil:
		return fmt.Sprintf("PVC %s keeps its size, as it has autoGrow", stored.Name)
	case growth < 0:
		level = v1alpha1.AllowShrink
	}
	if !model.Allows(policy, level, volume) {
		return fmt.Sprintf("PVC %s stays as it is until you set %s", stored.Name, model.AllowRemedy(policy, level, volume))
	}
	return fmt.Sprintf("PVC %s moves to a new volume, with a restart of its pods, %s", stored.Name, inBackground(policy))
}
