package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// reverting reports whether a set's pending edit removes a template that some pod has yet to start on. The rollout that it
// takes back may never finish, so it does not wait for that.
func (s Set) reverting() bool {
	_, removed := pending.Reshape(s.StatefulSet)
	return slices.ContainsFunc(removed, func(volume string) bool {
		return slices.ContainsFunc(s.podOrdinals(), func(ordinal int) bool {
			pod := s.Pods[ordinal]
			claim := s.backing(volume, pod.Name)
			return !usesClaim(pod, claim.claim) || (unscheduled(pod) && !claim.hasData)
		})
	})
}

func unscheduled(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.Status.Phase == corev1.PodPending
}

// stranded reports whether a pod waits for the claim of a template that is gone. Under OrderedReady the StatefulSet
// controller would wait with it for ever.
func (s Set) stranded(ordinal int) bool {
	pod := s.Pods[ordinal]
	return pod != nil && s.wants(ordinal) && unscheduled(pod) && len(s.formerVolumes(pod)) > 0
}

// busy reports whether a set's claims keep it from being recreated. A revert waits only for changes that may yet stop a
// pod or give it a volume.
func (w *setWork) busy() bool {
	if w.obstacle != nil || !w.set.reverting() {
		return len(w.reports()) > 0
	}
	return slices.ContainsFunc(w.pods, func(pod *podWork) bool {
		if pod.change == nil {
			return false
		}
		operation, step := pod.change.Spec.Operation, pod.change.Status.Step
		waits := (operation == v1alpha1.OperationReplace && step == v1alpha1.StepResuming) || (operation == v1alpha1.OperationFill && step == v1alpha1.StepCopying)
		return !waits
	})
}
