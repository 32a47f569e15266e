package plan_test

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/test/kube"
)

// This file has what can happen to a cluster once it is built.

// Pods.

func editPod(name string, change func(*corev1.Pod)) edit {
	return func(c *cluster) { change(c.pod(name)) }
}

func crashLoops(name string) edit {
	return func(c *cluster) {
		c.crashing.Insert(name)
		c.kubelet(c.locate(name))
	}
}

// fillsDisk makes a pod crash until its data volume is larger than 1Gi.
func fillsDisk(name string) edit {
	return func(c *cluster) {
		c.fullDisk.Insert(name)
		c.kubelet(c.locate(name))
	}
}

func podGone(name string) edit {
	return func(c *cluster) {
		set, ordinal := c.locate(name)
		delete(set.Pods, ordinal)
	}
}

// podReplaced leaves a new pod that its kubelet has yet to start.
func podReplaced(name string) edit { return func(c *cluster) { c.createPod(c.locate(name)) } }

func podDeleted(name string) edit { return func(c *cluster) { c.terminate(c.pod(name)) } }

func kubeletActs(name string) edit {
	return func(c *cluster) {
		c.around(name).GrowFilesystems()
		c.kubelet(c.locate(name))
	}
}

// Claims.

func editClaim(name string, change func(*corev1.PersistentVolumeClaim)) edit {
	return func(c *cluster) { change(c.claim(name)) }
}

func unbound(name string) edit {
	return editClaim(name, func(claim *corev1.PersistentVolumeClaim) {
		claim.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending}
	})
}

func askedByHand(name, size string) edit {
	return editClaim(name, func(claim *corev1.PersistentVolumeClaim) { claim.Spec.Resources.Requests = kube.Sized(size) })
}

func asked(name, size string) edit {
	return all(askedByHand(name, size), editClaim(name, func(claim *corev1.PersistentVolumeClaim) {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, v1alpha1.RequestedAnnotation, size)
	}))
}

func grownTo(size string, names ...string) edit {
	return func(c *cluster) {
		for _, name := range names {
			c.claim(name).Spec.Resources.Requests = kube.Sized(size)
			c.claim(name).Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, Capacity: kube.Sized(size)}
		}
	}
}

var allGrown = grownTo("2Gi", "data-db-0", "data-db-1", "data-db-2")

func diskGrew(name string) edit {
	return func(c *cluster) { c.around(name).ReportResize(c.claim(name), nil) }
}

func driverAsked(name string) edit {
	return func(c *cluster) { c.around(name).BeginResize(c.claim(name)) }
}

func driverSaid(name, message string) edit {
	return func(c *cluster) { c.around(name).ReportResize(c.claim(name), errors.New(message)) }
}

func driverCalledImpossible(name string) edit {
	return func(c *cluster) { c.around(name).ReportResize(c.claim(name), kube.ErrTooLarge) }
}

// untracked drops what an API server before Kubernetes 1.32 does not store.
func untracked(name string) edit {
	return editClaim(name, func(claim *corev1.PersistentVolumeClaim) {
		claim.Status.AllocatedResources, claim.Status.AllocatedResourceStatuses = nil, nil
	})
}

func nodeSaid(name string, status corev1.ClaimResourceStatus, message string) edit {
	return func(c *cluster) {
		c.claim(name).Status.AllocatedResourceStatuses[storage] = status
		if message != "" {
			c.around(name).SetCondition(c.claim(name), corev1.PersistentVolumeClaimNodeResizeError, message)
		}
	}
}

// Faults.

func driverFails(does bool) edit  { return func(c *cluster) { c.driverFails = does } }
func resizerStopped(is bool) edit { return func(c *cluster) { c.resizerStopped = is } }
func budgetBlocks(does bool) edit { return func(c *cluster) { c.budgetBlocks = does } }
func quota(size string) edit      { return func(c *cluster) { c.quota = resource.MustParse(size) } }
func largestDisk(size string) edit {
	return func(c *cluster) { c.largestDisk = resource.MustParse(size) }
}

// Changes.

// planned makes the changes that the policy asks for now.
func planned(c *cluster) { c.reconcilePolicy() }

// stepped has the operator take a number of steps of the first change, with nothing else moving.
func stepped(steps int) edit {
	return func(c *cluster) {
		for range steps {
			c.reconcileChange(first)
		}
	}
}

// reached runs the whole cluster until a change has just recorded a step.
func reached(name string, step v1alpha1.Step) edit {
	return func(c *cluster) {
		if !c.runUntil(func() bool { return c.change(name) != nil && c.change(name).Status.Step == step }) {
			c.t.Fatalf("change %s never reached %s\n%s", name, step, c)
		}
	}
}

func changeDeleted(name string) edit {
	return func(c *cluster) {
		set, _ := c.locate(model.MemberOfChange(name))
		set.Changes = slices.DeleteFunc(set.Changes, func(change v1alpha1.VolumeChange) bool { return change.Name == name })
	}
}

func accepted(c *cluster) { c.answer = &step.Answer{} }

func refused(reason string) edit {
	return func(c *cluster) { c.answer = &step.Answer{Refusal: report.Stall(reason, "The API server said no.")} }
}
