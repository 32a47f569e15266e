package integration

import (
	"maps"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/template/pending"
	"stowage.dev/stowage/test/kube"
	"stowage.dev/stowage/test/must"
)

func serviceNamed(name string) func(*appsv1.StatefulSet) {
	return func(set *appsv1.StatefulSet) { set.Spec.ServiceName = name }
}

func inParallel(set *appsv1.StatefulSet) { set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement }

func selectingBy(key, value string) func(*appsv1.StatefulSet) {
	return func(set *appsv1.StatefulSet) {
		set.Spec.Selector.MatchLabels[key], set.Spec.Template.Labels[key] = value, value
	}
}

func TestAnImmutableFieldChangesByARecreate(t *testing.T) {
	t.Parallel()
	labelled := func(set *appsv1.StatefulSet) { set.Spec.Template.Labels["tier"] = "data" }
	for name, c := range map[string]struct {
		edit     func(*appsv1.StatefulSet)
		restarts bool
	}{
		"the order":                  {inParallel, false},
		"a label that the pods have": {selectingBy("tier", "data"), false},
		"a new label":                {selectingBy("team", "shop"), true},
		"a label's value":            {selectingBy("app", "other"), true},
		"the Service":                {serviceNamed("other"), true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.start(statefulSet().With(labelled), recreating())
			edited, pod := statefulSet().With(labelled, c.edit).Size("2Gi"), s.pod()
			if _, _, err := s.apply(edited, client.DryRunAll); c.restarts {
				s.wantForbidden(err, "restart its pods", "spec.allow to Restart")
				s.replacePolicy(recreating().AllowRestart())
			}

			s.mustApply(edited)
			must.Await(s, "the claim to grow, and the set to go", func() (bool, any) {
				if claim := s.claim("data-db-0"); !kube.Request(claim).Equal(*claim.Status.Capacity.Storage()) {
					s.growFilesystem(claim)
				}
				return s.set().DeletionTimestamp != nil, s.policy().Status
			})
			if name == "a new label" && s.pod().Labels["team"] != "shop" {
				t.Error("A Service with the new selector would have had no endpoint so far.")
			}
			set := s.finishRecreate()
			s.adoptPods(set)

			if s.wantNoPendingEdit(set, "2Gi"); len(pending.ImmutableChanges(set, edited.Build())) > 0 || !maps.Equal(set.Spec.Template.Labels, edited.Build().Spec.Template.Labels) {
				t.Errorf("The new set has %+v.", set.Spec)
			}
			if now := s.pod(); now.UID != pod.UID || !metav1.IsControlledBy(now, set) {
				t.Errorf("The new set does not have the pod: %+v", now.ObjectMeta)
			}
			if again := s.mustApply(edited); again.Generation != set.Generation {
				t.Errorf("The same manifest changes the set again: %+v", again.Spec)
			}
			if name == "the Service" {
				s.awaitCondition(v1alpha1.ConditionReconciling, v1alpha1.ReasonProgressing)
				must.Await(s, "a restart", func() (bool, any) {
					return slices.ContainsFunc(s.changes(), func(c v1alpha1.VolumeChange) bool { return c.Spec.Operation == v1alpha1.OperationReplace }), s.policy().Status
				})
			} else {
				s.awaitReady("2Gi")
			}
		})
	}
}

func TestANewSelectorAdoptsNoStranger(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet(), recreating().AllowRestart())
	edited := statefulSet().With(selectingBy("app", "other"))
	stranger := kube.NewPod(edited.Build(), 7, revision)
	stranger.OwnerReferences, stranger.Labels = nil, map[string]string{"app": "other"}
	s.create(stranger)

	s.mustApply(edited)

	s.awaitStall(v1alpha1.ReasonRecreateFailed, "adopt pod db-7")
	s.wantWorkloadUntouched()
}

func TestPodsThatWereRelabelledFollowARollback(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet(), recreating().AllowRestart())
	s.mustApply(statefulSet().With(selectingBy("app", "other")))
	thaw := s.enterGap()
	pod := s.pod()
	pod.Labels["app"] = "other" // As the manager would, just before a crash.
	must.Succeed(t, admin.Update(t.Context(), pod))
	s.mustApply(statefulSet())
	thaw()
	s.awaitEnd()
	if s.adoptPods(s.set()); !metav1.IsControlledBy(s.pod(), s.set()) {
		t.Errorf("The pod is left an orphan: %+v", s.pod().ObjectMeta)
	}
}

func TestAnOwnerThatIsFirstToMakeTheNewSetStillGetsItsPods(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet(), recreating().AllowRestart())
	edited := statefulSet().With(selectingBy("app", "other"))
	s.mustApply(edited)
	thaw := s.enterGap()
	s.mustApply(edited)
	thaw()
	s.awaitEnd()

	if s.adoptPods(s.set()); !metav1.IsControlledBy(s.pod(), s.set()) {
		t.Errorf("The pod is left an orphan: %+v", s.pod().ObjectMeta)
	}
}
