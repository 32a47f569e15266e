package template

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// Reshape names the templates that a set is to gain and lose, and its other immutable fields that are to change.
type Reshape struct {
	added, removed, fields []string
	restarts               bool
}

// ReshapeOf is empty for a set that needs no recreate.
func ReshapeOf(set *appsv1.StatefulSet) Reshape {
	added, removed := pending.Reshape(set)
	return Reshape{added: slices.Sorted(slices.Values(pick.Names(added))), removed: removed, fields: statefulset.ChangedFields(set), restarts: statefulset.RecreateRestarts(set)}
}

func (r Reshape) equal(other Reshape) bool {
	return slices.Equal(r.added, other.added) && slices.Equal(r.removed, other.removed) && slices.Equal(r.fields, other.fields)
}

func (r Reshape) String() string {
	var parts []string
	if len(r.added) > 0 {
		parts = append(parts, "adds claim template "+strings.Join(r.added, ", "))
	}
	if len(r.removed) > 0 {
		parts = append(parts, "removes claim template "+strings.Join(r.removed, ", "))
	}
	if len(r.fields) > 0 {
		parts = append(parts, "changes "+strings.Join(r.fields, ", "))
	}
	return strings.Join(parts, " and ")
}

// Check refuses at once what the policy would never carry out, since the pod template would wait with it.
func (r Reshape) Check(policy *v1alpha1.VolumePolicy) error {
	var remedies []string
	if volumes := slices.Concat(r.added, r.removed); r.restarts && !model.Allows(policy, v1alpha1.AllowRestart, volumes...) {
		remedies = append(remedies, model.AllowRemedy(policy, v1alpha1.AllowRestart, volumes...))
	}
	if policy.Spec.TemplateSync == v1alpha1.TemplateSyncKeep {
		remedies = append(remedies, "spec.templateSync to Auto")
	}
	if len(remedies) == 0 {
		return nil
	}
	where := "In VolumePolicy " + policy.Name + ", set"
	if model.Inherited(policy) {
		where = "Set"
	}
	return fmt.Errorf("this edit %s, for which Stowage has to %s. %s %s, and then send the edit again", r, r.work(), where, strings.Join(remedies, " and "))
}

func (r Reshape) work() string {
	if r.restarts {
		return "recreate the StatefulSet and restart its pods"
	}
	return "recreate the StatefulSet"
}

// Effects says what it means to go to this from another. The work is done at a time such as "in the background".
func (r Reshape) Effects(before Reshape, when string) []string {
	switch {
	case r.equal(before):
		return nil
	case r.equal(Reshape{}):
		return []string{fmt.Sprintf("it withdraws the pending edit that %s", before)}
	}
	effect := "that and the pod template's change restart the pods"
	if !r.restarts {
		effect = "that and the pod template's change wait for a recreate of the StatefulSet"
	}
	said := []string{fmt.Sprintf("it %s; %s %s", r, effect, when)}
	for _, name := range r.removed {
		said = append(said, fmt.Sprintf("the PVCs of %q are kept until you delete them", name))
	}
	return said
}
