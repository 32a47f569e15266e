package integration

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

// firstChange is the first that a policy makes for pod db-0.
const firstChange = "db-0-1"

func TestWayToGrow(t *testing.T) {
	t.Parallel()
	const auto, online, offline = v1alpha1.ExpansionAuto, v1alpha1.ExpansionOnline, v1alpha1.ExpansionOffline
	for name, c := range map[string]struct {
		class           string
		expansion, want v1alpha1.Expansion
	}{
		"provisioner on the chart's list":   {listedClass, auto, online},
		"unknown provisioner":               {unlistedClass, auto, offline},
		"class says online":                 {onlineClass, auto, online},
		"class says offline, over the list": {listedOfflineClass, auto, offline},
		"policy says online":                {unlistedClass, online, online},
		"policy says online, over a class":  {listedOfflineClass, online, online},
		"policy says offline, over a list":  {listedClass, offline, offline},
		"policy says offline, over a class": {onlineClass, offline, offline},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.start(statefulSet().Class(c.class), growing().Expansion(c.expansion))
			if c.want == offline {
				s.awaitStall(v1alpha1.ReasonRestartNotAllowed, "data-db-0", "Set spec.allow to Restart")
				s.wantWorkloadUntouched()
				s.replacePolicy(growing().Expansion(c.expansion).AllowRestart())
				s.awaitStep(firstChange, v1alpha1.StepDetaching)
			} else {
				s.growUntilReady("2Gi")
				s.wantNoWritesTo("pods")
			}
			if got := get[v1alpha1.VolumeChange](s, firstChange).Spec.Expansion; got != c.want {
				t.Errorf("The change is %s, want %s.", got, c.want)
			}
		})
	}
}

// The next two take the manager through every write of a growth, and so through the rights that it needs for them.

func TestOnlineGrowth(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet().Volume("logs", "1Gi"), growing().Volume("logs").Size("3Gi"))
	s.awaitRequest("data-db-0", "2Gi")
	s.awaitRequest("logs-db-0", "3Gi")

	s.growDisk("data-db-0")
	must.Await(s, "the pod to be nudged", func() (bool, any) {
		annotations := s.pod().Annotations
		return annotations[v1alpha1.NudgeAnnotation] != "", annotations
	})
	s.growUntilReady("2Gi")
	s.awaitStep(firstChange, v1alpha1.StepSucceeded)
	rows := s.policy().Status.Claims
	satisfied := func(row v1alpha1.ClaimStatus, size string) bool {
		return row.State == v1alpha1.ClaimSatisfied && row.Declared.String() == size && row.Capacity.String() == size
	}
	if !slices.EqualFunc(rows, []string{"2Gi", "3Gi"}, satisfied) {
		t.Errorf("The status has the rows %+v.", rows)
	}

	// The policy keeps only the change that it still reads.
	s.replacePolicy(policy().Volume("data").Size("4Gi"))
	s.growUntilReady("4Gi")
	must.Await(s, "the first change to be pruned", func() (bool, any) { return find[v1alpha1.VolumeChange](s, firstChange) == nil, s.changes() })
	s.wantNoWritesTo("statefulsets")
}

// heldPod starts an offline growth, and stops where the pod is evicted but still runs.
func (s scene) heldPod() *corev1.Pod {
	s.Helper()
	s.start(statefulSet().Class(unlistedClass), growing().AllowRestart())
	s.awaitStep(firstChange, v1alpha1.StepDetaching)
	pod := s.pod()
	if pod.DeletionTimestamp == nil || !slices.Contains(pod.Finalizers, v1alpha1.HoldFinalizer) {
		s.Fatalf("The pod should be evicted and held: %+v", pod.ObjectMeta)
	}
	return pod
}

func (s scene) awaitRelease() {
	s.Helper()
	must.Await(s, "the pod to be released", func() (bool, any) { return find[corev1.Pod](s, "db-0") == nil, s.changes() })
}

func TestOfflineGrowth(t *testing.T) {
	s := newScene(t)
	pod := s.heldPod()
	s.wantNoWritesTo("persistentvolumeclaims")

	s.stopPod(pod)
	s.awaitRequest("data-db-0", "2Gi")
	if s.pod().UID != pod.UID {
		t.Error("The pod was not held while its disk grew.")
	}
	s.growDisk("data-db-0")
	s.awaitRelease()

	s.startPod(s.set(), 0)
	s.growUntilReady("2Gi")
	s.awaitStep(firstChange, v1alpha1.StepSucceeded)
}

