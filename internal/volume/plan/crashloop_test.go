package plan_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/autosize"
)

func usageContainer(state func(*cluster) corev1.ContainerState) edit {
	return func(c *cluster) {
		statuses := &c.pod("db-0").Status.EphemeralContainerStatuses
		*statuses = append(*statuses, corev1.ContainerStatus{Name: fmt.Sprint("stowage-usage-", len(*statuses)+1), State: state(c)})
	}
}

func running(c *cluster) corev1.ContainerState {
	return corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: c.time()}}
}

func exited(code int32) func(*cluster) corev1.ContainerState {
	return func(c *cluster) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, StartedAt: c.time(), FinishedAt: c.time()}}
	}
}

func waitingFor(reason, message string) func(*cluster) corev1.ContainerState {
	return func(*cluster) corev1.ContainerState {
		return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
	}
}

func sidecarRuns(c *cluster) {
	status := &c.pod("db-0").Status
	status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{State: running(c)})
}

func TestCrashedPodIsMeasured(t *testing.T) {
	crashed := all(uses(100), crashLoops("db-0"), after(10*time.Second))
	killed := usageContainer(exited(137))
	for name, c := range map[string]struct {
		given              given
		adds, reason, says string
	}{
		"it has crashed":         {given{grows, crashed}, "stowage-usage-1", progressing, "keeps crashing"},
		"its claim is selected":  {given{selectingClaims(filling), grows, crashed}, "stowage-usage-1", progressing, "keeps crashing"},
		"only just":              {given{grows, uses(100), crashLoops("db-0")}, "", satisfied, ""},
		"it has no autoGrow":     {given{crashed}, "", satisfied, ""},
		"the policy is paused":   {given{grows, paused(true), crashed}, "", satisfied, ""},
		"a sidecar runs":         {given{grows, crashed, sidecarRuns}, "", satisfied, ""},
		"the container starts":   {given{grows, crashed, usageContainer(waitingFor("ContainerCreating", ""))}, "", progressing, "Measuring"},
		"it runs":                {given{grows, crashed, usageContainer(running)}, "", progressing, "Measuring"},
		"the disk is not full":   {given{grows, crashed, usageContainer(running), series(time.Minute, 100)}, "", satisfied, ""},
		"it is":                  {given{grows, crashed, usageContainer(running), series(time.Minute, 1024)}, "", progressing, "filling up"},
		"its day is over":        {given{grows, crashed, usageContainer(exited(0))}, "stowage-usage-2", progressing, ""},
		"the image has no shell": {given{grows, crashed, usageContainer(exited(128))}, "stowage-usage-2 with no shell", progressing, ""},
		"Stowage's is out of reach": {
			given{grows, crashed, usageContainer(exited(128)), usageContainer(waitingFor("ErrImagePull", "denied"))}, "", "StatisticsMissing", "denied",
		},
		"it is killed each time": {given{grows, crashed, killed, killed, killed, killed}, "", "StatisticsMissing", "code 137"},
		"but that was yesterday": {given{grows, crashed, killed, killed, killed, killed, after(24 * time.Hour)}, "stowage-usage-5", progressing, ""},
		"the kubelet cannot be asked": {given{grows, crashed, func(c *cluster) {
			c.usage[filling] = autosize.Readings{Since: c.now, Problem: "It refuses.", ProblemSince: c.now}
		}, after(time.Minute)}, "", "StatisticsMissing", "It refuses."},
	} {
		t.Run(name, func(t *testing.T) {
			next := decided(t, c.given)
			var adds []string
			for _, container := range next.Measure {
				if adds = append(adds, container.Name); container.NoShell {
					adds = append(adds, "with no shell")
				}
			}
			if got := strings.Join(adds, " "); got != c.adds {
				t.Errorf("adds %q, want %q", got, c.adds)
			}
			expectReport(t, next.Report, c.reason, c.says)
		})
	}
}

// crashesAgain has the kubelet of db-0 wait before the next try.
func crashesAgain(delay string) edit {
	return func(c *cluster) {
		c.pod("db-0").Status.ContainerStatuses = []corev1.ContainerStatus{{
			RestartCount: 6, LastTerminationState: exited(1)(c),
			State: waitingFor("CrashLoopBackOff", "back-off "+delay+" restarting failed container=server pod=db-0_shop(uid)")(c),
		}}
	}
}

func grewDuringBackOff(delay string) edit {
	return all(allow(v1alpha1.AllowOnline), grows, crashLoops("db-0"), crashesAgain(delay), usageContainer(running), after(time.Second), grewByItself)
}

func TestPodThatHasRoomAgainIsNotLeftInALongBackOff(t *testing.T) {
	const replaces = "db-0-2 Replace"
	waits := grewDuringBackOff("5m0s")
	runPolicyCases(t, map[string]policyCase{
		"minutes are left":             {given{waits}, replaces, progressing, ""},
		"seconds are left":             {given{waits, after(4 * time.Minute)}, "", satisfied, ""},
		"the back-off is short":        {given{grewDuringBackOff("40s")}, "", satisfied, ""},
		"it has crashed with room too": {given{waits, after(time.Second), crashesAgain("5m0s")}, "", satisfied, ""},
		"a sidecar runs":               {given{waits, sidecarRuns}, "", satisfied, ""},
		"and may be stopped":           {given{waits, sidecarRuns, allow(v1alpha1.AllowRestart)}, replaces, progressing, ""},
		"it would get a newer image":   {given{waits, newImage}, "", satisfied, ""},
		"the policy is paused":         {given{waits, paused(true)}, "", satisfied, ""},
		"autoGrow is gone":             {given{waits, override()}, "", satisfied, ""},
	})

	t.Run("it is replaced once", func(t *testing.T) {
		c := newCluster(t, waits, settled, crashesAgain("5m0s"), settled)
		c.require(len(c.evicted) == 1, "evicts %v", c.evicted)
	})
	t.Run("not if it starts before the eviction", func(t *testing.T) {
		c := newCluster(t, waits, reached("db-0-2", v1alpha1.StepEvicting))
		c.pod("db-0").Status.ContainerStatuses[0].State = running(c)
		c.then(settled)
		c.require(len(c.evicted) == 0, "evicts %v", c.evicted)
	})
}
