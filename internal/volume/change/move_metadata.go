package change

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
)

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

// portable is a copy of the labels or annotations that another object can have too.
func portable(metadata map[string]string) map[string]string {
	kept := labels.Merge(metadata, nil)
	maps.DeleteFunc(kept, func(key, _ string) bool {
		return slices.ContainsFunc(tiedToClaim, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
	return kept
}

// inherit lays the metadata of a claim that a move makes for itself over that of the pod's claim, which may be gone.
// Provisioners and admission rules read it. With hidden, the claim lacks the labels of the set's selector: by those an
// operator finds its claims, and may delete one whose name it does not expect.
func (m *moving) inherit(claim, from *corev1.PersistentVolumeClaim, hidden bool) {
	if from == nil {
		return
	}
	inherited := portable(from.Labels)
	maps.DeleteFunc(inherited, func(key, _ string) bool { return hidden && m.maySelectBy(key) })
	claim.Labels, claim.Annotations = labels.Merge(inherited, claim.Labels), labels.Merge(portable(from.Annotations), claim.Annotations)
	model.PreventPruning(claim)
}

// filledLabels are those of the first source, but backups must not lose the others' data for its sake.
func filledLabels(sources []*corev1.PersistentVolumeClaim) map[string]string {
	first := maps.Clone(sources[0].Labels)
	if slices.ContainsFunc(sources, func(source *corev1.PersistentVolumeClaim) bool {
		return source.Labels[v1alpha1.NoBackupLabel] != "true"
	}) {
		delete(first, v1alpha1.NoBackupLabel)
	}
	return first
}

func (m *moving) maySelectBy(label string) bool {
	if m.Target == nil || m.Target.Workload.Selector == nil {
		return true
	}
	_, selects := m.Target.Workload.Selector.MatchLabels[label]
	return selects
}

// runByOperator reports whether something else owns the set.
func (m *moving) runByOperator() bool { return m.Target.Workload.Operated }

// backUp lets backups have a new claim that stays, as it may be all that is left of some data.
func backUp(claim *corev1.PersistentVolumeClaim) (Action, bool) {
	if claim == nil || !metav1.HasLabel(claim.ObjectMeta, v1alpha1.NoBackupLabel) {
		return Action{}, false
	}
	return patch(claim, func(claim *corev1.PersistentVolumeClaim) { delete(claim.Labels, v1alpha1.NoBackupLabel) }), true
}
