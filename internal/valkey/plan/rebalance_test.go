package plan

import (
	"testing"
	"time"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/valkey/server"
)

func migrations(list ...server.Migration) sight {
	return seen("db-0-0", func(m *Member) { m.Migrations = list })
}

func TestRebalance(t *testing.T) {
	grown := all(settle, shards(4), until("Migrate"))
	failure := func(age time.Duration) server.Migration { return server.Migration{Error: "OOM", Age: age} }
	play(t, []scenario{{
		name:   "a new shard takes from one shard at a time",
		events: given(grown),
		steps:  []string{"Migrate db-0-0 db-3-0 1366 slots from 4096"}, says: "4096 to go", then: settle,
	}, {
		name:   "key by key, unless both ends can do better",
		events: given(grown),
		sight:  seen("db-3-0", func(m *Member) { m.Server.Version = "8.1.0" }),
		steps:  []string{"MoveKeys db-0-0 db-3-0 1366 slots from 4096"},
	}, {
		name:   "not before its replica is in sync",
		events: given(grown),
		sight:  seen("db-3-1", func(m *Member) { m.Agent.Ready = false }),
	}, {
		name:   "nor while the source's former primary is away",
		events: given(grown, cutOff("db-0-0"), wait(2*nodeTimeout)),
		then:   all(never("Migrate"), reconnect, settle),
	}, {
		name:   "nor while it takes no commands",
		events: given(grown),
		sight:  seen("db-3-0", func(m *Member) { m.Server.ClusterUp = false }),
	}, {
		name:   "nor before it has heard of the other shards",
		events: given(grown),
		sight:  seen("db-3-0", func(m *Member) { m.Files = "newer" }),
	}, {
		name:   "nor while a volume changes, whose stall is shown",
		events: given(grown, changeVolume("db-1-1")),
		sight:  func(st *State) { st.Policy = policyThatSays(report.Stall(v1alpha1.ReasonQuotaExceeded, "No quota.")) },
		reason: v1alpha1.ReasonQuotaExceeded,
	}, {
		name:   "a running migration holds up a roll",
		events: given(grown, image("v2")),
		sight:  migrations(server.Migration{Running: true}), says: "Waiting for a migration",
	}, {
		name:   "a failure is followed by a pause",
		events: given(grown),
		sight:  migrations(failure(time.Second)), reason: v1alpha1.ReasonProgressing,
	}, {
		name:   "three are a stall, and it is tried again",
		events: given(grown),
		sight:  migrations(failure(time.Minute), failure(2*time.Minute), failure(3*time.Minute)),
		steps:  []string{"Migrate db-0-0 db-3-0 1366 slots from 4096"}, reason: v1alpha1.ReasonMigrationFailed,
	}, {
		name:   "a shard goes once it is drained",
		events: given(settle, shards(2), until("Retire")),
		steps:  []string{"Retire db-2-0", "Retire db-2-1"}, then: settle,
	}, {
		name:   "but not while it has keys",
		events: given(settle, shards(2), until("Retire")),
		sight:  seen("db-2-0", func(m *Member) { m.Server.Keys = 1 }), says: "FLUSHALL",
	}, {
		name:   "the keys of another shard, which it has come to follow, do not count",
		events: given(settle, shards(2), until("Retire"), func(r *run) { r.pods["db-2-1"].follow(r.pods["db-0-0"].ID) }, started),
		steps:  []string{"Retire db-2-0", "Retire db-2-1"},
	}})
}

