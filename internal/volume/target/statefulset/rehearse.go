package statefulset

import (
	"cmp"
	"maps"
	"reflect"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
)

// This file plays the StatefulSet controller on a copy of a set, for a preview.

// Clone is a copy of the set that a preview may change.
func (s Set) Clone() Set {
	s.StatefulSet = s.DeepCopy()
	s.Changes = (&v1alpha1.VolumeChangeList{Items: s.Changes}).DeepCopy().Items
	s.Pods, s.Claims = deepCopies(s.Pods), deepCopies(s.Claims)
	if s.Topology != nil {
		all, own := s.Topology.Volumes, *s.Topology
		own.Volumes, s.Topology = map[string]*corev1.PersistentVolume{}, &own
		for _, claim := range s.AllClaims() {
			own.Volumes[claim.Spec.VolumeName] = all[claim.Spec.VolumeName]
		}
	}
	return s
}

// Pod is nil if the set has none of that name.
func (s Set) Pod(name string) *corev1.Pod { return s.Pods[ordinalOf(name)] }

// Only is the set with one pod and its claims, to describe that pod at a cost that does not depend on the others.
func (s Set) Only(policy *v1alpha1.VolumePolicy, pod string) Set {
	all := s
	s.Pods, s.Claims = map[int]*corev1.Pod{}, map[string]*corev1.PersistentVolumeClaim{}
	s.AddPod(all.Pod(pod))
	for _, volume := range VolumeNames(policy, s.StatefulSet) {
		if claim := all.Claims[ClaimName(volume, pod)]; claim != nil {
			s.Claims[claim.Name] = claim
		}
	}
	return s
}

// Restart replaces a pod, unless that is scaled away.
func (s Set) Restart(policy *v1alpha1.VolumePolicy, pod string) {
	if ordinal := ordinalOf(pod); s.Wants(ordinal) {
		s.runPod(policy, ordinal)
	}
}

// maxRehearsedReplicas bounds the pods that a rehearsal makes up, as replicas may be any number.
const maxRehearsedReplicas = 10000

func deepCopies[K comparable, V interface{ DeepCopy() V }](objects map[K]V) map[K]V {
	copies := make(map[K]V, len(objects))
	for key, object := range objects {
		copies[key] = object.DeepCopy()
	}
	return copies
}

// StageUpdate gives a set a revision that no pod has, as its controller would, if its pod template is not what it was.
func StageUpdate(set *appsv1.StatefulSet, was corev1.PodTemplateSpec) {
	if !reflect.DeepEqual(set.Spec.Template, was) { // Comparing a stored quantity by its value may take hours.
		set.Status.UpdateRevision += "-next"
	}
}

// EnsureClaim returns the claim of a name, which it makes if there is none.
func (s Set) EnsureClaim(name string, size resource.Quantity) *corev1.PersistentVolumeClaim {
	if s.Claims[name] == nil {
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}
		Bind(claim, size)
		s.Claims[name] = claim
	}
	return s.Claims[name]
}

// runPod puts a pod in place that has long been Ready, with any claims that the webhook would have given it.
func (s Set) runPod(policy *v1alpha1.VolumePolicy, ordinal int) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: s.podName(ordinal), Labels: map[string]string{}, Annotations: map[string]string{},
			OwnerReferences: []metav1.OwnerReference{{UID: s.UID, Controller: new(true)}},
		},
		Spec:   corev1.PodSpec{NodeName: "any"},
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
	from, revision, old := s.Spec.Template, s.Status.UpdateRevision, s.Pods[ordinal]
	if old != nil && s.belowPartition(ordinal) {
		from, revision = corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: old.Labels}, Spec: old.Spec}, old.Labels[appsv1.StatefulSetRevisionLabel]
	}
	if s.Topology != nil {
		pod.Spec = from.Spec
		pod.Spec.Volumes, pod.Spec.NodeName = nil, cmp.Or(ptr.Deref(old, corev1.Pod{}).Spec.NodeName, "any")
	}
	pod.Spec.Subdomain = s.Spec.ServiceName
	maps.Copy(pod.Labels, from.Labels)
	maps.Copy(pod.Annotations, s.Spec.Template.Annotations)
	pod.Labels[appsv1.StatefulSetRevisionLabel] = revision
	volumes, _ := Declared(policy, s.StatefulSet) // The policy stalls on an error.
	for _, volume := range volumes {
		name := ClaimName(volume.Name, pod.Name)
		if s.Claims[name] == nil {
			claim := s.EnsureClaim(name, volume.Size)
			claim.Spec.StorageClassName = volume.Class
			GiveAttributes(claim, ptr.Deref(volume.AttributesClass, ""))
		}
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: volume.Name, VolumeSource: source})
	}
	if old != nil {
		pod.UID = old.UID // So that it is not taken for another user of its claims.
		if last, said := old.Annotations[v1alpha1.RestartLastAnnotation]; said {
			pod.Annotations[v1alpha1.RestartLastAnnotation] = last
		}
	}
	s.Pods[ordinal] = pod
}

// Settle ends the set's rollout, and the starts of its pods.
func (s Set) Settle(policy *v1alpha1.VolumePolicy, now time.Time) {
	if s.Status.ObservedGeneration = s.Generation; !s.belowPartition(s.firstOrdinal()) {
		s.Status.CurrentRevision = s.Status.UpdateRevision
	}
	maps.DeleteFunc(s.Pods, func(ordinal int, _ *corev1.Pod) bool { return !s.Wants(ordinal) })
	for i := range min(s.Replicas(), maxRehearsedReplicas) {
		ordinal := s.firstOrdinal() + i
		pod := s.Pods[ordinal]
		if pod == nil || pod.DeletionTimestamp != nil || (!model.IsReady(pod) && model.Young(pod, now)) || s.awaitsUpdate(ordinal) {
			s.runPod(policy, ordinal)
		}
	}
}

// Bind gives a claim a volume of a size.
func Bind(claim *corev1.PersistentVolumeClaim, size resource.Quantity) {
	claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: size}
	claim.Status = corev1.PersistentVolumeClaimStatus{
		Phase: corev1.ClaimBound, Capacity: claim.Spec.Resources.Requests,
		CurrentVolumeAttributesClassName: claim.Status.CurrentVolumeAttributesClassName,
	}
}

// GiveAttributes has a claim's driver apply an attributes class.
func GiveAttributes(claim *corev1.PersistentVolumeClaim, class string) {
	claim.Spec.VolumeAttributesClassName, claim.Status.CurrentVolumeAttributesClassName = &class, &class
}
