package integration

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/diff"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/template/pending"
	"stowage.dev/stowage/test/must"
)

// Without takes a template away, with its mount.
func (b *setBuilder) Without(name string) *setBuilder {
	spec, server := &b.set.Spec, &b.set.Spec.Template.Spec.Containers[0]
	spec.VolumeClaimTemplates = slices.DeleteFunc(spec.VolumeClaimTemplates, func(t corev1.PersistentVolumeClaim) bool { return t.Name == name })
	server.VolumeMounts = slices.DeleteFunc(server.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == name })
	return b
}

// ephemeral has an emptyDir in place of the template data.
func ephemeral() *setBuilder {
	return statefulSet().With(func(set *appsv1.StatefulSet) {
		set.Spec.VolumeClaimTemplates = nil
		set.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	})
}

func withLogs() *setBuilder { return statefulSet().Volume("logs", "1Gi") }

func reshaping() *policyBuilder { return recreating().AllowRestart() }

// MayStart completes the last override.
func (b *policyBuilder) MayStart(states ...v1alpha1.VolumeState) *policyBuilder {
	b.volume().MayStart = states
	return b
}

// startingEmpty lets any of reshapes through.
func startingEmpty() *policyBuilder {
	return reshaping().Volume("data").MayStart(v1alpha1.VolumeEmpty).Volume("disk").MayStart(v1alpha1.VolumeEmpty).
		Volume("logs").MayStart(v1alpha1.VolumeEmpty)
}

type reshapeCase struct{ from, to *setBuilder }

func reshapes() map[string]reshapeCase {
	return map[string]reshapeCase{
		"a second template":      {statefulSet(), withLogs().With(upgradeImage)},
		"the first template":     {ephemeral(), statefulSet()},
		"one of two goes":        {withLogs(), statefulSet()},
		"an emptyDir takes over": {statefulSet(), ephemeral()},
		"a rename":               {statefulSet(), statefulSet().Without("data").Volume("disk", "1Gi")},
	}
}

// wantSpecOf requires the spec that the API server would give a new set made from a manifest.
func (s scene) wantSpecOf(b *setBuilder, set *appsv1.StatefulSet) {
	s.Helper()
	want := b.Build()
	want.Namespace, want.Name = s.namespace, "as-declared"
	must.Succeed(s, admin.Create(s.Context(), want, client.DryRunAll))
	if !equality.Semantic.DeepEqual(set.Spec, want.Spec) {
		s.Errorf("The spec is not the manifest's:\n%s", diff.Diff(want.Spec, set.Spec))
	}
}

func (s scene) wantReshapePending(set *appsv1.StatefulSet, want bool) {
	s.Helper()
	if added, removed := pending.Reshape(set); (len(added)+len(removed) > 0) != want {
		s.Errorf("Want a pending reshape: %t. The annotations are %v.", want, set.Annotations)
	}
}

func TestReshapeIsHeldBackRepeatedAndReverted(t *testing.T) {
	t.Parallel()
	for name, c := range reshapes() {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.mustApply(c.from)
			s.create(startingEmpty().Paused().Build())

			dry, stored := s.mustApply(c.to, client.DryRunAll), s.mustApply(c.to)
			s.wantReshapePending(stored, true)
			s.wantSpecOf(c.from, stored)
			for _, other := range []*appsv1.StatefulSet{dry, s.mustApply(c.to)} {
				s.wantSpecOf(c.from, other)
				if !equality.Semantic.DeepEqual(other.Annotations, stored.Annotations) {
					t.Errorf("One manifest gave the pending edits\n%v\n%v", stored.Annotations, other.Annotations)
				}
			}

			reverted, warnings, err := s.apply(c.from)
			must.Succeed(s, err)
			s.wantSpecOf(c.from, reverted)
			if len(reverted.Annotations) > 0 || !slices.EqualFunc(warnings, []string{"withdraws"}, strings.Contains) {
				t.Errorf("The revert left %v, and warned %q.", reverted.Annotations, warnings)
			}
		})
	}
}

