package model

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
)

// A fill leaves a pod two claims for the same data. The older one names the other's volume in its FilledAnnotation, so
// that which is which outlasts the set and the policy.

// FillDoneAnnotation tells a filled claim that was restored with no volume from one that waits for its fill.
const FillDoneAnnotation = v1alpha1.Prefix + "fill-done"

// MadeForFill reports whether Stowage made a claim to fill it, which no provisioner then touches.
func MadeForFill(claim *corev1.PersistentVolumeClaim) bool {
	from := claim.Spec.DataSourceRef
	return from != nil && ptr.Deref(from.APIGroup, "") == v1alpha1.GroupVersion.Group
}

// AwaitsFill reports whether such a claim has yet to get its volume.
func AwaitsFill(claim *corev1.PersistentVolumeClaim) bool {
	return MadeForFill(claim) && claim.Spec.VolumeName == ""
}

// FilledFrom names the volumes that have been filled from a claim.
func FilledFrom(source *corev1.PersistentVolumeClaim) sets.Set[string] {
	return sets.New(strings.Split(source.Annotations[v1alpha1.FilledAnnotation], ",")...).Delete("")
}

func MarkFilled(claim *corev1.PersistentVolumeClaim, volume string) {
	SetFilled(claim, FilledFrom(claim).Insert(volume))
}

// SetFilled reports whether that is a change.
func SetFilled(claim *corev1.PersistentVolumeClaim, volumes sets.Set[string]) bool {
	changed := !FilledFrom(claim).Equal(volumes)
	if metav1.SetMetaDataAnnotation(&claim.ObjectMeta, v1alpha1.FilledAnnotation, strings.Join(sets.List(volumes), ",")); volumes.Len() == 0 {
		delete(claim.Annotations, v1alpha1.FilledAnnotation)
	}
	return changed
}

// WasFilled holds for a claim that has moved since, too.
func WasFilled(claim *corev1.PersistentVolumeClaim, volume string) bool {
	return claim != nil && ((MadeForFill(claim) && !AwaitsFill(claim)) || FilledFrom(claim).Has(volume))
}

func HasSource(volume v1alpha1.Volume, source string) bool {
	return slices.ContainsFunc(volume.From, func(s v1alpha1.Source) bool { return s.Volume == source })
}

func HasFills(policy *v1alpha1.VolumePolicy) bool {
	return slices.ContainsFunc(policy.Spec.Volumes, func(volume v1alpha1.Volume) bool { return len(volume.From) > 0 })
}

// MayStart reports whether a policy lets a pod start on a volume that is empty, or stale.
func MayStart(policy *v1alpha1.VolumePolicy, volume string, state v1alpha1.VolumeState) bool {
	return slices.Contains(Override(policy, volume).MayStart, state)
}

func Within(inner, outer string) bool {
	return Rooted(outer) == "/" || strings.HasPrefix(Rooted(inner)+"/", Rooted(outer)+"/")
}

func Rooted(name string) string { return path.Clean("/" + name) }

// Below is the way from a directory to a path within it.
func Below(inner, outer string) string {
	return strings.TrimPrefix(strings.TrimPrefix(Rooted(inner), Rooted(outer)), "/")
}
