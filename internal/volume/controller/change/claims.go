package change

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/target"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=patch
// +kubebuilder:rbac:groups="",resources=resourcequotas,verbs=list

// Request patches each claim under a lock, so that a size set by hand in the meantime is never lowered.
func Request(ctx context.Context, writer client.Writer, requests []model.SizeRequest) (*report.Report, error) {
	for _, wanted := range requests {
		claim := wanted.Claim.DeepCopy()
		pending.Resize(claim, wanted.Size)
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, v1alpha1.RequestedAnnotation, claim.Spec.Resources.Requests.Storage().String())
		err := writer.Patch(ctx, claim, client.MergeFromWithOptions(wanted.Claim, client.MergeFromWithOptimisticLock{}))
		switch {
		case exceedsQuota(err):
			return report.Stall(v1alpha1.ReasonQuotaExceeded, "PVC %s cannot grow to %s: %s. Raise the quota with `kubectl edit resourcequota`, or declare less.",
				claim.Name, &wanted.Size, report.Quote(err)), nil
		case observe.Refused(err):
			return report.Stall(v1alpha1.ReasonRequestRefused, "PVC %s cannot grow to %s: %s. Declare a size that the rule allows, or change the rule: "+report.FindRule+".",
				claim.Name, &wanted.Size, report.Quote(err)), nil
		case err != nil:
			return nil, err
		}
	}
	return nil, nil
}

func (r *Reconciler) checkQuotas(ctx context.Context, namespace string, requests []model.SizeRequest) (*report.Report, error) {
	var quotas corev1.ResourceQuotaList
	if err := r.Cluster.Live.List(ctx, &quotas, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	return model.QuotaShortfall(quotas.Items, requests), nil
}

const (
	// resizerAnnotation is, next to the size, the one thing on a claim whose change makes external-resizer retry at once.
	// Only volumes migrated from in-tree plugins have it, and their controller restores it if it is lost.
	resizerAnnotation = "volume.kubernetes.io/storage-resizer"
	temporaryResizer  = "stowage.dev/retry"
)

// halfWoken returns a claim whose wake was cut short, if there is one.
func halfWoken(t *target.Target) *corev1.PersistentVolumeClaim {
	if t == nil {
		return nil
	}
	for _, claim := range t.Claims {
		if claim.Annotations[resizerAnnotation] == temporaryResizer {
			return claim
		}
	}
	return nil
}

func finishWake(ctx context.Context, writer client.Writer, claim *corev1.PersistentVolumeClaim) error {
	restored := claim.DeepCopy()
	delete(restored.Annotations, resizerAnnotation)
	return writer.Patch(ctx, restored, client.MergeFromWithOptions(claim, client.MergeFromWithOptimisticLock{}))
}

// wakeResizer changes the annotation and changes it back.
func wakeResizer(ctx context.Context, writer client.Writer, requests []model.SizeRequest) error {
	for _, wanted := range requests {
		restored := wanted.Claim.DeepCopy()
		if restored.Annotations[resizerAnnotation] == temporaryResizer {
			delete(restored.Annotations, resizerAnnotation)
		}
		passing := wanted.Claim.DeepCopy()
		metav1.SetMetaDataAnnotation(&passing.ObjectMeta, resizerAnnotation, temporaryResizer)
		back := client.MergeFrom(passing.DeepCopy())
		if err := writer.Patch(ctx, passing, client.MergeFrom(wanted.Claim)); err != nil {
			return err
		}
		if err := writer.Patch(ctx, restored, back); err != nil {
			return err
		}
	}
	return nil
}
