package plan

import (
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/internal/workload"
)

func TestReport(t *testing.T) {
	settled, progressing := given(settle), v1alpha1.ReasonProgressing
	replica := func(change func(*Member)) sight { return seen("db-1-1", change) }
	play(t, []scenario{
		{name: "all is well", events: settled, reason: v1alpha1.ReasonSatisfied},
		{name: "a replica is not in sync", events: settled, sight: replica(func(m *Member) { m.Agent.Ready = false }), reason: progressing, says: "db-1-1 to be in sync"},
		{name: "its link broke after its agent looked", events: settled, sight: replica(func(m *Member) { m.Server.LinkUp = false }), reason: progressing},
		{name: "it lacks the latest users", events: settled, sight: replica(func(m *Member) { m.Files = "newer" }), reason: progressing},
		{name: "it cannot apply them", events: settled, sight: replica(func(m *Member) { m.Agent.Problem = "no" }), reason: v1alpha1.ReasonInvalidSetting},
		{name: "its pod is not Ready", events: settled, sight: replica(func(m *Member) { m.Pod.Status.Conditions = nil }), reason: progressing},
		{name: "it takes no commands", events: settled, sight: replica(func(m *Member) { m.Server.ClusterUp = false }), reason: progressing},
		{name: "it has no pod", events: given(settle, losePod("db-1-1")), reason: progressing, says: "the pod of db-1-1"},
		{name: "it is silent", events: given(settle, cutOff("db-1-1"), started), reason: progressing, says: "db-1-1 to answer"},
		{name: "for too long", events: given(settle, cutOff("db-1-1"), wait(2*workload.StallAfter)), reason: v1alpha1.ReasonServerDown},
		{
			name: "loading may take any time", events: given(settle, cutOff("db-1-1"), wait(2*workload.StallAfter)),
			sight: replica(func(m *Member) { m.ProbeError = server.ErrLoading }), reason: progressing, says: "loading",
		},
		{
			name: "its disk is full", events: settled, sight: replica(func(m *Member) { m.Server.WriteFailed = true }),
			reason: v1alpha1.ReasonDiskFull, says: "PVC data-db-1-1-0 is full",
		},
		{
			name: "or that of its identity", events: given(twoVolumes, settle),
			sight:  replica(func(m *Member) { m.Agent.FullVolumes = []string{contract.NodeConfVolume} }),
			reason: v1alpha1.ReasonDiskFull, says: "Raise spec.nodeConfStorage.size",
		},
		{name: "a disk lacks its size", events: settled, sight: sized("db-1-1", "500Mi"), reason: progressing, says: "disks"},
		{name: "autoGrow could not act", events: settled, sight: autoGrowBlocked, reason: v1alpha1.ReasonAutoGrowBlocked, says: "VolumePolicy db: No way."},
		{name: "which hides no other matter", events: given(settle, losePod("db-1-1")), sight: autoGrowBlocked, reason: progressing, says: "the pod of db-1-1"},
		{
			name: "and is why a full disk stays so", events: settled, reason: v1alpha1.ReasonDiskFull, says: "No way.",
			sight: func(st *State) { autoGrowBlocked(st); replica(func(m *Member) { m.Server.WriteFailed = true })(st) },
		},
		{name: "the policy is out of date", events: settled, sight: func(st *State) { st.Policy.Generation++ }, reason: progressing},
		{
			name: "the policy stalls", events: settled, reason: v1alpha1.ReasonRestartNotAllowed, says: "VolumePolicy db: Set spec.allow. The policy takes",
			sight: func(st *State) {
				st.Policy = policyThatSays(report.Stall(v1alpha1.ReasonRestartNotAllowed, "Set spec.allow."))
			},
		},
	})
}

func autoGrowBlocked(st *State) {
	st.Policy = policyThatSays(report.Stall(v1alpha1.ReasonAutoGrowBlocked, "No way."))
}

func sized(member, size string) sight {
	return func(st *State) {
		st.ClaimsOf(member)[contract.DataVolume].Status.Capacity = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}
	}
}

