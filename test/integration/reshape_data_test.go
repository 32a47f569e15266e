package integration

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/template/pending"
	"stowage.dev/stowage/test/must"
)

// These tests make edits after which a pod would not find its data.

// At moves the mount that was added last.
func (b *setBuilder) At(path string) *setBuilder {
	mounts := b.set.Spec.Template.Spec.Containers[0].VolumeMounts
	mounts[len(mounts)-1].MountPath = path
	return b
}

func renamed() *setBuilder { return statefulSet().Without("data").Volume("disk", "1Gi").At("/data") }

// leaveSource makes the claim that a fill of volume data has left behind.
func (s scene) leaveSource(volume string) {
	s.Helper()
	template := claimTemplate(volume, "1Gi")
	metav1.SetMetaDataAnnotation(&template.ObjectMeta, v1alpha1.FilledAnnotation, "data")
	s.bind(s.makeClaim(admin, s.set(), template, 0))
}

func TestAnEditThatLeavesDataBehindIsRefused(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		to   *setBuilder
		says []string
	}{
		"a rename":               {renamed(), []string{"/data", "data-db-0", "volume disk", "from", "Empty"}},
		"an emptyDir takes over": {ephemeral(), []string{"/data", "Empty"}},
		"the mount goes too":     {statefulSet().Without("data"), []string{"data-db-0", "volume data mayStart: [Empty]"}},
		"a directory is covered": {statefulSet().Volume("wal", "1Gi").At("/data/wal"), []string{"/data/wal", "subPath: wal"}},
		"back to a source":       {statefulSet().Without("data").Volume("old", "1Gi").At("/data"), []string{"old-db-0", "Stale"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.run(statefulSet())
			s.leaveSource("old")
			s.addPolicy(reshaping())
			s.awaitReady("1Gi")

			_, _, err := s.apply(c.to)

			s.wantForbidden(err, c.says...)
			s.wantReshapePending(s.set(), false)
		})
	}
}

func TestARenameThatTheWebhookDidNotJudgeIsHeld(t *testing.T) {
	s := newScene(t)
	s.run(statefulSet())
	recorded := s.set()
	recorded.Spec = renamed().Build().Spec
	_, err := pending.Record(s.set(), recorded)
	must.Succeed(s, err)
	s.acknowledge(s.editSet(func(set *appsv1.StatefulSet) {
		set.Annotations, data(set).Spec.Resources = recorded.Annotations, data(recorded).Spec.Resources
	}))
	s.wantReshapePending(s.set(), true)

	s.addPolicy(reshaping())

	s.awaitStall(v1alpha1.ReasonDataLeftBehind, "data-db-0", "volume disk")
	s.wantWorkloadUntouched()
}

func TestARenameIsHeldOnceItsPolicyNoLongerVouchesForIt(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet(), startingEmpty().Paused())
	s.mustApply(renamed())

	s.replacePolicy(reshaping())

	s.awaitStall(v1alpha1.ReasonDataLeftBehind, "from: [{volume: data}]", "mayStart: [Empty]")
	s.wantWorkloadUntouched()
	s.replacePolicy(startingEmpty())
	s.wantSpecOf(renamed(), s.finishRecreate())
}

func TestASetReturnsAsItWasIfItsRenameLosesThatInTheGap(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet(), startingEmpty())
	s.mustApply(renamed())
	thaw := s.enterGap()

	s.replacePolicy(reshaping())
	thaw()

	s.awaitEnd()
	s.wantSpecOf(statefulSet(), s.set())
	s.wantReshapePending(s.set(), true)
}

func TestMayStartIsNotForAClaimSelector(t *testing.T) {
	s := newScene(t)
	selecting := policy().Volume("data").MayStart(v1alpha1.VolumeEmpty).Build()
	selecting.Spec.Target = v1alpha1.Target{ClaimSelector: statefulSet().Build().Spec.Selector}
	s.create(selecting)
	s.awaitStall(v1alpha1.ReasonInvalidSpec, "mayStart")
}

func TestASetIsNotMadeAgainOnSourcesThatHaveGoneStale(t *testing.T) {
	s := newScene(t)
	s.run(statefulSet())
	s.leaveSource("old")
	s.addPolicy(reshaping())
	must.Succeed(s, admin.Delete(s.Context(), s.set()))
	must.Succeed(s, admin.Delete(s.Context(), s.pod(), client.GracePeriodSeconds(0)))
	must.Await(s, "the manager to see the claim", func() (bool, any) {
		_, _, err := s.apply(statefulSet().Without("data").Volume("old", "1Gi"), client.DryRunAll)
		return err != nil, find[corev1.PersistentVolumeClaim](s, "old-db-0")
	})

	_, _, err := s.apply(statefulSet().Without("data").Volume("old", "1Gi"))

	s.wantForbidden(err, "old-db-0", "Stale")
	s.mustApply(statefulSet())
}

func TestGoingBackMarksAClaimThatThePolicyNoLongerNames(t *testing.T) {
	s := newScene(t)
	s.run(statefulSet())
	s.bind(s.makeClaim(admin, s.set(), claimTemplate("all", "1Gi"), 0))
	source := find[corev1.PersistentVolumeClaim](s, "data-db-0")
	unmarked := client.MergeFrom(source.DeepCopy())
	metav1.SetMetaDataAnnotation(&source.ObjectMeta, v1alpha1.FilledAnnotation, "all")
	must.Succeed(s, admin.Patch(s.Context(), source, unmarked))
	mark := func(claim string) string {
		return find[corev1.PersistentVolumeClaim](s, claim).Annotations[v1alpha1.FilledAnnotation]
	}

	s.addPolicy(reshaping().Volume("data").MayStart(v1alpha1.VolumeStale))

	must.Await(s, "the source to lose its mark", func() (bool, any) { return mark("data-db-0") == "", mark("all-db-0") })
	must.Succeed(s, admin.Delete(s.Context(), s.set()))
	must.Succeed(s, admin.Delete(s.Context(), s.pod(), client.GracePeriodSeconds(0)))
	_, _, err := s.apply(statefulSet().Without("data").Volume("all", "1Gi"))
	s.wantForbidden(err, "old data of PVC all-db-0")
}
