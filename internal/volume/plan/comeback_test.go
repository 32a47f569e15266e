package plan_test

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/mover"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/plan"
	"stowage.dev/stowage/test/kube"
)

func limitDowntime(s *site, limit time.Duration, bandwidth string) {
	if s.declared.MaxDowntime = (&metav1.Duration{Duration: limit}); bandwidth != "" {
		s.declared.Mover.Bandwidth = new(resource.MustParse(bandwidth))
	}
	s.applyPolicy()
}

func TestAPodThatCouldNotComeBackInTimeKeepsRunning(t *testing.T) {
	cold := []func(*appsv1.StatefulSet){exclusively}
	for name, c := range map[string]struct {
		options      []func(*appsv1.StatefulSet)
		happens      func(*site)
		reason, says string
	}{
		"its claim is deleted": {nil, func(s *site) { s.forfeit(s.claims["wal-db-0"]) }, "ClaimDeleted", "kubectl patch pv"},
		"that happens during the copy": {nil, func(s *site) {
			s.until(func() bool { return s.mover() != nil })
			s.forfeit(s.claims["wal-db-0"])
		}, "ClaimDeleted", "wal-db-0"},
		"its volume is deleted": {nil, func(s *site) {
			s.volumes[s.claims["wal-db-0"].Spec.VolumeName].DeletionTimestamp = new(metav1.NewTime(s.now))
		}, "ClaimDeleted", "PV pv-"},
		"its node is cordoned": {cold, func(s *site) { s.cordoned = true }, "NodeUnavailable", "kubectl uncordon node"},
		"that happens once the mover has caught up": {nil, func(s *site) {
			s.until(func() bool { return kube.Ready(s.mover()) })
			s.cordoned = true
		}, "NodeUnavailable", "is left running"},
		"a cold copy is throttled": {cold, func(s *site) {
			s.usage.Used = 200 << 20
			limitDowntime(s, 15*time.Second, "5Mi")
		}, "DowntimeTooLong", "down for about 1m28s"},
		"a cold copy has too many files": {cold, func(s *site) { s.usage = model.Sample{Used: 1 << 30, UsedInodes: 1e6} }, "DowntimeTooLong", "maxDowntime is 15m"},
		"a cold copy awaits a sample":    {cold, func(s *site) { limitDowntime(s, time.Minute, "") }, progressing, "new measurement"},
		"its last one is from before the edit": {cold, func(s *site) {
			s.usage = model.Sample{Used: 1, Lag: time.Minute}
			limitDowntime(s, time.Minute, "")
		}, progressing, "new measurement"},
		"it is of a filesystem that others share": {cold, func(s *site) {
			s.usage = model.Sample{Used: 1 << 40}
			limitDowntime(s, time.Minute, "")
		}, progressing, "new measurement"},
		"none comes": {cold, func(s *site) {
			limitDowntime(s, time.Minute, "")
			s.settle(s.everyone)
			s.now = s.now.Add(3 * time.Minute)
		}, "DowntimeTooLong", "assumed to be full"},
		"a warm pass takes too long": {nil, func(s *site) { s.progress.FinalMillis = 1500e3 }, "DowntimeTooLong", "down for about 25m3s"},
		"a mover that says nothing took too long": {nil, func(s *site) {
			s.progress = mover.Progress{}
			s.until(func() bool {
				return s.mover() != nil && s.mover().Spec.Containers[0].ReadinessProbe != nil
			})
			s.now = s.now.Add(time.Hour)
			s.settle(s.kubernetes)
		}, "DowntimeTooLong", "down for about 1h0m"},
	} {
		t.Run(name, func(t *testing.T) {
			s := jobs["move"](t, 1, c.options...)
			pod := s.pods["db-0"]
			c.happens(s)
			s.settle(s.everyone)
			expectReport(t, plan.For(s.policyState()).Report, c.reason, c.says)
			s.require(s.pods["db-0"] == pod && kube.Ready(pod), "the pod was stopped")
		})
	}
}

