package integration

import (
	"maps"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/template/pending"
	"stowage.dev/stowage/test/kube"
	"stowage.dev/stowage/test/must"
)

// wantPendingEdit checks the size that the set's owner is on record as asking for.
func (s scene) wantPendingEdit(set *appsv1.StatefulSet, size string) {
	s.Helper()
	templates, isPending, err := pending.Templates(set)
	must.Succeed(s, err)
	if !isPending || !asksFor(&templates[0], size) {
		s.Errorf("Want a pending edit for %s. The set stores %s and has the annotations %v.", size, kube.Request(data(set)), set.Annotations)
	}
}

func (s scene) wantNoPendingEdit(set *appsv1.StatefulSet, stored string) {
	s.Helper()
	if text, ok := set.Annotations[v1alpha1.PendingEditAnnotation]; ok || kube.Request(data(set)).String() != stored {
		s.Errorf("Want %s and no pending edit. The set stores %s and has the pending edit %q.", stored, kube.Request(data(set)), text)
	}
}

func TestEditOfASizeIsRecordedAsPending(t *testing.T) {
	t.Parallel()
	// Each of these needs another kind of second spelling.
	for _, size := range []string{"1Gi", "1G", "1.5Gi", "1073741824", "1e9"} {
		t.Run("from "+size, func(t *testing.T) {
			s := newScene(t)
			before := s.mustApply(statefulSet().Size(size))
			// No wait: a policy may come in the same file as the edit.
			s.create(policy().Build())

			s.mustApply(statefulSet().Size("2Gi").With(upgradeImage))
			after := s.set()
			s.wantPendingEdit(after, "2Gi")
			if stored := kube.Request(data(after)); !asksFor(data(after), size) || stored.String() == kube.Request(data(before)).String() {
				t.Errorf("The set stores %s, want %s in another spelling.", stored, size)
			}
			if image := after.Spec.Template.Spec.Containers[0].Image; image != "server:2" {
				t.Errorf("The rest of the update was lost: the image is %s.", image)
			}

			s.wantNoPendingEdit(s.mustApply(statefulSet().Size(size)), kube.Request(data(before)).String())
		})
	}
}

// Flux applies only when a dry run differs from what is stored, and for as long as it does.
func TestDryRunShowsWhatWouldBeStored(t *testing.T) {
	s := newScene(t)
	s.mustApply(statefulSet())
	s.addPolicy(policy())
	edited := statefulSet().Size("2Gi")

	before := s.mustApply(edited, client.DryRunAll)
	s.wantPendingEdit(before, "2Gi")
	s.wantNoPendingEdit(s.set(), "1Gi")
	stored := s.mustApply(edited)
	after := s.mustApply(edited, client.DryRunAll)
	for _, dry := range []*appsv1.StatefulSet{before, after} {
		if !equality.Semantic.DeepEqual(dry.Annotations, stored.Annotations) || kube.Request(data(dry)).String() != kube.Request(data(stored)).String() {
			t.Errorf("A dry run gives %s with %v, and the apply %s with %v.",
				kube.Request(data(dry)), dry.Annotations, kube.Request(data(stored)), stored.Annotations)
		}
	}
}

func TestPendingEditAfterALaterWrite(t *testing.T) {
	t.Parallel()
	applying := func(b *setBuilder) func(scene) { return func(s scene) { s.mustApply(b) } }
	editing := func(change func(*appsv1.StatefulSet)) func(scene) { return func(s scene) { s.editSet(change) } }
	for name, c := range map[string]struct {
		write func(scene)
		// pendingEdit is empty if it is cancelled.
		pendingEdit string
	}{
		"the same manifest keeps it":        {applying(statefulSet().Size("2Gi")), "2Gi"},
		"another size replaces it":          {applying(statefulSet().Size("3Gi")), "3Gi"},
		"the first manifest cancels it":     {applying(statefulSet()), ""},
		"a patch to the old size cancels":   {editing(resize("1Gi")), ""},
		"a patch of the image keeps it":     {editing(upgradeImage), "2Gi"},
		"writing back what was read keeps":  {func(s scene) { must.Succeed(s, admin.Update(s.Context(), s.set())) }, "2Gi"},
		"a patch of the class keeps a size": {editing(reclass(onlineClass)), "2Gi"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.mustApply(statefulSet())
			s.create(policy().Build())
			s.wantPendingEdit(s.mustApply(statefulSet().Size("2Gi")), "2Gi")

			c.write(s)
			if c.pendingEdit == "" {
				s.wantNoPendingEdit(s.set(), "1Gi")
			} else {
				s.wantPendingEdit(s.set(), c.pendingEdit)
			}
		})
	}
}

