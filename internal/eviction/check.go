// Package eviction owns the check that every pod passes before Stowage stops it: that it can come back, on its data.
package eviction

import (
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
)

// State is what a pod's return depends on, by name. A volume or a node that it lacks is no obstacle.
type State struct {
	Claims  map[string]*corev1.PersistentVolumeClaim
	Volumes map[string]*corev1.PersistentVolume
	// Nodes needs others than the pod's own only if that would not take the pod again.
	Nodes map[string]*corev1.Node
}

// ClaimNames lists all the claims of a pod, also those that come from no template.
func ClaimNames(pod *corev1.Pod) []string {
	var names []string
	for _, volume := range pod.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil {
			names = append(names, source.ClaimName)
		}
	}
	return names
}

// Check says why a pod must not be stopped, or is nil if it may. One that has no node has nothing to lose.
func (s State) Check(pod *corev1.Pod) *report.Report {
	if pod == nil || pod.Spec.NodeName == "" {
		return nil
	}
	for _, name := range ClaimNames(pod) {
		if stall := s.checkClaim(pod, name); stall != nil {
			return stall
		}
	}
	why := s.Closed(pod)
	if why == "" {
		return nil
	}
	for _, other := range s.Nodes {
		if refusal(other, pod) == "" && s.reaches(other, pod) {
			return nil
		}
	}
	return report.Stall(v1alpha1.ReasonNodeUnavailable,
		"Pod %s is left running, because it could not be scheduled again: %s, and no other node suits the pod and its volumes. %s", pod.Name, why, Reopen(pod))
}

func (s State) checkClaim(pod *corev1.Pod, name string) *report.Report {
	claim := s.Claims[name]
	if claim == nil {
		return report.Stall(v1alpha1.ReasonClaimDeleted, "Pod %s is left running, because its PVC %s is gone and it would come back on an empty one. "+
			"Copy the data out of the pod, or recreate the PVC with the volumeName that it had.", pod.Name, name)
	}
	if claim.DeletionTimestamp != nil {
		return ClaimDeleted(pod, claim)
	}
	// The attacher refuses such a volume, and it goes as soon as it is unbound.
	if volume := s.Volumes[claim.Spec.VolumeName]; volume != nil && volume.DeletionTimestamp != nil {
		return report.Stall(v1alpha1.ReasonClaimDeleted, "Pod %s is left running, because PV %s of its PVC %s is being deleted. "+
			"Copy the data out of the pod, and then delete the PVC and the pod.", pod.Name, volume.Name, name)
	}
	return nil
}

// ClaimDeleted says how to save the data of a claim that only its pod keeps from going. A volume whose claimRef has no
// UID is never reclaimed, and binds to the next claim of that name.
func ClaimDeleted(pod *corev1.Pod, claim *corev1.PersistentVolumeClaim) *report.Report {
	return report.Stall(v1alpha1.ReasonClaimDeleted, "PVC %s has been deleted, and its data will be lost when pod %s stops, so Stowage leaves the pod running. "+
		"To keep the data, reserve the PV for the next PVC of this name, which must ask for no more than %s: "+
		"`kubectl patch pv %s -p '{\"spec\":{\"claimRef\":{\"uid\":null}}}'`. Then, or to give the data up, `kubectl delete pod %s`.",
		claim.Name, pod.Name, claim.Status.Capacity.Storage(), claim.Spec.VolumeName, pod.Name)
}

// Closed says why a pod's own node would not take it again, nor a mover with its tolerations. It is empty if it would.
func (s State) Closed(pod *corev1.Pod) string {
	node := s.Nodes[pod.Spec.NodeName]
	if node == nil {
		return ""
	}
	return refusal(node, pod)
}

// Reopen is the remedy for a node that is closed to its pod.
func Reopen(pod *corev1.Pod) string {
	return fmt.Sprintf("Undo that, as with `kubectl uncordon %s`, or get the pod onto another node.", pod.Spec.NodeName)
}

func refusal(node *corev1.Node, pod *corev1.Pod) string {
	cordon := &corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	if node.Spec.Unschedulable && !scheduling.TolerationsTolerateTaint(logr.Discard(), pod.Spec.Tolerations, cordon, true) {
		return fmt.Sprintf("node %s is cordoned", node.Name)
	}
	binding := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	if taint, found := scheduling.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, pod.Spec.Tolerations, binding, true); found {
		return fmt.Sprintf("node %s has the taint %s", node.Name, taint.ToString())
	}
	if suits, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !suits { // The scheduler, too, takes an error for no.
		return fmt.Sprintf("node %s no longer has the labels that the pod asks for", node.Name)
	}
	return ""
}

func (s State) reaches(node *corev1.Node, pod *corev1.Pod) bool {
	return !slices.ContainsFunc(ClaimNames(pod), func(name string) bool {
		volume := s.Volumes[s.Claims[name].Spec.VolumeName]
		if volume == nil || volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
			return false
		}
		near, _ := scheduling.MatchNodeSelectorTerms(node, volume.Spec.NodeAffinity.Required)
		return !near
	})
}
