package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// A template with no class asks for no move, or each change of the cluster's default would start them all. Only its owner's
// edit does, by taking back the class that it had named: the claims then return to the default class that they came from.

// Default names the class that a claim with none gets, if any. Kubernetes takes the newest of several.
func (c Classes) Default() string {
	defaults := pick.Where(c.All, func(class storagev1.StorageClass) bool {
		return class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
			class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
	})
	if len(defaults) == 0 {
		return ""
	}
	return slices.MinFunc(defaults, func(a, b storagev1.StorageClass) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	}).Name
}

// ClassesOf lists the classes that the claims of one volume have.
func (s Set) ClassesOf(volume string) []string {
	classes := sets.New[string]()
	for name, claim := range s.Claims {
		if stem, _, _ := SplitOrdinal(name); stem == ClaimName(volume, s.Name) {
			classes.Insert(ptr.Deref(ClassOf(claim), ""))
		}
	}
	return sets.List(classes)
}

// FormerClassesAfter is a stored set's record of former classes once some edits are made.
func FormerClassesAfter(set Set, classes Classes, edits []pending.Edit) pending.FormerClasses {
	former := pending.FormerClassesOf(set.StatefulSet)
	for _, edit := range edits {
		name, named, names := edit.After.Name, ClassOf(&edit.Before) != nil, ClassOf(&edit.After) != nil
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
func (r *rollout) forgetFormerClasses(work *setWork) {
	set := work.set
	former := pending.FormerClassesOf(set.StatefulSet)
	if len(former) == 0 || !r.mayStart(work) || slices.ContainsFunc(work.pods, func(pod *podWork) bool { return pod.change != nil }) {
		return
	}
	templates, _, _ := pending.Templates(set.StatefulSet) // An error is an obstacle.
	left := pending.FormerClasses{}
	for _, template := range templates {
		class, recorded := former[template.Name]
		returning := Override(r.Policy, template.Name).StorageClassName == nil &&
			slices.ContainsFunc(set.ClassesOf(template.Name), func(has string) bool { return has != class })
		if recorded && (ClassOf(&template) != nil || returning) {
			left[template.Name] = class
		}
	}
	if !maps.Equal(left, former) {
		r.plan.FormerClasses = append(r.plan.FormerClasses, FormerClassesEdit{Set: set.StatefulSet, Former: left})
	}
}

// noteKeptClass has a Ready policy name the first claim that is not in the default class, though it declares no other.
func (r *rollout) noteKeptClass(works []*setWork) {
	standard := r.Classes.Default()
	if standard == "" || r.plan.Report.Reason != v1alpha1.ReasonSatisfied {
		return
	}
	for _, work := range works {
		for _, volume := range work.volumes {
			kept := pick.Where(work.set.ClassesOf(volume.Name), func(class string) bool { return class != standard && class != "" })
			if volume.Class == nil && len(kept) > 0 {
				r.plan.Report.Message += fmt.Sprintf(" Volume %s of StatefulSet %s declares no class, so its claims keep %q, though the default is %q. "+
					"To move them, set its storageClassName.", volume.Name, work.set.Name, kept[0], standard)
				return
			}
		}
	}
}
