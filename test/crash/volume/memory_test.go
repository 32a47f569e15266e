package volume

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/kube"
	"stowage.dev/stowage/test/must"
)

// The random histories have no API server, and rest on this.
func TestMemoryDeletesAPodAsTheAPIServerDoes(t *testing.T) {
	set, check := manifestOf(flow{replicas: 1}), func(err error) { must.Succeed(t, err) }
	set.Namespace, set.UID = must.Get(server.Namespace(t.Context())), "set"
	history := func(store kube.Store) (seen []string) {
		c := kube.New(store, set.Namespace, time.Now)
		bind := func(pod *corev1.Pod) { store.Bind(pod, kube.Node) }
		end := func(pod *corev1.Pod) { c.Report(pod, kube.Exited(0, "")) }
		keep := func(finalizers ...string) func(*corev1.Pod) {
			return func(pod *corev1.Pod) { kube.Edit(c, pod, func(pod *corev1.Pod) { pod.Finalizers = finalizers }) }
		}
		remove := func(grace client.GracePeriodSeconds) func(*corev1.Pod) {
			return func(pod *corev1.Pod) { store.Delete(pod, grace) }
		}
		hold, release := keep(v1alpha1.HoldFinalizer), keep()
		for ordinal, steps := range [][]func(*corev1.Pod){
			{remove(30)},
			{hold, remove(30), release},
			{bind, end, remove(30)},
			{bind, hold, remove(30), remove(60), remove(20), remove(0), release},
			{bind, hold, remove(30), release, end, remove(30), remove(0)},
		} {
			pod := kube.NewPod(set, ordinal, "first")
			store.Create(pod)
			for _, step := range steps {
				step(pod)
				if pod = kube.Get[*corev1.Pod](c, pod.Name); pod == nil {
					seen = append(seen, "gone")
					break
				} else if grace := pod.DeletionGracePeriodSeconds; grace != nil {
					seen = append(seen, fmt.Sprint(pod.Name, " has ", *grace))
				}
			}
		}
		return seen
	}
	want := history(kube.Server{Reader: kube.Live(t.Context(), server.Admin, set.Namespace, check), Context: t.Context(), Client: server.Admin, Check: check})
	if got := history(kube.NewMemory(time.Now, check, kube.ByName(new(map[string]*corev1.Pod)))); !slices.Equal(got, want) {
		t.Errorf("Memory has %q, and the API server %q.", got, want)
	}
}
