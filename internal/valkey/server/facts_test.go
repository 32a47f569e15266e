package server

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"stowage.dev/stowage/test/must"
)

func TestObserveFollowsAShard(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r release) {
		ctx, all := t.Context(), Slots{{0, SlotCount - 1}}
		primary, replica := r.start(t, "--maxmemory", "64mb", "--cluster-announce-hostname", "db-0-0-0.db"), r.start(t)
		fresh := primary.facts()
		if fresh.Valkey != r.valkey || !strings.HasPrefix(fresh.Version, r.version+".") || fresh.MigratesAtomically() != r.atomic ||
			fresh.ClusterUp || fresh.HoldsCopy() || fresh.MaxMemory != 64<<20 || time.Since(fresh.Clock).Abs() > time.Minute {
			t.Errorf("A new server has %+v.", fresh)
		}
		id := fresh.Me().ID
		must.Succeed(t, primary.SetEpoch(ctx, 5))
		must.Succeed(t, primary.AddSlots(ctx, all))
		must.Succeed(t, primary.SetUser(ctx, "default", strings.Fields("on nopass ~* +@all -psync -sync")))
		must.Succeed(t, replica.Meet(ctx, primary.ip))
		replica.awaitFacts("the servers to meet", func(f *Facts) bool { n, _ := f.View.Find(id); return n.Serves() && n.Heard })
		must.Succeed(t, replica.Follow(ctx, id))
		if f := replica.facts(); f.Me().PrimaryID != id || f.HoldsCopy() || f.LinkUp {
			t.Errorf("A replica that has been given nothing has %+v.", f)
		}

		must.Succeed(t, primary.SetUser(ctx, "default", strings.Fields("on nopass ~* +@all -sync")))
		primary.awaitFacts("the cluster to be up", func(f *Facts) bool { return f.ClusterUp })
		must.Succeed(t, primary.do(ctx, "MSET", "{a}1", strings.Repeat("x", 1<<20), "{a}2", "y"))
		if f := primary.facts(); f.Keys != 2 || f.DataBytes < 1<<20 || f.DataBytes > f.UsedMemory {
			t.Errorf("A primary with a megabyte in two keys has %+v.", f)
		}
		if counts, err := primary.CountKeys(ctx, Slots{{15000, 16383}}); err != nil || len(counts) != 1 || counts[15495] != 2 {
			t.Errorf("The slots have %v keys, with the error %v.", counts, err)
		}
		replica.awaitFacts("the copy", func(f *Facts) bool { return f.LinkUp && f.Linked && f.Keys == 2 })
		must.Succeed(t, primary.do(ctx, "DEL", "{a}1", "{a}2"))
		replica.awaitFacts("the deletion", func(f *Facts) bool { return f.Keys == 0 && f.Offset > 0 })

		primary.kill()
		orphan := replica.awaitFacts("the link to fall", func(f *Facts) bool { return !f.LinkUp })
		if !orphan.HoldsCopy() || orphan.Silence > time.Minute {
			t.Errorf("A replica that has lost its primary has %+v.", orphan)
		}
		saved, err := os.ReadFile(filepath.Join(primary.dir, "nodes.conf"))
		must.Succeed(t, err)
		view, err := ParseView(string(saved))
		if me := view.Me(); err != nil || me.ID != id || me.Epoch != 5 || me.IP != primary.ip || me.Hostname != "db-0-0-0.db" || !slices.Equal(me.Slots, all) {
			t.Errorf("Got %+v and %v from:\n%s", me, err, saved)
		}
		must.Succeed(t, replica.Failover(ctx, Takeover))
		replica.awaitFacts("the takeover", func(f *Facts) bool { return f.Me().Serves() && f.Me().Epoch > 5 })
		for range 2 {
			must.Succeed(t, replica.Forget(ctx, id))
		}
	})
}

func TestCompareCopiesPutsTheMostCompleteFirst(t *testing.T) {
	ranked := []*Facts{{Linked: true, Offset: 9}, {Linked: true, Offset: 0, Keys: 1}, {Offset: 1, Keys: 50}, {Offset: 99, Keys: 5}}
	for i := 1; i < len(ranked); i++ {
		if CompareCopies(ranked[i-1], ranked[i]) >= 0 || CompareCopies(ranked[i], ranked[i-1]) <= 0 {
			t.Errorf("%+v should come before %+v.", ranked[i-1], ranked[i])
		}
	}
}
