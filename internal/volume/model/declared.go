package model

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
)

// MaxVolumes matches the limit on a VolumeChange's claims.
const MaxVolumes = 64

// Volume is what is declared for the claims of one template.
type Volume struct {
	Name string
	// Size is zero if none is declared: each claim then keeps its own.
	Size resource.Quantity
	// Class is nil when none is named, and the claims are not on their way back to the default: each claim then keeps its own.
	Class       *string
	AccessModes []corev1.PersistentVolumeAccessMode
	// NewModes means that an edit asks for those. Otherwise a claim that was made by hand may have any.
	NewModes bool
	// AttributesClass is nil when none is named: each claim then keeps its own.
	AttributesClass *string
	Expansion       v1alpha1.Expansion
	AutoGrow        *v1alpha1.AutoGrow
	AutoShrink      *v1alpha1.AutoShrink
	// Exact means that a larger claim is to shrink to Size, if that is allowed. Least is what autoShrink may not go below.
	Exact bool
	Least resource.Quantity
	// Unshrunk is the Size that autoShrink has replaced, for one claim.
	Unshrunk resource.Quantity
	// Selector is the template's choice among existing volumes.
	Selector *metav1.LabelSelector
}

// Overridden lays a policy's entry over what a claim template, or a claim's own manifest, asks for.
func Overridden(policy *v1alpha1.VolumePolicy, asked *corev1.PersistentVolumeClaim) Volume {
	override := Override(policy, asked.Name)
	volume := Volume{
		Name:        asked.Name,
		Size:        ptr.Deref(override.Size, *asked.Spec.Resources.Requests.Storage()),
		Class:       cmp.Or(override.StorageClassName, ClassOf(asked)),
		Expansion:   override.Expansion,
		AutoGrow:    override.AutoGrow,
		AutoShrink:  override.AutoShrink,
		Exact:       override.Size != nil && override.AutoGrow == nil && override.AutoShrink == nil,
		Least:       ptr.Deref(override.Size, resource.Quantity{}),
		Selector:    asked.Spec.Selector,
		AccessModes: asked.Spec.AccessModes,
	}
	if name := cmp.Or(override.VolumeAttributesClassName, asked.Spec.VolumeAttributesClassName); ptr.Deref(name, "") != "" {
		volume.AttributesClass = name
	}
	return volume
}

// Override returns the policy's entry for a template, which is empty if there is none.
func Override(policy *v1alpha1.VolumePolicy, template string) v1alpha1.Volume {
	for _, volume := range policy.Spec.Volumes {
		if volume.Name == template {
			return volume
		}
	}
	return v1alpha1.Volume{}
}

// The API server fills these in. The defaults here serve a policy that it has not seen.

func MaxUnavailable(policy *v1alpha1.VolumePolicy) int {
	return int(ptr.Deref(policy.Spec.MaxUnavailable, 1))
}

const DefaultMaxDowntime = 15 * time.Minute

func MaxDowntime(policy *v1alpha1.VolumePolicy) time.Duration {
	return ptr.Deref(policy.Spec.MaxDowntime, metav1.Duration{Duration: DefaultMaxDowntime}).Duration
}

// AllowFor is the most that a policy may do for a volume: the lower of spec.allow and the volume's own.
func AllowFor(policy *v1alpha1.VolumePolicy, volume string) v1alpha1.Allow {
	if own := Override(policy, volume).Allow; own != "" && policy.Spec.Allow.Includes(own) {
		return own
	}
	return cmp.Or(policy.Spec.Allow, v1alpha1.AllowOnline)
}

// Allows reports whether a policy permits a level, and does so for each of some volumes.
func Allows(policy *v1alpha1.VolumePolicy, level v1alpha1.Allow, volumes ...string) bool {
	return policy.Spec.Allow.Includes(level) &&
		!slices.ContainsFunc(volumes, func(volume string) bool { return !AllowFor(policy, volume).Includes(level) })
}

// AllowRemedy follows "set" in a message. It names each field that keeps some volumes below a level.
func AllowRemedy(policy *v1alpha1.VolumePolicy, level v1alpha1.Allow, volumes ...string) string {
	if Inherited(policy) {
		return "the workload's annotation " + v1alpha1.AllowAnnotation + " to " + string(level)
	}
	var fields []string
	if !policy.Spec.Allow.Includes(level) {
		fields = append(fields, "spec.allow")
	}
	for _, volume := range volumes {
		if own := Override(policy, volume).Allow; own != "" && !own.Includes(level) {
			fields = append(fields, "the allow of volume "+volume+" in spec.volumes")
		}
	}
	return cmp.Or(strings.Join(fields, " and "), "spec.allow") + " to " + string(level)
}

// RaiseAllow makes a policy permit a level for some volumes. It lowers nothing.
func RaiseAllow(policy *v1alpha1.VolumePolicy, level v1alpha1.Allow, volumes ...string) {
	if !policy.Spec.Allow.Includes(level) {
		policy.Spec.Allow = level
	}
	for i, volume := range policy.Spec.Volumes {
		if volume.Allow != "" && !volume.Allow.Includes(level) && slices.Contains(volumes, volume.Name) {
			policy.Spec.Volumes[i].Allow = level
		}
	}
}

func MayRestart(policy *v1alpha1.VolumePolicy, volumes ...string) bool {
	return Allows(policy, v1alpha1.AllowRestart, volumes...)
}

func MayMove(policy *v1alpha1.VolumePolicy, volumes ...string) bool {
	return Allows(policy, v1alpha1.AllowMove, volumes...)
}

func grownVolumes(change *v1alpha1.VolumeChange) []string {
	var volumes []string
	for _, claim := range change.Spec.Claims {
		volumes = append(volumes, claim.Volume)
	}
	return volumes
}

func movedVolumes(change *v1alpha1.VolumeChange) []string {
	var volumes []string
	for _, move := range change.Spec.Moves {
		volumes = append(volumes, move.Volume)
	}
	return volumes
}

// Disallowed says why a policy does not let a change stop its pod, or is empty if it does.
func Disallowed(policy *v1alpha1.VolumePolicy, change *v1alpha1.VolumeChange) string {
	switch {
	case change.Spec.Operation == v1alpha1.OperationReplace:
		// What it takes depends on the pod, and the change checks that until the eviction.
	case len(change.Spec.Moves) > 0 && !MayMove(policy, movedVolumes(change)...):
		return "its policy no longer allows a move"
	case change.Spec.Expansion == v1alpha1.ExpansionOffline && !MayRestart(policy, grownVolumes(change)...):
		return "its policy no longer allows a restart"
	}
	return ""
}
