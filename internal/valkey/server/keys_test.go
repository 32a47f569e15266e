package server

import (
	"errors"
	"maps"
	"strings"
	"testing"
	"time"

	"stowage.dev/stowage/test/must"
)

func TestCountKeysCoversEveryDatabase(t *testing.T) {
	t.Parallel()
	ctx, all := t.Context(), Slots{{0, SlotCount - 1}}
	// Only Valkey has several databases in a cluster. With statistics on, it has the most to say of each slot.
	server := release{program: "valkey-server"}.start(t, "--cluster-databases", "4", "--cluster-slot-stats-enabled", "yes")
	must.Succeed(t, server.AddSlots(ctx, all))
	server.awaitFacts("the cluster to be up", func(f *Facts) bool { return f.ClusterUp })
	for _, command := range [][]string{{"SET", "{a}1", "x"}, {"SELECT", "3"}, {"SET", "{a}1", "y"}, {"SET", "b", "z"}, {"SELECT", "0"}} {
		must.Succeed(t, server.do(ctx, command...))
	}

	for _, c := range []struct {
		slots Slots
		want  map[int]int64
	}{
		{all, map[int]int64{3300: 1, 15495: 2}},
		{Slots{{0, 3299}, {3301, 15495}}, map[int]int64{15495: 2}},
	} {
		if got, err := server.CountKeys(ctx, c.slots); err != nil || !maps.Equal(got, c.want) {
			t.Errorf("The slots %v have %v keys, with the error %v. Want %v.", c.slots, got, err, c.want)
		}
	}
}

// Each MIGRATE to a dead node blocks the source until its timeout, so a queue of them would look like a hang.
func TestNoMigrateFollowsOneThatFailed(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r release) {
		ctx, from, to := t.Context(), r.start(t), r.start(t)
		must.Succeed(t, from.AddSlots(ctx, Slots{{0, SlotCount - 1}}))
		from.awaitFacts("the cluster to be up", func(f *Facts) bool { return f.ClusterUp })
		must.Succeed(t, errors.Join(from.do(ctx, "SET", "a", "x"), from.do(ctx, "SET", "b", "x")))
		to.kill()

		done, err := from.drain(ctx, []int{3300, 15495}, to.ip, time.Now().Add(time.Hour))
		stats, statsErr := from.ask(ctx, "INFO", "commandstats").ToString()
		must.Succeed(t, statsErr)
		if calls := parseInfo(stats)["cmdstat_migrate"]; done || err == nil || !strings.HasPrefix(calls, "calls=1,") {
			t.Errorf("Got %t and %v, after %s.", done, err, calls)
		}
	})
}
