package recreate

import (
	"context"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/template"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=create;patch;delete

// successor is the set to create: the old one, marked, with the requested claim templates and pod template.
func successor(old *appsv1.StatefulSet) (*appsv1.StatefulSet, error) {
	set := copyOf(old)
	return set, pending.CarryOut(set)
}

// copyOf is the old set as it can be created again, marked.
func copyOf(old *appsv1.StatefulSet) *appsv1.StatefulSet {
	old = old.DeepCopy()
	mark(old, old)
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: old.Namespace, Name: old.Name, Labels: old.Labels, Annotations: old.Annotations, OwnerReferences: old.OwnerReferences,
		},
		Spec: old.Spec,
	}
}

// create does without blockOwnerDeletion if it has to. Under OwnerReferencesPermissionEnforcement that takes rights on the
// owner, which may be of any kind.
func create(ctx context.Context, writer client.Writer, set *appsv1.StatefulSet) error {
	err := writer.Create(ctx, set)
	if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "blockOwnerDeletion") {
		return err
	}
	for i := range set.OwnerReferences {
		set.OwnerReferences[i].BlockOwnerDeletion = nil
	}
	return writer.Create(ctx, set)
}

// mark puts a set under the chart's admission policy.
func mark(set, old *appsv1.StatefulSet) {
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, v1alpha1.RecreatingAnnotation, string(old.UID))
}

func marked(set, old *appsv1.StatefulSet) bool {
	return set.Annotations[v1alpha1.RecreatingAnnotation] == string(old.UID)
}

// untouched reports whether the set is as journalled, but for the mark.
func untouched(set, old *appsv1.StatefulSet) bool { return editedPart(set, old) == "" }

func editedPart(set, old *appsv1.StatefulSet) string {
	expected := old.DeepCopy()
	if marked(set, old) {
		mark(expected, old)
	}
	switch {
	case !template.HasStaleTemplates(set):
		return "claim templates"
	case !equality.Semantic.DeepEqual(set.Spec.PersistentVolumeClaimRetentionPolicy, expected.Spec.PersistentVolumeClaimRetentionPolicy):
		return "persistentVolumeClaimRetentionPolicy"
	case !equality.Semantic.DeepEqual(set.Spec, expected.Spec):
		return "spec"
	case !maps.Equal(set.Labels, expected.Labels):
		return "labels"
	case !maps.Equal(set.Annotations, expected.Annotations):
		return "annotations"
	case !equality.Semantic.DeepEqual(set.OwnerReferences, expected.OwnerReferences):
		return "ownerReferences"
	}
	return ""
}

// patch applies an edit to the very version of an object that was read.
func patch[T client.Object](ctx context.Context, writer client.Writer, object T, edit func(T)) error {
	base := object.DeepCopyObject().(T)
	edit(object)
	return writer.Patch(ctx, object, client.MergeFromWithOptions(base, client.MergeFromWithOptimisticLock{}))
}

// unmark gives a set its field owners back, as those sent with a create are ignored. Without them, the next server-side
// apply would conflict with Stowage.
func unmark(ctx context.Context, writer client.Writer, set, old *appsv1.StatefulSet) error {
	return patch(ctx, writer, set, func(set *appsv1.StatefulSet) {
		delete(set.Annotations, v1alpha1.RecreatingAnnotation)
		set.ManagedFields = restoredOwners(set.ManagedFields, old.ManagedFields)
	})
}

func sameOwner(owners []metav1.ManagedFieldsEntry, entry metav1.ManagedFieldsEntry) int {
	return slices.IndexFunc(owners, func(owner metav1.ManagedFieldsEntry) bool {
		return owner.Manager == entry.Manager && owner.Operation == entry.Operation && owner.Subresource == entry.Subresource
	})
}

// restoredOwners is the journalled owners, and any that have written since.
func restoredOwners(present, journalled []metav1.ManagedFieldsEntry) []metav1.ManagedFieldsEntry {
	owners := slices.Clone(journalled)
	for _, entry := range present {
		switch i := sameOwner(owners, entry); {
		case entry.Manager == model.FieldManager:
		case i < 0:
			owners = append(owners, entry)
		case owners[i].Time.Before(entry.Time):
			owners[i] = entry
		}
	}
	if len(owners) == 0 {
		return []metav1.ManagedFieldsEntry{{}} // The API server ignores an empty list; this clears it.
	}
	return owners
}

func orphan(ctx context.Context, writer client.Writer, set *appsv1.StatefulSet) error {
	return writer.Delete(ctx, set.DeepCopy(), client.PropagationPolicy(metav1.DeletePropagationOrphan),
		client.Preconditions{UID: &set.UID, ResourceVersion: &set.ResourceVersion})
}
