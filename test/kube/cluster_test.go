package kube

import (
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/test/must"
)

func TestTheLifeOfASet(t *testing.T) {
	var set *appsv1.StatefulSet
	var happened []string
	api := NewMemory(time.Now, func(err error) { must.Succeed(t, err) }, Single(&set), ByName(new(map[string]*corev1.Pod)),
		ByName(new(map[string]*corev1.PersistentVolumeClaim)), ByName(new(map[string]*corev1.PersistentVolume)))
	c := New(api, "", time.Now)
	c.Driver.Deleted = func(string) { happened = append(happened, "a disk goes") }
	c.Run = func(pod *corev1.Pod) Container {
		if pod.DeletionTimestamp != nil {
			happened = append(happened, pod.Name+" stops")
			return Exited(0, "")
		}
		if pod.Status.Phase == corev1.PodPending {
			happened = append(happened, pod.Name+" starts")
		}
		return Container{Ready: true}
	}
	leadsTo := func(want ...string) {
		t.Helper()
		for range 20 {
			for _, part := range []func(){c.SyncSets, c.CollectGarbage, c.Provision, c.BindClaims, c.SyncVolumes, c.ProtectClaims, c.Schedule, c.SyncPods} {
				part()
			}
		}
		if !slices.Equal(happened, want) {
			t.Fatalf("Got %q, want %q.", happened, want)
		}
		happened = nil
	}
	first := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "db", Generation: 1}, Spec: appsv1.StatefulSetSpec{
		Replicas:                             new(int32(2)),
		Template:                             corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Image: "1"}}}},
		VolumeClaimTemplates:                 []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}}},
		PersistentVolumeClaimRetentionPolicy: &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenDeleted: "Delete", WhenScaled: "Delete"},
	}}

	api.Create(first.DeepCopy())
	leadsTo("db-0 starts", "db-1 starts")
	api.Delete(set, client.PropagationPolicy(metav1.DeletePropagationOrphan))
	leadsTo()
	api.Create(first)
	leadsTo()
	set.Generation, set.Spec.Template.Spec.Containers[0].Image = 2, "2"
	leadsTo("db-1 stops", "db-1 starts", "db-0 stops", "db-0 starts")
	set.Generation, *set.Spec.Replicas = 3, 1
	leadsTo("db-1 stops", "a disk goes")
	api.Delete(set)
	leadsTo("db-0 stops", "a disk goes")
}
