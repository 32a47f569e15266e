package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/mover"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/moverpod"
	"stowage.dev/stowage/internal/volume/plan"
)

// runMove runs the first change to its end, and returns its movers but for inspectors.
func (s *site) runMove() (movers []*corev1.Pod, said report.Report) {
	s.until(func() bool {
		if pod := s.mover(); pod != nil && !moverpod.Inspects(pod) && !slices.ContainsFunc(movers, func(seen *corev1.Pod) bool { return seen.UID == pod.UID }) {
			movers = append(movers, pod)
		}
		return s.changes[firstMove] != nil && !model.Busy(s.changes[firstMove])
	})
	return movers, report.Of(s.changes[firstMove].Status.Conditions)
}

func runningAs(security corev1.PodSecurityContext) func(*appsv1.StatefulSet) {
	return func(set *appsv1.StatefulSet) { set.Spec.Template.Spec.SecurityContext = &security }
}

func TestWhoTheMoverTurnsOutToBe(t *testing.T) {
	postgres, sidecar := []mover.Owner{{UID: 999}, {UID: 999, GID: 999}}, []mover.Owner{{UID: 2002, GID: 1001}, {UID: 1001, GID: 1001}}
	named, grouped := corev1.PodSecurityContext{RunAsUser: new(int64(1001)), FSGroup: new(int64(1001))}, corev1.PodSecurityContext{FSGroup: new(int64(1001))}
	as999 := v1alpha1.Mover{SecurityContext: &corev1.PodSecurityContext{RunAsUser: new(int64(999))}}
	byGroup := v1alpha1.Mover{Ownership: v1alpha1.OwnershipGroup}
	for name, c := range map[string]struct {
		workload corev1.PodSecurityContext
		settings v1alpha1.Mover
		provider provider
		// tries are the movers' users, groups and fsGroups. stall is empty if the move succeeds.
		tries, stall string
	}{
		"the workload's user will do": {workload: named, provider: provider{owners: sidecar[1:], rootOnly: true}, tries: "1001 [] 1001"},
		"only the image knows it":     {workload: grouped, provider: provider{owners: sidecar[1:]}, tries: "-1 [] 1001, 1001 [] 1001"},
		"root is not needed":          {provider: provider{owners: postgres}, tries: "-1 [] -1, 999 [0 999] -1"},
		"only root can write":         {provider: provider{owners: postgres, rootOnly: true}, tries: "0 [] -1"},
		"the files are root's":        {provider: provider{owners: []mover.Owner{{}}}, tries: "-1 [] -1, 0 [] -1"},
		"root is not admitted": {
			provider: provider{owners: postgres, rootOnly: true, restricted: true}, tries: "-1 [] -1, 999 [0 999] 999",
		},
		"the policy names a user": {settings: as999, provider: provider{owners: postgres, rootOnly: true}, tries: "999 [] -1, 999 [0 999] 999"},
		"the wrong one":           {settings: as999, provider: provider{owners: sidecar[1:]}, tries: "999 [] -1", stall: "Remove runAsUser"},
		"the policy forbids root": {
			workload: named, settings: v1alpha1.Mover{SecurityContext: &corev1.PodSecurityContext{RunAsNonRoot: new(true)}},
			provider: provider{owners: sidecar}, tries: "1001 [] 1001", stall: "runAsNonRoot",
		},
		"the top directory is the user's": {provider: provider{owners: postgres, ownTop: true}, tries: "-1 [] -1, 0 [] -1"},
		"and root is ruled out": {
			settings: as999, provider: provider{owners: postgres, ownTop: true}, tries: "999 [] -1", stall: "so that the mover may become root.",
		},
		"root is squashed": {provider: provider{owners: postgres, rootOnly: true, squashed: true}, tries: "0 [] -1, 999 [0 999] 999"},
		"and nobody else will do": {
			provider: provider{owners: postgres, rootOnly: true, squashed: true, ownTop: true}, tries: "0 [] -1, 999 [0 999] 999", stall: "no_root_squash",
		},
		"a sidecar's file": {workload: named, provider: provider{owners: sidecar}, tries: "1001 [] 1001, 0 [] 1001"},
		"under the restricted level": {
			workload: named, provider: provider{owners: sidecar, restricted: true}, tries: "1001 [] 1001", stall: "spec.mover.ownership: Group",
		},
		"with the remedy": {workload: named, settings: byGroup, provider: provider{owners: sidecar, restricted: true}, tries: "1001 [] 1001"},
		"nobody is guessed to take over": {
			workload: grouped, settings: byGroup, provider: provider{owners: sidecar, restricted: true}, tries: "-1 [] 1001", stall: "name the workload's user",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := jobs["move"](t, 1, runningAs(c.workload))
			pod := s.pods["db-0"].UID
			s.provider, s.declared.Mover = c.provider, c.settings
			s.applyPolicy()

			movers, report := s.runMove()

			var tries []string
			for _, pod := range movers {
				security := pod.Spec.SecurityContext
				tries = append(tries, fmt.Sprint(ptr.Deref(security.RunAsUser, -1), security.SupplementalGroups, ptr.Deref(security.FSGroup, -1)))
			}
			s.require(strings.Join(tries, ", ") == c.tries, "the movers were %q", tries)
			if c.stall == "" {
				expectReport(t, report, satisfied, "Moved")
				return
			}
			expectReport(t, report, "CopyFailed", c.stall)
			s.require(s.pods["db-0"].UID == pod, "the pod was stopped")
		})
	}
}

