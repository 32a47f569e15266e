package plan

import (
	"testing"
	"time"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/valkey/server"
)

// fromAnotherCluster gives a member the volume that its namesake had in a cluster with a longer history.
func fromAnotherCluster(member string) event {
	return func(r *run) {
		other := declared(r.t, shards(1), func(other *run) { other.serial = 1000 }, settle, image("v2"), settle, image("v1"), settle)
		losePod(member)(r)
		r.disks["data-"+member+"-0"] = other.disk("data", member)
		started(r)
	}
}

func retireNow(member string) event {
	return func(r *run) { r.take(Step{Action: Retire, On: survey(r.observe()).member(member)}, false) }
}

// startNow leaves no time for gossip.
func startNow(members ...string) event {
	return each(members, func(r *run, member string) {
		r.keepPod(r.nodes[member])
	})
}

func TestRepair(t *testing.T) {
	play(t, []scenario{{
		name:   "servers on new addresses are introduced",
		events: given(shards(1), settle, losePod("db-0-0", "db-0-1"), started),
		steps:  []string{"Meet db-0-0 db-0-1", "Meet db-0-1 db-0-0"}, then: settle,
	}, {
		name:   "repairs go on while the spec is blocked",
		events: given(shards(1), settle, losePod("db-0-0", "db-0-1"), started),
		sight:  blocked, steps: []string{"Meet db-0-0 db-0-1", "Meet db-0-1 db-0-0"},
	}, {
		name:   "a new server meets the rest once, and its old identity is forgotten",
		events: given(shards(1), settle, loseClaims("db-0-1"), started),
		steps:  []string{"Meet db-0-0 db-0-1", "Forget db-0-0 db-0-1"},
	}, {
		name:   "it then follows its primary",
		events: given(shards(1), settle, loseClaims("db-0-1"), started, pass),
		about:  Follow, steps: []string{"Follow db-0-1 db-0-0"}, then: settle,
	}, {
		name:   "a retired server is forgotten while its pod stops",
		events: given(shards(1), settle, replicas(0), only("Retire", false)),
		steps:  []string{"Forget db-0-0 db-0-1"}, then: settle,
	}, {
		name:   "a silent server is not forgotten",
		events: given(settle, cutOff("db-0-1")),
		then:   never(""),
	}, {
		name:   "a server with keys but no slots is not made a replica",
		events: given(shards(1), settle, loseClaims("db-0-1"), started, pass, only("Forget", false)),
		sight:  seen("db-0-1", func(m *Member) { m.Server.Keys = 5 }),
		reason: v1alpha1.ReasonForeignData, says: "db-0-1 has keys but no slots",
	}, {
		name:   "nor is it retired",
		events: given(shards(1), settle, loseClaims("db-0-1"), started, pass, only("Forget", false), replicas(0)),
		sight:  seen("db-0-1", func(m *Member) { m.Server.Keys = 5 }),
		reason: v1alpha1.ReasonForeignData,
	}, {
		name:   "the only copy does not follow the empty successor of its primary",
		events: given(shards(1), settle, loseClaims("db-0-0"), started, only("Meet", false)),
		steps:  []string{"Promote db-0-1 TAKEOVER"}, then: settle,
	}, {
		name:   "a new shard whose only server follows one that is gone starts afresh",
		events: given(shards(1), settle, shards(2), until("Migrate"), replicas(0), retireNow("db-1-0"), started),
		about:  Reset, steps: []string{"Reset db-1-1"}, then: settle,
	}, {
		name:   "a primary from another cluster is left alone",
		events: given(shards(2), replicas(0), settle, fromAnotherCluster("db-0-0")),
		reason: v1alpha1.ReasonForeignData, says: "different clusters",
	}, {
		name:   "a replica from another cluster does not take the slots",
		events: given(shards(1), settle, fromAnotherCluster("db-0-1")),
		reason: v1alpha1.ReasonForeignData, says: "different clusters",
	}, {
		name:   "a server that has claimed the slots of its keys under a new ID meets nobody",
		events: given(replicas(0), settle, loseClaims("db-0-0"), started),
		sight:  seen("db-0-0", func(m *Member) { ownLine(m).Slots = server.Slots{{First: 7, Last: 7}} }),
		reason: v1alpha1.ReasonDamagedData, says: "without its nodes.conf",
	}, {
		name:   "a primary with damaged files follows its replica",
		events: given(shards(1), settle, damage("db-0-0"), started),
		then:   settle,
	}, {
		name:   "two servers with one identity are left alone",
		events: given(shards(1), settle),
		sight:  func(st *State) { st.Members[1].Server = st.Members[0].Server },
		reason: v1alpha1.ReasonForeignData,
	}, {
		name:   "Redis is made to tell of a new role",
		events: given(shards(1), only("Follow", false)),
		sight:  seen("db-0-1", func(m *Member) { m.Server.Valkey = false }),
		steps:  []string{"Meet db-0-1 db-0-0"},
	}})
}

