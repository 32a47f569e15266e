package webhook

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// announce turns the effects of an update into warnings. Kubernetes passes those on even if it, or a later webhook, refuses
// the update, and validates only after this webhook. So nothing is promised outright.
func announce(effects []string, policies []v1alpha1.VolumePolicy) []string {
	if len(effects) == 0 {
		return nil
	}
	var said []string
	for _, effect := range effects {
		said = append(said, "Stowage: if this update is stored, "+effect)
	}
	if len(policies) > 1 {
		said = append(said, fmt.Sprintf("Stowage: VolumePolicies %s target this StatefulSet, so no PVC changes until only one does", strings.Join(pick.Names(policies), ", ")))
	}
	return said
}

func warnings(policy *v1alpha1.VolumePolicy, edits []pending.Edit) []string {
	var said []string
	for _, edit := range edits {
		said = append(said, sizeWarning(policy, edit), classWarning(policy, edit), modesWarning(policy, edit), attributesWarning(policy, edit))
	}
	return slices.DeleteFunc(said, func(warning string) bool { return warning == "" })
}

func inBackground(policy *v1alpha1.VolumePolicy) string {
	if policy.Spec.Paused {
		return "once you set spec.paused to false in VolumePolicy " + policy.Name
	}
	return fmt.Sprintf("in the background, which --wait does not cover; follow with: kubectl -n %s get volumepolicy %s --watch",
		policy.Namespace, policy.Name)
}

func sizeWarning(policy *v1alpha1.VolumePolicy, edit pending.Edit) string {
	name := edit.After.Name
	before, after := edit.Before.Spec.Resources.Requests.Storage(), edit.After.Spec.Resources.Requests.Storage()
	switch {
	case after.Cmp(*before) == 0:
		return ""
	case model.Override(policy, name).Size != nil:
		return fmt.Sprintf("the PVCs of %q follow the size in VolumePolicy %s, not the template's", name, policy.Name)
	case after.Cmp(*before) < 0:
		return fmt.Sprintf("PVCs of %q that are already larger than %s keep their size; "+
			"only a size in VolumePolicy %s, under allow: Shrink, shrinks them", name, after, policy.Name)
	default:
		return fmt.Sprintf("the PVCs of %q grow to %s %s", name, after, inBackground(policy))
	}
}

func classWarning(policy *v1alpha1.VolumePolicy, edit pending.Edit) string {
	name, class := edit.After.Name, model.ClassOf(&edit.After)
	if class == nil || model.Override(policy, name).StorageClassName != nil || ptr.Equal(class, model.ClassOf(&edit.Before)) {
		return ""
	}
	return moveWarning(policy, name, *class)
}

func moveWarning(policy *v1alpha1.VolumePolicy, name, class string) string {
	if model.Allows(policy, v1alpha1.AllowMove, name) {
		return fmt.Sprintf("the PVCs of %q move to StorageClass %q, with a restart of each pod, %s", name, class, inBackground(policy))
	}
	return fmt.Sprintf("new PVCs of %q get StorageClass %q; a PVC of another class stalls VolumePolicy %s until you set %s",
		name, class, policy.Name, model.AllowRemedy(policy, v1alpha1.AllowMove, name))
}

func modesWarning(policy *v1alpha1.VolumePolicy, edit pending.Edit) string {
	switch name, modes := edit.After.Name, edit.After.Spec.AccessModes; {
	case model.SameModes(modes, edit.Before.Spec.AccessModes):
		return ""
	case model.Allows(policy, v1alpha1.AllowMove, name):
		return fmt.Sprintf("the PVCs of %q move to volumes with the accessModes %s, with a restart of each pod, %s", name, modes, inBackground(policy))
	default:
		return fmt.Sprintf("new PVCs of %q get the accessModes %s; a PVC with others stalls VolumePolicy %s until you set %s",
			name, modes, policy.Name, model.AllowRemedy(policy, v1alpha1.AllowMove, name))
	}
}

func attributesWarning(policy *v1alpha1.VolumePolicy, edit pending.Edit) string {
	name, class := edit.After.Name, ptr.Deref(edit.After.Spec.VolumeAttributesClassName, "")
	switch {
	case class == ptr.Deref(edit.Before.Spec.VolumeAttributesClassName, ""):
		return ""
	case model.Override(policy, name).VolumeAttributesClassName != nil:
		return fmt.Sprintf("the PVCs of %q follow the VolumeAttributesClass in VolumePolicy %s, not the template's", name, policy.Name)
	case class == "":
		return fmt.Sprintf("existing PVCs of %q keep their VolumeAttributesClass", name)
	default:
		return fmt.Sprintf("the PVCs of %q get VolumeAttributesClass %q %s", name, class, inBackground(policy))
	}
}
