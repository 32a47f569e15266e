package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
)

// A fill leaves a pod two claims for the same data. The older one names the other's volume in its FilledAnnotation, so
// that which is which outlasts the set and the policy.

// ClaimEdit is a claim, and the annotations that it is to have in place of its own.
type ClaimEdit struct {
	Claim       *corev1.PersistentVolumeClaim
	Annotations map[string]string
	// Set is the one that the edit was decided on.
	Set string
}

// MarkedVolumes lists the volumes that a set's claims name as newer. A policy's decision needs their claims too, whether or
// not it still speaks of them.
func (s Set) MarkedVolumes() []string {
	marked := sets.New[string]()
	for _, claim := range s.Claims {
		marked.Insert(filledFrom(claim).UnsortedList()...)
	}
	return sets.List(marked)
}

func hasSource(volume v1alpha1.Volume, source string) bool {
	return slices.ContainsFunc(volume.From, func(s v1alpha1.Source) bool { return s.Volume == source })
}

// wasFilled holds for a claim that has moved since, too.
func wasFilled(claim *corev1.PersistentVolumeClaim, volume string) bool {
	return claim != nil && ((madeForFill(claim) && !awaitsFill(claim)) || filledFrom(claim).Has(volume))
}

// newerVolumes lists the volumes in which a pod's data has gone on from this one, whose claim may be gone.
func (s Set) newerVolumes(policy *v1alpha1.VolumePolicy, volume, pod string) []string {
	newer := sets.New[string]()
	if claim := s.Claims[ClaimName(volume, pod)]; claim != nil {
		newer = filledFrom(claim).Delete(volume)
	}
	for _, other := range policy.Spec.Volumes {
		claim := s.Claims[ClaimName(other.Name, pod)]
		if hasSource(other, volume) && wasFilled(claim, other.Name) && filledFrom(claim).Delete(other.Name).Len() == 0 &&
			!s.filledBack(policy, volume, other.Name, pod) {
			newer.Insert(other.Name)
		}
	}
	return sets.List(newer)
}

// filledBack reports whether a source is the younger end of two fills that go opposite ways. Its own are marked a moment later.
func (s Set) filledBack(policy *v1alpha1.VolumePolicy, source, filled, pod string) bool {
	claim := s.Claims[ClaimName(source, pod)]
	return hasSource(Override(policy, source), filled) && wasFilled(claim, source) &&
		s.Claims[ClaimName(filled, pod)].CreationTimestamp.Before(&claim.CreationTimestamp)
}

// supersededBy leaves out a directory that was split off, for as long as the set has both volumes.
func (s Set) supersededBy(policy *v1alpha1.VolumePolicy, volume, pod string) []string {
	return pick.Where(s.newerVolumes(policy, volume, pod), func(other string) bool {
		return !s.hasTemplate(other) || hasSource(Override(policy, volume), other)
	})
}

// annotateFills keeps the claims at both ends of each fill from being pruned, and notes when a pod has gone back to the older.
func (r *rollout) annotateFills(work *setWork) {
	if !r.mayStart(work) {
		return
	}
	for _, pod := range work.pods {
		edit := func(volume string, change func(*corev1.PersistentVolumeClaim) bool) {
			claim := work.set.Claims[ClaimName(volume, pod.name())]
			if claim == nil || claim.DeletionTimestamp != nil {
				return
			}
			edited := &corev1.PersistentVolumeClaim{ObjectMeta: *claim.ObjectMeta.DeepCopy()}
			if change(edited) && !slices.ContainsFunc(r.plan.Annotate, func(e ClaimEdit) bool { return e.Claim == claim }) {
				r.plan.Annotate = append(r.plan.Annotate, ClaimEdit{Claim: claim, Annotations: edited.Annotations, Set: work.set.Name})
			}
		}
		for _, volume := range r.Policy.Spec.Volumes {
			for _, source := range volume.From {
				edit(source.Volume, PreventPruning)
				edit(volume.Name, PreventPruning)
			}
		}
		for _, back := range work.wentBack(pod) {
			// In this order, so that no crash leaves both looking current.
			if left := work.set.Claims[ClaimName(back.left, pod.name())]; left != nil && !filledFrom(left).Has(back.inUse) {
				edit(back.left, func(claim *corev1.PersistentVolumeClaim) bool {
					return setFilled(claim, filledFrom(claim).Insert(back.inUse))
				})
			} else {
				edit(back.inUse, func(claim *corev1.PersistentVolumeClaim) bool {
					return setFilled(claim, filledFrom(claim).Delete(back.left))
				})
			}
		}
	}
}

// reversal is a volume that a pod runs on again, and the one that had taken its place.
type reversal struct{ inUse, left string }

func (w *setWork) wentBack(pod *podWork) []reversal {
	running := w.set.Pods[pod.ordinal]
	if !onNode(running) || !begun(running) || w.set.lacksVolume(pod.ordinal) {
		return nil
	}
	var found []reversal
	for _, template := range w.set.Spec.VolumeClaimTemplates {
		for _, other := range w.set.supersededBy(w.policy, template.Name, pod.name()) {
			// An annotation alone, which anyone can write, is no ground for a write.
			concerned := hasSource(Override(w.policy, other), template.Name) || hasSource(Override(w.policy, template.Name), other) ||
				mayStart(w.policy, template.Name, v1alpha1.VolumeStale)
			if concerned && (w.set.hasTemplate(other) || !usesClaim(running, ClaimName(other, pod.name()))) {
				found = append(found, reversal{inUse: template.Name, left: other})
			}
		}
	}
	return found
}

func filledFrom(source *corev1.PersistentVolumeClaim) sets.Set[string] {
	return sets.New(strings.Split(source.Annotations[v1alpha1.FilledAnnotation], ",")...).Delete("")
}

func markFilled(claim *corev1.PersistentVolumeClaim, volume string) {
	setFilled(claim, filledFrom(claim).Insert(volume))
}

// setFilled reports whether that is a change.
func setFilled(claim *corev1.PersistentVolumeClaim, volumes sets.Set[string]) bool {
	changed := !filledFrom(claim).Equal(volumes)
	if metav1.SetMetaDataAnnotation(&claim.ObjectMeta, v1alpha1.FilledAnnotation, strings.Join(sets.List(volumes), ",")); volumes.Len() == 0 {
		delete(claim.Annotations, v1alpha1.FilledAnnotation)
	}
	return changed
}
