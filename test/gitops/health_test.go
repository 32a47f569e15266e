package gitops

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/test/must"
)

// declared has, for each kind that users write, a spec and an edit of it.
var declared = map[string]struct{ spec, edit string }{
	"VolumePolicy":  {`{"target": {"statefulSet": "db"}}`, `{"allow": "Restart"}`},
	"ValkeyCluster": {`{"shards": 1}`, `{"shards": 2}`},
	"EtcdCluster":   {`{"members": 1}`, `{"members": 3}`},
	"VaultService":  {`{"nodes": 1}`, `{"nodes": 2}`},
}

var (
	satisfied = &report.Report{Reason: v1alpha1.ReasonSatisfied, Message: "All is well."}
	paused    = &report.Report{Reason: v1alpha1.ReasonPaused, Message: "Resume it."}
	stalled   = report.Stall(v1alpha1.ReasonQuotaExceeded, "Raise the quota.")
	working   = report.Progressing("Growing.")
)

func create(t *testing.T, kind string) *unstructured.Unstructured {
	var object unstructured.Unstructured
	must.Succeed(t, object.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion": "stowage.dev/v1alpha1", "kind": %q, "metadata": {"name": "db"}, "spec": %s}`, kind, declared[kind].spec)))
	object.SetNamespace(newNamespace(t))
	must.Succeed(t, server.Admin.Create(t.Context(), &object))
	return &object
}

// say writes a status with the code that every controller uses for it.
func say(t *testing.T, object *unstructured.Unstructured, said *report.Report) {
	var patch struct {
		Status v1alpha1.VolumePolicyStatus `json:"status"`
	}
	patch.Status.ObservedGeneration = object.GetGeneration()
	said.SetConditions(&patch.Status.Conditions, object.GetGeneration(), time.Now())
	text, err := json.Marshal(patch)
	must.Succeed(t, err)
	must.Succeed(t, server.Admin.Status().Patch(t.Context(), object, client.RawPatch(types.MergePatchType, text)))
}

func TestHealthOfEachKindInEachState(t *testing.T) {
	argo := patchedArgo(t)
	for kind, manifest := range declared {
		t.Run(kind, func(t *testing.T) {
			object := create(t, kind)
			want := func(when string, wantStatus status.Status, wantHealth, says string) {
				t.Helper()
				if got := kstatus(t, object); got != wantStatus {
					t.Errorf("%s, kstatus says %s, want %s.", when, got, wantStatus)
				}
				if got, message := argo.health(t, object); got != wantHealth || !strings.Contains(message, says) {
					t.Errorf("%s, Argo CD says %s (%s), want %s (%s).", when, got, message, wantHealth, says)
				}
			}
			want("When new", status.InProgressStatus, "Progressing", "not seen")
			say(t, object, working)
			want("At work", status.InProgressStatus, "Progressing", working.Message)
			say(t, object, paused)
			want("When paused", status.InProgressStatus, "Suspended", paused.Message)
			say(t, object, stalled)
			want("When stalled", status.FailedStatus, "Degraded", "QuotaExceeded: Raise the quota.")
			say(t, object, satisfied)
			want("When done", status.CurrentStatus, "Healthy", satisfied.Message)
			must.Succeed(t, server.Admin.Patch(t.Context(), object, client.RawPatch(types.MergePatchType, []byte(`{"spec": `+manifest.edit+`}`))))
			want("After an edit", status.InProgressStatus, "Progressing", "not seen")
		})
	}
}

// written returns the stored samples of a kind whose status is up to date, with their conditions.
func written(t *testing.T, kind string) map[*unstructured.Unstructured][]metav1.Condition {
	paths, err := filepath.Glob(root + "/test/compatibility/testdata/*/objects.jsonl")
	must.Succeed(t, err)
	samples := map[*unstructured.Unstructured][]metav1.Condition{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		must.Succeed(t, err)
		for line := range bytes.Lines(text) {
			var object unstructured.Unstructured
			var typed struct{ Status v1alpha1.VolumePolicyStatus }
			must.Succeed(t, object.UnmarshalJSON(line))
			must.Succeed(t, json.Unmarshal(line, &typed))
			if object.GetKind() == kind && typed.Status.ObservedGeneration == object.GetGeneration() {
				samples[&object] = typed.Status.Conditions
			}
		}
	}
	return samples
}

func TestOfWhatControllersWroteOnlyReadyIsHealthy(t *testing.T) {
	argo := patchedArgo(t)
	for kind := range declared {
		seen := map[bool]bool{}
		for object, conditions := range written(t, kind) {
			ready := meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionReady)
			seen[ready] = true
			health, _ := argo.health(t, object)
			if got := kstatus(t, object); (got == status.CurrentStatus) != ready || (health == "Healthy") != ready {
				t.Errorf("A %s is %s and %s with %v.", kind, got, health, conditions)
			}
		}
		if len(seen) < 2 {
			t.Errorf("%s needs a sample that is Ready and one that is not.", kind)
		}
	}
}

func TestFluxWaitsUntilAMergeIsPrepared(t *testing.T) {
	check, policy := documentedFluxCheck(t), create(t, "VolumePolicy")
	want := func(when string, want status.Status) {
		t.Helper()
		if got := check.status(t, policy); got != want {
			t.Errorf("%s, Flux says %s, want %s.", when, got, want)
		}
	}
	want("When new", status.InProgressStatus)
	say(t, policy, working)
	want("At work", status.InProgressStatus)
	say(t, policy, stalled)
	want("When stalled", status.FailedStatus)

	awaitsUpgrade := false
	for sample, conditions := range written(t, "VolumePolicy") {
		if policy = sample; meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionPrepared) {
			want("When prepared", status.CurrentStatus)
			awaitsUpgrade = awaitsUpgrade || kstatus(t, policy) == status.InProgressStatus
		}
	}
	if !awaitsUpgrade {
		t.Error("No sample is prepared while Flux would wait without the check.")
	}
}
