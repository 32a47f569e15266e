package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template/recreate"
	"stowage.dev/stowage/test/must"
)

func TestTemplateSyncReplacesTheSet(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		sync v1alpha1.TemplateSync
		set  *setBuilder
	}{
		"Auto without an owner":     {v1alpha1.TemplateSyncAuto, statefulSet()},
		"Recreate without an owner": {v1alpha1.TemplateSyncRecreate, statefulSet()},
		"Recreate with an owner":    {v1alpha1.TemplateSyncRecreate, statefulSet().Owned()},
		"with several pods":         {v1alpha1.TemplateSyncAuto, statefulSet().Replicas(3).Volume("logs", "1Gi").DeletesClaims()},
		"with no pods":              {v1alpha1.TemplateSyncAuto, statefulSet().Replicas(0)},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.start(c.set.With(annotate("team", "a")), policy().Sync(c.sync))
			old := s.editAndGrow(c.set)

			set := s.finishRecreate()
			s.wantNoPendingEdit(set, "2Gi")
			resize("2Gi")(old)
			if set.UID == old.UID || !equality.Semantic.DeepEqual(set.Spec, old.Spec) {
				t.Errorf("Want a new set with the spec\n%+v\nand got UID %s after %s, with\n%+v", old.Spec, set.UID, old.UID, set.Spec)
			}
			if !maps.Equal(set.Labels, old.Labels) || !maps.Equal(set.Annotations, map[string]string{"team": "a"}) {
				t.Errorf("The new set has the labels %v and the annotations %v.", set.Labels, set.Annotations)
			}
			sameOwner := func(a, b metav1.OwnerReference) bool { return a.UID == b.UID && *a.Controller == *b.Controller }
			if !slices.EqualFunc(set.OwnerReferences, old.OwnerReferences, sameOwner) {
				t.Errorf("The new set has the owners %v, want %v.", set.OwnerReferences, old.OwnerReferences)
			}
			s.adoptPods(set)
			s.awaitCondition(v1alpha1.ConditionTemplatesSynced, v1alpha1.ReasonSynced)
			s.awaitReady("2Gi")
			s.awaitEvent("StatefulSet", "Recreated")
			s.wantNoWritesTo("pods")
		})
	}
}

func TestTemplateSyncKeepsTheSet(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		sync v1alpha1.TemplateSync
		set  *setBuilder
	}{
		"Auto with an owner":    {v1alpha1.TemplateSyncAuto, statefulSet().Owned()},
		"Keep with an owner":    {v1alpha1.TemplateSyncKeep, statefulSet().Owned()},
		"Keep without an owner": {v1alpha1.TemplateSyncKeep, statefulSet()},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.start(c.set, policy().Sync(c.sync))
			old := s.editAndGrow(c.set)

			// Before the quiet period ends, even a policy that does recreate would have done nothing.
			time.Sleep(quietPeriod)
			s.stir(s.policy())
			s.awaitCondition(v1alpha1.ConditionTemplatesSynced, v1alpha1.ReasonTemplateKept)
			s.wantNoWritesTo("statefulsets")
			if set := s.set(); set.ResourceVersion != old.ResourceVersion || len(s.journals()) > 0 {
				t.Errorf("A recreate has begun: %+v", set.ObjectMeta)
			}
		})
	}
}

func TestRecreateWaitsUntilItIsSafe(t *testing.T) {
	t.Parallel()
	readiness := func(ready corev1.ConditionStatus, fromNow time.Duration) func(scene) {
		return func(s scene) { s.reportReadiness(s.pod(), ready, time.Now().Add(fromNow)) }
	}
	currentRevision := func(name string) func(scene) {
		return func(s scene) {
			editStatus(s, s.set(), func(set *appsv1.StatefulSet) { set.Status.CurrentRevision = name })
		}
	}
	finalizers := func(names ...string) func(scene) {
		return func(s scene) { s.editSet(func(set *appsv1.StatefulSet) { set.Finalizers = names }) }
	}
	for name, c := range map[string]struct {
		unsettle, settle func(scene)
		until            string
	}{
		// A change that lies ahead keeps the quiet period from ending, however slowly the test runs.
		"quiet period":  {readiness(corev1.ConditionTrue, time.Hour), readiness(corev1.ConditionTrue, 0), "unchanged for " + quietPeriod.String()},
		"unready pod":   {readiness(corev1.ConditionFalse, 0), readiness(corev1.ConditionTrue, 0), "pod db-0 is Ready"},
		"two revisions": {currentRevision("earlier"), currentRevision(revision), "at one revision"},
		"finalizer":     {finalizers("example.com/backup"), finalizers(), "example.com/backup"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.start(statefulSet(), recreating())
			c.unsettle(s)
			s.editAndGrow(statefulSet())
			s.awaitCondition(v1alpha1.ConditionTemplatesSynced, v1alpha1.ReasonRecreatePending, c.until)
			s.wantNoWritesTo("statefulsets")

			c.settle(s)
			s.wantNoPendingEdit(s.finishRecreate(), "2Gi")
		})
	}
}

func TestQuietPeriodCountsFromTheLastEdit(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet(), recreating())
	// The set and its pod have been quiet for long enough, so only the edit can hold the recreate back.
	time.Sleep(quietPeriod)
	edited := time.Now().Truncate(time.Second) // as the API server's timestamps are
	s.editAndGrow(statefulSet())
	s.awaitMark()
	if began := s.journals()[0].CreationTimestamp; began.Sub(edited) < quietPeriod {
		t.Errorf("The set was edited at %s, and its recreate began at %s.", edited, began)
	}
}