func linkedUntil(ago time.Duration) func(*Member) {
	return func(m *Member) { m.Server.LinkUp, m.Server.Silence = true, ago }
}

func TestRescue(t *testing.T) {
	shardLost := all(settle, loseClaims("db-1-0", "db-1-1"), started, passes(2))
	play(t, []scenario{{
		name:   "a dead primary's replica is elected at once",
		events: given(settle, loseClaims("db-0-0"), started),
		about:  Promote, steps: []string{"Promote db-0-1 FORCE"}, then: settle,
	}, {
		name:   "also over a link that seems to be up, once that is quiet",
		events: given(settle, loseClaims("db-0-0"), started),
		sight:  seen("db-0-1", linkedUntil(quietLink)),
		about:  Promote, steps: []string{"Promote db-0-1 FORCE"},
	}, {
		name:   "but not while writes come over it",
		events: given(settle, loseClaims("db-0-0"), started),
		sight:  seen("db-0-1", linkedUntil(0)),
		about:  Promote,
	}, {
		name:   "nor while the old pod may be running",
		events: given(settle, loseClaims("db-0-0"), started),
		sight: func(st *State) {
			seen("db-0-1", linkedUntil(quietLink))(st)
			st.Departing = []*Member{{Name: "db-0-0"}}
		},
		about: Promote,
	}, {
		name:   "without most primaries it takes over, one shard at a time",
		events: given(settle, loseClaims("db-0-0", "db-1-0"), started),
		about:  Promote, steps: []string{"Promote db-0-1 TAKEOVER"}, then: settle,
	}, {
		name:   "it is not asked twice",
		events: given(settle, loseClaims("db-0-0"), started, pass),
		about:  Promote, says: "Making db-0-1 the primary",
	}, {
		name:   "the most complete copy wins",
		events: given(replicas(2), settle, loseClaims("db-0-0"), started),
		sight:  seen("db-0-2", func(m *Member) { m.Server.Offset++ }),
		about:  Promote, steps: []string{"Promote db-0-2 FORCE"},
	}, {
		name:   "a copy from disk waits for the rest of its shard",
		events: given(shards(1), replicas(2), settle, loseClaims("db-0-0"), losePod("db-0-1", "db-0-2"), stuck("db-0-2"), started),
		about:  Promote, then: all(never("Promote"), reconnect, settle),
	}, {
		name:   "also for one whose node has yet to be created",
		events: given(shards(1), replicas(2), settle, loseClaims("db-0-0"), recreate, only("Create db-0-0", false), only("Create db-0-1", false), started),
		about:  Promote,
	}, {
		name: "a replica that has missed a migration does not take those slots back",
		events: given(shards(1), settle, shards(2), until("Migrate"), losePod("db-0-1"), stuck("db-0-1"), pass, wait(tickTime),
			loseClaims("db-0-0"), wait(tickTime), reconnect, startNow("db-0-0", "db-0-1")),
		about: Promote, then: settle,
	}, {
		name:   "silence is left to the cluster while it can vote",
		events: given(settle, cutOff("db-0-0"), lag("db-0-1"), wait(2*nodeTimeout)),
		then:   never("Promote"),
	}, {
		name:   "a primary that only the operator cannot reach keeps its slots",
		events: given(shards(1), settle),
		sight:  seen("db-0-0", func(m *Member) { m.Agent, m.Server = nil, nil }),
	}, {
		name:   "so does one that is not yet suspected",
		events: given(shards(1), settle, cutOff("db-0-0"), started),
	}, {
		name:   "and one whose pod is Ready",
		events: given(shards(1), settle, cutOff("db-0-0"), wait(2*nodeTimeout)),
		sight:  seen("db-0-0", func(m *Member) { m.Pod.Status.Conditions[0].Status = "True" }),
	}, {
		name:   "once Kubernetes and every server have lost it, and nobody can vote, its replica takes over",
		events: given(shards(1), settle, cutOff("db-0-0"), wait(2*nodeTimeout)),
		steps:  []string{"Promote db-0-1 TAKEOVER"}, then: all(pass, reconnect, settle),
	}, {
		name:   "but not one that was cut off long before",
		events: given(shards(1), settle, cutOff("db-0-1"), wait(2*staleCopy), reconnect, cutOff("db-0-0"), wait(2*nodeTimeout)),
	}, {
		name:   "an heir that is alone remembers the old primary, and so waits for that copy after a crash",
		events: given(inMemory, shards(1), settle, cutOff("db-0-0"), wait(2*nodeTimeout), passes(3), crash("db-0-1"), started),
		about:  Forget, then: all(reconnect, passes(5), losePod("db-0-1"), settle),
	}, {
		name:   "an heir that nobody has heard of is not retired in favour of its emptied primary",
		events: given(cache, shards(1), replicas(2), settle, lag("db-0-1"), crash("db-0-0"), started, cutOff("db-0-1"), replicas(1)),
		about:  Retire, then: all(passes(5), reconnect, settle),
	}, {
		name: "a primary that returns does not follow the emptied one that had replaced it",
		events: given(cache, replicas(2), settle, cutOff("db-0-0"), wait(2*nodeTimeout), lag("db-0-2"), crash("db-0-1"), started,
			losePod("db-0-2"), reconnect, started),
		about: Follow, then: settle,
	}, {
		name:   "persistent slots with no copy take the user's word",
		events: given(shardLost),
		reason: v1alpha1.ReasonShardLost, says: v1alpha1.AcceptDataLossAnnotation + "=db-1-0#", then: never(""),
	}, {
		name: "a word about another server will not do",
		events: given(shardLost, func(r *run) {
			r.cluster.Annotations = map[string]string{v1alpha1.AcceptDataLossAnnotation: r.pods["db-0-0"].ID}
		}),
		reason: v1alpha1.ReasonShardLost,
	}, {
		name:   "with it they are served empty",
		events: given(shardLost, acceptLossOf("db-1-0"), pass),
		about:  Assign, steps: []string{"Assign db-1-0 5461 slots from 5462"}, then: settle,
	}, {
		name:   "so do those of a cluster that has lost every claim",
		events: given(shards(1), settle, loseClaims("db-0-0", "db-0-1"), started),
		reason: v1alpha1.ReasonShardLost, says: "the data of this cluster", then: all(never("Assign"), giveWord, settle),
	}, {
		name:   "those of a cache need none",
		events: given(inMemory, settle, losePod("db-1-0", "db-1-1"), until("Assign")),
		about:  Assign, steps: []string{"Assign db-1-0 5461 slots from 5462"}, then: settle,
	}, {
		name:   "a replica with no copy is reset, and not promoted",
		events: given(inMemory, shards(1), settle, losePod("db-0-0"), crash("db-0-1"), started, only("Meet", false)),
		steps:  []string{"Forget db-0-0 db-0-0", "Reset db-0-1"}, then: settle,
	}})
}

func TestOnlyAFailoverWithoutItsPrimaryIsAWarning(t *testing.T) {
	for way, events := range map[server.Failover]event{server.Force: loseClaims("db-0-0"), server.Coordinated: image("v2")} {
		r := declared(t, settle, events, until("Promote"))
		for _, step := range r.decide().Steps {
			if step.Action == Promote && (step.Way != way || (step.Warning == nil) != (way == server.Coordinated)) {
				t.Errorf("%s has the warning %v", step, step.Warning)
			}
		}
	}
}
