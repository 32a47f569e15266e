package plan

import (
	"errors"
	"testing"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/workload"
)

// revised gives nodes the declared image as a roll does while their servers are down, and leaves their pods running.
func revised(members ...string) event {
	return each(members, func(r *run, member string) {
		node := r.nodes[member].DeepCopy()
		node.Spec.Server.Image, node.Spec.Revision = r.cluster.Spec.Image, node.Spec.Revision+1
		r.nodes[member] = node
	})
}

func TestConfigure(t *testing.T) {
	play(t, []scenario{{
		name:   "a setting is applied live, to one replica first, and restarts nothing",
		events: given(settle, setting("hz", "20")),
		steps:  []string{"Configure db-0-1"}, then: all(never("Update"), settle),
	}, {
		name:   "and then to all the rest",
		events: given(shards(2), settle, setting("hz", "20"), pass),
		steps:  []string{"Configure db-0-0", "Configure db-1-0", "Configure db-1-1"},
	}, {
		name:   "one that shuts the operator out goes no further",
		events: given(settle, setting("maxclients", "1"), pass),
		reason: v1alpha1.ReasonServerDown, says: "db-0-1 refuses connections: max number of clients", then: never(""),
	}, {
		name:   "and its agent takes it back",
		events: given(settle, setting("maxclients", "1"), pass, noSettings),
		steps:  []string{"Update db-0-1"}, then: settle,
	}, {
		name:   "even on the only server, which keeps the keys in its memory",
		events: given(inMemory, shards(1), replicas(0), settle, setting("maxclients", "1"), passes(3), noSettings),
		steps:  []string{"Update db-0-0"}, then: settle,
	}, {
		name:   "a replica that any other has silenced for long is restarted",
		events: given(settle, setting("hz", "20"), pass, wait(2*workload.StallAfter), noSettings),
		sight:  seen("db-0-1", func(m *Member) { m.Server, m.ProbeError = nil, errors.New("timeout") }),
		steps:  []string{"Update db-0-1"},
	}, {
		name:   "it is not held up by open slots, which may need it",
		events: given(keyByKey, shards(1), settle, shards(2), openSlot, setting("maxmemory", "2gb"), only("Configure", false)),
		about:  Configure, steps: []string{"Configure db-0-0", "Configure db-1-0", "Configure db-1-1"}, then: settle,
	}, {
		name:   "a pod from a backup is replaced",
		events: given(shards(1), settle),
		sight:  seen("db-0-1", func(m *Member) { m.Pod.Annotations[v1alpha1.OwnerAnnotation] = "earlier" }),
		steps:  []string{"Evict db-0-1"},
	}, {
		name:   "it replaces no server in memory",
		events: given(inMemory, settle, setting("hz", "20")),
		then:   all(never("Create"), settle), about: Create,
	}, {
		name:   "one that takes a restart is rolled",
		events: given(settle, setting(fixedSetting, "2"), pass, pass),
		steps:  []string{"Update db-0-1"}, then: settle,
	}, {
		name:   "one that comes with a new image is not tried on the old",
		events: given(settle, setting("hz", "20"), image("v2")),
		steps:  []string{"Update db-0-1"},
	}, {
		name:   "not even once the node has that image",
		events: given(settle, image("v2"), pass, setting("hz", "20")),
		about:  Configure, then: settle,
	}, {
		name:   "nothing is changed while the spec is blocked",
		events: given(settle, setting("hz", "20")),
		sight:  blocked, reason: v1alpha1.ReasonInvalidSecret,
	}})
}

func TestRoll(t *testing.T) {
	play(t, []scenario{{
		name:   "one replica goes first",
		events: given(settle, image("v2")),
		steps:  []string{"Update db-0-1"}, says: "6 to go", then: settle,
	}, {
		name:   "its pod is evicted once its StatefulSet has the revision",
		events: given(settle, image("v2"), pass),
		steps:  []string{"Evict db-0-1"},
	}, {
		name:   "and no sooner",
		events: given(settle, image("v2"), pass),
		sight:  seen("db-0-1", func(m *Member) { m.Revised = false }),
	}, {
		name:   "once it is in sync, it takes over and the other replicas follow",
		events: given(settle, image("v2"), until("Promote")),
		steps:  []string{"Promote db-0-1", "Update db-1-1", "Update db-2-1"},
	}, {
		name:   "a primary waits for a replica that can be elected",
		events: given(shards(1), settle, image("v2"), until("Promote")),
		sight:  seen("db-0-1", func(m *Member) { m.Agent.Electable = false }),
	}, {
		name:   "a replica is not stopped while it may be taking over",
		events: given(shards(1), settle, image("v2"), only("Promote", false), image("v3")),
		then:   settle,
	}, {
		name:   "nor while another of its shard is out",
		events: given(shards(1), replicas(2), settle, cutOff("db-0-2"), image("v2")),
		then:   never("Evict db-0-1"), about: Evict,
	}, {
		name:   "a bad image reaches one server",
		events: given(settle, image(broken), passes(6)),
		reason: v1alpha1.ReasonServerDown, says: "db-0-1-0 cannot start", then: never(""),
	}, {
		name:   "and going back restarts only that one",
		events: given(settle, image(broken), passes(6), image("v1")),
		steps:  []string{"Update db-0-1"}, then: all(never("Evict"), settle),
	}, {
		name:   "after a bad image at creation, one server tries the next",
		events: given(shards(2), image(broken), passes(3), image("v1")),
		steps:  []string{"Update db-0-0"},
	}, {
		name:   "and then all the rest",
		events: given(shards(2), image(broken), passes(3), image("v1"), until("Update db-0-1")),
		steps:  []string{"Update db-0-1", "Update db-1-0", "Update db-1-1"}, then: settle,
	}, {
		name:   "a shard whose servers all came back on their old pods is still rolled",
		events: given(shards(1), settle, image("v2"), revised("db-0-0", "db-0-1")),
		steps:  []string{"Evict db-0-1"}, then: settle,
	}, {
		name:   "a replica that is out goes before a primary that came back on its old pod",
		events: given(shards(1), image(unsyncing), passes(8), image("v2"), revised("db-0-0")),
		steps:  []string{"Update db-0-1"}, then: settle,
	}, {
		name:   "a server that cannot start does not wait for one that came back on its old pod, and waits for it",
		events: given(shards(1), replicas(2), settle, image(broken), passes(6), image("v2"), revised("db-0-2")),
		steps:  []string{"Update db-0-1"}, then: settle,
	}, {
		name:   "a shard that has no slots yet is rolled",
		events: given(shards(1), settle, shards(2), until("Migrate"), image("v2")),
		about:  Migrate, then: settle,
	}, {
		name:   "replicas of a cache that never got in sync are rolled",
		events: given(cache, shards(1), replicas(2), image(unsyncing), passes(8), image("v1")),
		about:  Evict, then: settle,
	}})
}

