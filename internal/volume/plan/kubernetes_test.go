package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// This file models the parts of Kubernetes that the engine works with. Each part takes one small step per call.

// faults are what is wrong with the cluster.
type faults struct {
	crashing, fullDisk sets.Set[string]
	resizerStopped     bool
	driverFails        bool
	nodeFails          bool
	budgetBlocks       bool
	// largestDisk is the most that the driver calls possible, and quota the most that all claims may ask for.
	// Zero means no limit.
	largestDisk, quota resource.Quantity
}

func ready(pod *corev1.Pod) bool {
	return pod != nil && pod.DeletionTimestamp == nil && len(pod.Status.Conditions) > 0 && pod.Status.Conditions[0].Status == corev1.ConditionTrue
}

func request(claim *corev1.PersistentVolumeClaim) *resource.Quantity {
	return claim.Spec.Resources.Requests.Storage()
}

// statefulSetController creates what is missing, then removes what is surplus, then updates from the top.
func (c *cluster) statefulSetController(set *statefulset.Set) {
	replicas, ordered := int(*set.Spec.Replicas), set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
	for ordinal := range replicas {
		if set.Pods[ordinal] == nil {
			c.createPod(set, ordinal)
		}
		if ordered && !ready(set.Pods[ordinal]) {
			return
		}
	}
	for _, ordinal := range slices.Backward(slices.Sorted(maps.Keys(set.Pods))) {
		pod := set.Pods[ordinal]
		if ordinal >= replicas || pod.Labels[appsv1.StatefulSetRevisionLabel] != set.Status.UpdateRevision {
			c.terminate(pod)
		}
		if !ready(pod) && (ordered || ordinal < replicas) {
			return
		}
	}
	set.Status.CurrentRevision = set.Status.UpdateRevision
}

// createPod makes missing claims from the stored templates, as happens whenever the claim webhook is down.
func (c *cluster) createPod(set *statefulset.Set, ordinal int) {
	pod := &corev1.Pod{ObjectMeta: c.meta(fmt.Sprintf("%s-%d", set.Name, ordinal)), Spec: *set.Spec.Template.Spec.DeepCopy()}
	pod.Labels = map[string]string{appsv1.StatefulSetRevisionLabel: set.Status.UpdateRevision}
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "StatefulSet", Name: set.Name, UID: set.UID, Controller: new(true)}}
	set.Pods[ordinal] = pod
	for _, template := range set.Spec.VolumeClaimTemplates {
		name := statefulset.ClaimName(template.Name, pod.Name)
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: template.Name, VolumeSource: source})
		if set.Claims[name] == nil {
			set.Claims[name] = &corev1.PersistentVolumeClaim{
				ObjectMeta: c.meta(name), Spec: *template.Spec.DeepCopy(), Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending},
			}
		}
	}
}

func (c *cluster) terminate(pod *corev1.Pod) {
	if pod.DeletionTimestamp == nil {
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(metav1.NewTime(c.now.Add(30*time.Second))), new(int64(30))
	}
}

// kubelet stands for the scheduler and the provisioner too. It has no periodic sync: a filesystem grows as it is
// mounted, or after a nudge.
func (c *cluster) kubelet(set *statefulset.Set, ordinal int) {
	pod := set.Pods[ordinal]
	switch {
	case pod == nil:
	case pod.DeletionTimestamp == nil:
		c.runPod(set, pod)
	case *pod.DeletionGracePeriodSeconds > 0:
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(metav1.NewTime(pod.DeletionTimestamp.Add(-30*time.Second))), new(int64(0))
		pod.Status.Phase = corev1.PodSucceeded
	case len(pod.Finalizers) == 0:
		delete(set.Pods, ordinal)
	}
}

func (c *cluster) runPod(set *statefulset.Set, pod *corev1.Pod) {
	const synced = "model/synced-nudge"
	syncs := pod.Spec.NodeName == "" || pod.Annotations[synced] != pod.Annotations[v1alpha1.NudgeAnnotation]
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, synced, pod.Annotations[v1alpha1.NudgeAnnotation])
	pod.Spec.NodeName, pod.Status.HostIP, pod.Status.Phase = "node", "192.0.2.1", corev1.PodRunning
	for _, claim := range claimsOf(set, pod.Name) {
		if claim.Status.Phase != corev1.ClaimBound {
			claim.Status.Phase, claim.Status.Capacity = corev1.ClaimBound, claim.Spec.Resources.Requests.DeepCopy()
		}
		c.attached.Insert(claim.Name)
		c.growFilesystem(claim, syncs)
	}

	full := c.fullDisk.Has(pod.Name) && set.Claims["data-"+pod.Name].Status.Capacity.Storage().Value() <= 1<<30
	status, container := corev1.ConditionTrue, corev1.ContainerStatus{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
	if full || c.crashing.Has(pod.Name) {
		status, container = corev1.ConditionFalse, corev1.ContainerStatus{RestartCount: 3}
	}
	if len(pod.Status.Conditions) == 0 || pod.Status.Conditions[0].Status != status {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: status, LastTransitionTime: c.time()}}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{container}
	}
}

