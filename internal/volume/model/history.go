package model

import (
	"slices"
	"time"

	"stowage.dev/stowage/api/v1alpha1"
)

// Busy reports whether a change has work left. A move that has ended may still have volumes to put in order.
func Busy(change *v1alpha1.VolumeChange) bool {
	return !change.Status.Step.Finished() || slices.Contains(change.Finalizers, v1alpha1.MoveFinalizer)
}

func StepTime(change *v1alpha1.VolumeChange) time.Time {
	if change.Status.StepTime == nil {
		return change.CreationTimestamp.Time
	}
	return change.Status.StepTime.Time
}

func Grows(change *v1alpha1.VolumeChange) bool {
	return len(change.Spec.Moves) == 0 && change.Spec.Operation != v1alpha1.OperationReplace
}

// TakesRoom reports whether a change counts against maxUnavailable. A fill may run for days beside a serving pod.
func TakesRoom(change *v1alpha1.VolumeChange) bool {
	return change.Spec.Expansion == v1alpha1.ExpansionOffline && (change.Spec.Operation != v1alpha1.OperationFill || change.Status.Hold != nil)
}

// Drains reports whether a change must end before Stowage goes. Kubernetes finishes an online growth by itself.
func Drains(change *v1alpha1.VolumeChange) bool {
	return change.Spec.Expansion == v1alpha1.ExpansionOffline && Busy(change)
}
