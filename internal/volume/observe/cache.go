// Package observe owns how the engine reads the cluster: what it caches, and how objects are found.
package observe

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/autosize"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/deployment"
)

// CacheOptions keeps only the objects and the fields that decisions read. Cached pods, claims, sets, nodes, volumes and
// attachments are therefore partial: they may be patched, but never written back whole.
func CacheOptions(operatorNamespace string) (cache.Options, error) {
	ofSets, err := labels.NewRequirement(appsv1.StatefulSetPodNameLabel, selection.Exists, nil)
	if err != nil {
		return cache.Options{}, err
	}
	ours, err := labels.NewRequirement(v1alpha1.RoleLabel, selection.Exists, nil)
	if err != nil {
		return cache.Options{}, err
	}
	return cache.Options{
		DefaultTransform: transform(trimOther),
		ByObject: map[client.Object]cache.ByObject{
			&corev1.Pod{}:                   {Label: labels.NewSelector().Add(*ofSets), Transform: transform(trimPod)},
			&appsv1.StatefulSet{}:           {Transform: transform(trimSet)},
			&appsv1.Deployment{}:            {Transform: transform(trimDeployment)},
			&corev1.PersistentVolumeClaim{}: {Transform: transform(trimClaim)},
			&storagev1.VolumeAttachment{}:   {Transform: transform(trimAttachment)},
			&corev1.Node{}:                  {Transform: transform(trimNode)},
			&corev1.PersistentVolume{}:      {Transform: transform(trimVolume)},
			&corev1.Secret{}:                {Label: labels.NewSelector().Add(*ours), Namespaces: map[string]cache.Config{operatorNamespace: {}}},
		},
	}, nil
}

// PodCacheOptions keeps all the pods of one namespace, as partial as in CacheOptions.
func PodCacheOptions(namespace string) cache.Options {
	return cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}, DefaultTransform: transform(trimPod)}
}

func transform[T client.Object](trim func(T)) func(any) (any, error) {
	return func(cached any) (any, error) {
		if object, ok := cached.(T); ok {
			trim(object)
		}
		return cached, nil
	}
}

func trimOther(object client.Object) { object.SetManagedFields(nil) }

func trimPod(pod *corev1.Pod) {
	pod.ManagedFields = nil
	pod.Spec = trimPodSpec(&pod.Spec)
	pod.Status = corev1.PodStatus{
		Phase:                 pod.Status.Phase,
		HostIP:                pod.Status.HostIP,
		Conditions:            readiness(pod.Status.Conditions),
		InitContainerStatuses: trimContainerStatuses(pod.Status.InitContainerStatuses),
		ContainerStatuses:     trimContainerStatuses(pod.Status.ContainerStatuses),
		EphemeralContainerStatuses: slices.DeleteFunc(pod.Status.EphemeralContainerStatuses,
			func(status corev1.ContainerStatus) bool { return !autosize.IsUsageContainer(status.Name) }),
	}
}

func readiness(conditions []corev1.PodCondition) []corev1.PodCondition {
	for _, condition := range conditions {
		if condition.Type == corev1.PodReady {
			return []corev1.PodCondition{{Type: corev1.PodReady, Status: condition.Status, LastTransitionTime: condition.LastTransitionTime}}
		}
	}
	return nil
}

func trimContainerStatuses(statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
	for i, status := range statuses {
		statuses[i] = corev1.ContainerStatus{RestartCount: status.RestartCount, State: corev1.ContainerState{Running: status.State.Running}}
		// These tell when a back-off ends.
		if last := status.LastTerminationState.Terminated; last != nil && status.State.Waiting != nil {
			statuses[i].State.Waiting = status.State.Waiting
			statuses[i].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{StartedAt: last.StartedAt, FinishedAt: last.FinishedAt}
		}
	}
	return statuses
}

func trimPodSpec(spec *corev1.PodSpec) corev1.PodSpec {
	var mounts []corev1.VolumeMount
	for _, name := range model.MountedVolumes(spec) {
		mounts = append(mounts, corev1.VolumeMount{Name: name})
	}
	var claims []corev1.Volume
	for _, volume := range spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			claims = append(claims, volume)
		}
	}
	trimmed := corev1.PodSpec{
		NodeName: spec.NodeName, Subdomain: spec.Subdomain, NodeSelector: spec.NodeSelector, Volumes: claims, Containers: []corev1.Container{{VolumeMounts: mounts}},
		Tolerations: slices.DeleteFunc(spec.Tolerations, func(t corev1.Toleration) bool {
			return t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable
		}),
	}
	if affinity := spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		trimmed.Affinity = &corev1.Affinity{NodeAffinity: affinity.NodeAffinity}
	}
	return trimmed
}

// trimNode keeps what somebody has said of a node, and nothing of how it is doing.
func trimNode(node *corev1.Node) {
	*node = corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion, Labels: node.Labels},
		Spec:       corev1.NodeSpec{Unschedulable: node.Spec.Unschedulable, Taints: node.Spec.Taints},
	}
}

// trimVolume keeps where a volume is and, if that is not everywhere, whose it is.
func trimVolume(volume *corev1.PersistentVolume) {
	spec := corev1.PersistentVolumeSpec{NodeAffinity: volume.Spec.NodeAffinity}
	if claim := volume.Spec.ClaimRef; claim != nil && spec.NodeAffinity != nil {
		spec.ClaimRef = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name}
	}
	*volume = corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: volume.Name, UID: volume.UID, ResourceVersion: volume.ResourceVersion}, Spec: spec}
}

// trimWrites keeps who wrote and when.
func trimWrites(writes []metav1.ManagedFieldsEntry) {
	for i, write := range writes {
		writes[i] = metav1.ManagedFieldsEntry{Manager: write.Manager, Time: write.Time, Subresource: write.Subresource}
	}
}

// trimClaim leaves all annotations. A patch that deletes the last one in sight would delete the others too.
func trimClaim(claim *corev1.PersistentVolumeClaim) { trimWrites(claim.ManagedFields) }

func trimSet(set *appsv1.StatefulSet) {
	trimWrites(set.ManagedFields)
	delete(set.Annotations, corev1.LastAppliedConfigAnnotation)
	set.Spec.Template = corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: set.Spec.Template.Labels}, Spec: trimPodSpec(&set.Spec.Template.Spec)}
}

// trimDeployment leaves next to nothing of the many that have no claim.
func trimDeployment(d *appsv1.Deployment) {
	meta := metav1.ObjectMeta{Namespace: d.Namespace, Name: d.Name, UID: d.UID, ResourceVersion: d.ResourceVersion, Generation: d.Generation}
	if len(deployment.Volumes(d)) == 0 {
		*d = appsv1.Deployment{ObjectMeta: meta}
		return
	}
	d.ManagedFields, d.Status = nil, appsv1.DeploymentStatus{}
	delete(d.Annotations, corev1.LastAppliedConfigAnnotation)
	d.Spec.Template = corev1.PodTemplateSpec{Spec: trimPodSpec(&d.Spec.Template.Spec)}
}

// trimAttachment keeps which volume it is of.
func trimAttachment(attachment *storagev1.VolumeAttachment) {
	*attachment = storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: attachment.Name, UID: attachment.UID, ResourceVersion: attachment.ResourceVersion},
		Spec:       storagev1.VolumeAttachmentSpec{Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: attachment.Spec.Source.PersistentVolumeName}},
	}
}
