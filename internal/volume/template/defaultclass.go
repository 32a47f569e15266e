package template

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/rollout"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// A template with no class asks for no move, or each change of the cluster's default would start them all. Only its owner's
// edit does, by taking back the class that it had named: the claims then return to the default class that they came from.

// FormerClassesAfter is a stored set's record of former classes once some edits are made.
func FormerClassesAfter(set statefulset.Set, classes model.Classes, edits []pending.Edit) pending.FormerClasses {
	former := pending.FormerClassesOf(set.StatefulSet)
	for _, edit := range edits {
		name, named, names := edit.After.Name, model.ClassOf(&edit.Before) != nil, model.ClassOf(&edit.After) != nil
		switch has := set.ClassesOf(name); {
		case !named && names && len(has) == 1 && has[0] != "":
			former[name] = cmp.Or(former[name], has[0])
		case named && !names && former[name] != classes.Default():
			delete(former, name) // No class no longer means that one.
		}
	}
	return former
}

// FormerClassesEdit gives a set a shorter record.
type FormerClassesEdit struct {
	Set    *appsv1.StatefulSet
	Former pending.FormerClasses
}

// forgetFormerClasses ends a return once it is done, so that later claims get whatever the default is by then.
func (r *Syncer) forgetFormerClasses(set statefulset.Set, work *rollout.TargetWork) {
	former := pending.FormerClassesOf(set.StatefulSet)
	if len(former) == 0 || !r.MayStart(work) || slices.ContainsFunc(work.Pods, func(pod *rollout.MemberWork) bool { return pod.Change != nil }) {
		return
	}
	templates, _, _ := pending.Templates(set.StatefulSet) // An error is an obstacle.
	left := pending.FormerClasses{}
	for _, template := range templates {
		class, recorded := former[template.Name]
		returning := model.Override(r.Policy, template.Name).StorageClassName == nil &&
			slices.ContainsFunc(set.ClassesOf(template.Name), func(has string) bool { return has != class })
		if recorded && (model.ClassOf(&template) != nil || returning) {
			left[template.Name] = class
		}
	}
	if !maps.Equal(left, former) {
		r.edits.FormerClasses = append(r.edits.FormerClasses, FormerClassesEdit{Set: set.StatefulSet, Former: left})
	}
}

// KeptClass names the first of a set's volumes that is not in the default class, though it declares no other. It ends a Ready policy's message.
func KeptClass(set statefulset.Set, volumes []model.Volume, standard string) string {
	for _, volume := range volumes {
		kept := pick.Where(set.ClassesOf(volume.Name), func(class string) bool { return class != standard && class != "" })
		if standard != "" && volume.Class == nil && len(kept) > 0 {
			return fmt.Sprintf(" Volume %s of StatefulSet %s declares no StorageClass, so its PVCs keep %q, though the default is %q. "+
				"To move them, set its storageClassName.", volume.Name, set.Name, kept[0], standard)
		}
	}
	return ""
}
