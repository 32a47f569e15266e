package model

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// SameModes ignores the order.
func SameModes(a, b []corev1.PersistentVolumeAccessMode) bool {
	return sets.New(a...).Equal(sets.New(b...))
}

// CheckReplaceable refuses the modes that no copy of a claim can have. Its error follows the claim's name.
func CheckReplaceable(was, is *corev1.PersistentVolumeClaimSpec) error {
	modes := sets.New(is.AccessModes...)
	shareable := sets.New(corev1.ReadWriteOnce, corev1.ReadWriteMany, corev1.ReadOnlyMany)
	switch {
	case ptr.Deref(was.VolumeMode, corev1.PersistentVolumeFilesystem) != ptr.Deref(is.VolumeMode, corev1.PersistentVolumeFilesystem):
		return errors.New("has another volumeMode, which Stowage cannot give to existing PVCs. Put the old value back; the size can still change")
	case SameModes(was.AccessModes, is.AccessModes), modes.Equal(sets.New(corev1.ReadWriteOncePod)):
		return nil
	case !shareable.IsSuperset(modes) || !modes.HasAny(corev1.ReadWriteOnce, corev1.ReadWriteMany):
		return fmt.Errorf("has the accessModes %.100q, which no volume can be copied to. Give it ReadWriteOnce or ReadWriteMany, or ReadWriteOncePod alone", is.AccessModes)
	}
	return nil
}
