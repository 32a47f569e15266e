package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"stowage.dev/stowage/api/v1alpha1"
)

// appliedBefore reports whether an earlier apply has set a field. An apply that leaves a field out removes it only then.
func appliedBefore(live metav1.Object, path ...string) bool {
	return hasField([]byte(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), path) || managedBy(live, serverSideApply, path...)
}

func serverSideApply(write metav1.ManagedFieldsEntry) bool {
	return write.Operation == metav1.ManagedFieldsOperationApply
}

// helm3 is a writer that leaves no record on an object of what its chart had: the API server's defaults count as its own too.
func helm3(write metav1.ManagedFieldsEntry) bool {
	return write.Manager == "helm" && !serverSideApply(write)
}

func managedBy(live metav1.Object, writer func(metav1.ManagedFieldsEntry) bool, path ...string) bool {
	var keys []string
	for _, name := range path {
		keys = append(keys, "f:"+name)
	}
	return slices.ContainsFunc(live.GetManagedFields(), func(write metav1.ManagedFieldsEntry) bool {
		return writer(write) && write.FieldsV1 != nil && hasField([]byte(write.FieldsV1.GetRawString()), keys)
	})
}

func hasField(text []byte, path []string) bool {
	var object map[string]any
	_ = json.Unmarshal(text, &object) // What cannot be read has no field.
	value, _, _ := unstructured.NestedFieldNoCopy(object, path...)
	return value != nil
}

// StaysPaused reports whether a policy was paused by hand, which a file that is silent on it does not undo.
func StaysPaused(d Document, live *v1alpha1.VolumePolicy) bool {
	path := []string{"spec", "paused"}
	_, named, _ := unstructured.NestedFieldNoCopy(d.Object, path...)
	return live != nil && live.Spec.Paused && !named && !appliedBefore(live, path...) && !managedBy(live, helm3, path...)
}

// CheckVersion refuses an export of an object that has been written since.
func CheckVersion(sent, stored metav1.Object) error {
	if version := sent.GetResourceVersion(); version != "" && version != stored.GetResourceVersion() {
		return errors.New("its metadata.resourceVersion is out of date. Remove that line")
	}
	return nil
}

// Merge keeps what others than a set's owner commonly write, where the manifest is silent.
func Merge(live *appsv1.StatefulSet, sent Set) *appsv1.StatefulSet {
	set := live.DeepCopy()
	set.Labels, set.Annotations = labels.Merge(live.Labels, sent.Labels), labels.Merge(live.Annotations, sent.Annotations)
	was, spec := set.Spec, &set.Spec
	sent.Spec.DeepCopyInto(spec)
	spec.Replicas, spec.Ordinals = cmp.Or(spec.Replicas, was.Replicas), cmp.Or(spec.Ordinals, was.Ordinals)
	spec.UpdateStrategy, spec.RevisionHistoryLimit = mergedStrategy(live, sent), cmp.Or(spec.RevisionHistoryLimit, was.RevisionHistoryLimit)
	if SamePod(spec.Template, was.Template) {
		spec.Template = was.Template
	}
	return set
}