func TestPendingEditThatWasCancelledWhileStowageWasDownIsRemoved(t *testing.T) {
	t.Parallel()
	for name, text := range map[string]string{
		"an edit":   `{"version":1,"templates":[{"spelling":"1073741824","metadata":{"name":"data"},"spec":{"resources":{"requests":{"storage":"2Gi"}}}}]}`,
		"a removal": `{"version":2,"reshape":{"spellings":{"data":"1073741824"}}}`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			// The cache leaves this one out.
			others := map[string]string{corev1.LastAppliedConfigAnnotation: "{}"}
			s.start(statefulSet().With(annotate(corev1.LastAppliedConfigAnnotation, "{}")).With(annotate(v1alpha1.PendingEditAnnotation, text)), policy())

			must.Await(s, "only the pending edit to go", func() (bool, any) {
				annotations := s.set().Annotations
				return maps.Equal(annotations, others), annotations
			})
			s.awaitReady("1Gi")
			if set := s.set(); set.Generation != 1 {
				t.Errorf("The spec has changed to %+v.", set.Spec)
			}
		})
	}
}

func TestRevertedSizeNeverReachesAClaim(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet().Class(unlistedClass), policy())
	s.mustApply(statefulSet().Class(unlistedClass).Size("100Gi"))
	s.awaitStall(v1alpha1.ReasonRestartNotAllowed, "data-db-0")

	s.mustApply(statefulSet().Class(unlistedClass))
	s.awaitReady("1Gi")
	s.awaitCondition(v1alpha1.ConditionTemplatesSynced, v1alpha1.ReasonSynced)
	s.wantWorkloadUntouched()
}

func TestWarnings(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		policy *policyBuilder
		edited *setBuilder
		// warnings has a part of each, in order.
		warnings []string
	}{
		"a larger size outlasts --wait":  {policy(), statefulSet().Size("2Gi"), []string{"get volumepolicy db --watch"}},
		"a lower size shrinks nothing":   {policy(), statefulSet().Size("512Mi"), []string{"larger than 512Mi keep their size"}},
		"an override hides the template": {growing(), statefulSet().Size("3Gi"), []string{"follow the size in VolumePolicy db"}},
		"a class is for new claims":      {policy(), statefulSet().Class(onlineClass), []string{`new PVCs of "data" get StorageClass`}},
		"size and class":                 {policy(), statefulSet().Size("2Gi").Class(onlineClass), []string{"grow to 2Gi", "get StorageClass"}},
		"an equal size says nothing":     {policy(), statefulSet().Size("1073741824"), nil},
		"another field says nothing":     {policy(), statefulSet().With(upgradeImage), nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.mustApply(statefulSet())
			s.create(c.policy.Build())
			_, warnings, err := s.apply(c.edited)
			must.Succeed(s, err)
			if !slices.EqualFunc(warnings, c.warnings, strings.Contains) {
				t.Errorf("Got the warnings %q, want %q.", warnings, c.warnings)
			}
		})
	}
}

