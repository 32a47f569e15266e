package integration

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

// No set here has a policy or a journal: the guard must hold with no help from the manager.

const guardSays = "Stowage is recreating this StatefulSet"

func markAsReplaced(set *appsv1.StatefulSet) {
	annotate(v1alpha1.RecreatingAnnotation, string(set.UID))(set)
}

func removeMark(set *appsv1.StatefulSet) { delete(set.Annotations, v1alpha1.RecreatingAnnotation) }

// guardedSet leaves a set as a recreate does between its delete and the garbage collector's answer.
func (s scene) guardedSet(b *setBuilder) {
	s.Helper()
	s.mustApply(b)
	must.Succeed(s, admin.Delete(s.Context(), s.editSet(markAsReplaced), orphaning))
}

func TestGuardRefusesWritesThatWouldBeLostOrLosePods(t *testing.T) {
	t.Parallel()
	editing := func(changes ...func(*appsv1.StatefulSet)) func(scene) error {
		return func(s scene) error {
			return edit(s, admin, s.set(), func(set *appsv1.StatefulSet) {
				for _, change := range changes {
					change(set)
				}
			})
		}
	}
	deleting := func(how metav1.DeletionPropagation) func(scene) error {
		return func(s scene) error { return admin.Delete(s.Context(), s.set(), client.PropagationPolicy(how)) }
	}
	for name, write := range map[string]func(scene) error{
		"image":              editing(upgradeImage),
		"replicas":           editing(func(set *appsv1.StatefulSet) { set.Spec.Replicas = new(int32(3)) }),
		"label":              editing(func(set *appsv1.StatefulSet) { set.Labels["team"] = "a" }),
		"labels removed":     editing(func(set *appsv1.StatefulSet) { set.Labels = nil }),
		"annotation added":   editing(annotate("team", "a")),
		"annotation changed": editing(annotate("hash", "2")),
		"annotations gone":   editing(func(set *appsv1.StatefulSet) { set.Annotations = nil }),
		"owner added":        editing(func(set *appsv1.StatefulSet) { set.OwnerReferences = statefulSet().Owned().Build().OwnerReferences }),
		"mark changed":       editing(annotate(v1alpha1.RecreatingAnnotation, "other")),
		// The StarRocks operator does this to any set that is terminating.
		"finalizers stripped":         editing(func(set *appsv1.StatefulSet) { set.Finalizers = nil }),
		"mark and finalizer together": editing(removeMark, dropOrphanFinalizer),
		"mark and image together":     editing(removeMark, upgradeImage),
		// A second delete swaps the orphan finalizer for what its own policy takes.
		"background delete": deleting(metav1.DeletePropagationBackground),
		"foreground delete": deleting(metav1.DeletePropagationForeground),
		"server-side apply": func(s scene) error {
			_, _, err := s.apply(statefulSet().With(annotate("hash", "1"), upgradeImage))
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.guardedSet(statefulSet().With(annotate("hash", "1")))
			s.wantForbidden(write(s), guardSays, "Try again")
		})
	}
}

func TestGuardLetsTheControllersFinish(t *testing.T) {
	s := newScene(t)
	s.guardedSet(statefulSet().With(func(set *appsv1.StatefulSet) { set.Finalizers = []string{"example.com/other"} }))
	s.acknowledge(s.set())
	s.editSet(func(set *appsv1.StatefulSet) { set.Finalizers = []string{metav1.FinalizerOrphanDependents} })

	s.wantForbidden(edit(s, admin, s.set(), dropOrphanFinalizer), guardSays)
	must.Succeed(s, edit(s, garbageCollector, s.set(), dropOrphanFinalizer))
	if set := find[appsv1.StatefulSet](s, db); set != nil {
		t.Errorf("The set is still there, with the finalizers %v.", set.Finalizers)
	}
}

func TestAdministratorLiftsTheGuardByRemovingTheMark(t *testing.T) {
	t.Parallel()
	for name, set := range map[string]*setBuilder{
		"as the only annotation": statefulSet(),
		"among others":           statefulSet().With(annotate("hash", "1")),
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.guardedSet(set)
			s.wantForbidden(edit(s, admin, s.set(), dropOrphanFinalizer), guardSays)
			s.editSet(removeMark)
			s.editSet(dropOrphanFinalizer)
			if set := find[appsv1.StatefulSet](s, db); set != nil {
				t.Errorf("The set is still there, with the finalizers %v.", set.Finalizers)
			}
		})
	}
}

func TestGuardLeavesOtherSetsAlone(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		mark   func(*appsv1.StatefulSet)
		delete metav1.DeletionPropagation
	}{
		"marked and not yet deleted":       {mark: markAsReplaced},
		"marked and deleted by a user":     {mark: markAsReplaced, delete: metav1.DeletePropagationForeground},
		"orphaned by a user":               {mark: removeMark, delete: metav1.DeletePropagationOrphan},
		"with the mark of its predecessor": {mark: annotate(v1alpha1.RecreatingAnnotation, "other"), delete: metav1.DeletePropagationOrphan},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.mustApply(statefulSet())
			set := s.editSet(c.mark)
			if c.delete != "" {
				must.Succeed(s, admin.Delete(s.Context(), set, client.PropagationPolicy(c.delete)))
			}
			if err := edit(s, admin, s.set(), upgradeImage); err != nil {
				t.Errorf("An edit was refused: %v", err)
			}
			if err := admin.Delete(s.Context(), set, client.PropagationPolicy(metav1.DeletePropagationBackground)); err != nil {
				t.Errorf("A delete was refused: %v", err)
			}
		})
	}
}
