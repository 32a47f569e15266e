package swap

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/untrusted"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target"
)

// ClaimFor is a claim of a move's size and class. It has the modes of a source, where the move names none.
func (s *Swap) ClaimFor(m Move, name string, source *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Change.Namespace, Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes:      source.Spec.AccessModes,
			VolumeMode:       source.Spec.VolumeMode,
			StorageClassName: &m.StorageClassName,
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: m.Size}},
		},
	}
	if len(m.AccessModes) > 0 {
		claim.Spec.AccessModes = m.AccessModes
	}
	if m.VolumeAttributesClassName != "" {
		claim.Spec.VolumeAttributesClassName = &m.VolumeAttributesClassName
	}
	return claim
}

// claimLike has an old claim's name, labels, annotations and owners.
func claimLike(old *corev1.PersistentVolumeClaim, spec corev1.PersistentVolumeClaimSpec, of *target.Target, pod string) *corev1.PersistentVolumeClaim {
	old = old.DeepCopy()
	claim := &corev1.PersistentVolumeClaim{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: old.Namespace, Name: old.Name, Labels: old.Labels, Annotations: old.Annotations, OwnerReferences: old.OwnerReferences,
		},
		Spec: spec,
	}
	maps.DeleteFunc(claim.Annotations, func(key, _ string) bool { return slices.Contains(model.BindingAnnotations, key) })
	// The target's controller puts its own references back. One that had gone stale by then would get the claim collected.
	claim.OwnerReferences = slices.DeleteFunc(claim.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return (owner.Kind == of.Kind && owner.Name == of.Name) || (owner.Kind == "Pod" && owner.Name == pod)
	})
	for i := range claim.OwnerReferences {
		claim.OwnerReferences[i].BlockOwnerDeletion = nil // Setting it takes rights on the owner.
	}
	return claim
}

// successor is the old claim on the new claim's volume.
func (s *Swap) successor(m Move) *corev1.PersistentVolumeClaim {
	claim := claimLike(m.Claim, m.NewClaim.Spec, s.Target, s.Change.Spec.Pod)
	// What autogrow has asked for would undo a shrink, and its totals are those of one class's filesystem.
	if model.Override(s.Policy, m.Volume).AutoGrow == nil || ptr.Deref(model.ClassOf(m.Claim), "") != m.StorageClassName {
		delete(claim.Annotations, v1alpha1.AutoGrowAnnotation)
	}
	if len(model.Override(s.Policy, m.Volume).From) > 0 && s.Member.Fills.Stall == nil {
		// It will be younger than its sources, and so would look like a claim that missed its fill.
		model.MarkFilled(claim, m.Volume)
	}
	if len(m.AccessModes) > 0 {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, v1alpha1.FollowsModesAnnotation, "true")
	}
	s.Transfer.Mark(m, claim)
	s.Target.Succeed(m.Claim, claim, m.Restore != nil)
	return claim
}

func isOwnWrite(write metav1.ManagedFieldsEntry) bool { return write.Manager == model.FieldManager }

// restoreWriters gives a claim that has a manifest its field owners back, which a create ignores. The next server-side apply would conflict with Stowage.
func restoreWriters(m Move) step.Action {
	var successor corev1.PersistentVolumeClaim
	if untrusted.Unmarshal[untrusted.Claim]([]byte(m.Status.Successor), &successor) != nil || len(successor.ManagedFields) == 0 ||
		!slices.ContainsFunc(m.Claim.ManagedFields, isOwnWrite) {
		return step.Action{}
	}
	return step.Patching(m.Claim, func(claim *corev1.PersistentVolumeClaim) { claim.ManagedFields = successor.ManagedFields })
}

// keptClaim has no owner and is not selected with the workload's claims, so that only its expiry removes it.
func (s *Swap) keptClaim(m Move) *corev1.PersistentVolumeClaim {
	volume := m.OldVolume.Spec
	size := *volume.Capacity.Storage()
	if asked := m.Status.OldRequest; asked != nil && asked.Cmp(size) < 0 {
		size = *asked
	}
	kept := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: s.Change.Namespace, Name: model.KeptClaimName(s.Change, m.ClaimMove),
			Labels: map[string]string{v1alpha1.RoleLabel: "replaced"},
			Annotations: map[string]string{
				v1alpha1.ChangeAnnotation: s.Change.Name, v1alpha1.ReplacedAnnotation: m.ClaimName, v1alpha1.ReplacedInAnnotation: model.TargetIn(&s.Change.Spec),
			},
		},
		Spec: corev1.PersistentVolumeClaimSpec{
			VolumeName: m.OldVolume.Name, AccessModes: volume.AccessModes, VolumeMode: volume.VolumeMode,
			StorageClassName: &volume.StorageClassName, VolumeAttributesClassName: volume.VolumeAttributesClassName,
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: size}},
		},
	}
	if s.Change.Spec.Deployment != "" {
		kept.Annotations[v1alpha1.ReplacedVolumeAnnotation] = m.Volume
	}
	if m.Status.Audit != "" {
		kept.Annotations[v1alpha1.AuditOrderAnnotation], kept.Annotations[v1alpha1.AuditAnnotation] = m.Status.Audit, string(v1alpha1.AuditPending)
	}
	s.Inherit(kept, m.Claim, true)
	return kept
}

// tiedToClaim begin the labels and annotations that are true of one claim, and would do harm on another.
var tiedToClaim = []string{
	v1alpha1.Prefix,
	// Its binding.
	"pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/",
	// Who applied or restored it, and would prune what is in no manifest.
	corev1.LastAppliedConfigAnnotation, "applyset.kubernetes.io/", "argocd.argoproj.io/tracking-id", "argocd.argoproj.io/hook",
	"kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name", "meta.helm.sh/", "helm.sh/hook",
	"velero.io/backup-name", "velero.io/restore-name", "velero.io/volume-snapshot-name",
	// Where its first data came from. A new volume has to be empty.
	"trident.netapp.io/cloneFrom", "trident.netapp.io/import", "trident.netapp.io/notManaged", "trident.netapp.io/shareFrom",
}

// Portable is a copy of the labels or annotations that another object can have too.
func Portable(metadata map[string]string) map[string]string {
	kept := labels.Merge(metadata, nil)
	maps.DeleteFunc(kept, func(key, _ string) bool {
		return slices.ContainsFunc(tiedToClaim, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
	return kept
}

// Inherit lays the metadata of a claim that a move makes for itself over that of the pod's claim, which may be gone.
// Provisioners and admission rules read it. With hidden, the claim lacks the labels of the set's selector: by those an
// operator finds its claims, and may delete one whose name it does not expect.
func (s *Swap) Inherit(claim, from *corev1.PersistentVolumeClaim, hidden bool) {
	if from == nil {
		return
	}
	inherited := Portable(from.Labels)
	maps.DeleteFunc(inherited, func(key, _ string) bool { return hidden && s.maySelectBy(key) })
	claim.Labels, claim.Annotations = labels.Merge(inherited, claim.Labels), labels.Merge(Portable(from.Annotations), claim.Annotations)
	model.PreventPruning(claim)
}

func (s *Swap) maySelectBy(label string) bool {
	if s.Target == nil || s.Target.Workload.Selector == nil {
		return true
	}
	_, selects := s.Target.Workload.Selector.MatchLabels[label]
	return selects
}
