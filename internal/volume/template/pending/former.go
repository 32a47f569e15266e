package pending

import (
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
)

// FormerClasses has, by template, the class that a set's claims had before the template named one. It outlasts the pending edit,
// so that a rollback can take them back there.
type FormerClasses map[string]string

// FormerClassesOf is empty if the record is unreadable, and the claims then keep their class.
func FormerClassesOf(set *appsv1.StatefulSet) FormerClasses {
	var former FormerClasses
	if json.Unmarshal([]byte(set.Annotations[v1alpha1.FormerClassesAnnotation]), &former) != nil || former == nil {
		return FormerClasses{}
	}
	return former
}

// Annotation is nil if there is nothing to record.
func (f FormerClasses) Annotation() *string {
	if len(f) == 0 {
		return nil
	}
	text, _ := json.Marshal(f) //nolint:errchkjson // Strings always encode.
	return new(string(text))
}

// WriteTo replaces a set's record.
func (f FormerClasses) WriteTo(set *appsv1.StatefulSet) {
	delete(set.Annotations, v1alpha1.FormerClassesAnnotation)
	if text := f.Annotation(); text != nil {
		metav1.SetMetaDataAnnotation(&set.ObjectMeta, v1alpha1.FormerClassesAnnotation, *text)
	}
}