func TestOpenSlots(t *testing.T) {
	open := all(keyByKey, settle, shards(4), openSlot)
	resumed := []string{"MoveKeys db-0-0 db-3-0 1 slots from 4500"}
	play(t, []scenario{{
		name:   "they are finished before anything else",
		events: given(open, image("v2")),
		steps:  resumed, then: settle,
	}, {
		name:   "even while the spec is blocked",
		events: given(open), sight: blocked, steps: resumed,
	}, {
		name:   "or their destination is no longer declared",
		events: given(open, shards(3)),
		steps:  resumed, then: settle,
	}, {
		name:   "or its replica is silent",
		events: given(open, cutOff("db-3-1")),
		steps:  resumed,
	}, {
		name:   "they stay open while their destination is silent",
		events: given(open, cutOff("db-3-0"), shards(3)),
		then:   all(never(""), reconnect, settle),
	}, {
		name:   "which may still be given a spec that lets it start",
		events: given(open, losePod("db-3-0"), stuck("db-3-0"), started, image("v2")),
		steps:  []string{"Update db-3-0"},
	}, {
		name:   "they hold up other changes while some shard is down",
		events: given(open, cutOff("db-2-0", "db-2-1"), image("v2")),
	}, {
		name:   "the replica of a dead destination keeps the keys",
		events: given(open, loseClaims("db-3-0"), started),
		about:  Promote, steps: []string{"Promote db-3-1 TAKEOVER"}, then: settle,
	}, {
		name:   "even if its shard is no longer declared",
		events: given(open, loseClaims("db-3-0"), shards(3), started),
		about:  Promote, steps: []string{"Promote db-3-1 TAKEOVER"}, then: settle,
	}, {
		name:   "a destination in memory that restarts does not wipe its first keys off its replica",
		events: given(inMemory, shards(1), keyByKey, settle, shards(2), openSlot, crash("db-1-0"), started, started),
		steps:  []string{"MoveKeys db-0-0 db-1-1 1 slots from 9000"}, then: settle,
	}, {
		name:   "nor off two",
		events: given(inMemory, shards(1), replicas(2), keyByKey, settle, shards(2), openSlot, crash("db-1-0"), started, started),
		steps:  []string{"MoveKeys db-0-0 db-1-1 1 slots from 9000"}, then: settle,
	}, {
		name:   "a dead end is not forgotten, which would drop the marks",
		events: given(open, loseClaims("db-3-0"), started),
		about:  Forget,
	}, {
		name:   "a mark that outlives its migration is dropped",
		events: given(settle),
		sight:  seen("db-0-0", func(m *Member) { ownLine(m).Migrating = map[int]string{9000: "other"} }),
		steps:  []string{"CloseSlots db-0-0 1 slots from 9000"},
	}})
}

func TestOpenSlotsOfRedis(t *testing.T) {
	open := all(oldRedis, settle, shards(4), openSlot)
	opens := func(member string) event {
		return func(r *run) {
			if p := r.pods[member]; !p.Serves() || p.migrating[4500] == "" {
				r.fail("%s does not serve with the slot open", member)
			}
		}
	}
	play(t, []scenario{{
		name:   "a replica that does not know them is not elected, and takes over with them open",
		events: given(open, cutOff("db-0-0"), wait(2*nodeTimeout)),
		steps:  []string{"Promote db-0-1 TAKEOVER"}, then: all(pass, opens("db-0-1"), reconnect, settle),
	}, {
		name:   "also from a primary that is dead",
		events: given(open, loseClaims("db-0-0"), started),
		about:  Promote, steps: []string{"Promote db-0-1 TAKEOVER"}, then: all(pass, opens("db-0-1"), settle),
	}, {
		name:   "it can be elected again once no keys move",
		events: given(open, pass, wait(tickTime)),
		sight:  blocked, steps: []string{"Unfence db-0-1"},
	}, {
		name:   "a replica that has missed a takeover keeps the last copy",
		events: given(oldRedis, inMemory, replicas(2), settle, missedTakeover, losePod("db-0-1"), started, only("Meet", false)),
		about:  Reset, then: settle,
	}, {
		name:   "also if the primary that it missed only restarts",
		events: given(oldRedis, cache, replicas(2), settle, missedTakeover, crash("db-0-1")),
		about:  Reset, then: settle,
	}})
}

