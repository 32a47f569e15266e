package webhook

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"stowage.dev/stowage/internal/kit/untrusted"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template"
)

// createClaim gives a claim that a StatefulSet makes from a stale or overridden template what is declared for it.
func (w webhooks) createClaim(ctx context.Context, request admission.Request) admission.Response {
	var claim corev1.PersistentVolumeClaim
	if err := untrusted.Unmarshal[untrusted.Claim](request.Object.Raw, &claim); err != nil {
		return failOpen(ctx, err)
	}
	for _, origin := range statefulset.Origins(claim.Name) {
		volume, err := w.declared(ctx, request.Namespace, origin)
		if err != nil {
			return failOpen(ctx, err)
		}
		if volume != nil {
			conformed := conform(&claim, *volume)
			if !w.hasUsableAttributes(ctx, conformed) {
				conformed.Spec.VolumeAttributesClassName = nil
			}
			return patchResponse(ctx, &claim, conformed)
		}
	}
	return admission.Allowed("")
}

// declared returns nil unless the set has such a template, and exactly one policy targets it.
func (w webhooks) declared(ctx context.Context, namespace string, origin statefulset.Origin) (*model.Volume, error) {
	// Not the cache: one update may raise both the size and the replicas, and the claim follows it within milliseconds.
	set, err := observe.Find[appsv1.StatefulSet](ctx, w.cluster.Live, namespace, origin.StatefulSet)
	if set == nil {
		return nil, err
	}
	policies, err := w.cluster.Policies(ctx, set)
	if len(policies) == 0 && template.HasStaleTemplates(set) {
		policies, err = w.cluster.PoliciesNow(ctx, set)
	}
	if len(policies) != 1 {
		return nil, err
	}
	volumes, err := statefulset.Declared(&policies[0], set)
	i := slices.IndexFunc(volumes, func(volume model.Volume) bool { return volume.Name == origin.Volume })
	if i < 0 {
		return nil, err
	}
	siblings, err := w.cluster.ClaimsOf(ctx, namespace, origin)
	if err != nil {
		return nil, err
	}
	volumes[i].Size = volumes[i].StartingSize(siblings)
	// A claim's class is for good, so a mistyped one would leave it Pending after the typo is corrected.
	classes, err := w.cluster.Classes(ctx)
	if class := volumes[i].Class; class != nil && *class != "" && !classes.Has(*class) {
		volumes[i].Class = nil
	}
	return &volumes[i], err
}

// +kubebuilder:rbac:groups=storage.k8s.io,resources=volumeattributesclasses,verbs=get

// hasUsableAttributes reports whether a claim's attributes class, if any, exists and is for its driver. With any other
// it would never bind, and only a bound claim's can be corrected. One that is left out, the policy asks for later.
func (w webhooks) hasUsableAttributes(ctx context.Context, claim *corev1.PersistentVolumeClaim) bool {
	name := claim.Spec.VolumeAttributesClassName
	if name == nil {
		return true
	}
	attributes, attributesErr := observe.Find[storagev1.VolumeAttributesClass](ctx, w.cluster.Live, "", *name)
	class, classErr := observe.Find[storagev1.StorageClass](ctx, w.cluster.Cache, "", ptr.Deref(model.ClassOf(claim), ""))
	if err := errors.Join(attributesErr, classErr); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Leaving a new PVC's VolumeAttributesClass to its policy")
	}
	return attributes != nil && (class == nil || class.Provisioner == attributes.DriverName)
}

func conform(claim *corev1.PersistentVolumeClaim, volume model.Volume) *corev1.PersistentVolumeClaim {
	claim = claim.DeepCopy()
	if claim.Spec.Resources.Requests != nil {
		claim.Spec.Resources.Requests[corev1.ResourceStorage] = volume.Size
	}
	claim.Spec.VolumeAttributesClassName = volume.AttributesClass
	if volume.NewModes {
		claim.Spec.AccessModes = volume.AccessModes
	}
	if volume.Class == nil {
		return claim
	}
	if _, old := claim.Annotations[corev1.BetaStorageClassAnnotation]; old {
		claim.Annotations[corev1.BetaStorageClassAnnotation] = *volume.Class
		if claim.Spec.StorageClassName == nil {
			return claim
		}
	}
	claim.Spec.StorageClassName = volume.Class
	return claim
}
