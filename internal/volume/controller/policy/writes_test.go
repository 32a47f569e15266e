package policy

import (
	"strconv"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/plan"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

var now = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

func version(name, resourceVersion string) *v1alpha1.VolumePolicy {
	return &v1alpha1.VolumePolicy{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: resourceVersion}}
}

func TestOnlyProgressMayWait(t *testing.T) {
	type status = v1alpha1.VolumePolicyStatus
	says := func(said *report.Report) func(*status) {
		return func(s *status) { said.SetConditions(&s.Conditions, 1, now) }
	}
	growing, ready := says(report.Progressing("Growing.")), says(&report.Report{Reason: v1alpha1.ReasonSatisfied})
	measured := func(s *status) { s.Claims[0].Usage = &v1alpha1.Usage{UsedBytes: 1} }
	for name, c := range map[string]struct {
		before, edit func(*status)
		waits        bool
	}{
		"another message":      {growing, says(report.Progressing("Still growing.")), true},
		"a claim's next state": {growing, func(s *status) { s.Claims[0].State = v1alpha1.ClaimAwaitingNode }, true},
		"use during work":      {growing, measured, true},
		"use at rest":          {ready, measured, false},
		"the start":            {ready, growing, false},
		"the end":              {growing, ready, false},
		"a stall":              {growing, says(report.Stall(v1alpha1.ReasonQuotaExceeded, "No room.")), false},
		"a claim's stall":      {growing, func(s *status) { s.Claims[0].Reason = v1alpha1.ReasonLimitReached }, false},
		"an edited policy":     {growing, func(s *status) { s.ObservedGeneration++ }, false},
		"an edited template":   {growing, func(s *status) { s.Claims[0].Declared = resource.MustParse("3Gi") }, false},
		"a replaced volume":    {growing, func(s *status) { s.Replaced = []v1alpha1.ReplacedVolume{{Name: "kept"}} }, false},
	} {
		before := status{Claims: []v1alpha1.ClaimStatus{{Name: "data-db-0", State: v1alpha1.ClaimGrowing}}}
		c.before(&before)
		after := before.DeepCopy()
		c.edit(after)
		if got := onlyProgress(before, *after); got != c.waits {
			t.Errorf("For %s, onlyProgress is %t.", name, got)
		}
	}
}

func TestOnlyAnUnfinishedRestartStopsPods(t *testing.T) {
	stops := func(way v1alpha1.Expansion, step v1alpha1.Step) bool {
		change := v1alpha1.VolumeChange{Spec: v1alpha1.VolumeChangeSpec{Expansion: way}, Status: v1alpha1.VolumeChangeStatus{Step: step}}
		return stopsPods(plan.State{Sets: []statefulset.Set{{}, {Changes: []v1alpha1.VolumeChange{change}}}})
	}
	if !stops(v1alpha1.ExpansionOffline, v1alpha1.StepGrowing) {
		t.Error("The progress of a restart would wait.")
	}
	if stops(v1alpha1.ExpansionOnline, v1alpha1.StepGrowing) || stops(v1alpha1.ExpansionOffline, v1alpha1.StepSucceeded) {
		t.Error("The progress of an online growth would not wait.")
	}
}

func TestProgressWaitsLongerAmongMany(t *testing.T) {
	writes, db := statusWrites{delay: progressDelay}, version("db", "2")
	want := func(since, want time.Duration, when string) {
		t.Helper()
		if got := writes.putOff(db, now.Add(since)); got != want {
			t.Errorf("Progress waits %s %s, want %s.", got, when, want)
		}
	}
	others := func(count int, do func(*v1alpha1.VolumePolicy)) {
		for i := range count {
			do(version(strconv.Itoa(i), "2"))
		}
	}
	wait := func(other *v1alpha1.VolumePolicy) { writes.putOff(other, now) }

	want(0, 3*time.Second, "at first")
	want(2*time.Second, time.Second, "when there is more of it")
	want(3*time.Second, 0, "once it is due")
	writes.note(version("db", "1"), db)
	want(0, 3*time.Second, "after a write")
	others(99, wait)
	want(0, 10*time.Second, "among 100")
	others(99, writes.upToDate)
	want(0, 3*time.Second, "once the others have nothing to tell")
	others(5000, wait)
	want(0, time.Minute, "among thousands")
	others(5000, func(other *v1alpha1.VolumePolicy) { writes.forget(client.ObjectKeyFromObject(other)) })
	want(0, 3*time.Second, "once the others are gone")
}

func TestOnlyAReplacedVersionIsSkipped(t *testing.T) {
	var writes statusWrites
	writes.note(version("db", "1"), version("db", "2"))
	if !writes.replaced(version("db", "1")) || writes.replaced(version("db", "2")) || writes.replaced(version("other", "1")) {
		t.Errorf("Only version 1 of db is replaced: %v", writes.replacedVersion)
	}
	writes.note(version("db", "2"), version("db", "2"))
	if writes.replaced(version("db", "2")) {
		t.Error("After a write that changed nothing, no event would end the wait.")
	}
}
