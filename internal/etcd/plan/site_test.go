package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/etcd/manifest"
	"stowage.dev/stowage/internal/etcd/server"
	"stowage.dev/stowage/internal/kit/release"
	"stowage.dev/stowage/internal/report"
)

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

var noon = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)

// site is a model of Kubernetes, the agents and etcd. It ends the test at any step that breaks an invariant.
type site struct {
	t        failer
	cluster  *v1alpha1.EtcdCluster
	revision string
	replicas int
	budget   int
	slots    [MaxMembers]place
	// id and roster are those of the etcd cluster, and started counts how many there have been.
	id      server.ID
	roster  map[int]server.Entry
	leader  int
	started int
	token   string
	job     *Job
	serial  int
	// dying makes the operator die within its next step.
	dying bool
	done  []string
}

// The revisions of bad edits. Under the first etcd does not start, and under the second its pod is never Ready.
const badFlag, badSidecar = "bad flag", "bad sidecar"

// place is an ordinal's pod and volume. The pod exists if it has a revision.
type place struct {
	revision      string
	down, unready bool
	stale         bool
	// withdrawn means out of the Service, and with no client left.
	withdrawn, fragmented bool
	claim                 bool
	mark, retiredIn       string
	// member and of are the IDs in its data.
	member, of server.ID
}

func newSite(t failer, members int32) *site {
	return &site{t: t, revision: "1", cluster: &v1alpha1.EtcdCluster{
		ObjectMeta: metav1.ObjectMeta{Name: "db", Namespace: "test", Annotations: map[string]string{}},
		Spec:       v1alpha1.EtcdClusterSpec{Members: members, Storage: &v1alpha1.Storage{Size: new(resource.MustParse("1Gi"))}},
	}}
}

// running is a settled cluster that db-0 leads.
func running(t failer, members int32) *site {
	s := newSite(t, members)
	s.settle(v1alpha1.ReasonSatisfied)
	s.done = nil
	return s
}

func (s *site) next() server.ID {
	s.serial++
	return server.ID(s.serial)
}

func (s *site) fill(ordinal int, member, of server.ID) {
	slot := &s.slots[ordinal]
	slot.mark, slot.member, slot.of = fmt.Sprint("mark", s.next()), member, of
}

func (s *site) lose(ordinals ...int) {
	for _, ordinal := range ordinals {
		s.slots[ordinal] = place{}
	}
}

// kubernetes brings a pod one step on its way.
func (s *site) kubernetes(ordinal int) {
	switch slot := &s.slots[ordinal]; {
	case ordinal >= s.replicas:
		slot.revision = ""
	case slot.revision == "":
		if !slot.claim {
			slot.claim = true
			s.fill(ordinal, 0, 0)
		}
		slot.revision, slot.down, slot.unready, slot.stale, slot.withdrawn = s.revision, true, true, false, false
	case slot.down:
		slot.down = false
	default:
		slot.unready = !s.hasQuorum() || !s.votes(ordinal) || slot.withdrawn || slot.revision == badSidecar
	}
}

func (s *site) answers(ordinal int) bool {
	return s.slots[ordinal].revision != "" && !s.slots[ordinal].down
}

func (s *site) runs(ordinal int) bool {
	entry, listed := s.roster[ordinal]
	return s.answers(ordinal) && s.slots[ordinal].revision != badFlag && listed && s.slots[ordinal].member == entry.ID && s.slots[ordinal].of == s.id
}

func (s *site) votes(ordinal int) bool { return s.runs(ordinal) && !s.roster[ordinal].Learner }

func (s *site) voters() (up []int, all int) {
	for _, ordinal := range slices.Sorted(maps.Keys(s.roster)) {
		if s.votes(ordinal) {
			up = append(up, ordinal)
		}
		if !s.roster[ordinal].Learner {
			all++
		}
	}
	return up, all
}

func (s *site) hasQuorum() bool {
	up, all := s.voters()
	return 2*len(up) > all
}

func (s *site) state() State {
	st := State{Now: noon, Cluster: s.cluster, Revision: s.revision, MinAvailable: s.budget, Restore: s.job, Policy: &v1alpha1.VolumePolicy{}}
	report.Report{Reason: v1alpha1.ReasonSatisfied}.SetConditions(&st.Policy.Status.Conditions, 0, noon)
	if up, _ := s.voters(); s.hasQuorum() && !s.votes(s.leader) {
		s.leader = up[0]
	}
	for ordinal := range s.slots {
		st.Members = append(st.Members, s.member(ordinal))
	}
	if s.hasQuorum() {
		st.Leader, st.Roster = st.Members[s.leader], slices.Collect(maps.Values(s.roster))
	}
	s.replicas = max(s.replicas, st.LeastReplicas())
	st.Replicas = s.replicas
	return st
}

