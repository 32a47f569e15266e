package plan

import (
	"strings"
	"testing"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
)

const satisfied, progressing, quorumLost = v1alpha1.ReasonSatisfied, v1alpha1.ReasonProgressing, v1alpha1.ReasonQuorumLost

func expectWords(t *testing.T, said report.Report, words string) {
	t.Helper()
	if !strings.Contains(said.Message, words) {
		t.Fatalf("Got %+v, want the words %q.", said, words)
	}
}

// recreate is a delete and a create over the retained claims.
func (s *site) recreate(members int32) {
	s.cluster.Status, s.cluster.Spec.Members, s.replicas = v1alpha1.EtcdClusterStatus{}, members, 0
	for ordinal := range s.slots {
		s.kubernetes(ordinal)
	}
}

func TestNothingStartsBeforeItsVolumesAreOnRecord(t *testing.T) {
	s := newSite(t, 3)
	for range 5 {
		for ordinal := range s.slots {
			s.kubernetes(ordinal)
		}
		s.dying = true
		s.pass()
	}
	s.expect()
	s.settle(satisfied)
	s.expect("Found db-0", "Found db-1", "Found db-2")
	if status := s.cluster.Status; status.Founders != nil || status.ClusterID == "" || status.Version != "3.7" || status.Summary.Members != "3/3" {
		t.Errorf("The status is %+v.", status)
	}
}

func TestScaling(t *testing.T) {
	s := running(t, 3)
	s.cluster.Spec.Members = 5
	s.settle(satisfied)
	s.expect("Join db-3", "Promote db-3", "Join db-4", "Promote db-4")

	s.cluster.Spec.Members, s.leader = 3, 4
	s.settle(satisfied)
	s.expect("Remove db-3", "HandOver db-4", "Remove db-4", "Retire db-3", "Retire db-4", "Shrink")

	s.cluster.Spec.Members, s.slots[4].retiredIn = 5, "another"
	s.settle(satisfied)
	s.expect("Discard db-3", "Reclaim db-3", "SetAside db-4", "Reclaim db-4", "Join db-3", "Promote db-3", "Join db-4", "Promote db-4")

	s.cluster.Spec.Members, s.cluster.Spec.Storage.WhenDeleted = 3, v1alpha1.RetentionDelete
	s.settle(satisfied)
	s.expect("Remove db-4", "Remove db-3", "Retire db-3", "Retire db-4", "Shrink", "DeleteClaim db-3", "DeleteClaim db-4")
}

func TestTheLeaderRestartsLast(t *testing.T) {
	s := running(t, 3)
	s.revision, s.leader = "2", 1
	s.settle(satisfied)
	s.expect("Evict db-2", "Evict db-0", "HandOver db-1", "Evict db-1")
	for ordinal := range 3 {
		s.slots[ordinal].stale = true
	}
	s.settle(satisfied)
	s.expect("Restart db-2", "Restart db-1", "HandOver db-0", "Restart db-0")
}

func TestALostMemberJoinsAgain(t *testing.T) {
	s := running(t, 3)
	s.lose(0)
	s.settle(satisfied)
	s.expect("Remove db-0", "Join db-0", "Promote db-0")
}

func TestALostQuorumWaitsForTheUser(t *testing.T) {
	s := running(t, 5)
	s.lose(0, 1, 3)
	s.cluster.Annotations[v1alpha1.RecoverFromAnnotation] = "db-2"
	s.cluster.Spec.Restore = &v1alpha1.EtcdRestore{ClaimName: "snapshots"}
	said := s.settle(quorumLost)
	expectWords(t, said, "The data of db-0, db-1, db-3 is gone")
	s.expect()

	s.askRecovery(said.Message)
	s.slots[4].down = true
	expectWords(t, s.pass().Report, "waits for pod db-4")
	s.settle(satisfied)
	if got := strings.Join(s.done[:3], ", "); got != "SetAside db-4, Recover db-2, Join db-0" {
		t.Fatalf("The steps are %v.", s.done)
	}

	s.done = nil
	s.lose(0, 1, 3)
	s.settle(quorumLost)
	s.expect()
}

func TestRestoreIsUsedOnce(t *testing.T) {
	s := running(t, 3)
	s.lose(0, 1, 2)
	expectWords(t, s.settle(quorumLost), "set spec.restore")
	s.cluster.Spec.Restore = &v1alpha1.EtcdRestore{ClaimName: "snapshots", Snapshot: "typo.db"}
	s.settle(progressing)
	s.job.Failed, s.job.Said = true, "the PVC has no snapshot typo.db"
	expectWords(t, s.settle(v1alpha1.ReasonRestoreFailed), "typo.db")
	s.expect("CreateRestore")

	s.cluster.Spec.Restore = nil
	s.settle(quorumLost)
	s.cluster.Spec.Restore = &v1alpha1.EtcdRestore{ClaimName: "snapshots", Snapshot: "other.db"}
	s.settle(progressing)
	s.cluster.Spec.Restore.Snapshot = ""
	s.settle(progressing)
	s.finishRestore()
	s.settle(satisfied)
	s.expect("DeleteRestore", "CreateRestore", "DeleteRestore", "CreateRestore", "Join db-1", "Promote db-1", "Join db-2", "Promote db-2", "DeleteRestore")

	s.lose(0, 1, 2)
	expectWords(t, s.settle(quorumLost), "has been used before")
	s.expect()
}

func TestRestoreLeavesDataAlone(t *testing.T) {
	s := running(t, 3)
	s.cluster.Spec.Restore = &v1alpha1.EtcdRestore{ClaimName: "snapshots"}
	expectWords(t, s.settle(satisfied), "spec.restore is not used")
	s.recreate(3)
	s.settle(satisfied)
	s.expect()
}

func TestCreatingAgainFindsTheData(t *testing.T) {
	s := running(t, 5)
	s.recreate(1)
	s.lose(0)
	s.settle(satisfied)
	if s.started != 1 || len(s.roster) != 1 || s.replicas != 1 {
		t.Errorf("After %v there have been %d clusters, and the roster is %v.", s.done, s.started, s.roster)
	}

	s = running(t, 3)
	s.recreate(3)
	s.lose(0, 1)
	s.settle(quorumLost)
	s.expect()
}
