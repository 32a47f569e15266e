// Package pending owns the pending edit: the claim templates that a StatefulSet's owner asked for and Kubernetes would not store.
//
// An edited template stays as it is in the StatefulSet, but for its size, which is respelled as an equal quantity
// (320Mi as 335544320). The pending edit counts only while that spelling stands. Applying the original manifest brings the
// original spelling back, which Kubernetes accepts, so a revert cancels the pending edit even while Stowage is down.
//
// A reshape adds or removes templates, or changes the set's other immutable fields. It respells every stored template, and holds back
// the pod template's change too.
package pending

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/untrusted"
)

const (
	plainVersion = 1
	// reshapeVersion keeps a release that knows no reshape from recreating a set without it. The chart's
	// matchConditions recognise it by the start of the text.
	reshapeVersion = 2
	// fieldsVersion does the same for a reshape that has Fields.
	fieldsVersion = 3
)

// record is the annotation's value. It has no timestamp, so that a dry run shows GitOps tools what an apply would store.
type record struct {
	Version   int      `json:"version"`
	Templates []entry  `json:"templates,omitempty"`
	Reshape   *reshape `json:"reshape,omitempty"`
}

type entry struct {
	// Spelling is the stored template's size, letter for letter.
	Spelling string                           `json:"spelling"`
	Metadata metav1.ObjectMeta                `json:"metadata"`
	Spec     corev1.PersistentVolumeClaimSpec `json:"spec"`
}

func (e entry) template() corev1.PersistentVolumeClaim {
	return corev1.PersistentVolumeClaim{ObjectMeta: e.Metadata, Spec: e.Spec}
}

// pendingEdit has the parts of a record that still count.
type pendingEdit struct {
	edits   map[string]entry // by template name
	reshape *reshape
}

// Templates returns each stored claim template as the set's owner last asked for it, and whether the set has to be
// recreated to match. One that is to be removed is returned as stored.
func Templates(set *appsv1.StatefulSet) (templates []corev1.PersistentVolumeClaim, pending bool, err error) {
	asked, err := standing(set)
	if err != nil {
		return nil, false, err
	}
	return asked.over(set.Spec.VolumeClaimTemplates), len(asked.edits) > 0 || asked.reshape != nil, nil
}

func (w pendingEdit) over(stored []corev1.PersistentVolumeClaim) []corev1.PersistentVolumeClaim {
	templates := slices.Clone(stored)
	for i, template := range templates {
		if edit, ok := w.edits[template.Name]; ok {
			templates[i].ObjectMeta, templates[i].Spec = edit.Metadata, edit.Spec
		}
	}
	return templates
}

// CarryOut gives a set the claim templates and the pod template that were asked for, in place of the pending edit. The set must be
// whole, and not the cache's.
func CarryOut(set *appsv1.StatefulSet) error {
	asked, err := standing(set)
	if err != nil {
		return err
	}
	templates := asked.over(set.Spec.VolumeClaimTemplates)
	if shape := asked.reshape; shape != nil {
		pod, err := patchPod(set.Spec.Template, shape.PodPatch)
		if err == nil {
			err = checkMounts(&pod.Spec, shape.removed())
		}
		if err != nil {
			return err
		}
		set.Spec.Template, templates = pod, shape.arrange(templates)
		if fields := shape.Fields; fields != nil {
			if fields.ServiceName != set.Spec.ServiceName {
				set.Annotations[v1alpha1.FormerServiceAnnotation] = set.Spec.ServiceName
			}
			fields.writeTo(set)
		}
	}
	set.Spec.VolumeClaimTemplates = templates
	delete(set.Annotations, v1alpha1.PendingEditAnnotation)
	return nil
}