func (s *site) member(ordinal int) *Member {
	slot, m := s.slots[ordinal], &Member{Ordinal: ordinal, Name: manifest.MemberName("db", ordinal)}
	if slot.claim {
		m.Claim = &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Name: "data-" + m.Name, Annotations: map[string]string{v1alpha1.RetiredAnnotation: slot.retiredIn}},
			Status:     corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, Capacity: corev1.ResourceList{"storage": resource.MustParse("1Gi")}},
		}
	}
	if slot.revision == "" {
		return m
	}
	m.Pod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Name: m.Name, CreationTimestamp: metav1.NewTime(noon), Annotations: map[string]string{v1alpha1.RevisionAnnotation: slot.revision},
	}}
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(noon)}
	if slot.unready {
		ready.Status = corev1.ConditionFalse
	}
	m.Pod.Status = corev1.PodStatus{PodIP: "10.0.0.1", Conditions: []corev1.PodCondition{ready}}
	if slot.down {
		return m
	}
	m.Pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "server", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
	m.Agent = &contract.State{Mark: slot.mark, Empty: slot.member == 0, Data: slot.member != 0, Stale: slot.stale && slot.member != 0, FreeBytes: 1 << 30}
	m.Agent.CanWithdraw, m.Agent.Withdrawn = true, slot.withdrawn
	if slot.revision == badFlag && slot.member != 0 {
		m.Agent.Failure = "flag provided but not defined"
	} else if slot.revision == badSidecar {
		sidecarFails(m)
	}
	if s.runs(ordinal) && s.hasQuorum() {
		m.Server = &server.Facts{
			ID: slot.member, Cluster: s.id, Leader: s.slots[s.leader].member, Version: "3.7.5", DataVersion: release.Version{Major: 3, Minor: 7},
			Size: 10 * mebibyte, InUse: 10 * mebibyte, Quota: 1000 * mebibyte,
		}
		if slot.fragmented {
			m.Server.Size = 400 * mebibyte
		}
	}
	return m
}

// pass is one of the operator's.
func (s *site) pass() Plan {
	s.t.Helper()
	next := Decide(s.state())
	shut := s.budget
	s.budget = next.MinAvailable
	for _, step := range next.Steps {
		s.done = append(s.done, step.String())
		had := s.hasQuorum()
		if _, all := s.voters(); s.take(step, min(shut, s.budget)) && had && !s.hasQuorum() && all > 1 {
			s.t.Fatalf("The last step of %v costs the quorum.", s.done)
		}
		if s.dying {
			break
		}
	}
	if !s.dying {
		s.cluster.Status = next.Status
		next.Report.SetConditions(&s.cluster.Status.Conditions, 0, noon)
	}
	s.dying = false
	return next
}

// settle lets everything run until nothing changes, and requires a reason.
func (s *site) settle(reason string) report.Report {
	s.t.Helper()
	said := s.rest()
	if said.Reason != reason {
		s.t.Fatalf("After %v the cluster says %+v, want %s.", s.done, said, reason)
	}
	return said
}

func (s *site) rest() report.Report {
	s.t.Helper()
	for quiet, passes := 0, 0; ; passes++ {
		for ordinal := range s.slots {
			s.kubernetes(ordinal)
		}
		next := s.pass()
		if quiet++; len(next.Steps) > 0 {
			quiet = 0
		}
		if quiet > 6 {
			return next.Report
		} else if passes > 300 {
			s.t.Fatalf("The cluster never comes to rest: %v.", s.done)
		}
	}
}

func (s *site) require(holds bool, rule string) {
	s.t.Helper()
	if !holds {
		s.t.Fatalf("The last step of %v breaks the rule that %s.", s.done, rule)
	}
}

// take reports whether the step is one that must keep the quorum.
func (s *site) take(step Step, budget int) bool {
	s.t.Helper()
	switch step.Action {
	case Shrink:
		s.require(!slices.ContainsFunc(slices.Collect(maps.Keys(s.roster)), func(o int) bool { return o >= step.Replicas && s.slots[o].member != 0 }), "every member keeps its pod")
		s.replicas = step.Replicas
	case CreateRestore:
		s.job = &Job{Revision: manifest.RestoreRevision(s.cluster)}
	case DeleteRestore:
		s.job = nil
	case Tell:
		s.obey(step.On.Ordinal, step.Order, budget)
	default:
		s.change(step, budget)
	}
	return step.Action != Tell || step.Order.Action != contract.Recover
}