func TestImpossibleEditIsForbiddenWithARemedy(t *testing.T) {
	t.Parallel()
	const permit, giveSize, putBack = "set spec.allow to Restart and spec.templateSync to Auto", "Give one from 1Mi to 1Ei", "Put the old value back"
	inData := func(change func(*corev1.PersistentVolumeClaim)) *setBuilder {
		return statefulSet().With(func(set *appsv1.StatefulSet) { change(data(set)) })
	}
	for name, c := range map[string]struct {
		edited        *setBuilder
		cause, remedy string
	}{
		"template added":   {statefulSet().Volume("logs", "1Gi"), "adds claim template logs", permit},
		"template removed": {statefulSet().Without("data"), "removes claim template data", permit},
		"template renamed": {statefulSet().Without("data").Volume("disk", "1Gi"), "disk and removes claim template data", permit},
		"negative size":    {statefulSet().Size("-1Gi"), "-1Gi", giveSize},
		"zero size":        {statefulSet().Size("0"), "size 0", giveSize},
		"millibytes":       {statefulSet().Size("500m"), "500m", giveSize},
		"huge size":        {statefulSet().Size("2Ei"), "2Ei", giveSize},
		"no size":          {inData(func(c *corev1.PersistentVolumeClaim) { c.Spec.Resources.Requests = nil }), `"data"`, giveSize},
		"access modes": {
			inData(func(c *corev1.PersistentVolumeClaim) { c.Spec.AccessModes[0] = corev1.ReadOnlyMany }), "accessModes", "Give it ReadWriteOnce",
		},
		"volume mode": {
			inData(func(c *corev1.PersistentVolumeClaim) { c.Spec.VolumeMode = new(corev1.PersistentVolumeBlock) }), "volumeMode", putBack,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			before := s.mustApply(statefulSet())
			s.create(policy().Build())
			_, _, err := s.apply(c.edited.With(upgradeImage))
			s.wantForbidden(err, "StatefulSet db", c.cause, c.remedy)
			if s.set().ResourceVersion != before.ResourceVersion {
				t.Error("The set was written all the same.")
			}
		})
	}
}

func TestUntargetedSetGetsKubernetesOwnAnswer(t *testing.T) {
	t.Parallel()
	for name, given := range map[string]func(scene){
		"no policy":                 func(scene) {},
		"policy for another set":    func(s scene) { s.addPolicy(policy().Targeting("other")) },
		"selector for another set":  func(s scene) { s.addPolicy(policy().Selecting("app", metav1.LabelSelectorOpIn, "other")) },
		"selector that is unusable": func(s scene) { s.addPolicy(policy().Selecting("app", "Equals", db)) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.mustApply(statefulSet())
			given(s)
			for _, edited := range []*setBuilder{statefulSet().Size("2Gi"), statefulSet().Volume("logs", "1Gi")} {
				_, warnings, err := s.apply(edited)
				if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), "updates to statefulset spec for fields other than") || len(warnings) > 0 {
					t.Errorf("Got %v with the warnings %q, want Kubernetes' 422 alone.", err, warnings)
				}
			}
			s.wantNoPendingEdit(s.mustApply(statefulSet().Size("1073741824").With(upgradeImage)), "1073741824")
		})
	}
}

func TestSelectorTargetsASetForTheWebhook(t *testing.T) {
	s := newScene(t)
	s.mustApply(statefulSet())
	s.create(policy().Selecting("app", metav1.LabelSelectorOpIn, db).Build())
	s.wantPendingEdit(s.mustApply(statefulSet().Size("2Gi")), "2Gi")
}

// The webhook asks the API server for policies when it knows of none, and that shows whether it was called.
func TestOrdinaryUpdateNeverReachesTheWebhook(t *testing.T) {
	s := newScene(t)
	s.mustApply(statefulSet())
	s.mustApply(statefulSet().Replicas(3).With(upgradeImage))
	if calls := managerTraffic.callsIn(s.namespace); len(calls) > 0 {
		t.Fatalf("An update that leaves the claim templates alone made the manager ask %+v.", calls)
	}
	s.mustApply(statefulSet().Size("1073741824"))
	if len(managerTraffic.callsIn(s.namespace)) == 0 {
		t.Error("An update of the claim templates left no trace either, so the check above proves nothing.")
	}
}
