package integration

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

func TestEtcdReportsAStepThatFailsWhileItIsStalled(t *testing.T) {
	s := newScene(t)
	s.addEtcd(v1alpha1.EtcdClusterSpec{})
	s.awaitEtcdPods()
	s.editEtcd(func(spec *v1alpha1.EtcdClusterSpec) {
		spec.Backup = &v1alpha1.EtcdBackup{Schedule: "nightly", ClaimName: "snapshots"}
	})
	s.awaitEtcd(v1alpha1.ConditionReady, v1alpha1.ReasonRequestRefused, "nightly")

	// A pod that is outdated and does not start is due to be replaced, which would let its claim go.
	set := s.set()
	editStatus(s, set, func(set *appsv1.StatefulSet) { set.Status.ObservedGeneration = set.Generation })
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "data-db-0", Finalizers: []string{"example.test/in-use"}}, Spec: set.Spec.VolumeClaimTemplates[0].Spec,
	}
	s.create(claim)
	must.Succeed(s, admin.Delete(t.Context(), claim))
	pod := &corev1.Pod{Spec: set.Spec.Template.Spec, ObjectMeta: metav1.ObjectMeta{
		Name: "db-0", Labels: set.Spec.Template.Labels, Annotations: map[string]string{v1alpha1.RevisionAnnotation: "earlier"},
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))},
	}}
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}
	pod.Spec.NodeName, pod.Spec.Volumes = "node", append(pod.Spec.Volumes, corev1.Volume{Name: "data", VolumeSource: source})
	s.create(pod)
	s.awaitEtcd(v1alpha1.ConditionReady, v1alpha1.ReasonClaimDeleted, claim.Name)
}