func TestReplace(t *testing.T) {
	play(t, []scenario{{
		name:   "another layout adds one server",
		events: given(settle, cache),
		steps:  []string{"Create db-0-2"}, then: settle,
	}, {
		name:   "nothing goes until it is in sync",
		events: given(settle, cache, stuck("db-0-2"), pass),
		then:   never(""),
	}, {
		name:   "a replica goes first",
		events: given(settle, cache, until("Retire")),
		steps:  []string{"Retire db-0-1"},
	}, {
		name:   "the primary hands over",
		events: given(shards(1), settle, cache, until("Promote")),
		steps:  []string{"Promote db-0-2"}, then: all(settle, members("db-0-2", "db-0-3")),
	}, {
		name:   "going back removes the server that never started",
		events: given(settle, cache, stuck("db-0-2"), passes(3), persistent),
		steps:  []string{"Retire db-0-2"}, then: settle,
	}, {
		name:   "a server in memory is replaced, and not restarted",
		events: given(inMemory, settle, image("v2")),
		steps:  []string{"Create db-0-2"}, then: all(never("Evict"), settle),
	}, {
		name: "a dead server of the old layout does not hold up a roll",
		events: given(shards(1), settle, twoVolumes, only("Retire", false), losePod("db-0-0"), stuck("db-0-0"), wait(2*nodeTimeout),
			only("Promote", false), image("v2")),
		about: Retire, then: settle,
	}, {
		name:   "a primary that came back on its old pod is replaced all the same",
		events: given(shards(1), replicas(0), settle, image("v2"), revised("db-0-0"), cache),
		steps:  []string{"Create db-0-1"}, then: settle,
	}, {
		name:   "fewer replicas lose the one that is out",
		events: given(shards(1), replicas(2), settle, cutOff("db-0-1"), replicas(1)),
		steps:  []string{"Retire db-0-1"},
	}, {
		name:   "none goes while its primary is silent",
		events: given(shards(1), settle, cutOff("db-0-0"), replicas(0)),
	}, {
		name:   "nor while the engine holds it",
		events: given(shards(1), settle, changeVolume("db-0-1"), wait(tickTime), replicas(0)),
	}})
}

func TestStandIns(t *testing.T) {
	alone := all(shards(2), replicas(0), settle)
	play(t, []scenario{{
		name:   "one shard gets a stand-in first, and it is gone at the end",
		events: given(alone, image("v2")),
		steps:  []string{"Create db-0-1"}, then: all(settle, members("db-0-0", "db-1-0")),
	}, {
		name:   "it serves before the regular server restarts",
		events: given(alone, image("v2"), until("Update")),
		sight:  seen("db-0-1", func(m *Member) { m.Agent.Ready = false }),
		about:  Update,
	}, {
		name:   "a server that came back on its old pod gets one, though it counts as the first to go",
		events: given(alone, image("v2"), revised("db-1-0")),
		steps:  []string{"Create db-1-1"}, then: settle,
	}, {
		name:   "it does not make the regular server a surplus",
		events: given(cache, alone, image("v2"), until("Promote"), cutOff("db-0-1"), losePod("db-0-0"), stuck("db-0-0"), started),
		about:  Retire,
	}, {
		name:   "a change of volumes gets one",
		events: given(alone, changeVolume("db-1-0")),
		steps:  []string{"Create db-1-1"}, then: all(settle, members("db-0-0", "db-1-0")),
	}, {
		name:   "the cluster is not Ready while it is there, though the policy is ahead of its change",
		events: given(alone, changeVolume("db-1-0"), until("Retire"), started),
		sight: func(st *State) {
			st.Changes = []v1alpha1.VolumeChange{{Spec: v1alpha1.VolumeChangeSpec{StatefulSet: "db-1-0"}}}
		},
		reason: v1alpha1.ReasonProgressing, says: "volumes of db-1-0",
	}, {
		name:   "it takes no retired claims, which would be deleted with it",
		events: given(shards(1), settle, replicas(0), settle, started, image("v2")),
		steps:  []string{"Create db-0-2"},
	}, {
		name:   "one that never got in sync is replaced when the spec changes again",
		events: given(alone, image(unsyncing), passes(8), image("v3")),
		steps:  []string{"Retire db-0-1"}, then: settle,
	}, {
		name: "one that serves does not wait for a server that is out, and is to be replaced",
		events: given(shards(1), replicas(0), settle, image("v2"), until("Promote"), pass, wait(tickTime), image(unsyncing), passes(8),
			twoVolumes, replicas(2), passes(1), image("v3")),
		about: Promote, then: settle,
	}})
}
