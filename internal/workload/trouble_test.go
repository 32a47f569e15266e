package workload

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/report"
)

func TestPodTrouble(t *testing.T) {
	const (
		early, late   = time.Second, StallAfter + time.Second
		deleted       = "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'"
		unschedulable = "status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', message: 'No node fits.'}]}"
	)
	server := func(status string) string { return "status: {containerStatuses: [{name: server, " + status + "}]}" }
	crashed := func(how string) string {
		return server("restartCount: 1, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {" + how + "}}")
	}
	for name, c := range map[string]struct {
		pod     string
		age     time.Duration
		stalled bool
		says    string
	}{
		"running after a crash":  {server("restartCount: 3, state: {running: {}}, lastState: {terminated: {exitCode: 1}}"), late, false, ""},
		"stopping":               {deleted + "}", early, false, "is stopping"},
		"on a lost node":         {deleted + "}", late, true, "probably lost"},
		"held by a finalizer":    {deleted + ", finalizers: [a]}", late, false, "is stopping"},
		"not yet scheduled":      {unschedulable, early, false, "to start"},
		"never scheduled":        {unschedulable, late, true, "No node fits. Add a node"},
		"never started":          {"status: {phase: Pending}", late, true, "does not start"},
		"being created":          {server("state: {waiting: {reason: ContainerCreating}}"), early, false, "to start"},
		"without its config":     {server("state: {waiting: {reason: CreateContainerConfigError}}"), early, true, "CreateContainerConfigError"},
		"without an init image":  {"status: {initContainerStatuses: [{name: agent, state: {waiting: {reason: ErrImagePull, message: denied}}}]}", early, true, "agent of pod db cannot start: denied"},
		"crashed for first time": {server("state: {terminated: {exitCode: 1}}"), early, false, "to start"},
		"killed":                 {crashed("exitCode: 137"), early, false, "to start"},
		"out of memory":          {crashed("exitCode: 137, reason: OOMKilled"), early, true, "out of memory"},
		"with a long log":        {crashed(`exitCode: 1, message: "` + strings.Repeat("é ", 2000) + `Bad\n directive."`), early, true, "é Bad directive. Correct"},
	} {
		pod := parse[*corev1.Pod](t, c.pod)
		pod.Name, pod.CreationTimestamp = "db", metav1.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
		var got report.Report
		if trouble := PodTrouble(pod, pod.CreationTimestamp.Add(c.age)); trouble != nil {
			got = *trouble
		}
		if got.Stalled != c.stalled || !strings.Contains(got.Message, c.says) || (got.Message == "") != (c.says == "") || len([]rune(got.Message)) > 2*report.MaxQuote {
			t.Errorf("A pod that is %s: got %+v, want %q.", name, got, c.says)
		}
	}
}