func TestReshapeIsStoredByARecreate(t *testing.T) {
	t.Parallel()
	for name, c := range reshapes() {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.start(c.from.DeletesClaims(), startingEmpty())
			s.mustApply(c.to.DeletesClaims())

			// On its way, this checks that no claim is left to the garbage collector.
			set := s.finishRecreate()

			s.wantSpecOf(c.to, set)
			if len(set.Annotations) > 0 {
				t.Errorf("The new set has the annotations %v.", set.Annotations)
			}
			if again := s.mustApply(c.to); again.Generation != set.Generation {
				t.Errorf("The manifest changes the new set:\n%s", diff.Diff(set.Spec, again.Spec))
			}
		})
	}
}

func TestReshapeKeepsALaterEditOfThePodTemplate(t *testing.T) {
	s := newScene(t)
	later := func(set *appsv1.StatefulSet) {
		server := &set.Spec.Template.Spec.Containers[0]
		server.Image, server.Env = "server:3", []corev1.EnvVar{{Name: "DEBUG"}}
	}
	s.start(ephemeral(), reshaping().Paused())
	s.mustApply(statefulSet().With(upgradeImage))

	s.acknowledge(s.editSet(later))
	s.replacePolicy(reshaping())

	s.wantSpecOf(statefulSet().With(later), s.finishRecreate())
}

func TestReshapeOfAnOwnedSetLeavesWhatItsOwnerMakesInTheGap(t *testing.T) {
	s := newScene(t)
	s.start(withLogs().Owned().DeletesClaims(), startingEmpty())
	wanted := statefulSet().Owned().DeletesClaims()
	s.mustApply(wanted)
	thaw := s.enterGap()
	theirs := s.mustApply(wanted)
	thaw()

	s.awaitEnd()
	if set := s.set(); set.UID != theirs.UID || set.Generation != theirs.Generation {
		t.Errorf("The manager wrote to the owner's set: %+v", set)
	}
	if claim := s.claim("logs-db-0"); len(claim.OwnerReferences) > 0 || claim.DeletionTimestamp != nil {
		t.Errorf("The removed template's claim is not safe: %+v", claim.ObjectMeta)
	}
}

func TestRevertOfAReshapeCallsItsRecreateOff(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet().DeletesClaims(), reshaping())
	s.holdAtMark()
	old := s.mustApply(withLogs().DeletesClaims())
	s.awaitMark()

	s.mustApply(statefulSet().DeletesClaims())

	s.awaitEnd()
	set := s.set()
	s.wantSpecOf(statefulSet().DeletesClaims(), set)
	if set.UID != old.UID || set.DeletionTimestamp != nil || len(set.Annotations) > 0 {
		t.Errorf("Want the old set, with no trace. Got %+v", set.ObjectMeta)
	}
}

func TestPendingReshapeAfterItsPolicyChanges(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(scene){
		"to Online and Keep": func(s scene) { s.replacePolicy(policy()) },
		"by going away":      func(s scene) { must.Succeed(s, admin.Delete(s.Context(), s.policy())) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.mustApply(ephemeral())
			s.create(reshaping().Paused().Build())
			s.mustApply(statefulSet())
			change(s)

			s.wantReshapePending(s.editSet(annotate("team", "a")), true)
			s.wantReshapePending(s.mustApply(ephemeral()), false)
		})
	}
}

func TestReshapeThatWouldLeaveNoWorkingPodIsNotBegun(t *testing.T) {
	t.Parallel()
	for says, flaw := range map[string]func(*appsv1.StatefulSet){
		"selector": func(set *appsv1.StatefulSet) { set.Spec.Template.Labels = map[string]string{"app": "other"} },
		"fsat":     func(set *appsv1.StatefulSet) { set.Spec.VolumeClaimTemplates[1].Spec.StorageClassName = new("fsat") },
	} {
		t.Run(says, func(t *testing.T) {
			s := newScene(t)
			s.start(statefulSet(), reshaping())
			s.mustApply(withLogs().With(flaw))

			s.awaitCondition(v1alpha1.ConditionTemplatesSynced, v1alpha1.ReasonRecreateRefused, says, "revert the edit")
			s.awaitStall(v1alpha1.ReasonRecreateFailed, says)
			s.wantWorkloadUntouched()

			s.mustApply(withLogs())
			s.wantSpecOf(withLogs(), s.finishRecreate())
		})
	}
}
