package plan

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/eviction"
	"stowage.dev/stowage/internal/kit/untrusted"
)

// ForDeletedClaims returns the next step that has to come before a held pod's release, if there is one. A claim that was
// deleted by mistake lasts as long as its pod, which Stowage has stopped. So it is made again on the same volume.
//
// The change and the set are nil if they are gone.
func ForDeletedClaims(pod *corev1.Pod, change *v1alpha1.VolumeChange, set *appsv1.StatefulSet, state eviction.State) (Action, bool) {
	_, ordinal, _ := SplitOrdinal(pod.Name)
	if pod.DeletionTimestamp == nil || set == nil || set.DeletionTimestamp != nil || !(Set{StatefulSet: set}).wants(ordinal) {
		return Action{}, false
	}
	for i, name := range eviction.ClaimNames(pod) {
		key, claim := v1alpha1.SavedClaimAnnotation+strconv.Itoa(i), state.Claims[name]
		var saved corev1.PersistentVolumeClaim
		isSaved := untrusted.Unmarshal[untrusted.Claim]([]byte(pod.Annotations[key]), &saved) == nil
		if claim == nil && isSaved {
			saved.Namespace, saved.Name = pod.Namespace, name
			return create(&saved), true
		}
		if claim == nil || claim.DeletionTimestamp == nil || swappedBy(change, claim) {
			continue
		}
		switch volume := state.Volumes[claim.Spec.VolumeName]; {
		case !belongsTo(volume, claim, change):
		// A volume whose claimRef has no UID is never reclaimed.
		case !pointsAt(volume, name) || volume.Spec.ClaimRef.UID != "":
			return reserve(volume, pod.Namespace, name, ""), true
		// The set would make a claim of the declared size, which the volume may be too small for.
		case !isSaved:
			text, _ := json.Marshal(claimLike(claim, claim.Spec, set.Name, pod.Name)) // It has come from the API server.
			return patch(pod, func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, string(text)) }), true
		case slices.Contains(claim.Finalizers, claimProtection):
			return withoutFinalizer(claim, claimProtection), true
		default:
			return Action{Verb: Wait, RecheckAfter: progressPoll}, true // No pod could start while other finalizers keep it.
		}
	}
	return Action{}, false
}

// heldForDeletedClaim finds a pod that stays down, past maxDowntime too, because its claim cannot be made again.
func (w *setWork) heldForDeletedClaim() *Report {
	for _, ordinal := range slices.Sorted(maps.Keys(w.set.Pods)) {
		pod := w.set.Pods[ordinal]
		if HeldBy(pod) == "" {
			continue
		}
		for i, name := range eviction.ClaimNames(pod) {
			claim, volume := w.set.Claims[name], strings.TrimSuffix(name, "-"+pod.Name)
			switch {
			case pod.Annotations[v1alpha1.SavedClaimAnnotation+strconv.Itoa(i)] == "" || !w.set.hasTemplate(volume):
			case claim == nil:
				return Stall(v1alpha1.ReasonClaimDeleted, "Pod %s stays down until Stowage can make its deleted claim %s again. The data is safe. "+
					"Lift the quota or the rule that `kubectl events -n %s --for statefulset/%s` names.", pod.Name, name, pod.Namespace, w.set.Name)
			case claim.DeletionTimestamp != nil && !slices.Contains(claim.Finalizers, claimProtection):
				return Stall(v1alpha1.ReasonClaimDeleted, "Pod %s stays down until its deleted claim %s has gone, and can be made again. The data is safe. "+
					"Let the owners of the finalizers %v finish, or remove those.", pod.Name, name, claim.Finalizers)
			}
		}
	}
	return nil
}

func swappedBy(change *v1alpha1.VolumeChange, claim *corev1.PersistentVolumeClaim) bool {
	return change != nil && change.Status.Committed && slices.ContainsFunc(change.Spec.Moves, func(m v1alpha1.ClaimMove) bool { return m.UID == claim.UID })
}

// belongsTo reports whether a volume is bound to a claim, reserved for its name, or fenced off from it by a change.
func belongsTo(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim, change *v1alpha1.VolumeChange) bool {
	if volume == nil || volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.Namespace != claim.Namespace {
		return false
	}
	fenced := change != nil && volume.Annotations[v1alpha1.StampAnnotation] == string(change.UID) && volume.Spec.ClaimRef.UID == ""
	return fenced || (pointsAt(volume, claim.Name) && !outlived(volume, claim))
}
