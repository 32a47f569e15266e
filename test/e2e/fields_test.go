//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/template/pending"
	"stowage.dev/stowage/test/cluster"
)

func TestAnAnnotatedSetChangesEveryImmutableField(t *testing.T) {
	n := parallel(t)
	set := database(2, "online")
	set.Annotations = map[string]string{v1alpha1.AllowAnnotation: string(v1alpha1.AllowMove)}
	set.Spec.PodManagementPolicy = appsv1.OrderedReadyPodManagement
	n.Start(set)
	const policy = "db.statefulset"
	change := func(edit func(*appsv1.StatefulSetSpec), done func(*corev1.Pod) bool) {
		t.Helper()
		var want *appsv1.StatefulSet
		cluster.Edit(n, "db", func(set *appsv1.StatefulSet) { edit(&set.Spec); want = set.DeepCopy() })
		cluster.AtLength(t, func() error {
			now, err := cluster.Find[appsv1.StatefulSet](n, "db")
			if err != nil || pending.EditsImmutable(now, want) || now.Status.ReadyReplicas != 2 {
				return fmt.Errorf("the set is %+v: %w", now, err)
			}
			for _, name := range cluster.PodsOf(now) {
				if pod, err := cluster.Find[corev1.Pod](n, name); err != nil || !metav1.IsControlledBy(pod, now) || !done(pod) {
					return fmt.Errorf("pod %s is not done: %w", name, err)
				}
			}
			return n.CheckCondition(policy, v1alpha1.ConditionReady, v1alpha1.ReasonSatisfied)
		})
		n.ExpectData("db-0", "db-1")
	}

	change(func(spec *appsv1.StatefulSetSpec) {
		spec.PodManagementPolicy = appsv1.ParallelPodManagement
	}, func(*corev1.Pod) bool { return true })
	n.ExpectStops()

	change(func(spec *appsv1.StatefulSetSpec) {
		spec.ServiceName = "other"
		for key := range spec.Selector.MatchLabels {
			spec.Selector.MatchLabels[key], spec.Template.Labels[key] = "other", "other"
		}
	}, func(pod *corev1.Pod) bool { return pod.Spec.Subdomain == "other" })
	n.ExpectStops("db-1", "db-0")

	exclusive := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}
	change(func(spec *appsv1.StatefulSetSpec) { spec.VolumeClaimTemplates[0].Spec.AccessModes = exclusive }, func(pod *corev1.Pod) bool {
		return slices.Equal(cluster.Get[corev1.PersistentVolumeClaim](n, "data-"+pod.Name).Spec.AccessModes, exclusive)
	})
	n.ExpectMostDown(1)
}
