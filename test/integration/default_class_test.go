package integration

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

// This cluster has no default class, as if it had been retired since the claims had it.
func TestClaimsStayWithAWordIfTheirFormerClassIsNotTheDefault(t *testing.T) {
	s := newScene(t)
	moving := policy()
	moving.policy.Spec.Allow = v1alpha1.AllowMove
	s.start(statefulSet().With(annotate(v1alpha1.FormerClassesAnnotation, `{"data":"`+onlineClass+`"}`)), moving)
	s.awaitReady("1Gi")
	unnamed := statefulSet().With(func(set *appsv1.StatefulSet) { data(set).Spec.StorageClassName = nil })

	if planned := s.plugin("plan" + manifestOf(s, unnamed.Build())).want(0); containsAll(planned.out, onlineClass) {
		t.Errorf("The plan has a move that the webhook would not ask for: %s", planned.out)
	}
	set, warnings, err := s.apply(unnamed)
	if must.Succeed(s, err); len(warnings) != 1 || !containsAll(warnings[0], `keep StorageClass "`+listedClass+`"`, "set its storageClassName") {
		t.Errorf("Got the warnings %q.", warnings)
	}
	if former, noted := set.Annotations[v1alpha1.FormerClassesAnnotation]; noted {
		t.Errorf("The claims are still to return to %s.", former)
	}
	s.awaitCondition(v1alpha1.ConditionTemplatesSynced, v1alpha1.ReasonTemplateKept)
	s.wantNoWritesTo("volumechanges")
}
