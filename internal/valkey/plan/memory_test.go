package plan

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/internal/workload"
)

func limit(memory string) event {
	return func(r *run) {
		r.cluster.Spec.Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(memory)}
	}
}

func TestMemory(t *testing.T) {
	using := func(data, maxMemory int64) sight {
		return seen("db-0-0", func(m *Member) { m.Server.DataBytes, m.Server.MaxMemory = data<<20, maxMemory<<20 })
	}
	limited, invalid, tooMuch := all(limit("1Gi"), settle), v1alpha1.ReasonInvalidSetting, v1alpha1.ReasonDataDoesNotFit
	play(t, []scenario{
		{name: "a maxmemory at the limit", events: given(limited, setting("maxmemory", "1GB")), reason: invalid, says: "memory limit of 1024Mi"},
		{name: "one without its unit", events: given(settle, setting("maxmemory", "100")), reason: invalid, says: "100 bytes"},
		{name: "a backlog that takes it all", events: given(limited, setting("repl-backlog-size", "600mb")), reason: invalid, says: "repl-backlog-size"},
		{name: "none, on purpose", events: given(limited, setting("maxmemory", "0")), steps: []string{"Configure db-0-1"}},
		{name: "one that needs the new limit comes with it", events: given(limited, limit("4Gi"), setting("maxmemory", "2gb")), steps: []string{"Update db-0-1"}, then: settle},
		{name: "a limit that the keys do not fit", events: given(limited, limit("512Mi")), sight: using(300, 595), reason: tooMuch, says: "leaves them 288Mi"},
		{name: "one that they do", events: given(limited, limit("512Mi")), sight: using(280, 595), steps: []string{"Update db-0-1"}},
		{name: "a first maxmemory that they do not fit", events: given(limited, image("v2")), sight: using(700, 0), reason: tooMuch, says: "set maxmemory"},
		{name: "which holds up nothing but a roll", events: given(limited), sight: using(700, 0), reason: v1alpha1.ReasonSatisfied},
		{name: "a full server rolls under the limit that it has", events: given(limited, image("v2")), sight: using(600, 595), steps: []string{"Update db-0-1"}},
		{
			name: "a lower limit and no maxmemory", events: given(setting("maxmemory", "0"), limited, limit("512Mi")),
			sight: using(500, 0), reason: tooMuch,
		},
	})
}

func TestNoShardGoesToAServerThatItsKeysDoNotFit(t *testing.T) {
	// The primary db-0-0 has 700Mi of keys, and was started without a maxmemory.
	bounded := func(primary, replica int64) sight {
		return func(st *State) {
			for _, m := range st.Members {
				if m.Server != nil && m.Node.Spec.Shard == 0 {
					m.Server.DataBytes, m.Server.MaxMemory = 700<<20, map[bool]int64{true: primary, false: replica}[m.Serves()]<<20
				}
			}
		}
	}
	limited, tooMuch := all(limit("1Gi"), settle), v1alpha1.ReasonDataDoesNotFit
	gathered := all(limited, on("a", "db-0-0", "db-1-0"), on("b", "db-0-1"), wait(calm))
	standInSyncs := func(r *run) { r.changes = nil; all(wait(3*tickTime), changeVolume("db-0-0"))(r) }
	alone := all(shards(1), replicas(0), limited)
	play(t, []scenario{
		{name: "not to spread primaries", events: given(shards(2), gathered, on("a", "db-1-1")), sight: bounded(0, 595), reason: tooMuch, says: "set maxmemory"},
		{name: "nor in a roll", events: given(shards(1), settle, image("v2"), until("Promote")), sight: bounded(0, 595), reason: tooMuch, says: "db-0-1"},
		{
			name: "a full cache is handed over", events: given(shards(1), settle, image("v2"), until("Promote")),
			sight: bounded(595, 595), steps: []string{"Promote db-0-1"},
		},
		{name: "no stand-in is added", events: given(alone, changeVolume("db-0-0")), sight: bounded(0, 0), reason: tooMuch},
		{
			name: "one that is there makes way for a larger", events: given(alone, changeVolume("db-0-0"), until("Follow"), pass, standInSyncs, limit("2Gi")),
			sight: bounded(0, 595), steps: []string{"Retire db-0-1"},
		},
		{name: "a server that is down gets no such bound", events: given(shards(1), limited, crash("db-0-1"), image("v2")), sight: bounded(0, 0), reason: tooMuch},
	})
}

func TestAFailingSync(t *testing.T) {
	unsynced, failed := all(shards(1), image(unsyncing), passes(8)), v1alpha1.ReasonSyncFailed
	copies := func(begun, overruns int64) sight {
		return seen("db-0-0", func(m *Member) { m.Server.FullSyncs, m.Server.Overruns = begun, overruns })
	}
	play(t, []scenario{
		{name: "a few attempts are no stall", events: given(unsynced), sight: copies(3, 0), reason: v1alpha1.ReasonProgressing},
		{name: "more are", events: given(unsynced), sight: copies(4, 0), reason: failed, says: "db-0-1 keeps failing to sync from db-0-0"},
		{name: "an overrun is named", events: given(unsynced), sight: copies(4, 3), reason: failed, says: "client-output-buffer-limit"},
		{
			name: "the copies of the past do not count", events: given(unsynced), reason: v1alpha1.ReasonProgressing,
			sight: func(st *State) { copies(9, 9)(st); st.Syncs = nil },
		},
		{
			name: "one that never begins is quoted", events: given(unsynced, wait(2*workload.StallAfter)), reason: failed, says: "It says: No route",
			sight: seen("db-0-1", func(m *Member) { m.Agent.SyncError = "No route" }),
		},
		{
			name: "a large one may take any time", events: given(unsynced, wait(2*workload.StallAfter)), reason: v1alpha1.ReasonProgressing,
			sight: seen("db-0-1", func(m *Member) { m.Server.Syncing = true }),
		},
		{
			name: "and so may its loading", events: given(unsynced, wait(2*workload.StallAfter)), reason: v1alpha1.ReasonProgressing,
			sight: seen("db-0-1", func(m *Member) { m.Server, m.ProbeError = nil, server.ErrLoading }),
		},
	})
}

func TestAVolumeChangeStopsNoPrimaryWhoseKeysDoNotFitItsReplica(t *testing.T) {
	for want, events := range map[int32]event{2: all(), 1: all(image("v2"), pass)} {
		state := declared(t, shards(1), settle, events).observe()
		seen("db-0-1", func(m *Member) { m.Server.DataBytes, m.Server.MaxMemory = 700<<20, 595<<20 })(&state)
		if got := state.Budgets(true)[0]; got != want {
			t.Errorf("%d pods must stay, want %d.", got, want)
		}
	}
}
