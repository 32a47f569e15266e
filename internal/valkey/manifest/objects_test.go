package manifest

import (
	"errors"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/workload"
)

func TestANewOperatorReachesAPodOnlyWithANewRevisionOrNode(t *testing.T) {
	var (
		set        appsv1.StatefulSet
		deployment appsv1.Deployment
		cluster    v1alpha1.ValkeyCluster
		node       v1alpha1.ValkeyNode
	)
	for _, step := range []struct {
		change         func()
		operator, want string
	}{
		{func() { node.UID = "first" }, "stowage:1", "stowage:1"},
		{func() { node.Generation++ }, "stowage:2", "stowage:1"},
		{func() { node.Spec.Revision++ }, "stowage:2", "stowage:2"},
		{func() { node.UID = "second" }, "stowage:3", "stowage:3"},
	} {
		step.change()
		platform := func() (workload.Platform, error) { return workload.Platform{AgentImage: step.operator}, nil }
		if err := errors.Join(StatefulSet(&set, &cluster, &node, platform), Deployment(&deployment, &cluster, &node, platform)); err != nil {
			t.Fatal(err)
		}
		for _, pod := range []corev1.PodSpec{set.Spec.Template.Spec, deployment.Spec.Template.Spec} {
			if got := pod.InitContainers[0].Image; got != step.want {
				t.Errorf("Under %s, the agent is from %s, want %s.", step.operator, got, step.want)
			}
		}
	}
}
