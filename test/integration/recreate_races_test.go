package integration

import (
	"slices"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

// These tests act in the middle of a recreate.

const helmRelease = "meta.helm.sh/release-name"

func service() *corev1.Service {
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: db}, Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
}

func TestUninstallInTheGapIsNotUndone(t *testing.T) {
	t.Parallel()
	t.Run("seen in the Service", func(t *testing.T) {
		s := newScene(t)
		s.create(service())
		s.start(statefulSet(), recreating())
		s.editAndGrow(statefulSet())
		thaw := s.enterGap()
		must.Succeed(s, admin.Delete(s.Context(), get[corev1.Service](s, db)))
		thaw()

		s.awaitStall(v1alpha1.ReasonRecreateFailed, "uninstalled", "Apply its manifest to adopt them, or delete them")
		must.Succeed(s, admin.Delete(s.Context(), s.pod(), client.GracePeriodSeconds(0)))
		s.awaitEnd()
		s.wantNoSet()
	})
	t.Run("seen in the policy of the same release", func(t *testing.T) {
		s := newScene(t)
		set := statefulSet().With(annotate(helmRelease, db))
		s.start(set, recreating().Annotated(helmRelease, db))
		s.editAndGrow(set)
		thaw := s.enterGap()
		must.Succeed(s, admin.Delete(s.Context(), s.policy()))
		thaw()

		s.awaitEvent("StatefulSet", v1alpha1.ReasonRecreateFailed)
		s.wantNoSet()
		reinstalled := s.mustApply(set)
		s.awaitEnd()
		if s.set().ResourceVersion != reinstalled.ResourceVersion {
			t.Error("The manager wrote to the set that was installed afterwards.")
		}
	})
}

func TestSetReturnsAfterWhatIsNoUninstall(t *testing.T) {
	t.Parallel()
	for name, inGap := range map[string]func(scene){
		"policy of another release deleted": func(s scene) { must.Succeed(s, admin.Delete(s.Context(), s.policy())) },
		"policy paused":                     func(s scene) { s.replacePolicy(recreating().Paused()) },
		"policy set to Keep":                func(s scene) { s.replacePolicy(policy()) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.create(service())
			set := statefulSet().With(annotate(helmRelease, db))
			s.start(set, recreating().Annotated(helmRelease, "policies"))
			s.editAndGrow(set)
			thaw := s.enterGap()
			inGap(s)
			thaw()
			s.awaitEnd()
			s.wantNoPendingEdit(s.set(), "2Gi")
		})
	}
}

func TestSetThatItsOwnerMakesInTheGapIsKept(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet(), recreating())
	s.editAndGrow(statefulSet())
	thaw := s.enterGap()
	theirs := s.mustApply(statefulSet().Size("2Gi").With(upgradeImage))
	thaw()
	s.awaitEnd()
	if set := s.set(); set.ResourceVersion != theirs.ResourceVersion {
		t.Errorf("The manager wrote to the owner's set: %+v", set)
	}
}

func TestUsersDeleteIsNotUndone(t *testing.T) {
	t.Parallel()
	for _, how := range []metav1.DeletionPropagation{
		metav1.DeletePropagationBackground, metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan,
	} {
		t.Run(string(how)+" before the manager's", func(t *testing.T) {
			s := newScene(t)
			s.start(statefulSet().DeletesClaims(), recreating())
			s.holdAtMark()
			s.editAndGrow(statefulSet().DeletesClaims())
			set := s.awaitMark()

			// The manager sees only the outcome, which for an orphaning delete looks just like its own.
			thaw := s.freezeManager()
			must.Succeed(s, admin.Delete(s.Context(), set, client.PropagationPolicy(how)))
			switch how {
			case metav1.DeletePropagationOrphan:
				s.orphanPods()
			case metav1.DeletePropagationForeground:
				must.Succeed(s, garbageCollector.Delete(s.Context(), s.pod(), client.GracePeriodSeconds(0)))
				must.Succeed(s, edit(s, garbageCollector, s.set(), func(set *appsv1.StatefulSet) { set.Finalizers = nil }))
			}
			thaw()
			s.awaitEnd()
			s.wantNoSet()
		})
	}
	t.Run("of the new set, while the journal is still there", func(t *testing.T) {
		s := newScene(t)
		s.start(statefulSet(), recreating())
		s.editAndGrow(statefulSet())
		s.awaitDelete()
		thaw := s.freezeManagerAfter(createsSet)
		s.orphanPods()
		must.Await(s, "the new set", func() (bool, any) { return find[appsv1.StatefulSet](s, db) != nil, s.policy().Status })
		s.adoptPods(s.set())
		must.Succeed(s, admin.Delete(s.Context(), s.set()))
		thaw()
		s.awaitEnd()
		s.wantNoSet()
	})
}

