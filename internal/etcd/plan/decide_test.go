package plan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/manifest"
	"stowage.dev/stowage/internal/etcd/server"
	"stowage.dev/stowage/internal/report"
)

type edit func(*State)

func on(ordinal int, change func(*Member)) edit {
	return func(st *State) { change(st.Members[ordinal]) }
}

func everywhere(change func(*Member)) edit {
	return func(st *State) {
		for _, m := range st.Members[:3] {
			change(m)
		}
	}
}

func database(size, inUse int64) func(*Member) {
	return func(m *Member) { m.Server.Size, m.Server.InUse = size*mebibyte, inUse*mebibyte }
}

func stopped(m *Member) { m.Server, m.Pod.Status.Conditions[0].Status = nil, corev1.ConditionFalse }

func silent(m *Member) {
	stopped(m)
	m.Agent = nil
}

func emptied(m *Member) {
	stopped(m)
	m.Agent.Empty, m.Agent.Data = true, false
}

func failing(words string) func(*Member) {
	return func(m *Member) {
		stopped(m)
		m.Agent.Failure = words
	}
}

func unready(m *Member) { m.Pod.Status.Conditions[0].Status = corev1.ConditionFalse }

func firstRelease(m *Member) { m.Agent.CanWithdraw = false }

func withdrawn(m *Member) {
	unready(m)
	m.Agent.Withdrawn = true
}

func cutOff(m *Member) {
	unready(m)
	m.Server.Leader = 0
}

func sidecarRestarted(m *Member) {
	m.Pod.Status.ContainerStatuses = append(m.Pod.Status.ContainerStatuses, corev1.ContainerStatus{
		Name: "sidecar", RestartCount: 1, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(noon)}},
		LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1}},
	})
}

func sidecarFails(m *Member) {
	unready(m)
	m.Pod.Status.ContainerStatuses = append(m.Pod.Status.ContainerStatuses, corev1.ContainerStatus{
		Name: "sidecar", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "no such image"}},
	})
}

func deleted(m *Member)    { m.Pod.DeletionTimestamp = new(metav1.NewTime(noon)) }
func alarmed(m *Member)    { m.Server.NoSpace = true }
func updated(m *Member)    { m.Pod.Annotations[v1alpha1.RevisionAnnotation] = "2" }
func edited(st *State)     { st.Revision = "2" }
func budgetShut(st *State) { st.MinAvailable = 3 }
func noQuorum(st *State)   { st.Leader, st.Roster = nil, nil }
func ephemeral(st *State)  { st.Cluster.Spec.Storage.Enabled = new(false) }
func muchLater(st *State)  { st.Now, st.Waited = st.Now.Add(time.Hour), time.Hour }

