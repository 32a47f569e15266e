package webhook

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// reshape names the templates that a set is to gain and lose.
type reshape struct{ added, removed []string }

func reshapeOf(set *appsv1.StatefulSet) reshape {
	added, removed := pending.Reshape(set)
	return reshape{added: slices.Sorted(slices.Values(pick.Names(added))), removed: removed}
}

func (r reshape) equal(other reshape) bool {
	return slices.Equal(r.added, other.added) && slices.Equal(r.removed, other.removed)
}

func (r reshape) String() string {
	var parts []string
	if len(r.added) > 0 {
		parts = append(parts, "adds claim template "+strings.Join(r.added, ", "))
	}
	if len(r.removed) > 0 {
		parts = append(parts, "removes claim template "+strings.Join(r.removed, ", "))
	}
	return strings.Join(parts, " and ")
}

// checkMayReshape refuses at once what the policy would never carry out, since the pod template would wait with it.
func checkMayReshape(policy *v1alpha1.VolumePolicy, shape reshape) error {
	var remedies []string
	if volumes := slices.Concat(shape.added, shape.removed); !model.Allows(policy, v1alpha1.AllowRestart, volumes...) {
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
	return fmt.Errorf("this edit %s, for which Stowage has to recreate the StatefulSet and restart its pods. "+
		"%s %s, and then send the edit again", shape, where, strings.Join(remedies, " and "))
}