func TestPausedPolicyRecordsEditsAndStartsNothing(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet(), recreating().Paused())
	s.wantPendingEdit(s.mustApply(statefulSet().Size("2Gi")), "2Gi")
	s.awaitCondition(v1alpha1.ConditionReady, v1alpha1.ReasonPaused, "0 of 1 PVCs", "Set spec.paused to false")
	s.awaitCondition(v1alpha1.ConditionTemplatesSynced, v1alpha1.ReasonRecreatePending, "resumed")
	s.wantWorkloadUntouched()
	s.wantNoWritesTo("volumechanges")

	s.replacePolicy(policy())
	s.growUntilReady("2Gi")
}

func TestPausingReleasesAHeldPod(t *testing.T) {
	s := newScene(t)
	pod := s.heldPod()
	s.stopPod(pod)
	s.awaitStep(firstChange, v1alpha1.StepGrowing)
	s.replacePolicy(growing().AllowRestart().Paused())
	s.awaitRelease()
	s.awaitStep(firstChange, v1alpha1.StepCancelled)
}

func TestChangeThatThePolicyDoesNotAskForTouchesNothing(t *testing.T) {
	t.Parallel()
	type change = v1alpha1.VolumeChange
	offline := func(c *change) { c.Spec.Expansion = v1alpha1.ExpansionOffline }
	offlineAtPresentSize := func(c *change) { offline(c); c.Spec.Claims[0].Size = resource.MustParse("1Gi") }
	unchanged := func(*change) {}
	for name, c := range map[string]struct {
		policy *policyBuilder
		edit   func(*change)
		// step is what the user writes in the status, if anything.
		step v1alpha1.Step
		why  string
	}{
		"no owner":                     {policy: policy(), edit: func(c *change) { c.OwnerReferences = nil }, why: "its policy is gone"},
		"size that is not declared":    {policy: policy(), edit: unchanged, why: "what is declared"},
		"said to be growing already":   {policy: policy(), edit: unchanged, step: v1alpha1.StepGrowing, why: "what is declared"},
		"growth that needs a restart":  {policy: growing().Expansion(v1alpha1.ExpansionOffline), edit: unchanged, why: "what is declared"},
		"restart that is not allowed":  {policy: growing().Expansion(v1alpha1.ExpansionOffline), edit: offline, why: "what is declared"},
		"restart for nothing":          {policy: policy().AllowRestart(), edit: offlineAtPresentSize, why: "need a different change"},
		"said to be evicting already":  {policy: policy().AllowRestart(), edit: offlineAtPresentSize, step: v1alpha1.StepEvicting, why: "need a different change"},
		"declared, but policy paused":  {policy: growing().Paused(), edit: unchanged, why: "paused"},
		"set that is not targeted":     {policy: growing().Targeting("other"), edit: unchanged, why: "no longer targeted"},
		"another claim of that name":   {policy: policy(), edit: func(c *change) { c.Spec.Claims[0].UID = "other" }, why: "data-db-0 is gone"},
		"name that is not for its pod": {policy: policy(), edit: func(c *change) { c.Name = "mine" }, why: "its name"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.start(statefulSet(), c.policy)
			written := &change{
				ObjectMeta: metav1.ObjectMeta{
					Name:            firstChange,
					OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(s.policy(), v1alpha1.GroupVersion.WithKind("VolumePolicy"))},
				},
				Spec: v1alpha1.VolumeChangeSpec{
					StatefulSet: db, Pod: "db-0", Expansion: v1alpha1.ExpansionOnline,
					Claims: []v1alpha1.ClaimChange{{Volume: "data", UID: s.claim("data-db-0").UID, Size: resource.MustParse("2Gi")}},
				},
			}
			c.edit(written)
			thaw := s.freezeManager()
			s.create(written)
			if c.step != "" {
				editStatus(s, written, func(written *change) {
					written.Status = v1alpha1.VolumeChangeStatus{Step: c.step, Hold: &v1alpha1.Hold{PodUID: s.pod().UID}}
				})
			}
			thaw()

			conditions := s.awaitStep(written.Name, v1alpha1.StepCancelled).Status.Conditions
			if !slices.ContainsFunc(conditions, func(said metav1.Condition) bool { return containsAll(said.Message, c.why) }) {
				t.Errorf("The change says %+v, want %q.", conditions, c.why)
			}
			s.wantWorkloadUntouched()
		})
	}
}
