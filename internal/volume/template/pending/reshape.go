package pending

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"stowage.dev/stowage/internal/kit/pick"
)

const maxTemplates = 64

// reshape is the part of a pending edit that only a recreate can carry out.
type reshape struct {
	// Author is the writer that asked for it, if that one declares the whole set in each update.
	Author string `json:"author,omitempty"`
	// Spellings has the size of every stored template, letter for letter, by name.
	Spellings map[string]string `json:"spellings"`
	// Names are those of all the requested templates, in order.
	Names []string   `json:"names"`
	Added []addition `json:"added,omitempty"`
	// Fields are set only if one of them changes.
	Fields *Fields `json:"fields,omitempty"`
	// PodPatch is a strategic merge patch from the stored pod template to the requested one.
	PodPatch json.RawMessage `json:"podPatch,omitempty"`
}

type addition struct {
	Metadata metav1.ObjectMeta                `json:"metadata"`
	Spec     corev1.PersistentVolumeClaimSpec `json:"spec"`
}

// Reshape returns the claim templates that the set's owner wants added, and the names of those to be removed. Both are
// empty if there is no reshape, or if the pending edit is unreadable.
func Reshape(set *appsv1.StatefulSet) (added []corev1.PersistentVolumeClaim, removed []string) {
	asked, err := standing(set)
	if err != nil || asked.reshape == nil {
		return nil, nil
	}
	return asked.reshape.added(), asked.reshape.removed()
}

func newReshape(author string, stored, asked []corev1.PersistentVolumeClaim) *reshape {
	shape := &reshape{Author: author, Spellings: spellings(stored), Names: pick.Names(asked)}
	for _, template := range asked {
		if _, ok := shape.Spellings[template.Name]; !ok {
			shape.Added = append(shape.Added, addition{Metadata: template.ObjectMeta, Spec: template.Spec})
		}
	}
	return shape
}

func spellings(templates []corev1.PersistentVolumeClaim) map[string]string {
	all := map[string]string{}
	for _, template := range templates {
		all[template.Name] = spelling(template)
	}
	return all
}

// marks reports whether these are just the templates that the reshape left in the set.
func (r *reshape) marks(templates []corev1.PersistentVolumeClaim) bool {
	return maps.Equal(r.Spellings, spellings(templates))
}

func (r *reshape) added() []corev1.PersistentVolumeClaim {
	var templates []corev1.PersistentVolumeClaim
	for _, added := range r.Added {
		templates = append(templates, corev1.PersistentVolumeClaim{ObjectMeta: added.Metadata, Spec: added.Spec})
	}
	return templates
}

func (r *reshape) removed() []string {
	return sets.List(sets.KeySet(r.Spellings).Delete(r.Names...))
}

// touched names the templates that come or go.
func (r *reshape) touched() sets.Set[string] {
	return sets.KeySet(r.Spellings).SymmetricDifference(sets.New(r.Names...))
}

// arrange turns the stored list of templates into the requested one.
func (r *reshape) arrange(stored []corev1.PersistentVolumeClaim) []corev1.PersistentVolumeClaim {
	var templates []corev1.PersistentVolumeClaim
	all := slices.Concat(stored, r.added())
	for _, name := range r.Names {
		template, _ := named(all, name)
		templates = append(templates, template)
	}
	return templates
}

// check stands in for the API server, which sees the new templates only in the dry run of the recreate.
func (r *reshape) check(stored *appsv1.StatefulSet) error {
	if r.Fields != nil {
		if err := r.Fields.check(stored); err != nil {
			return err
		}
	}
	if len(r.Names) > maxTemplates {
		return fmt.Errorf("it would have %d claim templates. Give it at most %d", len(r.Names), maxTemplates)
	}
	unstored := slices.DeleteFunc(slices.Clone(r.Names), sets.KeySet(r.Spellings).Has)
	if (r.touched().Len() == 0 && (r.Fields == nil || len(r.Fields.Changes(stored)) == 0)) || !slices.Equal(unstored, pick.Names(r.added())) {
		return errors.New("the pending edit's list of claim templates does not match those added and removed")
	}
	for _, template := range r.added() {
		if err := checkAddition(template); err != nil {
			return err
		}
	}
	return checkUnique(r.Names)
}

func checkAddition(template corev1.PersistentVolumeClaim) error {
	if len(validation.IsDNS1123Label(template.Name)) > 0 {
		return fmt.Errorf("%.70q cannot name a pod's volume. Give the template a name of up to 63 lower-case letters, digits and dashes", template.Name)
	}
	if len(template.Spec.AccessModes) == 0 {
		return fmt.Errorf("template %q has no accessModes. Give it one, such as ReadWriteOnce", template.Name)
	}
	return checkSize(template)
}
