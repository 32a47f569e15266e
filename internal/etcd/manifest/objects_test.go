package manifest

import (
	"errors"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/workload"
)

func sample() *v1alpha1.EtcdCluster {
	return &v1alpha1.EtcdCluster{ObjectMeta: metav1.ObjectMeta{Name: "db", Namespace: "test"}, Spec: v1alpha1.EtcdClusterSpec{
		Members: 3, Storage: &v1alpha1.Storage{Size: new(resource.MustParse("1Gi"))}, TLS: &v1alpha1.TLS{},
		Config: map[string]v1alpha1.Setting{"log-level": "warn"},
		PodOptions: v1alpha1.PodOptions{
			TerminationGracePeriodSeconds: new(int64(30)),
			Resources:                     corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")}},
		},
	}, Status: v1alpha1.EtcdClusterStatus{DefaultImage: Product.Latest}}
}

// Pods and data hold these. With another value, an upgrade of the operator would roll every cluster, or disown its members.
func TestWhatIsStoredStaysTheSame(t *testing.T) {
	if got := Revision(sample()); got != "9d861d67a068df5f" {
		t.Errorf("The revision is %s.", got)
	}
	if got := PeerURL(sample(), 1); got != "https://db-1.db-members.test.svc:2380" {
		t.Errorf("The peer URL is %s.", got)
	}
}

func TestOnlyAChangeOfThePodsWritesTheTemplate(t *testing.T) {
	cluster, set := sample(), &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Labels: Labels("db")}}
	platform := func(image string) func() (workload.Platform, error) {
		return func() (workload.Platform, error) { return workload.Platform{AgentImage: image}, nil }
	}
	err := StatefulSet(set, cluster, 5, platform("stowage:1"))
	before := set.Spec.DeepCopy()

	cluster.Spec.Members, cluster.Spec.Storage.Size, cluster.Status.Version = 1, new(resource.MustParse("2Gi")), "3.7"
	cluster.Spec.TLS.SecretName, cluster.Spec.Backup = "mine", &v1alpha1.EtcdBackup{}
	if err = errors.Join(err, StatefulSet(set, cluster, 1, platform("stowage:2"))); err != nil || !equality.Semantic.DeepEqual(before, &set.Spec) {
		t.Fatalf("Got %v and %+v, want %+v.", err, set.Spec, before)
	}

	cluster.Spec.Image = "mirror.test/etcd:1.0"
	if err := StatefulSet(set, cluster, 1, platform("stowage:2")); err != nil || set.Spec.Template.Spec.InitContainers[0].Image != "stowage:2" {
		t.Errorf("Got %v and %+v.", err, set.Spec.Template)
	}
}
