package controller

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/valkey/plan"
)

func TestWhichPodIsAMembers(t *testing.T) {
	for name, c := range map[string]struct {
		pod, owner                 string
		stopping, startEmpty, want bool
	}{
		"its own, stopping":             {pod: "db-0-0-0", owner: "now", stopping: true, want: true},
		"one restored from a backup":    {pod: "db-0-0-0", owner: "earlier", want: true},
		"an earlier node's, stopping":   {pod: "db-0-0-0", owner: "earlier", stopping: true},
		"a retired server's":            {pod: "db-0-0-0", owner: "earlier", startEmpty: true},
		"that of an earlier Deployment": {pod: "db-0-0-5d8f-x", owner: "earlier"},
	} {
		pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Name: c.pod, Labels: map[string]string{v1alpha1.MemberLabel: "db-0-0"}, Annotations: map[string]string{v1alpha1.OwnerAnnotation: c.owner},
		}}
		if c.stopping {
			pod.DeletionTimestamp = new(metav1.Now())
		}
		node := &v1alpha1.ValkeyNode{ObjectMeta: metav1.ObjectMeta{UID: "now"}, Spec: v1alpha1.ValkeyNodeSpec{StartEmpty: c.startEmpty}}
		state := plan.State{Members: []*plan.Member{{Name: "db-0-0", Node: node}}}
		matchPods(&state, []corev1.Pod{pod})
		if (state.Members[0].Pod != nil) != c.want || (len(state.Departing) == 0) != c.want {
			t.Errorf("For %s, got %+v, with %d departing.", name, state.Members[0].Pod, len(state.Departing))
		}
	}
}
