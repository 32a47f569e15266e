package change

import (
	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/eviction"
	"stowage.dev/stowage/internal/report"
)

// ReadsComeback reports whether a change's next step depends on whether its pod can come back, or its mover can run.
func ReadsComeback(change *v1alpha1.VolumeChange) bool {
	return MayEvict(change) || change.Status.Step == v1alpha1.StepFinishing
}

// comebackObstacle is the check before every eviction: the pod has to come back, on its data, in time.
func (c *changing) comebackObstacle() *report.Report {
	if stall := PodObstacle(c.Comeback, c.pod, c.Change); stall != nil || c.pod == nil || !copies(c.Change) {
		return stall
	}
	return movingOf(c).downtimeObstacle()
}

func copies(change *v1alpha1.VolumeChange) bool {
	return change.Spec.Operation == v1alpha1.OperationMove || change.Spec.Operation == v1alpha1.OperationFill
}

// PodObstacle asks no open node for a fill, whose mover can follow the volumes once the pod is gone.
func PodObstacle(state eviction.State, pod *corev1.Pod, change *v1alpha1.VolumeChange) *report.Report {
	if stall := state.Check(pod); stall != nil || change.Spec.Operation != v1alpha1.OperationMove {
		return stall
	}
	return closedToMover(state, pod, "is left running")
}

// closedToMover finds a node on which no mover can start, or from which a drain is about to evict it.
func closedToMover(state eviction.State, pod *corev1.Pod, fate string) *report.Report {
	if pod == nil || state.Closed(pod) == "" {
		return nil
	}
	return report.Stall(v1alpha1.ReasonNodeUnavailable, "Pod %s %s, because its mover has to run beside it and %s. %s",
		pod.Name, fate, state.Closed(pod), eviction.Reopen(pod))
}
