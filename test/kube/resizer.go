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

// BeginResize records that the driver has been called, and has yet to answer.
func (c *Cluster) BeginResize(claim *corev1.PersistentVolumeClaim) { EditStatus(c, claim, c.noteCall) }

// noteCall lets conditions linger until the size changes, an old error among them.
func (c *Cluster) noteCall(claim *corev1.PersistentVolumeClaim) {
	if Request(claim).Cmp(*claim.Status.AllocatedResources.Storage()) != 0 {
		claim.Status.Conditions = nil
	}
	claim.Status.AllocatedResources = claim.Spec.Resources.Requests.DeepCopy()
	setStage(claim, corev1.PersistentVolumeClaimControllerResizeInProgress)
	c.putCondition(claim, corev1.PersistentVolumeClaimResizing, "")
}

// ReportResize records a call of the driver and its answer. It returns the claim as it is afterwards.
func (c *Cluster) ReportResize(claim *corev1.PersistentVolumeClaim, answer error) *corev1.PersistentVolumeClaim {
	if volume := c.volume(claim.Spec.VolumeName); answer == nil && volume != nil {
		Edit(c, volume, func(volume *corev1.PersistentVolume) { volume.Spec.Capacity = claim.Spec.Resources.Requests.DeepCopy() })
	}
	return EditStatus(c, claim, func(claim *corev1.PersistentVolumeClaim) {
		if c.noteCall(claim); answer == nil {
			setStage(claim, corev1.PersistentVolumeClaimNodeResizePending)
			c.putCondition(claim, corev1.PersistentVolumeClaimFileSystemResizePending, "")
			return
		}
		if errors.Is(answer, ErrTooLarge) {
			setStage(claim, corev1.PersistentVolumeClaimControllerResizeInfeasible)
		}
		c.putCondition(claim, corev1.PersistentVolumeClaimControllerResizeError, answer.Error())
	})
}

func stageOf(claim *corev1.PersistentVolumeClaim) corev1.ClaimResourceStatus {
	return claim.Status.AllocatedResourceStatuses[corev1.ResourceStorage]
}

func setStage(claim *corev1.PersistentVolumeClaim, stage corev1.ClaimResourceStatus) {
	claim.Status.AllocatedResourceStatuses = map[corev1.ResourceName]corev1.ClaimResourceStatus{corev1.ResourceStorage: stage}
}

// SetCondition makes a condition of a claim true as of now.
func (c *Cluster) SetCondition(claim *corev1.PersistentVolumeClaim, name corev1.PersistentVolumeClaimConditionType, message string) {
	EditStatus(c, claim, func(claim *corev1.PersistentVolumeClaim) { c.putCondition(claim, name, message) })
}

func (c *Cluster) putCondition(claim *corev1.PersistentVolumeClaim, name corev1.PersistentVolumeClaimConditionType, message string) {
	claim.Status.Conditions = slices.DeleteFunc(claim.Status.Conditions, func(old corev1.PersistentVolumeClaimCondition) bool { return old.Type == name })
	claim.Status.Conditions = append(claim.Status.Conditions, corev1.PersistentVolumeClaimCondition{Type: name, Status: corev1.ConditionTrue, Message: message, LastTransitionTime: c.time()})
}
