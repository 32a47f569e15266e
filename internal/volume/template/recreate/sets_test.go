package recreate

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/diff"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
)

func TestSuccessor(t *testing.T) {
	old := editedSet(t)
	old.OwnerReferences = []metav1.OwnerReference{{Kind: "Database", Name: "db", UID: "owner", BlockOwnerDeletion: new(true)}}
	old.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "helm"}}
	before := old.DeepCopy()

	want := &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: "db", Labels: map[string]string{"app": "db"},
			Annotations:     map[string]string{helmRelease: "shop", v1alpha1.RecreatingAnnotation: "old"},
			OwnerReferences: []metav1.OwnerReference{{Kind: "Database", Name: "db", UID: "owner", BlockOwnerDeletion: new(true)}},
		},
		Spec: *old.Spec.DeepCopy(),
	}
	setSize(want, "2Gi")

	got, err := successor(old)
	if err != nil {
		t.Fatal(err)
	}
	if !equality.Semantic.DeepEqual(got, want) {
		t.Errorf("the successor differs:\n%s", diff.Diff(want, got))
	}
	if !equality.Semantic.DeepEqual(old, before) {
		t.Errorf("the journal's copy was changed:\n%s", diff.Diff(before, old))
	}
}

func TestAnUnreadablePendingEditHasNoSuccessor(t *testing.T) {
	old := editedSet(t)
	old.Annotations[v1alpha1.PendingEditAnnotation] = "{"
	if set, err := successor(old); err == nil {
		t.Errorf("got %v and no error", set)
	}
}

func TestRestoredOwners(t *testing.T) {
	type owners = []metav1.ManagedFieldsEntry
	wrote := func(manager string, operation metav1.ManagedFieldsOperationType, subresource string, second int64) metav1.ManagedFieldsEntry {
		return metav1.ManagedFieldsEntry{Manager: manager, Operation: operation, Subresource: subresource, Time: new(metav1.Unix(second, 0))}
	}
	helm, ours := wrote("helm", "Apply", "", 10), wrote(model.FieldManager, "Update", "", 20)
	helmLater, helmUpdate, helmScale := wrote("helm", "Apply", "", 30), wrote("helm", "Update", "", 30), wrote("helm", "Apply", "scale", 30)
	kubectl := wrote("kubectl", "Apply", "", 30)
	for name, c := range map[string]struct{ journalled, present, want owners }{
		"the old owners replace Stowage":       {owners{helm}, owners{ours}, owners{helm}},
		"a new writer stays":                   {owners{helm}, owners{ours, kubectl}, owners{helm, kubectl}},
		"a later write of an old owner wins":   {owners{helm}, owners{helmLater}, owners{helmLater}},
		"an earlier one does not":              {owners{helmLater}, owners{helm}, owners{helmLater}},
		"another operation is another owner":   {owners{helm}, owners{helmUpdate}, owners{helm, helmUpdate}},
		"another subresource is another owner": {owners{helm}, owners{helmScale}, owners{helm, helmScale}},
		"no owners at all clears the list":     {nil, owners{ours}, owners{{}}},
	} {
		t.Run(name, func(t *testing.T) {
			if got := restoredOwners(c.present, c.journalled); !equality.Semantic.DeepEqual(got, c.want) {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}

func TestRetainIsKeptIfSomeoneMayHaveAskedForIt(t *testing.T) {
	type owners = []metav1.ManagedFieldsEntry
	wrote := func(manager, subresource string, second int64, fields string) metav1.ManagedFieldsEntry {
		return metav1.ManagedFieldsEntry{
			Manager: manager, Subresource: subresource, Time: new(metav1.Unix(second, 0)), FieldsV1: metav1.NewFieldsV1(fields),
		}
	}
	const retention = `{"f:spec":{"f:persistentVolumeClaimRetentionPolicy":{"f:whenDeleted":{}}}}`
	helm := wrote("helm", "", 10, "{}")
	for name, c := range map[string]struct {
		present owners
		want    bool
	}{
		"only Stowage wrote":                {owners{helm, wrote(model.FieldManager, "", 20, retention)}, false},
		"a scale and a status":              {owners{helm, wrote("hpa", "scale", 20, "{}"), wrote("controller", "status", 20, "{}")}, false},
		"its owner wrote again":             {owners{wrote("helm", "", 20, "{}")}, true},
		"someone new wrote":                 {owners{helm, wrote("kubectl", "", 20, "{}")}, true},
		"an apply shares the field with it": {owners{wrote("helm", "", 10, retention)}, true},
	} {
		t.Run(name, func(t *testing.T) {
			old, set := editedSet(t), editedSet(t)
			old.ManagedFields, set.ManagedFields = owners{helm}, c.present
			if got := mayWantRetain(set, old); got != c.want {
				t.Errorf("got %t, want %t", got, c.want)
			}
		})
	}
}
