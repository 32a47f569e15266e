package workload

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=create

// TryPod finds out why a pod is missing. A refusal by Pod Security or a quota otherwise shows only as an event.
// The claims are named by volume.
func (d Draft) TryPod(name string, template *corev1.PodTemplateSpec, claims map[string]string) error {
	pod := &corev1.Pod{ObjectMeta: *template.ObjectMeta.DeepCopy(), Spec: *template.Spec.DeepCopy()}
	pod.Namespace, pod.Name = d.Namespace, name
	for _, volume := range slices.Sorted(maps.Keys(claims)) {
		claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claims[volume]}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}})
	}
	return d.add(write{verb: dryRun, object: pod}, true, pod)
}

// +kubebuilder:rbac:groups="",resources=pods,verbs=list;watch;patch

// MarkPod lists what a function changes in a pod's labels and annotations. The pod stays as it was observed.
func (d Draft) MarkPod(pod *corev1.Pod, mark func(*metav1.ObjectMeta)) error {
	marked := pod.DeepCopy()
	return d.edit(markPod, marked, func() { mark(&marked.ObjectMeta) })
}

// MarkRestartLast tells the engine whether a pod leads. One that never has gets no annotation.
func MarkRestartLast(pod *metav1.ObjectMeta, leads bool) {
	if leads || pod.Annotations[v1alpha1.RestartLastAnnotation] != "" {
		metav1.SetMetaDataAnnotation(pod, v1alpha1.RestartLastAnnotation, strconv.FormatBool(leads))
	}
}

// Nudge has a kubelet sync a pod now, and not at its next turn, to mount some files or to probe it. The kubelet may do
// so before it has seen the files, so the annotation changes every few seconds for as long as that is worth it.
func Nudge(pod *metav1.ObjectMeta, files string, eager bool, now time.Time) {
	period := time.Hour
	if eager {
		period = 2 * time.Second
	}
	metav1.SetMetaDataAnnotation(pod, v1alpha1.FilesAnnotation, fmt.Sprintf("%.8s-%d", files, now.Truncate(period).Unix()))
}

// HasEnded reports whether a pod's containers will never run again. Its address may be another's by now.
func HasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}
