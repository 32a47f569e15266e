package integration

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

func TestAClaimThatIsPutBackByHandIsFound(t *testing.T) {
	for name, start := range map[string]func(scene){
		firstServer: func(s scene) {
			s.addValkey(v1alpha1.ValkeyClusterSpec{ValkeyServer: v1alpha1.ValkeyServer{Storage: disk("1Gi")}})
			s.awaitOnlyThePod()
		},
		db: func(s scene) {
			s.addEtcd(v1alpha1.EtcdClusterSpec{})
			s.awaitEtcdPods()
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			start(s)
			set, claim := get[appsv1.StatefulSet](s, name), claimTemplate("data-"+name+"-0", "1Gi")
			s.create(&claim)
			pod := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
			pod.Name, pod.Spec.Volumes = name+"-0", append(pod.Spec.Volumes, corev1.Volume{Name: "data"})
			pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))}
			s.create(pod)
			must.Await(s, "the claim's labels", func() (bool, any) {
				labels := s.claim(claim.Name).Labels
				return labels[v1alpha1.ClusterLabel] == db, labels
			})
		})
	}
}