func TestAFillThatWouldTakeTooLongLeavesItsPodRunning(t *testing.T) {
	s := jobs["split"](t, 1)
	pod := s.pods["db-0"]
	s.settle(s.everyone)
	s.progress.FinalMillis = 1500e3
	s.upgradeIfPrepared()
	s.settle(s.everyone)
	expectReport(t, plan.For(s.policyState()).Report, "DowntimeTooLong", "25m3s")
	s.require(s.pods["db-0"] == pod && kube.Ready(pod), "the pod was stopped")
	s.progress.FinalMillis = 1
	s.recover()
}

func TestAMoveGoesOnOnceItsPodWritesLess(t *testing.T) {
	s := jobs["move"](t, 1)
	s.progress.FinalMillis = 1500e3
	s.settle(s.everyone)
	shown := s.changes[firstMove].Status.Copy.DowntimeSeconds

	s.progress.FinalMillis = 7000
	s.untilStep(v1alpha1.StepFinishing)
	expectReport(t, plan.For(s.policyState()).Report, progressing, "about 10s")
	s.untilStep(v1alpha1.StepSucceeded)
	s.require(shown == 1503 && s.changes[firstMove].Status.Copy.DowntimeSeconds == 10, "the status showed %d seconds", shown)
}

func TestAHeldPodIsReleasedAsSoonAsItsMoveCannotFinish(t *testing.T) {
	waiting := func(reason string) corev1.PodStatus {
		return corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}}}}
	}
	slow := func(secondsLeft int64) func(*site) {
		return func(s *site) {
			s.until(func() bool { return s.mover() != nil && s.mover().Status.Phase == corev1.PodRunning })
			s.progress = mover.Progress{Bytes: 300 << 20, BytesPerSecond: 5 << 20, SecondsLeft: secondsLeft}
		}
	}
	for name, c := range map[string]struct {
		happens      func(*site)
		reason, says string
		// retried says whether it is tried again by itself within five minutes, and within two hours.
		retried [2]bool
	}{
		"the node is drained":             {func(s *site) { s.cordoned = true }, "NodeUnavailable", "was released on its old volumes", [2]bool{true, true}},
		"the node is full":                {moverPending(5*time.Second, unschedulable("Insufficient cpu")), "CopyFailed", "Insufficient cpu", [2]bool{false, true}},
		"it is so for a moment":           {moverPending(4*time.Second, unschedulable("Insufficient cpu")), satisfied, "Moved", [2]bool{}},
		"the image is missing":            {moverPending(0, waiting("ErrImagePull")), "CopyFailed", "ErrImagePull", [2]bool{false, true}},
		"a disk attaches":                 {moverPending(time.Minute, waiting("ContainerCreating")), satisfied, "Moved", [2]bool{}},
		"an injected init container runs": {moverPending(time.Second, waiting("PodInitializing")), satisfied, "Moved", [2]bool{}},
		"it never does":                   {moverPending(2*time.Minute, waiting("ContainerCreating")), "CopyFailed", "ContainerCreating", [2]bool{false, true}},
		"the copy is too slow":            {slow(1800), "DowntimeTooLong", "needed another 30m", [2]bool{}},
		"it may just make it":             {slow(900), satisfied, "Moved", [2]bool{}},
		"it does not": {func(s *site) {
			slow(900)(s)
			s.now = s.now.Add(15 * time.Minute)
		}, "DowntimeTooLong", "within maxDowntime", [2]bool{}},
	} {
		t.Run(name, func(t *testing.T) {
			s := jobs["move"](t, 1, exclusively)
			s.untilStep(v1alpha1.StepFinishing)
			c.happens(s)
			s.step()
			change := s.changes[firstMove]
			s.require(change.Status.Step.Finished() == (c.reason != satisfied), "the change is at step %s", change.Status.Step)
			s.settle(s.everyone)
			expectReport(t, report.Of(s.changes[firstMove].Status.Conditions), c.reason, c.says)
			s.checkTidy()

			s.cordoned, s.progress = false, mover.Progress{}
			for i, wait := range []time.Duration{5 * time.Minute, 2 * time.Hour} {
				s.now = s.now.Add(wait)
				s.settle(s.everyone)
				s.require((s.changes["db-0-2"] != nil) == c.retried[i], "after %s it is not as expected: tried again %t", wait, c.retried[i])
			}
		})
	}
}

