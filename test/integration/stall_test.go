package integration

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

// Every policy here asks for growth, so that "changes nothing" is not just for want of work.
func growing() *policyBuilder { return policy().Volume("data").Size("2Gi") }

func TestBadInputStallsUntilItsCauseGoes(t *testing.T) {
	t.Parallel()
	correctPolicy := func(s scene) { s.replacePolicy(growing()) }
	removePendingEdit := func(s scene) {
		s.editSet(func(set *appsv1.StatefulSet) { delete(set.Annotations, v1alpha1.PendingEditAnnotation) })
	}
	// Classes belong to no namespace, so each case has its own.
	ownClass := func(s scene) string { return "class-of-" + s.namespace }
	createClass := func(s scene) {
		must.Succeed(s, admin.Create(s.Context(), class(ownClass(s), "any.example", v1alpha1.ExpansionOnline)))
	}
	withPendingEdit := func(text string) func(scene) {
		return func(s scene) { s.start(statefulSet().With(annotate(v1alpha1.PendingEditAnnotation, text)), growing()) }
	}
	withPolicy := func(b *policyBuilder) func(scene) { return func(s scene) { s.start(statefulSet(), b) } }

	for name, c := range map[string]struct {
		given, fix            func(scene)
		reason, cause, remedy string
	}{
		"unknown template name": {
			given:  withPolicy(policy().Volume("dtaa").Size("2Gi")),
			reason: v1alpha1.ReasonUnknownVolume, cause: `"dtaa"; they have [data]`, remedy: "Correct the name",
			fix: correctPolicy,
		},
		"misspelt target": {
			given:  withPolicy(growing().Targeting("bd")),
			reason: v1alpha1.ReasonTargetNotFound, cause: "no StatefulSet bd", remedy: "correct spec.target.statefulSet",
			fix: correctPolicy,
		},
		"target that comes later": {
			given:  func(s scene) { s.addPolicy(growing()) },
			reason: v1alpha1.ReasonTargetNotFound, cause: "no StatefulSet db", remedy: "Create it",
			fix: func(s scene) { s.run(statefulSet()) },
		},
		"selector that matches nothing": {
			given:  withPolicy(growing().Selecting("tier", metav1.LabelSelectorOpIn, "storage")),
			reason: v1alpha1.ReasonTargetNotFound, cause: "tier in (storage)", remedy: "correct spec.target.selector",
			fix: func(s scene) { s.editSet(func(set *appsv1.StatefulSet) { set.Labels["tier"] = "storage" }) },
		},
		"selector with an unknown operator": {
			given:  withPolicy(growing().Selecting("app", "Equals", db)),
			reason: v1alpha1.ReasonInvalidSpec, cause: `"Equals"`, remedy: "Correct spec.target.selector",
			fix: correctPolicy,
		},
		"selector with an impossible key": {
			given:  withPolicy(growing().Selecting("not a key", metav1.LabelSelectorOpDoesNotExist)),
			reason: v1alpha1.ReasonInvalidSpec, cause: `"not a key"`, remedy: "Correct spec.target.selector",
			fix: correctPolicy,
		},
		"unknown class in the policy": {
			given:  func(s scene) { s.start(statefulSet().Class(ownClass(s)), growing().Class(ownClass(s))) },
			reason: v1alpha1.ReasonClassNotFound, cause: "which does not exist", remedy: "Create the StorageClass",
			fix: createClass,
		},
		"claims whose class is gone": {
			given:  func(s scene) { s.start(statefulSet().Class(ownClass(s)), growing()) },
			reason: v1alpha1.ReasonClassNotFound, cause: "PVC data-db-0 cannot grow to 2Gi", remedy: "Create the StorageClass again",
			fix: createClass,
		},
		"another class than the claims have": {
			given:  withPolicy(growing().Class(onlineClass)),
			reason: v1alpha1.ReasonMoveNotAllowed, cause: `has StorageClass "listed"`, remedy: "Set spec.allow to Move",
			fix: correctPolicy,
		},
		"pending edit that is not JSON": {
			given:  withPendingEdit("{20Gi"),
			reason: v1alpha1.ReasonInvalidWish, cause: v1alpha1.PendingEditAnnotation, remedy: "Remove it",
			fix: removePendingEdit,
		},
		"pending edit of a later release": {
			given:  withPendingEdit(`{"version": 99}`),
			reason: v1alpha1.ReasonInvalidWish, cause: "version 99", remedy: "Remove it",
			fix: removePendingEdit,
		},
		"pending edit for what the webhook would refuse": {
			given: withPendingEdit(`{"version": 1, "templates": [{"spelling": "1Gi", "metadata": {"name": "data"},
				"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "-5Gi"}}}}]}`),
			reason: v1alpha1.ReasonInvalidWish, cause: "-5Gi", remedy: "Remove it",
			fix: removePendingEdit,
		},
		"second policy for the set": {
			given: func(s scene) {
				s.start(statefulSet(), policy().Named("rival"))
				s.addPolicy(growing())
			},
			reason: v1alpha1.ReasonPolicyConflict, cause: "VolumePolicy rival", remedy: "Delete one",
			fix: func(s scene) { must.Succeed(s, admin.Delete(s.Context(), get[v1alpha1.VolumePolicy](s, "rival"))) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			c.given(s)
			stalled := s.awaitStall(c.reason, c.cause, c.remedy)
			if !meta.IsStatusConditionFalse(stalled.Status.Conditions, v1alpha1.ConditionReady) {
				t.Errorf("Ready should be false: %+v", stalled.Status.Conditions)
			}
			s.awaitEvent("VolumePolicy", c.reason)
			s.wantWorkloadUntouched()
			s.wantNoWritesTo("volumechanges")

			c.fix(s)
			s.growUntilReady("2Gi")
			if conditions := s.policy().Status.Conditions; !meta.IsStatusConditionFalse(conditions, v1alpha1.ConditionStalled) {
				t.Errorf("The stall should have cleared: %+v", conditions)
			}
		})
	}
}
