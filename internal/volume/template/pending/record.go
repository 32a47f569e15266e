package pending

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"

	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/model"
)

const (
	minSize = 1 << 20
	maxSize = 1 << 60
)

// Edit is what one update changes in one claim template. A set's pending edit is the sum of such.
type Edit struct {
	// Before is what the owner had asked for until now.
	Before, After corev1.PersistentVolumeClaim
}

// Record is RecordBy for a writer that sends only what it changes.
func Record(stored, updated *appsv1.StatefulSet) ([]Edit, error) {
	return RecordBy("", stored, updated)
}

// RecordBy turns an update that Kubernetes would refuse into one that it accepts: it gives updated the stored templates
// back, and notes the requested ones in its annotation. It returns the stored templates that this update changes, or an
// error that tells the owner why the update can never be carried out.
//
// The author names a writer whose every update declares the whole set, and is empty for any other.
func RecordBy(author string, stored, updated *appsv1.StatefulSet) ([]Edit, error) {
	old, sent := stored.Spec.VolumeClaimTemplates, updated.Spec.VolumeClaimTemplates
	if err := cmp.Or(checkUnique(pick.Names(old)), checkUnique(pick.Names(sent)), checkQuantities(slices.Concat(old, sent))); err != nil {
		return nil, err
	}
	earlier, _ := standing(stored) // An unreadable pending edit is replaced by this one.
	u := update{author: author, stored: stored, sent: updated, pending: earlier.reshape}
	shape, pod, err := u.reshape()
	if err != nil {
		return nil, err
	}
	if u.pending != nil && !u.keepsAnnotation() {
		// Nothing outlives the annotation but the owner's spellings.
		maps.DeleteFunc(earlier.edits, func(name string, asked entry) bool {
			template, _ := named(old, name)
			return !same(template, asked.template())
		})
	}
	r := recorder{earlier: earlier, shape: shape}
	for _, template := range old {
		if err := r.add(template, sent); err != nil {
			return nil, err
		}
	}
	updated.Spec.VolumeClaimTemplates, updated.Spec.Template = r.stored, pod
	if u.changesFields() {
		fieldsOf(stored).writeTo(updated)
	}
	return r.edits, write(updated, r.entries, shape)
}

// recorder gathers what an update means for each stored template.
type recorder struct {
	earlier pendingEdit
	shape   *reshape

	stored  []corev1.PersistentVolumeClaim
	entries []entry
	edits   []Edit
}

func (r *recorder) add(old corev1.PersistentVolumeClaim, sent []corev1.PersistentVolumeClaim) error {
	after := r.follow(old, sent)
	if same(old, after) && r.shape == nil {
		r.stored = append(r.stored, withSize(old, size(after)))
		return nil
	}
	marked, err := r.mark(old)
	if err != nil {
		return err
	}
	r.stored = append(r.stored, marked)
	if r.shape != nil {
		r.shape.Spellings[old.Name] = spelling(marked)
	}
	if r.removes(old) {
		return nil
	}
	// In a reshape an unchanged template has an entry too, from which the new set gets its owner's spelling.
	r.entries = append(r.entries, entry{Spelling: spelling(marked), Metadata: after.ObjectMeta, Spec: after.Spec})
	return checkEdit(old, after)
}

func (r *recorder) removes(old corev1.PersistentVolumeClaim) bool {
	return r.shape != nil && !slices.Contains(r.shape.Names, old.Name)
}

// follow returns a stored template as its owner now asks for it, and notes the edit if that is news.
func (r *recorder) follow(old corev1.PersistentVolumeClaim, sent []corev1.PersistentVolumeClaim) corev1.PersistentVolumeClaim {
	if r.removes(old) {
		return old
	}
	before := old
	after, _ := named(sent, old.Name)
	if previous, ok := r.earlier.edits[old.Name]; ok {
		before = previous.template()
		after = carryOver(old, before, after)
	}
	if !same(before, after) {
		r.edits = append(r.edits, Edit{Before: before, After: after})
	}
	return after
}

// mark respells a template only once, as a second respelling may be the original.
func (r *recorder) mark(old corev1.PersistentVolumeClaim) (corev1.PersistentVolumeClaim, error) {
	if _, edited := r.earlier.edits[old.Name]; edited || r.earlier.reshape != nil {
		return old, nil
	}
	other, ok := respell(size(old))
	if !ok {
		return old, fmt.Errorf("the stored size %s of template %q cannot be written in another notation, which Stowage needs to mark the edit as pending. "+
			"Set the size in the VolumePolicy's spec.volumes instead", spelling(old), old.Name)
	}
	return withSize(old, other), nil
}

// carryOver keeps what an earlier pending edit said about the parts of a template that an update merely sent back as it
// read them, as kubectl edit and JSON patches do.
func carryOver(stored, asked, sent corev1.PersistentVolumeClaim) corev1.PersistentVolumeClaim {
	switch {
	case spelling(sent) != spelling(stored):
		return sent
	case same(stored, sent):
		return asked
	default:
		return withSize(sent, size(asked))
	}
}

func same(a, b corev1.PersistentVolumeClaim) bool {
	return equality.Semantic.DeepEqual(a.ObjectMeta, b.ObjectMeta) && equality.Semantic.DeepEqual(a.Spec, b.Spec)
}

func checkUnique(names []string) error {
	if sets.New(names...).Len() != len(names) {
		return errors.New("two claim templates have the same name, so an edit of them is ambiguous. " +
			"Give each its own, or set the size in the VolumePolicy's spec.volumes instead")
	}
	return nil
}

// checkSize stands in for the API server, which validates only the templates that are put back.
func checkSize(asked corev1.PersistentVolumeClaim) error {
	bytes := asked.Spec.Resources.Requests.Storage().AsApproximateFloat64()
	if inRange := bytes >= minSize && bytes <= maxSize; !inRange {
		return fmt.Errorf("template %q asks for the size %s. Give one from 1Mi to 1Ei, such as 20Gi", asked.Name, spelling(asked))
	}
	return nil
}

// checkEdit refuses what no existing claim can follow.
func checkEdit(stored, asked corev1.PersistentVolumeClaim) error {
	if same(stored, asked) {
		return nil
	}
	if err := checkSize(asked); err != nil {
		return err
	}
	was, is := stored.Spec, asked.Spec
	if err := model.CheckReplaceable(&was, &is); err != nil {
		return fmt.Errorf("template %q %w", asked.Name, err)
	}
	return nil
}