func TestAClaimDeletedAfterAnyWriteOfAMoveKeepsItsDataWhileStowageHasItsPod(t *testing.T) {
	for _, volume := range []string{"data", "wal"} {
		for writes := 1; ; writes++ {
			s := newSite(t, twoVolumes, 1)
			s.declare("data", "1Gi", lazy)
			pod, name := s.pods["db-0"], volume+"-db-0"
			s.advance(writes)
			if s.pods["db-0"] != pod || (pod.DeletionTimestamp != nil && model.HeldBy(pod) == "") {
				s.require(writes > 15, "the pod was released after %d writes", writes)
				break
			}
			claim := s.claims[name]
			if claim == nil || claim.Status.Phase == corev1.ClaimPending {
				continue // The swap is in the middle of replacing it.
			}
			// The user has given nothing up, so every write is still owed.
			s.api.Delete(claim)
			s.doomedByMistake = true
			// A claim from the template would not fit the volume.
			s.set.Spec.VolumeClaimTemplates[1].Spec.Resources.Requests = kube.Sized("3Gi")
			s.settle(s.everyone)
			s.require(kube.Ready(s.pods["db-0"]), "the pod is down")
			s.write(s.pods["db-0"])
		}
	}
}

func TestOnlyAnErrorThatDetachingCanCureCostsARestart(t *testing.T) {
	for said, restarts := range map[string]bool{
		"rpc error: code = FailedPrecondition desc = no":                                                true,
		"rpc error: code = Internal desc = volume 7 is attached to a node":                              true,
		"rpc error: code = Internal desc = cannot expand a volume that is in-use":                       true,
		"OperationNotAllowed: Cannot resize disk d while it is attached to running VM; deallocate it":   true,
		`Could not modify volume "vol-1": volume "vol-1" in OPTIMIZING state, cannot currently modify`:  false,
		"api error VolumeModificationRateExceeded: You've reached the maximum modification rate":        false,
		"api error RequestLimitExceeded: Request limit exceeded for attached volume vol-1":              false,
		"api error IncorrectModificationState: Volume is in-use and in modification state 'OPTIMIZING'": false,
		"rpc error: code = Internal desc = the array is on fire":                                        false,
	} {
		t.Run(said, func(t *testing.T) {
			next := newCluster(t, resize("data", "2Gi"), asked("data-db-2", "2Gi"), driverSaid("data-db-2", said)).forPolicy()
			if got := len(next.Create) == 1 && next.Create[0].Spec.Expansion == v1alpha1.ExpansionOffline; got != restarts {
				t.Errorf("It restarts: %t. The policy says %+v.", got, next.Report)
			}
			if !restarts {
				expectReport(t, next.Report, "ExpansionFailed", "the pod is not restarted")
			}
		})
	}
}

func TestAPodThatIsHeldForADeletedClaimIsInTheStatus(t *testing.T) {
	for says, obstacle := range map[string]func(*site){
		"kubectl events": func(s *site) { s.quotaFull = true },
		"finalizers [backup]": func(s *site) {
			s.claims["wal-db-0"].Finalizers = append(s.claims["wal-db-0"].Finalizers, "backup")
		},
	} {
		s := newSite(t, twoVolumes, 1)
		s.declare("data", "1Gi", lazy)
		s.untilStep(v1alpha1.StepFinishing)
		obstacle(s)
		s.api.Delete(s.claims["wal-db-0"])
		s.doomedByMistake, s.policy.Spec.Allow = true, v1alpha1.AllowOnline
		s.settle(s.everyone)
		s.require(model.HeldBy(s.pods["db-0"]) != "", "the pod was released")
		expectReport(t, plan.For(s.policyState()).Report, "ClaimDeleted", says)
	}
}
