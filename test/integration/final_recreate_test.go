package integration

import (
	"slices"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/template/pending"
	"stowage.dev/stowage/test/must"
)

// These tests take the policy away from a set that has yet to store its owner's claim templates.

func (s scene) deletePolicy() { must.Succeed(s, admin.Delete(s.Context(), s.policy())) }

// awaitSetEvent waits for an event about the set that has this reason and these words.
func (s scene) awaitSetEvent(reason string, words ...string) {
	s.Helper()
	must.Await(s, "event "+reason+" about the set", func() (bool, any) {
		var notes []string
		return slices.ContainsFunc(list(s, &eventsv1.EventList{}).Items, func(e eventsv1.Event) bool {
			notes = append(notes, e.Reason+": "+e.Note)
			return e.Regarding.Kind == "StatefulSet" && e.Reason == reason && containsAll(e.Note, words...)
		}), notes
	})
}

func TestSetThatLosesItsPolicyGetsItsOwnersTemplates(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(scene){
		"deleted":    scene.deletePolicy,
		"retargeted": func(s scene) { s.replacePolicy(policy().Targeting("other")) },
		"paused, and deleted with an edit pending": func(s scene) {
			s.replacePolicy(policy().Paused())
			s.mustApply(statefulSet().Owned().DeletesClaims().Size("2Gi").Class(onlineClass))
			s.deletePolicy()
		},
		"deleted in the middle of a recreate": func(s scene) {
			lift := s.holdAtMark()
			s.replacePolicy(policy().Sync(v1alpha1.TemplateSyncRecreate))
			s.awaitMark()
			s.deletePolicy()
			s.awaitSetEvent(v1alpha1.ReasonRecreateCalledOff, "VolumePolicy db has been deleted")
			lift()
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			manifest := statefulSet().Owned().DeletesClaims()
			s.start(manifest, policy())
			s.editAndGrow(manifest)
			pod, claim := s.pod(), s.claim("data-db-0")

			lose(s)
			set := s.finishRecreate()
			s.wantNoPendingEdit(set, "2Gi")
			s.wantNoPendingEdit(s.mustApply(manifest.Class(*data(set).Spec.StorageClassName).With(upgradeImage)), "2Gi")
			if now := s.claim("data-db-0"); s.pod().UID != pod.UID || now.UID != claim.UID || isPinned(*now) {
				t.Errorf("The pod or the claim is not as it was: %+v", now.ObjectMeta)
			}
			s.wantNoWritesTo("pods")
		})
	}
}

// The manager sees no policy go, as if that had happened while it was down, or under an earlier release.
func TestPendingEditThatIsFoundWithNoPolicyIsCarriedOut(t *testing.T) {
	s := newScene(t)
	withPendingEdits := statefulSet().Size("2Gi").Build()
	_, err := pending.Record(statefulSet().Build(), withPendingEdits)
	must.Succeed(s, err)
	s.run(&setBuilder{*withPendingEdits})
	s.wantNoPendingEdit(s.finishRecreate(), "2Gi")
}

func TestOwnerEditsASetThatWaitsForItsFinalRecreate(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet(), policy())
	s.editAndGrow(statefulSet())
	s.reportReadiness(s.pod(), corev1.ConditionFalse, time.Now())
	s.deletePolicy()
	s.awaitSetEvent(v1alpha1.ReasonRecreatePending, "pod db-0 is Ready")

	if planned := s.plugin("plan" + manifestOf(s, statefulSet().Size("2Gi").Build())); containsAll(planned.out, "refuses") {
		t.Errorf("The plan says:\n%s", planned.out)
	}
	set := s.mustApply(statefulSet().Size("2Gi").With(upgradeImage))
	if s.wantPendingEdit(set, "2Gi"); set.Spec.Template.Spec.Containers[0].Image != "server:2" {
		t.Errorf("The edit was lost: %+v", set.Spec.Template)
	}
	if _, _, err := s.apply(statefulSet().Size("3Gi")); !apierrors.IsInvalid(err) {
		t.Errorf("A new size with no policy gets %v, want Kubernetes' own answer.", err)
	}
	s.wantNoPendingEdit(s.mustApply(statefulSet()), "1Gi")
	s.wantNoWritesTo("statefulsets")
}

// Only a policy restarts pods, and the StatefulSet controller gets no further than a pod that lacks a volume.
func TestAddedTemplateWaitsForAPolicyAndItsOwnerIsTold(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet(), recreating().AllowRestart().Paused())
	s.mustApply(statefulSet().Volume("logs", "1Gi"))
	s.deletePolicy()
	s.awaitSetEvent(v1alpha1.ReasonRecreateRefused, "allow: Restart", "revert the edit")

	set, warnings, err := s.apply(statefulSet().Volume("logs", "1Gi").Replicas(2))
	if must.Succeed(s, err); *set.Spec.Replicas != 2 || len(warnings) != 1 || !containsAll(warnings[0], "allow: Restart", "pod template") {
		t.Errorf("The set has %d replicas, and the warnings are %q.", *set.Spec.Replicas, warnings)
	}
	s.wantNoWritesTo("statefulsets")
}

func TestFinalRecreateSaysWhatRefusesIt(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet(), policy())
	s.editAndGrow(statefulSet())
	lift := s.forbid(admissionv1.Delete)
	s.deletePolicy()
	s.awaitSetEvent(v1alpha1.ReasonRecreateRefused, ruleSays, "revert the edit")

	lift()
	s.wantNoPendingEdit(s.finishRecreate(), "2Gi")
}

// Once it was stored, new replicas would get claims that never bind, and Kubernetes would refuse the revert.
func TestFinalRecreateStoresNoClassThatDoesNotExist(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet(), policy())
	s.mustApply(statefulSet().Class("misspelt"))
	s.deletePolicy()
	s.awaitSetEvent(v1alpha1.ReasonRecreateRefused, `StorageClass "misspelt", which does not exist`, "revert the edit")
	s.wantNoPendingEdit(s.mustApply(statefulSet()), "1Gi")
}

func TestRecreateThatIsCalledOffSaysWhy(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet().DeletesClaims(), recreating())
	lift := s.holdAtMark()
	s.editAndGrow(statefulSet().DeletesClaims())

	for _, run := range []string{"first", "second"} {
		s.awaitMark()
		s.mustApply(statefulSet().DeletesClaims().Size("2Gi").With(annotate("run", run)))
		s.awaitSetEvent(v1alpha1.ReasonRecreateCalledOff, `"`+owner+`" edited its annotations`)
		s.awaitEnd()
	}
	s.awaitCondition(v1alpha1.ConditionTemplatesSynced, v1alpha1.ReasonRecreateCalledOff, "keeps being called off", "edited its annotations", "spec.templateSync to Keep")

	lift()
	s.adoptPods(s.finishRecreate())
	s.awaitCondition(v1alpha1.ConditionTemplatesSynced, v1alpha1.ReasonSynced)
}
