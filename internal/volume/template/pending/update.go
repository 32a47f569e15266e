package pending

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
)

// update is one write of a set. It may begin a reshape, or repeat, withdraw or pass by the pending one.
type update struct {
	author       string
	stored, sent *appsv1.StatefulSet
	pending      *reshape
}

// reshape returns the reshape that stands after the update, if any, and the pod template to store.
func (u update) reshape() (*reshape, corev1.PodTemplateSpec, error) {
	stored, sent := u.stored.Spec.VolumeClaimTemplates, u.sent.Spec.VolumeClaimTemplates
	reshapes := !sets.New(pick.Names(stored)...).Equal(sets.New(pick.Names(sent)...)) || u.changesFields()
	switch {
	case reshapes && u.overlooksReshape():
		return nil, corev1.PodTemplateSpec{}, fmt.Errorf("an earlier edit for which the StatefulSet has to be recreated is still pending, "+
			"and this one does not include it. Wait for that one, or withdraw it by removing the annotation %s", v1alpha1.PendingEditAnnotation)
	case reshapes:
		return u.declare(sent)
	case u.pending == nil, u.withdraws():
		return nil, u.sent.Spec.Template, nil
	case u.byAuthor() && len(u.pending.Names) == 0 && len(stored) > 0:
		return u.declare(nil) // An apply removes the list once, and is silent about it from then on.
	default:
		return u.rebase(), u.sent.Spec.Template, nil
	}
}

func (u update) byAuthor() bool { return u.author != "" && u.author == u.pending.Author }

// keepsAnnotation is false for an update that replaces the whole object, and for a user's removal of the annotation.
func (u update) keepsAnnotation() bool {
	return u.pending != nil && metav1.HasAnnotation(u.sent.ObjectMeta, v1alpha1.PendingEditAnnotation)
}

// overlooksReshape recognises an edit of the templates as they were read, which do not show the pending reshape.
func (u update) overlooksReshape() bool {
	return u.keepsAnnotation() && !u.byAuthor() && slices.ContainsFunc(u.sent.Spec.VolumeClaimTemplates, func(template corev1.PersistentVolumeClaim) bool {
		return u.pending.Spellings[template.Name] == spelling(template)
	})
}

// withdraws judges an update that has the stored templates' names. With none stored, no spelling can tell a revert
// from an unrelated write, and only its author does.
func (u update) withdraws() bool {
	return !u.keepsAnnotation() || !u.pending.marks(u.sent.Spec.VolumeClaimTemplates) || (len(u.pending.Spellings) == 0 && u.byAuthor() && !u.repeatsInAnnotation())
}

// repeatsInAnnotation recognises an update that puts a manifest with the requested templates in any annotation, and so
// still asks for them. Some operators, such as StarRocks', follow each patch with one whose rest is only what they have read.
func (u update) repeatsInAnnotation() bool {
	for key, text := range u.sent.Annotations {
		var manifest struct {
			Spec struct {
				VolumeClaimTemplates []struct{ Metadata struct{ Name string } }
			}
		}
		if text == u.stored.Annotations[key] || json.Unmarshal([]byte(text), &manifest) != nil {
			continue
		}
		var noted []string
		for _, template := range manifest.Spec.VolumeClaimTemplates {
			noted = append(noted, template.Metadata.Name)
		}
		if len(noted) > 0 && slices.Equal(noted, u.pending.Names) {
			return true
		}
	}
	return false
}

// declare holds the pod template back, as it may mount what no pod has yet.
func (u update) declare(templates []corev1.PersistentVolumeClaim) (*reshape, corev1.PodTemplateSpec, error) {
	held := u.stored.Spec.Template
	shape := newReshape(u.author, u.stored.Spec.VolumeClaimTemplates, templates)
	shape.Fields = u.askedFields()
	if err := shape.check(u.stored); err != nil {
		return nil, held, err
	}
	asked := u.askedPod(shape)
	if shape.Fields != nil && !shape.Fields.Selects(asked.Labels) {
		return nil, held, errors.New("spec.selector does not match the labels of the pod template. Make them agree")
	}
	err := checkMounts(&asked.Spec, shape.removed())
	if err == nil {
		shape.PodPatch, err = diffPods(held, asked)
	}
	return shape, held, err
}

// askedPod repeats what the pending reshape deletes from the pod template. An apply sends each deletion only once,
// and so leaves in place what was put back.
func (u update) askedPod(shape *reshape) corev1.PodTemplateSpec {
	stored, sent := u.stored.Spec.Template, u.sent.Spec.Template
	// If part of the reshape is undone, a deletion may be that of a mount which is wanted again.
	if !u.keepsAnnotation() || !shape.touched().IsSuperset(u.pending.touched()) {
		return sent
	}
	pruned, err := prunePod(stored, u.pending.PodPatch)
	if err == nil {
		pruned, err = replay(stored, sent, pruned)
	}
	if err != nil {
		return sent // A patch that does not apply is replaced.
	}
	return pruned
}

// rebase lets someone else's edit of the pod template win over the reshape where both change one field. It never
// refuses that edit: the recreate reports a patch that no longer applies.
func (u update) rebase() *reshape {
	stored, sent := u.stored.Spec.Template, u.sent.Spec.Template
	if equality.Semantic.DeepEqual(stored, sent) {
		return u.pending
	}
	rebased := *u.pending
	asked, err := patchPod(stored, u.pending.PodPatch)
	if err == nil {
		asked, err = replay(stored, sent, asked)
	}
	if err == nil {
		rebased.PodPatch, err = diffPods(sent, asked)
	}
	if err != nil {
		return u.pending
	}
	return &rebased
}
