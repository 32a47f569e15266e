package plan

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
)

func blocked(st *State) { st.Blocked = report.Stall(v1alpha1.ReasonInvalidSecret, "No Secret.") }

func TestCreation(t *testing.T) {
	play(t, []scenario{{
		name:   "every server is created at once",
		events: given(shards(2)),
		steps:  []string{"Create db-0-0", "Create db-0-1", "Create db-1-0", "Create db-1-1"},
		reason: v1alpha1.ReasonProgressing, then: settle,
	}, {
		name:   "only those that are missing are created",
		events: given(shards(2), only("Create db-0-1", false), only("Create db-1-0", false)),
		steps:  []string{"Create db-0-0", "Create db-1-1"},
	}, {
		name: "nothing is created while the spec is blocked", sight: blocked, reason: v1alpha1.ReasonInvalidSecret,
	}, {
		name:   "no slot is given out while a server is silent",
		events: given(stuck("db-2-1"), pass, started),
		says:   "pod db-2-1-0",
	}, {
		name:   "primaries are spread over nodes, even if an earlier choice has to move",
		events: given(on("a", "db-0-0", "db-2-0", "db-2-1"), on("b", "db-0-1", "db-1-0"), on("c", "db-1-1"), pass, started),
		steps:  []string{"Assign db-0-1 5462 slots from 0", "Assign db-1-1 5461 slots from 5462", "Assign db-2-0 5461 slots from 10923"},
	}, {
		name:   "slots that were half given out are completed",
		events: given(only("Assign db-1", false)),
		about:  Assign, steps: []string{"Assign db-0-0 5462 slots from 0", "Assign db-2-0 5461 slots from 10923"}, then: settle,
	}, {
		name:   "a server that cannot be scheduled goes with its shard",
		events: given(stuck("db-2-1"), pass, started, shards(2)),
		steps:  []string{"Retire db-2-1"}, then: settle,
	}, {
		name:   "a replica that cannot be scheduled goes once it is not declared",
		events: given(stuck("db-2-0"), pass, started, replicas(0)),
		steps:  []string{"Retire db-2-0"}, then: settle,
	}, {
		name:   "claims that never got a volume make way for another layout",
		events: given(shards(1), replicas(0), stuck("db-0-0"), pass, started, twoVolumes),
		steps:  []string{"Retire db-0-0"}, then: all(settle, members("db-0-1")),
	}})
}

func TestAnEpochIsSetOnlyOnce(t *testing.T) {
	r := declared(t, only("Assign db-1", true))
	steps := r.decide().Steps
	if len(steps) != 3 || steps[0].Epoch != 1 || steps[1].Epoch != 0 || steps[2].Epoch != 3 {
		t.Errorf("got %#v, want the epochs 1, none and 3", steps)
	}
}

func TestCreationOverRetainedClaims(t *testing.T) {
	scaledIn := all(shards(2), settle, shards(1), settle, started)
	play(t, []scenario{{
		name:   "servers that are not declared come back too, and give up their keys",
		events: given(shards(2), settle, recreate, shards(1), replicas(0)),
		steps:  []string{"Create db-0-0", "Create db-0-1", "Create db-1-0", "Create db-1-1"},
		then:   all(settle, members("db-0-0")),
	}, {
		name:   "one that does not start is not given up",
		events: given(shards(2), settle, recreate, shards(1), stuck("db-1-0", "db-1-1"), pass, started),
		about:  Retire, then: all(never("Retire"), never("Assign"), reconnect, settle),
	}, {
		name:   "another layout is reached through replication",
		events: given(shards(1), settle, recreate, inMemory),
		steps:  []string{"Create db-0-0", "Create db-0-1"},
		then:   all(settle, members("db-0-2", "db-0-3")),
	}, {
		name:   "retired claims do not come back by themselves",
		events: given(scaledIn, recreate),
		steps:  []string{"Create db-0-0", "Create db-0-1"},
	}, {
		name:   "retired claims are used again, by servers that start empty",
		events: given(scaledIn, shards(2)),
		steps:  []string{"Create db-1-0", "Create db-1-1"}, then: settle,
	}, {
		name:   "they lose their mark only once their server answers",
		events: given(scaledIn, shards(2), stuck("db-1-1"), pass, started),
		about:  Reclaim, steps: []string{"Reclaim db-1-0"},
	}, {
		name:   "those of another layout are left alone",
		events: given(scaledIn, twoVolumes, shards(2)),
		steps:  []string{"Create db-1-2", "Create db-1-3"},
	}, {
		name:   "so are those of another class",
		events: given(scaledIn, shards(2), func(r *run) { r.cluster.Spec.Storage.StorageClassName = new("fast") }),
		steps:  []string{"Create db-1-2", "Create db-1-3"},
	}, {
		name:   "and those that are being deleted",
		events: given(scaledIn, shards(2)),
		sight:  func(st *State) { st.Claims["data-db-1-0-0"].DeletionTimestamp = &metav1.Time{} },
		steps:  []string{"Create db-1-1", "Create db-1-2"},
	}})
}
