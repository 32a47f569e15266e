package observe

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/deployment"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// The indexes keep the work for one object from growing with the others in its namespace.
const (
	claimsByStem        = "stem"
	podsBySet           = "statefulSet"
	podsByNode          = "node"
	keptBySet           = "keptIn"
	changesByTarget     = "target"
	changesByMember     = "member"
	changesByBusy       = "busy"
	policiesByTarget    = "target"
	attachmentsByVolume = "volume"
	deploymentsByClaim  = "claim"
)

// These keys of targets are no valid names of sets.
const (
	bySelector      = "(selector)"
	ByClaimSelector = "(claimSelector)"
)

// Index prepares a cache for the lookups of a Cluster.
func Index(ctx context.Context, indexer client.FieldIndexer) error {
	return errors.Join(
		index(ctx, indexer, &corev1.PersistentVolumeClaim{}, claimsByStem, func(claim *corev1.PersistentVolumeClaim) string { return statefulset.StemOf(claim.Name) }),
		index(ctx, indexer, &corev1.PersistentVolumeClaim{}, keptBySet, model.KeptIn),
		index(ctx, indexer, &corev1.Pod{}, podsBySet, func(pod *corev1.Pod) string { return statefulset.SetOf(pod.Name) }),
		index(ctx, indexer, &corev1.Pod{}, podsByNode, func(pod *corev1.Pod) string { return pod.Spec.NodeName }),
		indexer.IndexField(ctx, &appsv1.Deployment{}, deploymentsByClaim, func(d client.Object) []string { return deployment.ClaimNames(d.(*appsv1.Deployment)) }),
		index(ctx, indexer, &v1alpha1.VolumePolicy{}, policiesByTarget, targetKey),
		// By name and not by spec, so that every name which the next change could take is seen.
		index(ctx, indexer, &v1alpha1.VolumeChange{}, changesByMember, func(change *v1alpha1.VolumeChange) string { return model.MemberOfChange(change.Name) }),
		index(ctx, indexer, &v1alpha1.VolumeChange{}, changesByTarget, TargetOfChange),
		index(ctx, indexer, &v1alpha1.VolumeChange{}, changesByBusy, busyKey),
		index(ctx, indexer, &storagev1.VolumeAttachment{}, attachmentsByVolume, func(attachment *storagev1.VolumeAttachment) string {
			return ptr.Deref(attachment.Spec.Source.PersistentVolumeName, "")
		}),
	)
}

func busyKey(change *v1alpha1.VolumeChange) string {
	if model.Busy(change) {
		return changesByBusy
	}
	return ""
}

// TargetOfChange is the name of a change's StatefulSet or of its Deployment's member, or ByClaimSelector.
func TargetOfChange(change *v1alpha1.VolumeChange) string {
	member := model.MemberOfChange(change.Name)
	if model.IsClaimMember(member) {
		return ByClaimSelector
	} else if model.IsDeploymentMember(member) {
		return member
	}
	return statefulset.SetOf(member)
}

func targetKey(policy *v1alpha1.VolumePolicy) string {
	switch target := policy.Spec.Target; {
	case target.ClaimSelector != nil:
		return ByClaimSelector
	case target.Deployment != "":
		return model.DeploymentMember(target.Deployment)
	case target.Selector != nil:
		return bySelector
	default:
		return target.StatefulSet
	}
}

func index[T client.Object](ctx context.Context, indexer client.FieldIndexer, kind T, name string, key func(T) string) error {
	return indexer.IndexField(ctx, kind, name, func(object client.Object) []string {
		if value := key(object.(T)); value != "" {
			return []string{value}
		}
		return nil
	})
}