func retainClaims(set *appsv1.StatefulSet) { set.Spec.PersistentVolumeClaimRetentionPolicy = nil }

func TestChangeOfMindBeforeTheDeleteRestoresTheSet(t *testing.T) {
	t.Parallel()
	const deletes, retains = appsv1.DeletePersistentVolumeClaimRetentionPolicyType, appsv1.RetainPersistentVolumeClaimRetentionPolicyType
	for name, c := range map[string]struct {
		change    func(scene)
		retention appsv1.PersistentVolumeClaimRetentionPolicyType
	}{
		"policy deleted":         {func(s scene) { must.Succeed(s, admin.Delete(s.Context(), s.policy())) }, deletes},
		"policy paused":          {func(s scene) { s.replacePolicy(recreating().Paused()) }, deletes},
		"policy set to Keep":     {func(s scene) { s.replacePolicy(policy()) }, deletes},
		"size reverted":          {func(s scene) { s.editSet(resize("1Gi")) }, deletes},
		"Retain patched in":      {func(s scene) { s.editSet(retainClaims) }, retains},
		"manifest applied again": {func(s scene) { s.mustApply(statefulSet().DeletesClaims().Size("2Gi").With(upgradeImage)) }, deletes},
		"image edited":           {func(s scene) { s.editSet(upgradeImage) }, deletes},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.start(statefulSet().DeletesClaims(), recreating())
			s.holdAtMark()
			old := s.editAndGrow(statefulSet().DeletesClaims())
			s.awaitMark()

			c.change(s)
			s.awaitEnd()
			set := s.set()
			if _, marked := set.Annotations[v1alpha1.RecreatingAnnotation]; marked || set.UID != old.UID || set.DeletionTimestamp != nil {
				t.Errorf("Want the old set, unmarked. Got %+v", set.ObjectMeta)
			}
			s.wantRetention(set, c.retention)
			if slices.ContainsFunc(set.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == "stowage" }) {
				t.Errorf("Stowage still owns fields: %v", set.ManagedFields)
			}
		})
	}
}

// The guard cannot tell a guarded set from its Scale. With the webhook down, an autoscaler's write goes through and must be
// carried over.
func TestScaleOfTheTerminatingSetIsRefusedOrKept(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet(), recreating())
	s.editAndGrow(statefulSet())
	s.awaitDelete()
	scale := func() error {
		body := &autoscalingv1.Scale{Spec: autoscalingv1.ScaleSpec{Replicas: 3}}
		return admin.SubResource("scale").Update(s.Context(), s.set(), client.WithSubResourceBody(body))
	}

	s.wantForbidden(scale(), "Try again")

	thaw := s.freezeManager()
	must.Succeed(s, scale())
	thaw()
	must.Await(s, "the journal to follow", func() (bool, any) {
		journal := string(s.journals()[0].Data["journal.json"])
		return containsAll(journal, `"replicas":3`), journal
	})
	if replicas := *s.finishRecreate().Spec.Replicas; replicas != 3 {
		t.Errorf("The new set has %d replicas, want 3.", replicas)
	}
}

func TestCreateThatIsRefusedAfterTheRehearsalStallsAndRecovers(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet(), recreating())
	s.editAndGrow(statefulSet())
	s.awaitDelete()
	lift := s.forbid(admissionv1.Create)
	s.orphanPods()
	s.awaitStall(v1alpha1.ReasonRecreateFailed, ruleSays, "Its pods and PVCs are intact", "change the rule")

	lift()
	s.awaitEnd()
	s.wantNoPendingEdit(s.set(), "2Gi")
	s.awaitReady("2Gi")
}
