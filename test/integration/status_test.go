package integration

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

// wantKstatus reads an object as Flux and helm --wait do.
func (s scene) wantKstatus(kind, name string, want status.Status, when string) {
	s.Helper()
	var object unstructured.Unstructured
	object.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
	must.Succeed(s, admin.Get(s.Context(), client.ObjectKey{Namespace: s.namespace, Name: name}, &object))
	result, err := status.Compute(&object)
	must.Succeed(s, err)
	if result.Status != want {
		s.Errorf("A %s reads as %s %s, want %s: %v", kind, result.Status, when, want, object.Object["status"])
	}
}

func TestKstatusOfAPolicy(t *testing.T) {
	s := newScene(t)
	want := func(want status.Status, when string) {
		t.Helper()
		s.wantKstatus("VolumePolicy", db, want, when)
	}
	s.run(statefulSet())

	thaw := s.freezeManager()
	s.create(policy().Build())
	want(status.InProgressStatus, "before the manager has seen it")
	thaw()
	s.awaitReady("1Gi")
	want(status.CurrentStatus, "with nothing to do")

	thaw = s.freezeManager()
	s.replacePolicy(policy().Volume("unknown"))
	want(status.InProgressStatus, "before the manager has seen an edit")
	thaw()
	s.awaitStall(v1alpha1.ReasonUnknownVolume, "unknown")
	want(status.FailedStatus, "when stalled")

	s.replacePolicy(growing().Paused())
	s.awaitCondition(v1alpha1.ConditionReady, v1alpha1.ReasonPaused)
	want(status.InProgressStatus, "when paused with work to do")

	s.replacePolicy(growing())
	s.awaitCondition(v1alpha1.ConditionReconciling, v1alpha1.ReasonProgressing, "Growing data-db-0 to 2Gi")
	want(status.InProgressStatus, "while a claim grows")
	s.growUntilReady("2Gi")
	want(status.CurrentStatus, "once the claim has grown")

	// A stale template is no reason to keep a deployment waiting.
	s.mustApply(statefulSet().Size("2Gi"))
	s.awaitCondition(v1alpha1.ConditionTemplatesSynced, v1alpha1.ReasonTemplateKept)
	want(status.CurrentStatus, "with a template that is kept")
}

func TestKstatusOfAChange(t *testing.T) {
	t.Parallel()
	for step, c := range map[v1alpha1.Step]struct {
		end  func(scene)
		want status.Status
	}{
		v1alpha1.StepSucceeded: {func(s scene) { s.growUntilReady("2Gi") }, status.CurrentStatus},
		v1alpha1.StepFailed:    {func(s scene) { s.failGrowth("data-db-0") }, status.FailedStatus},
	} {
		t.Run(string(step), func(t *testing.T) {
			s := newScene(t)
			if step == v1alpha1.StepFailed && !kubernetesSince(t, recordOfDriverErrors) {
				t.Skipf("Before Kubernetes %s a driver's error stalls an online change, and does not end it.", recordOfDriverErrors)
			}
			s.start(statefulSet(), growing())
			s.awaitRequest("data-db-0", "2Gi")
			s.wantKstatus("VolumeChange", firstChange, status.InProgressStatus, "while its claim grows")
			c.end(s)
			s.awaitStep(firstChange, step)
			s.wantKstatus("VolumeChange", firstChange, c.want, "at its end")
		})
	}
}

func TestSettledPolicyMakesNoWrites(t *testing.T) {
	t.Parallel()
	for name, settle := range map[string]func(scene){
		"with nothing ever to do": func(s scene) {
			s.start(statefulSet().Replicas(2), policy())
			s.awaitReady("1Gi")
		},
		"with a size that Go spells another way": func(s scene) {
			s.start(statefulSet(), policy().Volume("data").Size("1.1Gi"))
			s.growUntilReady("1181116006400m")
			s.awaitStep(firstChange, v1alpha1.StepSucceeded)
		},
		"with a template that is kept": func(s scene) {
			s.start(statefulSet(), policy())
			s.editAndGrow(statefulSet())
			s.awaitStep(firstChange, v1alpha1.StepSucceeded)
		},
		"after a recreate": func(s scene) {
			s.start(statefulSet().DeletesClaims(), recreating())
			s.editAndGrow(statefulSet().DeletesClaims())
			s.adoptPods(s.finishRecreate())
			s.awaitCondition(v1alpha1.ConditionTemplatesSynced, v1alpha1.ReasonSynced)
		},
		"stalled": func(s scene) {
			s.start(statefulSet().Class(unlistedClass), growing())
			s.awaitStall(v1alpha1.ReasonRestartNotAllowed, "data-db-0")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			settle(s)
			stirAll := func() {
				for _, object := range []client.Object{s.policy(), s.set(), s.pod(), s.claim("data-db-0")} {
					s.stir(object)
				}
			}
			// A conflict comes from a cache that has yet to see the manager's last write, and changes nothing.
			writes := func() []call {
				return slices.DeleteFunc(managerTraffic.writesIn(s.namespace), func(c call) bool { return c.code == http.StatusConflict })
			}

			stirAll() // The events of the last steps are sent in the background.
			before := len(writes())
			if before == 0 {
				t.Fatal("Not even the first status was counted.")
			}
			// Timestamps are cut to seconds, so a status that has the time in it changes only in the next one.
			time.Sleep(time.Second)
			stirAll()
			if since := writes()[before:]; len(since) > 0 {
				t.Errorf("The manager wrote %+v.", since)
			}
		})
	}
}
