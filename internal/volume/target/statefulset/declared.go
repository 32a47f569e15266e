package statefulset

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// Declared lays a policy's overrides over the templates that the set's owner asked for.
func Declared(policy *v1alpha1.VolumePolicy, set *appsv1.StatefulSet) ([]model.Volume, error) {
	templates, _, err := pending.Templates(set)
	if err != nil {
		return nil, err
	}
	var volumes []model.Volume
	former := pending.FormerClassesOf(set)
	for i, template := range templates {
		volume := model.Overridden(policy, &template)
		volume.NewModes = !model.SameModes(volume.AccessModes, set.Spec.VolumeClaimTemplates[i].Spec.AccessModes)
		if class := former[template.Name]; class != "" && volume.Class == nil {
			volume.Class = &class
		}
		volumes = append(volumes, volume)
	}
	return volumes, nil
}

// VolumeNames lists the volumes whose claims a policy's decisions read: a set's templates, and both ends of each fill.
func VolumeNames(policy *v1alpha1.VolumePolicy, set *appsv1.StatefulSet) []string {
	var names []string
	for _, template := range set.Spec.VolumeClaimTemplates {
		names = append(names, template.Name)
	}
	for _, volume := range policy.Spec.Volumes {
		for _, source := range volume.From {
			names = append(names, volume.Name, source.Volume)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Targets reports whether a policy is in force for a set of its namespace.
func Targets(policy *v1alpha1.VolumePolicy, set metav1.Object) bool {
	target := policy.Spec.Target
	if policy.DeletionTimestamp != nil || target.ClaimSelector != nil || target.Deployment != "" {
		return false
	}
	if target.Selector == nil {
		return target.StatefulSet == set.GetName()
	}
	selector, err := metav1.LabelSelectorAsSelector(target.Selector)
	return err == nil && selector.Matches(labels.Set(set.GetLabels()))
}

// declared also says why the set must be left alone.
func (s Set) declared(policy *v1alpha1.VolumePolicy) ([]model.Volume, *report.Report) {
	volumes, err := Declared(policy, s.StatefulSet)
	switch {
	case len(s.Rivals) > 0:
		return volumes, report.Stall(v1alpha1.ReasonPolicyConflict,
			"StatefulSet %s is also targeted by VolumePolicy %s, so neither changes it. Delete one, or narrow its target.",
			s.Name, report.Clip(strings.Join(s.Rivals, ", "), report.MaxQuote))
	case err != nil:
		return volumes, report.Stall(v1alpha1.ReasonInvalidWish,
			"The annotation %s of StatefulSet %s cannot be used: %s. Remove it, and apply the StatefulSet's manifest again.",
			v1alpha1.PendingEditAnnotation, s.Name, report.Quote(err))
	case len(volumes) > model.MaxVolumes:
		return volumes, report.Stall(v1alpha1.ReasonInvalidSpec,
			"StatefulSet %s has %d claim templates, and the limit is %d. Take it out of spec.target.", s.Name, len(volumes), model.MaxVolumes)
	case s.DeletionTimestamp != nil:
		return volumes, report.Progressing("StatefulSet %s is being deleted.", s.Name)
	}
	return volumes, nil
}

// Reshaping reports whether a template is to be added or removed. The pod template's change waits for that.
func Reshaping(set *appsv1.StatefulSet) bool { return len(Reshaped(set)) > 0 }

// Reshaped lists the templates that are to be added or removed.
func Reshaped(set *appsv1.StatefulSet) []string {
	added, removed := pending.Reshape(set)
	return append(removed, pick.Names(added)...)
}

// ChangedFields names the immutable fields, other than the claim templates, that are to change.
func ChangedFields(set *appsv1.StatefulSet) []string { return pending.FieldsOf(set).Changes(set) }

// NeedsRecreate reports whether a pending edit has no effect until the set is recreated. The pod template's change waits for that.
func NeedsRecreate(set *appsv1.StatefulSet) bool {
	return Reshaping(set) || len(ChangedFields(set)) > 0
}

// RecreateRestarts reports whether a pending edit takes a restart of the pods: for a volume, a subdomain or a label.
func RecreateRestarts(set *appsv1.StatefulSet) bool {
	asked := pending.FieldsOf(set)
	return Reshaping(set) || asked.ServiceName != set.Spec.ServiceName || (len(asked.Changes(set)) > 0 && !asked.Selects(set.Spec.Template.Labels))
}

// PendingChange says what NeedsRecreate has found, to follow "is to".
func PendingChange(set *appsv1.StatefulSet) string {
	if Reshaping(set) {
		return "gain or lose a claim template"
	}
	return "change its " + strings.Join(ChangedFields(set), " and ")
}
