package plan

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
)

// The seed is fixed unless one is given, so that a run fails only for a change of the code.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

// askRecovery does as the status says, unless all that it can offer is a member that was leaving, and has left.
func (s *site) askRecovery(message string) bool {
	key := regexp.MustCompile(`recover-from=(db-(.)\S+)`).FindStringSubmatch(message)
	if key == nil {
		return false
	}
	if !s.votes(int(key[2][0] - '0')) {
		s.require(slices.ContainsFunc(s.cluster.Status.Members, func(m v1alpha1.EtcdMember) bool { return m.Name == "db-"+key[2] && m.Leaving }), "a survivor is a voter")
		return false
	}
	s.cluster.Annotations[v1alpha1.RecoverFromAnnotation] = key[1]
	return true
}

// The site checks the invariants at every step. Here, whatever happens, the cluster ends as declared or says that its
// quorum's data is gone, and the remedy that it names works.
func TestAnyHistoryEndsWell(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		members, ordinal := rapid.SampledFrom([]int32{1, 3, 3, 5, 7}), rapid.IntRange(0, MaxMembers-1)
		s := newSite(t, members.Draw(t, "members"))
		s.cluster.Spec.Storage.WhenDeleted = rapid.SampledFrom([]v1alpha1.Retention{v1alpha1.RetentionRetain, v1alpha1.RetentionDelete}).Draw(t, "retention")
		for range rapid.IntRange(0, 25).Draw(t, "events") {
			for range rapid.IntRange(0, 8).Draw(t, "passes") {
				late := ordinal.Draw(t, "late")
				for other := range s.slots {
					if other != late {
						s.kubernetes(other)
					}
				}
				s.dying = rapid.IntRange(0, 9).Draw(t, "death") == 9
				s.pass()
			}
			s.disturb(rapid.IntRange(0, 8).Draw(t, "event"), ordinal.Draw(t, "victim"), members.Draw(t, "size"))
		}
		said := s.rest()
		if said.Reason == v1alpha1.ReasonQuorumLost {
			s.require(!s.hasQuorum(), "a lost quorum is one")
			if !s.askRecovery(said.Message) {
				s.restoreAfterLosingAll()
			}
		}
		s.settle(v1alpha1.ReasonSatisfied)
		if up, all := s.voters(); len(up) != int(s.cluster.Spec.Members) || all != len(s.roster) || s.replicas != all || s.budget != all-1 {
			t.Fatalf("After %v, %v of %+v run, with %d replicas and a budget of %d.", s.done, up, s.roster, s.replicas, s.budget)
		}
		for _, slot := range s.slots[:s.replicas] {
			s.require(slot.revision == s.revision && !slot.stale && !slot.withdrawn && !slot.fragmented && slot.retiredIn == "", "every pod ends as declared")
		}
	})
}

// Pods that are lost meanwhile get the bad template too, and that may cost the quorum.
func TestABadEditStopsAtTheFirstMemberAndIsTakenBackInAnyHistory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := running(t, rapid.SampledFrom([]int32{1, 3, 5}).Draw(t, "members"))
		good := s.revision
		s.revision = rapid.SampledFrom([]string{badFlag, badSidecar}).Draw(t, "edit")
		said := s.rest()
		s.require(said.Stalled && regexp.MustCompile("not defined|no such image").MatchString(said.Message), "a bad edit stalls with its cause")
		s.require(len(pick.Where(s.slots[:], func(p place) bool { return p.revision == s.revision })) == 1, "a bad edit stops at the first member")
		for _, lost := range rapid.SliceOfN(rapid.IntRange(0, s.replicas-1), 0, 5).Draw(t, "lost") {
			s.slots[lost].revision = ""
			s.rest()
		}
		s.revision = good
		s.settle(v1alpha1.ReasonSatisfied)
	})
}

func (s *site) disturb(event, victim int, members int32) {
	switch slot := &s.slots[victim]; event {
	case 0:
		s.lose(victim)
	case 1:
		slot.revision = ""
	case 2:
		slot.down = true
	case 3:
		s.revision = fmt.Sprint(s.next())
	case 4:
		for ordinal := range s.slots {
			s.slots[ordinal].stale = true
		}
	case 5:
		if s.hasQuorum() && s.votes(victim) {
			s.leader = victim
		}
	case 6:
		for ordinal := range s.slots {
			s.slots[ordinal].fragmented = true
		}
	default:
		s.cluster.Spec.Members = members
	}
}

func (s *site) restoreAfterLosingAll() {
	s.lose(0, 1, 2, 3, 4, 5, 6)
	s.cluster.Spec.Restore = &v1alpha1.EtcdRestore{ClaimName: "snapshots"}
	s.settle(v1alpha1.ReasonProgressing)
	s.finishRestore()
}
