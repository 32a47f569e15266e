package kube

import (
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Sized is so much storage.
func Sized(size string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}
}

// Request is the storage that a claim asks for.
func Request(claim *corev1.PersistentVolumeClaim) *resource.Quantity {
	return claim.Spec.Resources.Requests.Storage()
}

// ClaimVolume is a pod's volume that mounts a claim.
func ClaimVolume(name, claim string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}}
}

// ClaimNames are those of a pod's volumes, in order.
func ClaimNames(pod *corev1.Pod) []string {
	names := make([]string, 0, len(pod.Spec.Volumes))
	for i := range pod.Spec.Volumes {
		if source := pod.Spec.Volumes[i].PersistentVolumeClaim; source != nil {
			names = append(names, source.ClaimName)
		}
	}
	return names
}

// ControlledBy is what a set's controller writes into its pods.
func ControlledBy(set *appsv1.StatefulSet) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))}
}

// Ready reports whether a pod exists, is Ready and is not being deleted.
func Ready(pod *corev1.Pod) bool { return pod != nil && pod.DeletionTimestamp == nil && SaysReady(pod) }

// SaysReady goes by a pod's condition alone.
func SaysReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Ended reports whether a pod's containers have stopped for good.
func Ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Usable reports whether a claim exists, is bound and is not being deleted.
func Usable(claim *corev1.PersistentVolumeClaim) bool {
	return claim != nil && claim.DeletionTimestamp == nil && claim.Status.Phase == corev1.ClaimBound
}

func podName(set *appsv1.StatefulSet, ordinal int) string {
	return set.Name + "-" + strconv.Itoa(ordinal)
}

// splitOrdinal returns -1 for a name that ends in none.
func splitOrdinal(pod string) (set string, ordinal int) {
	if i := strings.LastIndexByte(pod, '-'); i >= 0 {
		if ordinal, err := strconv.Atoi(pod[i+1:]); err == nil {
			return pod[:i], ordinal
		}
	}
	return "", -1
}