func TestRecreateKeepsClaimsAndTheirRetention(t *testing.T) {
	const deletes = appsv1.DeletePersistentVolumeClaimRetentionPolicyType
	s := newScene(t)
	s.start(statefulSet().DeletesClaims(), recreating())
	s.bind(s.makeClaim(statefulSetController, s.set(), claimTemplate("data", "2Gi"), 1)) // A scale-down has left it.
	s.editAndGrow(statefulSet().DeletesClaims())

	s.awaitDelete()
	s.wantRetention(s.set(), deletes)
	s.awaitCondition(v1alpha1.ConditionTemplatesSynced, v1alpha1.ReasonRecreating)
	_, _, err := s.apply(statefulSet().Size("2Gi").With(upgradeImage))
	s.wantForbidden(err, guardSays)

	set := s.finishRecreate()
	s.wantRetention(set, deletes)
	for _, claim := range s.claims() {
		if !metav1.IsControlledBy(&claim, set) || isPinned(claim) {
			t.Errorf("Claim %s is not the new set's alone: %+v", claim.Name, claim.ObjectMeta)
		}
	}
}

// The last release set the retention to Retain as it marked the set.
func TestRecreateOfTheLastReleaseGetsItsRetentionBack(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet().DeletesClaims(), recreating().Paused())
	old := s.mustApply(statefulSet().DeletesClaims().Size("2Gi"))
	must.Succeed(s, edit(s, admin, s.set(), func(set *appsv1.StatefulSet) {
		retainClaims(set)
		annotate(v1alpha1.RecreatingAnnotation, string(old.UID))(set)
	}, client.FieldOwner(model.FieldManager)))
	journal, err := json.Marshal(recreate.Journal{Version: 1, Step: "Preparing", Set: old})
	must.Succeed(s, err)

	must.Succeed(s, admin.Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: operatorNamespace, Name: "recreate-" + string(old.UID),
			Labels: map[string]string{v1alpha1.RoleLabel: "recreate-journal", "stowage.dev/namespace": s.namespace},
		},
		Data: map[string][]byte{"journal.json": journal},
	}))

	s.awaitEnd()
	s.wantRetention(s.set(), appsv1.DeletePersistentVolumeClaimRetentionPolicyType)
}

func TestLiveClaimsAreFoundPastThePagesOfOthers(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet(), policy())
	for i := range 101 {
		s.create(new(claimTemplate(fmt.Sprint("another-", i), "1Gi")))
	}
	set := statefulset.Set{StatefulSet: s.set(), Claims: map[string]*corev1.PersistentVolumeClaim{}}
	must.Succeed(s, observe.Cluster{Live: admin}.AddLiveClaims(t.Context(), &set, []string{"data"}))
	if len(set.Claims) != 1 || set.Claims["data-db-0"] == nil {
		t.Errorf("Got claims %v, want data-db-0.", slices.Collect(maps.Keys(set.Claims)))
	}
}

func TestRecreateRestoresFieldOwners(t *testing.T) {
	t.Parallel()
	fieldsOf := func(set *appsv1.StatefulSet) map[string]string {
		fields := map[string]string{}
		for _, entry := range set.ManagedFields {
			if entry.Subresource == "" {
				fields[entry.Manager+" "+string(entry.Operation)] = entry.FieldsV1.String()
			}
		}
		return fields
	}
	for name, set := range map[string]*setBuilder{"retaining claims": statefulSet(), "deleting claims": statefulSet().DeletesClaims()} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.start(set, recreating())
			s.editSet(annotate("written-by", "another manager"))
			old := s.editAndGrow(set)

			if got, want := fieldsOf(s.finishRecreate()), fieldsOf(old); !maps.Equal(got, want) {
				t.Errorf("The new set's fields belong to\n%v\nwant\n%v", got, want)
			}
			// Each of these would conflict with a field that Stowage still owned.
			upgraded := s.mustApply(set.Size("3Gi").Replicas(2).With(upgradeImage, func(set *appsv1.StatefulSet) {
				set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
					WhenDeleted: appsv1.RetainPersistentVolumeClaimRetentionPolicyType, WhenScaled: appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
				}
			}))
			s.wantPendingEdit(upgraded, "3Gi")
		})
	}
}

func TestRehearsalFindsARefusalBeforeAnythingIsDone(t *testing.T) {
	t.Parallel()
	for _, operation := range []admissionv1.OperationType{admissionv1.Create, admissionv1.Delete} {
		t.Run(string(operation), func(t *testing.T) {
			s := newScene(t)
			s.start(statefulSet().DeletesClaims(), recreating())
			lift := s.forbid(operation)
			old := s.editAndGrow(statefulSet().DeletesClaims())

			refused := s.awaitCondition(v1alpha1.ConditionTemplatesSynced, v1alpha1.ReasonRecreateRefused, ruleSays, "set spec.templateSync to Keep")
			// A message that differed each time would be a write loop, as each status brings on the next rehearsal.
			s.stirUntilRehearsed()
			s.stirUntilRehearsed()
			if again := s.policy().Status; !equality.Semantic.DeepEqual(again, refused.Status) {
				t.Errorf("The same refusal changed the status from\n%+v\nto\n%+v", refused.Status, again)
			}
			s.awaitReady("2Gi")
			s.wantNoWritesTo("statefulsets")
			if set := s.set(); set.ResourceVersion != old.ResourceVersion || len(s.journals()) > 0 {
				t.Errorf("A recreate has begun: %+v", set.ObjectMeta)
			}

			lift()
			s.wantNoPendingEdit(s.finishRecreate(), "2Gi")
		})
	}
}
