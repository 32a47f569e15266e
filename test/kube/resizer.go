package kube

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// This file plays external-resizer with recovery from failure, as in Kubernetes 1.34. A test that wants a back-off leaves out turns.

// ErrTooLarge is the driver's answer to a size that can never be had.
var ErrTooLarge = errors.New("too large")

// Resize calls the driver for a claim that asks for more than it has, unless the node is to act next.
func (c *Cluster) Resize(claim *corev1.PersistentVolumeClaim) {
	if stage := stageOf(claim); claim.Status.Phase != corev1.ClaimBound || Request(claim).Cmp(*claim.Status.Capacity.Storage()) <= 0 ||
		stage == corev1.PersistentVolumeClaimNodeResizePending || stage == corev1.PersistentVolumeClaimNodeResizeInProgress {
		return
	}
	var err error
	if c.Driver.Expand != nil {
		err = c.Driver.Expand(claim)
	}
	c.ReportResize(claim, err)
}

// ReportResize records the driver's answer, and returns the claim as it is afterwards. Conditions linger until the size
// changes, an old error among them.
func (c *Cluster) ReportResize(claim *corev1.PersistentVolumeClaim, answer error) *corev1.PersistentVolumeClaim {
	stage, condition, message := corev1.PersistentVolumeClaimNodeResizePending, corev1.PersistentVolumeClaimFileSystemResizePending, ""
	if answer != nil {
		stage, condition, message = corev1.PersistentVolumeClaimControllerResizeInProgress, corev1.PersistentVolumeClaimControllerResizeError, answer.Error()
	} else if volume := c.volume(claim.Spec.VolumeName); volume != nil && volume.Spec.Capacity.Storage().Cmp(*Request(claim)) < 0 {
		Edit(c, volume, func(volume *corev1.PersistentVolume) { volume.Spec.Capacity = claim.Spec.Resources.Requests.DeepCopy() })
	}
	if errors.Is(answer, ErrTooLarge) {
		stage = corev1.PersistentVolumeClaimControllerResizeInfeasible
	}
	sameSize := Request(claim).Cmp(*claim.Status.AllocatedResources.Storage()) == 0
	if sameSize && stageOf(claim) == stage && hasCondition(claim, condition, message) {
		return claim
	}
	return EditStatus(c, claim, func(claim *corev1.PersistentVolumeClaim) {
		if !sameSize {
			claim.Status.Conditions = nil
		}
		claim.Status.AllocatedResources = claim.Spec.Resources.Requests.DeepCopy()
		setStage(claim, stage)
		c.putCondition(claim, corev1.PersistentVolumeClaimResizing, "")
		c.putCondition(claim, condition, message)
	})
}

func stageOf(claim *corev1.PersistentVolumeClaim) corev1.ClaimResourceStatus {
	return claim.Status.AllocatedResourceStatuses[corev1.ResourceStorage]
}

func setStage(claim *corev1.PersistentVolumeClaim, stage corev1.ClaimResourceStatus) {
	claim.Status.AllocatedResourceStatuses = map[corev1.ResourceName]corev1.ClaimResourceStatus{corev1.ResourceStorage: stage}
}

// SetCondition makes a condition of a claim true.
func (c *Cluster) SetCondition(claim *corev1.PersistentVolumeClaim, name corev1.PersistentVolumeClaimConditionType, message string) {
	if !hasCondition(claim, name, message) {
		EditStatus(c, claim, func(claim *corev1.PersistentVolumeClaim) { c.putCondition(claim, name, message) })
	}
}

func hasCondition(claim *corev1.PersistentVolumeClaim, name corev1.PersistentVolumeClaimConditionType, message string) bool {
	return slices.ContainsFunc(claim.Status.Conditions, func(has corev1.PersistentVolumeClaimCondition) bool {
		return has.Type == name && has.Message == message
	})
}

func (c *Cluster) putCondition(claim *corev1.PersistentVolumeClaim, name corev1.PersistentVolumeClaimConditionType, message string) {
	if !hasCondition(claim, name, message) {
		others := slices.DeleteFunc(claim.Status.Conditions, func(old corev1.PersistentVolumeClaimCondition) bool { return old.Type == name })
		claim.Status.Conditions = append(others, corev1.PersistentVolumeClaimCondition{Type: name, Status: corev1.ConditionTrue, Message: message, LastTransitionTime: c.time()})
	}
}