// missedTakeover leaves db-0-2 following db-0-0, which is now an empty replica of db-0-1.
func missedTakeover(r *run) {
	old, heir := r.pods["db-0-0"], r.pods["db-0-1"]
	r.takeOver(heir)
	old.hear(heir.process, r.now)
	clear(old.keys)
	for _, p := range r.running() {
		if p.node.Spec.Shard != 0 {
			p.hear(heir.process, r.now)
		}
		if p != old {
			p.hear(old.process, r.now)
		}
	}
	astray := r.pods["db-0-2"]
	if astray.follow(old.ID); len(astray.keys) == 0 {
		r.fail("it has no keys")
	}
}

func TestAFunctionThatIsLoadedJustBeforeTheFirstSlotsArrive(t *testing.T) {
	for action, release := range map[Action]event{Migrate: all(), MoveKeys: oldRedis} {
		r := declared(t, release, shards(1), settle, shards(2), until(string(action)))
		steps := r.decide().Steps
		loadFunctions(r)
		for _, step := range steps {
			r.site.take(step, false)
		}
		if settle(r); !r.pods["db-1-0"].functions {
			t.Errorf("After %s, the new primary lacks the function.", action)
		}
	}
}

func TestOnlyAScaleInKeepsTheDestinationsFunctions(t *testing.T) {
	for to, want := range map[int32]bool{4: false, 2: true} {
		r := declared(t, shards(3), settle, loadFunctions, shards(to), only("Migrate", false), wait(tickTime), until("Migrate"))
		if step := r.decide().Steps[0]; step.Functions == nil || !step.Peer.Serves() || step.KeepFunctions != want {
			t.Errorf("For %d shards, got %+v.", to, step)
		}
	}
}

func TestFunctions(t *testing.T) {
	loaded := all(shards(1), settle, loadFunctions, shards(2))
	play(t, []scenario{{
		name:   "those that are loaded during a migration follow it",
		events: given(loaded, until("Migrate")),
		sight:  migrations(server.Migration{Running: true}), steps: []string{"CopyFunctions db-1-0"}, then: settle,
	}, {
		name:   "a shard that is served empty gets them too",
		events: given(inMemory, loaded, settle, losePod("db-1-0", "db-1-1"), until("Assign")),
		about:  Assign, steps: []string{"Assign db-1-0 8192 slots from 8192"}, then: settle,
	}})
}

func TestRoomForAScaleIn(t *testing.T) {
	// Shard 1 is to give its 100Mi to shard 0, which uses 50Mi.
	having := func(member string, change func(*Member)) sight {
		return func(st *State) {
			for _, m := range st.Members {
				m.Server.UsedMemory, m.Server.DataBytes = 50<<20, 40<<20
			}
			seen("db-1-0", func(m *Member) {
				m.Server.DataBytes, m.Server.Keys, m.KeysBySlot = 100<<20, 10, map[int]int64{9000: 10}
			})(st)
			seen(member, change)(st)
		}
	}
	events, refused := given(shards(2), settle, shards(1)), v1alpha1.ReasonDataDoesNotFit
	play(t, []scenario{{
		name: "it just fits", events: events, steps: []string{"Migrate db-1-0 db-0-0 8192 slots from 8192"},
		sight: having("db-0-0", func(m *Member) { m.Server.MaxMemory, m.Agent.FreeBytes = 150<<20, 240<<20 }),
	}, {
		name: "past maxmemory", events: events, reason: refused, says: "about 100Mi more, which is past its maxmemory of 149Mi",
		sight: having("db-0-0", func(m *Member) { m.Server.MaxMemory = 149 << 20 }),
	}, {
		name: "near the memory limit", events: append(given(limit("180Mi")), events...), reason: refused, says: "memory limit of 180Mi",
		sight: having("db-0-0", func(*Member) {}),
	}, {
		name: "too much for a replica's disk", events: events, reason: refused, says: "server db-0-1 would get",
		sight: having("db-0-1", func(m *Member) { m.Agent.FreeBytes = 239 << 20 }),
	}})
}
