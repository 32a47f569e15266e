package integration

import (
	"testing"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/manager"
	"stowage.dev/stowage/internal/workload"
	"stowage.dev/stowage/test/must"
)

// No controller writes a budget's status here, so the API server takes each for one that has only just been written.
func TestEvictionUnderBudgetsIsAskedForOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		budgets       []string
		reason, words string
	}{
		"one that is new": {[]string{"a"}, v1alpha1.ReasonProgressing, "once its PodDisruptionBudget allows"},
		"two":             {[]string{"a", "b"}, v1alpha1.ReasonDisruptionBlocked, "more than one PodDisruptionBudget"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.run(statefulSet())
			for _, name := range c.budgets {
				s.create(&policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: policyv1.PodDisruptionBudgetSpec{
					Selector: s.set().Spec.Selector, MinAvailable: new(intstr.FromInt32(0)),
				}})
			}
			var sent traffic
			config := rest.CopyConfig(adminConfig)
			config.Wrap(sent.wrap)
			operator, err := client.New(manager.EvictingOnce(config), client.Options{Scheme: scheme})
			must.Succeed(s, err)

			err = workload.Operator{Client: operator, Live: operator}.Evict(s.Context(), s.pod())

			if said := workload.ObstacleOf(err); said == nil || said.Reason != c.reason || !containsAll(said.Message, c.words) {
				t.Errorf("Got %v, want %s with %q.", err, c.reason, c.words)
			}
			if writes := sent.writesIn(s.namespace); len(writes) != 1 {
				t.Errorf("The requests were %+v, want one.", writes)
			}
		})
	}
}

func TestAWorkloadsPodIsNotEvictedWhileItsClaimIsBeingDeleted(t *testing.T) {
	s := newScene(t)
	s.run(statefulSet())
	must.Succeed(s, admin.Delete(t.Context(), s.claim("data-db-0")))

	err := workload.Operator{Client: admin, Live: admin}.Evict(s.Context(), s.pod())

	if said := workload.ObstacleOf(err); said == nil || said.Reason != v1alpha1.ReasonClaimDeleted || s.pod().DeletionTimestamp != nil {
		t.Errorf("Got %v, and the pod is %v.", err, s.pod())
	}
}