// Each case is a change to a settled cluster of three, which db-0 leads.
func TestDecide(t *testing.T) {
	const serverDown, foreign = v1alpha1.ReasonServerDown, v1alpha1.ReasonForeignData
	fragmented := database(400, 100)
	for name, c := range map[string]struct {
		edits               []edit
		step, reason, words string
		budgetShut          bool
	}{
		"settled": {reason: satisfied},

		"much to free shuts the budget first":         {edits: []edit{everywhere(fragmented)}, budgetShut: true},
		"and then moves the clients off one follower": {edits: []edit{everywhere(fragmented), budgetShut}, step: "Withdraw db-2", budgetShut: true},
		"unless its agent cannot":                     {edits: []edit{everywhere(fragmented), everywhere(firstRelease), budgetShut}, step: "Defragment db-2", budgetShut: true},
		"it waits for them to leave": {
			edits: []edit{on(2, fragmented), on(2, withdrawn), on(2, func(m *Member) { m.Agent.Restarting = true }), budgetShut}, words: "moving the clients", budgetShut: true,
		},
		"and clears no alarm meanwhile":   {edits: []edit{everywhere(alarmed), on(2, withdrawn), on(2, stopped), budgetShut}, budgetShut: true},
		"then defragments":                {edits: []edit{everywhere(fragmented), on(2, withdrawn), budgetShut}, step: "Defragment db-2", budgetShut: true},
		"and lets them back":              {edits: []edit{on(1, fragmented), on(2, withdrawn), budgetShut}, step: "Resume db-2"},
		"at once if another member fails": {edits: []edit{everywhere(fragmented), on(2, withdrawn), on(1, stopped), budgetShut}, step: "Resume db-2"},
		"the leader hands over for it":    {edits: []edit{on(0, fragmented), budgetShut}, step: "HandOver db-0"},
		"a small share is not worth it":   {edits: []edit{everywhere(database(900, 700))}, reason: satisfied},
		"nor is a small amount":           {edits: []edit{everywhere(database(90, 1))}, reason: satisfied},
		"not with a member down":          {edits: []edit{everywhere(fragmented), on(1, stopped), budgetShut}},
		"not without room for the copy":   {edits: []edit{on(1, fragmented), on(1, func(m *Member) { m.Agent.FreeBytes = 120 * mebibyte })}, reason: satisfied},
		"not twice in a row":              {edits: []edit{on(1, fragmented), on(1, func(m *Member) { m.RestsUntil = noon.Add(time.Second) })}, reason: satisfied},

		"a full database":                {edits: []edit{everywhere(alarmed), everywhere(database(1000, 999))}, reason: v1alpha1.ReasonDatabaseFull, words: "quota of 1000Mi"},
		"one that has something to free": {edits: []edit{everywhere(alarmed), everywhere(database(1000, 800)), budgetShut}, step: "Withdraw db-2", budgetShut: true},
		"one member is still full":       {edits: []edit{everywhere(alarmed), on(2, database(950, 950))}, reason: v1alpha1.ReasonDatabaseFull, words: "of db-2"},
		"there is room again":            {edits: []edit{everywhere(alarmed)}, step: "Disarm db-0"},
		"corruption is the user's":       {edits: []edit{on(0, func(m *Member) { m.Server.Corrupt = true })}, reason: v1alpha1.ReasonDataCorrupt},

		"a roll stops at a bad setting": {
			edits: []edit{edited, on(2, updated), on(2, failing("flag provided but not defined: -x"))}, reason: v1alpha1.ReasonInvalidSetting, words: "defined: -x",
		},
		"and spares a member that restarts meanwhile": {
			edits: []edit{edited, on(2, updated), on(2, failing("invalid value")), on(1, stopped), noQuorum}, reason: v1alpha1.ReasonInvalidSetting,
		},
		"also while the new pod is not scheduled":     {edits: []edit{edited, on(2, updated), on(2, silent), on(1, stopped), noQuorum}},
		"the next edit replaces the broken pod first": {edits: []edit{edited, on(1, failing("invalid value"))}, step: "Evict db-1", reason: v1alpha1.ReasonInvalidSetting},
		"also while a member fails for another cause": {
			edits: []edit{edited, on(0, updated), on(1, failing("invalid value")), on(2, updated), on(2, failing("bad wal")), noQuorum}, step: "Evict db-1", reason: v1alpha1.ReasonInvalidSetting,
		},
		"a roll stops at a sidecar":              {edits: []edit{edited, on(2, updated), on(2, sidecarFails)}, reason: serverDown, words: "no such image"},
		"also between two of its failures":       {edits: []edit{edited, on(2, updated), on(2, sidecarRestarted)}, words: "keeps running"},
		"and goes on if it does not fail again":  {edits: []edit{edited, on(2, updated), on(2, sidecarRestarted), muchLater}, step: "Evict db-1"},
		"a member that runs and is not Ready":    {edits: []edit{edited, on(1, unready)}, step: "Evict db-1"},
		"or cannot reach its peers":              {edits: []edit{edited, on(1, cutOff)}, step: "Evict db-1"},
		"one that the operator cannot reach":     {edits: []edit{edited, on(1, func(m *Member) { m.Agent, m.Server = nil, nil })}, budgetShut: true},
		"goes in the end":                        {edits: []edit{edited, on(1, func(m *Member) { m.Agent, m.Server = nil, nil }), muchLater}, step: "Evict db-1", reason: serverDown},
		"not at the cost of the quorum":          {edits: []edit{edited, on(1, unready), on(2, updated), on(2, cutOff)}},
		"members of which none is Ready":         {edits: []edit{edited, everywhere(unready), muchLater}, step: "Evict db-2", reason: serverDown},
		"but not while they may be catching up":  {edits: []edit{edited, everywhere(unready)}},
		"an election is no reason":               {edits: []edit{edited, everywhere(cutOff), noQuorum}},
		"members that never find a leader are":   {edits: []edit{edited, everywhere(cutOff), noQuorum, muchLater}, step: "Evict db-0", reason: serverDown},
		"but not the last copies in an emptyDir": {edits: []edit{edited, ephemeral, everywhere(stopped), noQuorum}},
		"a roll waits for a pod that is held":    {edits: []edit{edited, on(1, deleted)}, words: "stopping"},
		"a leader that is drained hands over":    {edits: []edit{on(0, deleted)}, step: "HandOver db-0"},
		"unless all pods go":                     {edits: []edit{everywhere(deleted)}, words: "stopping"},
		"a roll waits for the new template":      {edits: []edit{func(st *State) { st.Revision = "" }}, words: "StatefulSet"},

		"a silent pod that is Ready shuts the budget": {edits: []edit{on(1, func(m *Member) { m.Agent, m.Server = nil, nil })}, words: "to answer", budgetShut: true},
		"and in the end is a stall": {
			edits: []edit{on(1, func(m *Member) { m.Agent, m.Server = nil, nil }), muchLater}, reason: serverDown, words: "operator reach its ports", budgetShut: true,
		},
		"a silent member may have the last copy": {
			edits:  []edit{on(0, emptied), on(1, emptied), on(2, silent), noQuorum},
			reason: v1alpha1.ReasonQuorumLost, words: "no answer from db-2, which may have the last copy of the data. Keep those PVCs",
		},
		"a learner that is promoted counts in the budget": {edits: []edit{func(st *State) {
			st.Cluster.Spec.Members, st.Replicas = 5, 5
			joining := *st.Members[2]
			joining.Ordinal, joining.Name, joining.Pod = 3, "db-3", nil
			joining.Server = &server.Facts{ID: 99, Cluster: st.Leader.Server.Cluster, Leader: st.Leader.Server.ID}
			st.Members[3], st.Roster = &joining, append(st.Roster, server.Entry{ID: 99, PeerURL: manifest.PeerURL(st.Cluster, 3), Learner: true})
		}}, budgetShut: true},
		"no quorum for long": {edits: []edit{everywhere(stopped), noQuorum, muchLater}, reason: serverDown, words: "DNS"},
		"a full disk":        {edits: []edit{on(1, failing("write db: no space left on device"))}, reason: v1alpha1.ReasonDiskFull},
		"damaged data stays": {edits: []edit{on(1, failing("tocommit(9) is out of range"))}, reason: serverDown, words: "delete its PVC and pod"},
		"an unsupported server": {
			edits: []edit{on(1, stopped), on(1, func(m *Member) { m.Agent.Unsupported = "it is old" })}, reason: v1alpha1.ReasonUnsupportedVersion,
		},

		"two clusters":         {edits: []edit{edited, on(1, func(m *Member) { m.Server.Cluster++ })}, reason: foreign, words: "different clusters", budgetShut: true},
		"the wrong cluster":    {edits: []edit{edited, everywhere(func(m *Member) { m.Server.Cluster++ })}, reason: foreign, words: "and not of"},
		"members of elsewhere": {edits: []edit{func(st *State) { st.Roster = []server.Entry{{ID: 1, PeerURL: "http://other"}} }}, reason: foreign, budgetShut: true},
		"nobody joins during a recovery": {
			edits: []edit{on(0, func(m *Member) { m.Agent.Recovering = true }), on(1, stopped), on(1, func(m *Member) { m.Agent.Empty, m.Agent.Data = true, false })},
			words: "Recovering",
		},
		"a member whose volume moves leaves later": {edits: []edit{func(st *State) {
			st.Cluster.Spec.Members, st.Changes = 1, []v1alpha1.VolumeChange{{Spec: v1alpha1.VolumeChangeSpec{Pod: "db-1"}}}
		}}, words: "once the change"},

		"a disk is too small": {edits: []edit{func(st *State) { st.Cluster.Spec.Storage.Size = new(resource.MustParse("2Gi")) }}, words: "disks"},
		"the policy's stall": {edits: []edit{func(st *State) {
			report.Stall(v1alpha1.ReasonQuotaExceeded, "No.").SetConditions(&st.Policy.Status.Conditions, 0, noon)
		}}, reason: v1alpha1.ReasonQuotaExceeded},
		"autoGrow could not act":      {edits: []edit{autoGrowBlocked}, reason: v1alpha1.ReasonAutoGrowBlocked},
		"which hides no other matter": {edits: []edit{autoGrowBlocked, func(st *State) { st.Files = "new" }}, words: "new certificates"},
		"files are on their way":      {edits: []edit{func(st *State) { st.Files = "new" }}, words: "new certificates"},
		"repairs go on in spite of a bad spec": {edits: []edit{
			func(st *State) { st.Blocked = report.Stall(v1alpha1.ReasonInvalidSpec, "No.") },
			on(1, stopped), on(1, func(m *Member) { m.Agent.Empty, m.Agent.Data = true, false }),
		}, step: "Remove db-1", reason: v1alpha1.ReasonInvalidSpec},
	} {
		t.Run(name, func(t *testing.T) {
			st := running(t, 3).state()
			for _, edit := range c.edits {
				edit(&st)
			}
			got := Decide(st)
			if c.reason == "" {
				c.reason = progressing
			}
			if steps := strings.Trim(fmt.Sprint(got.Steps), "[]"); steps != c.step || got.Report.Reason != c.reason {
				t.Errorf("Got %q and %+v, want %q and %s.", steps, got.Report, c.step, c.reason)
			}
			expectWords(t, got.Report, c.words)
			if shut := got.MinAvailable == 3; shut != c.budgetShut || got.MinAvailable < 2 {
				t.Errorf("The budget keeps %d pods.", got.MinAvailable)
			}
		})
	}
}

func TestAnOnlyCopyInAnEmptyDirIsNotRolled(t *testing.T) {
	s := running(t, 1)
	s.cluster.Spec.Storage.Enabled, s.revision = new(false), "2"
	s.settle(v1alpha1.ReasonDisruptionBlocked)
	s.expect()
}

func autoGrowBlocked(st *State) {
	report.Stall(v1alpha1.ReasonAutoGrowBlocked, "No way.").SetConditions(&st.Policy.Status.Conditions, 0, noon)
}
