package swap

import (
	"encoding/json"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/eviction"
	"stowage.dev/stowage/internal/kit/untrusted"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target"
)

// RecreateDeletedClaims returns the next step that has to come before a held pod's release, if there is one. A claim that was
// deleted by mistake lasts as long as its pod, which Stowage has stopped. So it is made again on the same volume.
//
// The change is nil if it is gone, and the member if its target is.
func RecreateDeletedClaims(pod *corev1.Pod, change *v1alpha1.VolumeChange, member *target.Member, state eviction.State) (step.Action, bool) {
	if pod.DeletionTimestamp == nil || member == nil || member.Target.Workload.Deleting || !member.Wanted {
		return step.Action{}, false
	}
	for i, name := range eviction.ClaimNames(pod) {
		key, claim := v1alpha1.SavedClaimAnnotation+strconv.Itoa(i), state.Claims[name]
		var saved corev1.PersistentVolumeClaim
		isSaved := untrusted.Unmarshal[untrusted.Claim]([]byte(pod.Annotations[key]), &saved) == nil
		if claim == nil && isSaved {
			saved.Namespace, saved.Name = pod.Namespace, name
			return step.Creating(&saved), true
		}
		if claim == nil || claim.DeletionTimestamp == nil || swappedBy(change, claim) {
			continue
		}
		switch volume := state.Volumes[claim.Spec.VolumeName]; {
		case !belongsTo(volume, claim, change):
		// A volume whose claimRef has no UID is never reclaimed.
		case !pointsAt(volume, name) || volume.Spec.ClaimRef.UID != "":
			return setClaimRef(volume, pod.Namespace, name, ""), true
		// The set would make a claim of the declared size, which the volume may be too small for.
		case !isSaved:
			text, _ := json.Marshal(claimLike(claim, claim.Spec, member.Target, pod.Name)) // It has come from the API server.
			return step.Patching(pod, func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, string(text)) }), true
		case slices.Contains(claim.Finalizers, model.ClaimProtection):
			return step.WithoutFinalizer(claim, model.ClaimProtection), true
		default:
			return step.Waiting(step.ProgressPoll), true // No pod could start while other finalizers keep it.
		}
	}
	return step.Action{}, false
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