// standing puts what it returns through the webhook's checks again, as anyone who can edit the set can write it.
func standing(set *appsv1.StatefulSet) (pendingEdit, error) {
	text, ok := set.Annotations[v1alpha1.PendingEditAnnotation]
	if !ok {
		return pendingEdit{}, nil
	}
	recorded, err := read([]byte(text))
	if err != nil {
		return pendingEdit{}, err
	}
	found := pendingEdit{edits: map[string]entry{}}
	for _, asked := range recorded.Templates {
		stored, ok := named(set.Spec.VolumeClaimTemplates, asked.Metadata.Name)
		if !ok || spelling(stored) != asked.Spelling {
			continue
		}
		if err := checkEdit(stored, asked.template()); err != nil {
			return pendingEdit{}, err
		}
		found.edits[stored.Name] = asked
	}
	if shape := recorded.Reshape; shape != nil && shape.marks(set.Spec.VolumeClaimTemplates) {
		if err := shape.check(set); err != nil {
			return pendingEdit{}, err
		}
		found.reshape = shape
	}
	return found, nil
}

func read(text []byte) (record, error) {
	var recorded record
	if err := untrusted.Unmarshal[recordOutline](text, &recorded); err != nil {
		return recorded, err
	}
	if recorded.Version != versionFor(recorded.Reshape) {
		return recorded, fmt.Errorf("format version %d is unknown to this release, or does not fit the content", recorded.Version)
	}
	return recorded, nil
}

func versionFor(shape *reshape) int {
	switch {
	case shape == nil:
		return plainVersion
	case shape.Fields == nil:
		return reshapeVersion
	default:
		return fieldsVersion
	}
}

func write(set *appsv1.StatefulSet, edits []entry, shape *reshape) error {
	if len(edits) == 0 && shape == nil {
		delete(set.Annotations, v1alpha1.PendingEditAnnotation)
		return nil
	}
	text, err := json.Marshal(record{Version: versionFor(shape), Templates: edits, Reshape: shape})
	if err != nil {
		return err
	}
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, v1alpha1.PendingEditAnnotation, string(text))
	// The API server would answer with a 422, on which some operators delete the set.
	if validation.ValidateAnnotationsSize(set.Annotations) != nil {
		return errors.New("this edit is too large to be recorded in an annotation. Change the claim templates in an update of their own")
	}
	return nil
}

func named(templates []corev1.PersistentVolumeClaim, name string) (corev1.PersistentVolumeClaim, bool) {
	i := slices.IndexFunc(templates, func(t corev1.PersistentVolumeClaim) bool { return t.Name == name })
	if i < 0 {
		return corev1.PersistentVolumeClaim{}, false
	}
	return templates[i], true
}

func size(template corev1.PersistentVolumeClaim) resource.Quantity {
	return *template.Spec.Resources.Requests.Storage()
}

func withSize(template corev1.PersistentVolumeClaim, quantity resource.Quantity) corev1.PersistentVolumeClaim {
	resized := template.DeepCopy()
	if resized.Spec.Resources.Requests == nil {
		resized.Spec.Resources.Requests = corev1.ResourceList{}
	}
	resized.Spec.Resources.Requests[corev1.ResourceStorage] = quantity
	return *resized
}

func spelling(template corev1.PersistentVolumeClaim) string {
	return template.Spec.Resources.Requests.Storage().String()
}

// respell returns an equal quantity that the API server stores as other text.
func respell(quantity resource.Quantity) (resource.Quantity, bool) {
	original := quantity.String()
	exact := *quantity.AsDec()
	candidates := []string{
		resource.NewDecimalQuantity(exact, resource.DecimalSI).String(),
		resource.NewDecimalQuantity(exact, resource.DecimalExponent).String(),
		// A plain number that does not end in 000 has no other canonical form, but the parser keeps this one as written.
		original + "e0",
	}
	for _, candidate := range candidates {
		stored, err := resource.ParseQuantity(candidate)
		if err == nil && stored.Cmp(quantity) == 0 && stored.String() != original {
			return stored, true
		}
	}
	return quantity, false
}