func (s *site) change(step Step, budget int) {
	s.t.Helper()
	ordinal := step.On.Ordinal
	slot, entry := &s.slots[ordinal], s.roster[ordinal]
	switch step.Action {
	case Join:
		s.require(!slices.ContainsFunc(slices.Collect(maps.Values(s.roster)), func(e server.Entry) bool { return e.Learner }), "members join one at a time")
		s.require(slot.member == 0 && entry.ID == 0, "a member joins with an empty volume and a new ID")
		s.roster[ordinal] = server.Entry{ID: s.next(), PeerURL: manifest.PeerURL(s.cluster, ordinal), Learner: true}
		if !s.dying {
			s.fill(ordinal, s.roster[ordinal].ID, s.id)
		}
	case Promote:
		s.require(s.runs(ordinal), "only a learner that runs is promoted")
		entry.Learner = false
		s.roster[ordinal] = entry
	case Remove:
		s.require(step.ID == entry.ID, "the member that is meant is removed")
		s.pausing(ordinal, budget)
		delete(s.roster, ordinal)
	case HandOver:
		s.leader = slices.IndexFunc(s.slots[:], func(other place) bool { return other.member == step.ID })
		s.require(s.votes(s.leader), "the leader hands over to a voter that runs")
	case Evict:
		s.pausing(ordinal, MaxMembers)
		slot.revision = ""
	case Defragment:
		s.require(slot.withdrawn || len(s.roster) == 1, "a member has no clients while it is defragmented")
		s.pausing(ordinal, budget)
		slot.fragmented = false
	case Retire:
		s.require(entry.ID == 0, "a member's claim is not retired")
		if slot.retiredIn = s.cluster.Status.ClusterID; slot.retiredIn == "" {
			slot.retiredIn = "true"
		}
	case Reclaim:
		slot.retiredIn = ""
	case DeleteClaim:
		s.require(entry.ID == 0 && slot.revision == "", "a claim that is in use stays")
		s.lose(ordinal)
	default:
		s.t.Fatalf("The model has no step %s.", step)
	}
}

func (s *site) pausing(ordinal, budget int) {
	s.t.Helper()
	if up, all := s.voters(); s.votes(ordinal) && s.hasQuorum() {
		s.require(len(up) == all, "a voter stops only while all others run")
		s.require(ordinal != s.leader || all == 1, "the leader hands over before it stops")
		s.require(budget >= all, "nothing else may stop a pod meanwhile")
	}
}

func (s *site) obey(ordinal int, order contract.Order, budget int) {
	s.t.Helper()
	slot := &s.slots[ordinal]
	s.require(order.Mark == slot.mark, "an order names the volume")
	switch order.Action {
	case contract.Found:
		if order.Token != s.token {
			s.start(strings.Count(order.Peers, "="))
			s.token = order.Token
		}
		s.fill(ordinal, max(s.roster[ordinal].ID, 1), s.id)
	case contract.SetAside, contract.Discard:
		recovering := s.cluster.Annotations[v1alpha1.RecoverFromAnnotation] != "" && !s.hasQuorum()
		s.require(!s.runs(ordinal) || (recovering && order.Action == contract.SetAside), "a member keeps its data")
		s.fill(ordinal, 0, 0)
	case contract.Recover:
		for other := range s.roster {
			s.require(other == ordinal || s.slots[other].member == 0, "no other member has data at a recovery")
		}
		s.roster = map[int]server.Entry{ordinal: s.roster[ordinal]}
		s.fill(ordinal, slot.member, slot.of)
	case contract.Restart:
		s.pausing(ordinal, budget)
		slot.stale, slot.down = false, true
	case contract.Withdraw:
		s.pausing(ordinal, budget)
		slot.stale, slot.down, slot.unready, slot.withdrawn = false, true, true, true
	case contract.Resume:
		slot.withdrawn = false
	default:
		s.t.Fatalf("The model has no order %s.", order.Action)
	}
}

func (s *site) start(members int) {
	s.t.Helper()
	s.require(!slices.ContainsFunc(s.slots[:s.replicas], func(other place) bool { return other.member != 0 }), "no cluster starts beside another's data")
	s.require(s.cluster.Status.ClusterID == "" || s.job != nil, "a cluster that has lost its data does not start again empty")
	s.id, s.roster, s.leader = s.next(), map[int]server.Entry{}, 0
	s.started++
	for ordinal := range members {
		s.roster[ordinal] = server.Entry{ID: s.next(), PeerURL: manifest.PeerURL(s.cluster, ordinal)}
	}
}

// finishRestore plays the Job.
func (s *site) finishRestore() {
	s.t.Helper()
	s.require(s.job != nil && s.cluster.Status.Founders[0] == s.slots[0].mark, "the Job is for the first volume")
	s.start(1)
	s.fill(0, s.roster[0].ID, s.id)
	s.job.Done = true
}

func (s *site) expect(steps ...string) {
	s.t.Helper()
	if !slices.Equal(s.done, steps) {
		s.t.Fatalf("The steps are %q, want %q.", s.done, steps)
	}
	s.done = nil
}