func TestTheUserThatARuntimeReportsNeedsNoTry(t *testing.T) {
	s := jobs["move"](t, 1, runningAs(corev1.PodSecurityContext{FSGroup: new(int64(7))}))
	s.owners = []mover.Owner{{UID: 1000, GID: 7}}
	s.pods["db-0"].Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "server", User: &corev1.ContainerUser{Linux: &corev1.LinuxContainerUser{UID: 1000}}}}
	movers, report := s.runMove()
	s.require(len(movers) == 1 && report.Reason == satisfied, "after %d movers: %+v", len(movers), report)
}

func TestAnInspectorsIdentityIsNotTheMovers(t *testing.T) {
	s := jobs["move"](t, 1)
	s.until(func() bool { return moverpod.Inspects(s.mover()) && s.mover().Status.Phase == corev1.PodRunning })
	s.kube.Report(s.mover(), moverReports(mover.Result{Failure: mover.Unreadable, Occupied: []int{0}, Owners: []mover.Owner{{}}}))
	s.until(func() bool { return moverpod.Inspects(s.mover()) && isRoot(s.mover()) })
	movers, report := s.runMove()
	s.require(len(movers) == 1 && !isRoot(movers[0]) && report.Reason == satisfied, "after %d movers: %+v", len(movers), report)
}

func TestAUserWhoIsOnlyGuessedTakesNoFileOver(t *testing.T) {
	s := jobs["move"](t, 1, runningAs(corev1.PodSecurityContext{FSGroup: new(int64(7))}))
	s.provider, s.declared.Mover.Ownership = provider{owners: []mover.Owner{{UID: 2002, GID: 7}}, restricted: true}, v1alpha1.OwnershipGroup
	s.applyPolicy()
	s.until(func() bool { return s.mover() != nil && s.mover().Spec.SecurityContext.RunAsUser != nil })
	job, _ := s.jobOf(s.mover())
	s.require(!job.Adopt, "the first owner that was seen gets everybody's files")
}

func TestAColdCopyThatIsDeniedStopsItsPodOnlyOnce(t *testing.T) {
	s := jobs["move"](t, 1, exclusively)
	s.provider = provider{owners: []mover.Owner{{UID: 1}, {UID: 2}}, restricted: true}
	s.settle(s.everyone)
	pod := s.pods["db-0"].UID
	s.now = s.now.AddDate(0, 0, 2)
	s.settle(s.everyone)
	expectReport(t, plan.For(s.policyState()).Report, "CopyFailed", "To try again, edit the policy")
	s.require(s.pods["db-0"].UID == pod, "the pod was stopped again")
}
