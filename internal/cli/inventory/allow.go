package inventory

import (
	"fmt"
	"slices"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
)

// SetAllow applies --allow for some volumes, or for all if none is given. A volume with an allow of its own gets the
// level there. If each has one, spec.allow is not lowered, since other volumes rest on it.
func SetAllow(policy *v1alpha1.VolumePolicy, level v1alpha1.Allow, volumes ...string) {
	if level == "" {
		return
	}
	spec := &policy.Spec
	followsSpec := func(volume string) bool { return model.Override(policy, volume).Allow == "" }
	if len(volumes) == 0 || slices.ContainsFunc(volumes, followsSpec) || !spec.Allow.Includes(level) {
		spec.Allow = level
	}
	for i, volume := range spec.Volumes {
		if volume.Allow != "" && (len(volumes) == 0 || slices.Contains(volumes, volume.Name)) {
			spec.Volumes[i].Allow = level
		}
	}
}

// allowNotes name the volumes that a plan's heading does not hold for.
func allowNotes(policy *v1alpha1.VolumePolicy) []string {
	var notes []string
	for _, volume := range policy.Spec.Volumes {
		if own := model.AllowFor(policy, volume.Name); !own.Includes(policy.Spec.Allow) {
			notes = append(notes, fmt.Sprintf("Volume %s is limited to allow: %s.", volume.Name, own))
		}
	}
	return notes
}

// AllowChanges says which allow an edit has changed.
func (e Edit) AllowChanges() []string {
	var said []string
	if now, was := e.After.Spec.Allow, e.Before.Spec.Allow; now != was {
		said = append(said, fmt.Sprintf("It now has allow: %s, and had %s.", now, was))
	}
	for _, volume := range e.After.Spec.Volumes {
		if was := model.Override(e.Before, volume.Name).Allow; volume.Allow != was {
			said = append(said, fmt.Sprintf("Volume %s now has allow: %s, and had %s.", volume.Name, volume.Allow, was))
		}
	}
	return said
}
