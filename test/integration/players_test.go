package integration

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/test/must"
)

// This file plays the StatefulSet controller, the kubelet, the resizer and the garbage collector.

const revision = "first"

// run applies a set, and gives it bound claims and Ready pods.
func (s scene) run(b *setBuilder) {
	s.Helper()
	set := s.mustApply(b)
	for ordinal := range int(*set.Spec.Replicas) {
		for _, template := range set.Spec.VolumeClaimTemplates {
			s.bind(s.makeClaim(statefulSetController, set, template, ordinal))
		}
		s.startPod(set, ordinal)
	}
	s.acknowledge(set)
}

func controlledBy(set *appsv1.StatefulSet) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))}
}

func (s scene) makeClaim(user client.Client, set *appsv1.StatefulSet, template corev1.PersistentVolumeClaim, ordinal int) *corev1.PersistentVolumeClaim {
	s.Helper()
	claim := template.DeepCopy()
	claim.Namespace, claim.Name = s.namespace, fmt.Sprintf("%s-%s-%d", template.Name, set.Name, ordinal)
	if set.Spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType {
		claim.OwnerReferences = controlledBy(set)
	}
	must.Succeed(s, user.Create(s.Context(), claim))
	return claim
}

func (s scene) bind(claim *corev1.PersistentVolumeClaim) {
	s.Helper()
	editStatus(s, claim, func(claim *corev1.PersistentVolumeClaim) {
		claim.Status.Phase, claim.Status.Capacity = corev1.ClaimBound, claim.Spec.Resources.Requests
	})
}

func (s scene) startPod(set *appsv1.StatefulSet, ordinal int) {
	s.Helper()
	template := set.Spec.Template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name, pod.OwnerReferences, pod.Spec.NodeName = fmt.Sprintf("%s-%d", set.Name, ordinal), controlledBy(set), "node"
	pod.Labels[appsv1.StatefulSetPodNameLabel], pod.Labels[appsv1.StatefulSetRevisionLabel] = pod.Name, revision
	for _, volume := range set.Spec.VolumeClaimTemplates {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: volume.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: volume.Name + "-" + pod.Name},
		}})
	}
	s.create(pod)
	s.reportReadiness(pod, corev1.ConditionTrue, time.Now())
}

func (s scene) reportReadiness(pod *corev1.Pod, ready corev1.ConditionStatus, since time.Time) {
	s.Helper()
	editStatus(s, pod, func(pod *corev1.Pod) {
		pod.Status.Phase = corev1.PodRunning
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready, LastTransitionTime: metav1.NewTime(since)}}
	})
}

// stopPod is the kubelet's answer to an eviction.
func (s scene) stopPod(pod *corev1.Pod) {
	s.Helper()
	editStatus(s, pod, func(pod *corev1.Pod) { pod.Status.Phase, pod.Status.Conditions = corev1.PodSucceeded, nil })
	must.Succeed(s, admin.Delete(s.Context(), pod, client.GracePeriodSeconds(0)))
}

// acknowledge reports the set's spec as seen and rolled out.
func (s scene) acknowledge(set *appsv1.StatefulSet) {
	s.Helper()
	if set.Status.ObservedGeneration == set.Generation {
		return
	}
	editStatus(s, set, func(set *appsv1.StatefulSet) {
		set.Status = appsv1.StatefulSetStatus{
			ObservedGeneration: set.Generation, Replicas: *set.Spec.Replicas, CurrentRevision: revision, UpdateRevision: revision,
		}
	})
}

// growDisk is the resizer's half of a growth.
func (s scene) growDisk(name string) {
	s.Helper()
	editStatus(s, s.claim(name), func(claim *corev1.PersistentVolumeClaim) {
		claim.Status.AllocatedResources = claim.Spec.Resources.Requests
		claim.Status.Conditions = []corev1.PersistentVolumeClaimCondition{
			{Type: corev1.PersistentVolumeClaimFileSystemResizePending, Status: corev1.ConditionTrue},
		}
	})
}

// failGrowth is the resizer's report of a driver's error.
func (s scene) failGrowth(name string) {
	s.Helper()
	editStatus(s, s.claim(name), func(claim *corev1.PersistentVolumeClaim) {
		claim.Status.AllocatedResources = claim.Spec.Resources.Requests
		claim.Status.Conditions = []corev1.PersistentVolumeClaimCondition{
			{Type: corev1.PersistentVolumeClaimControllerResizeError, Status: corev1.ConditionTrue, Message: "the pool is full"},
		}
	})
}

// growFilesystem is the kubelet's half of a growth.
func (s scene) growFilesystem(claim *corev1.PersistentVolumeClaim) {
	s.Helper()
	editStatus(s, claim, func(claim *corev1.PersistentVolumeClaim) {
		claim.Status.Capacity, claim.Status.Conditions = claim.Spec.Resources.Requests, nil
	})
}

// growUntilReady gives every claim what it asks for, until the policy is Ready with this size for volume data.
func (s scene) growUntilReady(size string) {
	s.Helper()
	must.Await(s, "the claims to grow to "+size, func() (bool, any) {
		for _, claim := range s.claims() {
			if !requestOf(&claim).Equal(*claim.Status.Capacity.Storage()) {
				s.growFilesystem(&claim)
			}
		}
		return s.ready(size)
	})
}

// orphanPods is the garbage collector's answer to an orphaning delete.
func (s scene) orphanPods() {
	s.Helper()
	for _, pod := range s.pods() {
		must.Succeed(s, edit(s, garbageCollector, &pod, func(pod *corev1.Pod) { pod.OwnerReferences = nil }))
	}
	must.Succeed(s, edit(s, garbageCollector, s.set(), dropOrphanFinalizer))
}

func dropOrphanFinalizer(set *appsv1.StatefulSet) {
	set.Finalizers = slices.DeleteFunc(set.Finalizers, func(name string) bool { return name == metav1.FinalizerOrphanDependents })
}

// adoptPods is the StatefulSet controller's answer to a new set that finds its pods running.
func (s scene) adoptPods(set *appsv1.StatefulSet) {
	s.Helper()
	for _, pod := range s.pods() {
		must.Succeed(s, edit(s, admin, &pod, func(pod *corev1.Pod) { pod.OwnerReferences = controlledBy(set) }))
	}
	s.acknowledge(set)
}