// growFilesystem begins only on a sync, and keeps trying once it has begun.
func (c *cluster) growFilesystem(claim *corev1.PersistentVolumeClaim, syncs bool) {
	switch status := claim.Status.AllocatedResourceStatuses[storage]; {
	case status == corev1.PersistentVolumeClaimNodeResizePending && syncs:
		claim.Status.AllocatedResourceStatuses[storage] = corev1.PersistentVolumeClaimNodeResizeInProgress
	case status != corev1.PersistentVolumeClaimNodeResizeInProgress:
	case c.nodeFails:
		c.setCondition(claim, corev1.PersistentVolumeClaimNodeResizeError, "the filesystem is damaged")
	default:
		claim.Status.Capacity = claim.Status.AllocatedResources.DeepCopy()
		claim.Status.Conditions, claim.Status.AllocatedResourceStatuses = nil, nil
	}
}

func (c *cluster) detacher(set *statefulset.Set) {
	for name := range set.Claims {
		_, ordinal, _ := model.SplitNumber(name)
		if pod := set.Pods[ordinal]; pod == nil || pod.Status.Phase != corev1.PodRunning {
			c.attached.Delete(name)
		}
	}
}

// resizer follows external-resizer with recovery from failure, as in Kubernetes 1.34, but has no back-off.
func (c *cluster) resizer(claim *corev1.PersistentVolumeClaim) {
	status := claim.Status.AllocatedResourceStatuses[storage]
	switch {
	case c.resizerStopped, claim.Status.Phase != corev1.ClaimBound, request(claim).Cmp(*claim.Status.Capacity.Storage()) <= 0:
	case status == corev1.PersistentVolumeClaimNodeResizePending, status == corev1.PersistentVolumeClaimNodeResizeInProgress:
	case !c.largestDisk.IsZero() && request(claim).Cmp(c.largestDisk) > 0:
		c.attempt(claim, corev1.PersistentVolumeClaimControllerResizeInfeasible, "too large")
	case c.driverFails:
		c.attempt(claim, corev1.PersistentVolumeClaimControllerResizeInProgress, "the array is on fire")
	case c.attached.Has(claim.Name) && *claim.Spec.StorageClassName != online:
		c.attempt(claim, corev1.PersistentVolumeClaimControllerResizeInProgress, "the volume is in use")
	default:
		c.attempt(claim, corev1.PersistentVolumeClaimNodeResizePending, "")
	}
}

// attempt records one call of the driver. Conditions linger until the size changes, an old error among them.
func (c *cluster) attempt(claim *corev1.PersistentVolumeClaim, outcome corev1.ClaimResourceStatus, failure string) {
	if request(claim).Cmp(*claim.Status.AllocatedResources.Storage()) != 0 {
		claim.Status.Conditions = nil
	}
	claim.Status.AllocatedResources = claim.Spec.Resources.Requests.DeepCopy()
	claim.Status.AllocatedResourceStatuses = map[corev1.ResourceName]corev1.ClaimResourceStatus{storage: outcome}
	c.setCondition(claim, corev1.PersistentVolumeClaimResizing, "")
	if failure != "" {
		c.setCondition(claim, corev1.PersistentVolumeClaimControllerResizeError, failure)
	}
	if outcome == corev1.PersistentVolumeClaimNodeResizePending {
		c.setCondition(claim, corev1.PersistentVolumeClaimFileSystemResizePending, "")
	}
}

func (c *cluster) setCondition(claim *corev1.PersistentVolumeClaim, name corev1.PersistentVolumeClaimConditionType, message string) {
	others := slices.DeleteFunc(claim.Status.Conditions, func(old corev1.PersistentVolumeClaimCondition) bool { return old.Type == name })
	claim.Status.Conditions = slices.Concat(others, []corev1.PersistentVolumeClaimCondition{
		{Type: name, Status: corev1.ConditionTrue, Message: message, LastTransitionTime: c.time()},
	})
}

// admitRequests is the quota's answer.
func (c *cluster) admitRequests(requests []model.SizeRequest) *report.Report {
	return model.QuotaShortfall(c.quotas(), requests)
}

func (c *cluster) quotas() []corev1.ResourceQuota {
	if c.quota.IsZero() {
		return nil
	}
	var used resource.Quantity
	for _, set := range c.sets {
		for _, claim := range set.Claims {
			used.Add(*request(claim))
		}
	}
	return []corev1.ResourceQuota{{
		ObjectMeta: metav1.ObjectMeta{Name: "disks"},
		Status: corev1.ResourceQuotaStatus{
			Hard: corev1.ResourceList{corev1.ResourceRequestsStorage: c.quota}, Used: corev1.ResourceList{corev1.ResourceRequestsStorage: used},
		},
	}}
}

// admitEviction is the disruption budget's answer.
func (c *cluster) admitEviction(pod *corev1.Pod) *report.Report {
	if c.budgetBlocks && ready(pod) {
		return report.Stall(v1alpha1.ReasonDisruptionBlocked, "The budget allows no disruption.")
	}
	return nil
}
