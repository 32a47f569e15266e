package integration

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/internal/volume/template/pending"
)

func TestImmutableFieldsAreThoseOfKubernetes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		edit   func(*appsv1.StatefulSet)
		fields []string
	}{
		"the selector": {func(set *appsv1.StatefulSet) {
			set.Spec.Selector.MatchLabels["tier"], set.Spec.Template.Labels["tier"] = "db", "db"
		}, []string{"spec.selector"}},
		"the Service and the order": {func(set *appsv1.StatefulSet) {
			set.Spec.ServiceName, set.Spec.PodManagementPolicy = "other", appsv1.ParallelPodManagement
		}, []string{"spec.serviceName", "spec.podManagementPolicy"}},
		"all that may change": {func(set *appsv1.StatefulSet) {
			set.Spec.MinReadySeconds, set.Spec.Ordinals = 5, &appsv1.StatefulSetOrdinals{Start: 1}
			set.Spec.UpdateStrategy.RollingUpdate, set.Spec.Replicas = &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(1))}, new(int32(2))
			upgradeImage(set)
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			stored := s.mustApply(statefulSet())
			edited := statefulSet().With(c.edit)
			if got := pending.ImmutableChanges(stored, edited.Build()); !slices.Equal(got, c.fields) {
				t.Errorf("Got the fields %q, want %q.", got, c.fields)
			}

			if _, _, err := s.apply(edited); apierrors.IsInvalid(err) != (len(c.fields) > 0) {
				t.Errorf("With no policy, Kubernetes answers %v.", err)
			}
		})
	}
}

func TestAnnouncementPromisesOnlyWhatTheWebhookKnows(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		policies []*policyBuilder
		edited   *setBuilder
		says     string
	}{
		"a field is invalid":    {[]*policyBuilder{policy()}, statefulSet().Replicas(-1), "if this update is stored, "},
		"the policy is paused":  {[]*policyBuilder{policy().Paused()}, statefulSet(), "2Gi once you set spec.paused to false"},
		"two policies conflict": {[]*policyBuilder{policy(), policy().Named("rival")}, statefulSet(), "VolumePolicies db, rival"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.mustApply(statefulSet())
			for _, policy := range c.policies {
				s.addPolicy(policy)
			}
			if _, warnings, _ := s.apply(c.edited.Size("2Gi"), client.DryRunAll); !strings.Contains(strings.Join(warnings, "\n"), c.says) {
				t.Errorf("Got the warnings %q, want %q.", warnings, c.says)
			}
		})
	}
}
