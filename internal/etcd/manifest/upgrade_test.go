package manifest

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/workload"
)

func TestAnUpgradeWaitsForThePatchThatEtcdAsksFor(t *testing.T) {
	for name, c := range map[string]struct {
		image, last string
		refused     bool
	}{
		"from an early patch":         {"etcd:v3.7.5", "3.6.9", true},
		"to the default image":        {"", "3.6.10", true},
		"from the first that will do": {"etcd:v3.7.5", "3.6.11", false},
		"to that patch":               {"etcd:v3.6.11", "3.6.9", false},
		"with a member down":          {"etcd:v3.7.5", "", false},
		"half way through":            {"etcd:v3.7.6", "3.7.5", false},
	} {
		cluster, set := sample(), &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Labels: Labels("db")}}
		cluster.Spec.Image, cluster.Status.Version = c.image, "3.6"
		cluster.Status.Members = []v1alpha1.EtcdMember{{Name: "db-0", Version: "3.6.12"}, {Name: "db-1", Version: c.last}}

		err := StatefulSet(set, cluster, 3, func() (workload.Platform, error) { return workload.Platform{}, nil })

		stall := workload.ObstacleOf(err)
		refused := stall != nil && stall.Reason == v1alpha1.ReasonUnsupportedVersion && strings.Contains(stall.Message, "3.6.11")
		if written := len(set.Spec.Template.Spec.Containers) > 0; refused != c.refused || written == c.refused {
			t.Errorf("%s: got the error %v. The template is written: %t.", name, err, written)
		}
	}
}