func TestSummaryAndNodes(t *testing.T) {
	r := declared(t, settle, cutOff("db-1-1"), started)
	state := r.observe()
	sized("db-2-1", "500Mi")(&state)
	plan := Decide(state)
	if want := (v1alpha1.ValkeySummary{Shards: "3/3", Replicas: "2/3", Disks: "5/6"}); plan.Summary != want {
		t.Errorf("got %+v, want %+v", plan.Summary, want)
	}
	for name, want := range map[string]v1alpha1.ValkeyNodeStatus{
		"db-0-0": {Pod: "db-0-0-0", ID: r.pods["db-0-0"].ID, Role: v1alpha1.RolePrimary, Version: "9.1.0", Slots: 5462, Ready: true, DataCapacity: "1Gi"},
		"db-2-1": {Pod: "db-2-1-0", ID: r.pods["db-2-1"].ID, Role: v1alpha1.RoleReplica, Version: "9.1.0", Ready: true, DataCapacity: "500Mi"},
		"db-1-1": {Pod: "db-1-1-0", DataCapacity: "1Gi", Message: "Waiting for server db-1-1 to answer."},
	} {
		if plan.Nodes[name] != want {
			t.Errorf("%s is %+v, want %+v", name, plan.Nodes[name], want)
		}
	}
	if got := declared(t, inMemory).decide().Summary; got != (v1alpha1.ValkeySummary{Shards: "0/3", Replicas: "0/3", Disks: "none"}) {
		t.Errorf("a new cluster in memory has %+v", got)
	}
}

func TestBudgets(t *testing.T) {
	alone := all(shards(1), replicas(0), settle)
	for _, c := range []struct {
		name          string
		events        event
		volumesChange bool
		want          map[int32]int32
	}{
		{"one of each shard may go", all(shards(2), replicas(2), settle), true, map[int32]int32{0: 2, 1: 2}},
		{"an only server may be drained", alone, false, map[int32]int32{0: 0}},
		{"but not once its volumes are to change", alone, true, map[int32]int32{0: 1}},
		{"or are changing", all(alone, changeVolume("db-0-0")), false, map[int32]int32{0: 1}},
		{"until it has a stand-in", all(alone, changeVolume("db-0-0"), pass), false, map[int32]int32{0: 1}},
		{"a shard with no slots and no keys needs none", all(shards(1), settle, shards(2), until("Migrate")), false, map[int32]int32{0: 1, 1: 0}},
		{"one with the first keys does", all(keyByKey, shards(1), settle, shards(2), openSlot), false, map[int32]int32{0: 1, 1: 1}},
		{"and so does one whose primary is silent", all(shards(1), settle, cutOff("db-0-0", "db-0-1")), false, map[int32]int32{0: 1}},
	} {
		if got := declared(t, c.events).observe().Budgets(c.volumesChange); !maps.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
	}
}

func TestVolumesMakeRoomForAFirstCopy(t *testing.T) {
	for _, c := range []struct {
		name, limit string
		used        int64
		inSync      bool
		want        string
	}{
		{"the floor rises to the primary's size", "100Gi", 3 << 30, false, "8Gi"},
		{"within the limit", "4Gi", 3 << 30, false, "4Gi"},
		{"not for data that fits", "100Gi", 1 << 28, false, "1Gi"},
		{"nor once the copy is made", "100Gi", 3 << 30, true, "1Gi"},
		{"nor without autoGrow", "", 3 << 30, false, "1Gi"},
	} {
		state := declared(t, shards(1), settle).observe()
		storage := state.Cluster.Spec.Storage
		if c.limit != "" {
			storage.AutoGrow = &v1alpha1.AutoGrow{Limit: resource.MustParse(c.limit)}
		}
		sized("db-0-0", "8Gi")(&state)
		state.Members[0].Agent.UsedBytes, state.Members[1].Agent.Ready = c.used, c.inSync
		if got := state.Volumes()[0].Size.String(); got != c.want || storage.Size.String() != "1Gi" {
			t.Errorf("%s: got %s, want %s, and the spec says %s", c.name, got, c.want, storage.Size)
		}
	}
}
