package plan

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/valkey/manifest"
	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/internal/workload"
)

// TestMain makes the simulation repeatable. RAPID_SEED and RAPID_CHECKS search further.
func TestMain(m *testing.M) {
	if os.Getenv("RAPID_SEED") == "" {
		if err := flag.Set("rapid.seed", "1"); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// patience is how many passes anything may take.
const patience = 300

type failer interface{ Fatalf(string, ...any) }

// run is a site under writes, which checks the invariants at every step and tick.
type run struct {
	*site
	t failer
	// floor is the version below which each key must not fall. Writes raise it unless a fault has yet to heal.
	floor   map[int]int
	hurt    bool
	written int
	// faults counts those since it last settled.
	faults int
	log    []string
}

func (r *run) fail(format string, args ...any) {
	var lines []string
	for _, m := range r.observe().Members {
		lines = append(lines, fmt.Sprintf("%s: id %s, follows %q, slots %v", m.Name, m.ID(), m.me().PrimaryID, m.me().Slots))
	}
	r.t.Fatalf("%s\n%s\n%+v\nafter:\n%s", fmt.Sprintf(format, args...), strings.Join(lines, "\n"), r.decide().Report,
		strings.Join(r.log[max(len(r.log)-200, 0):], "; "))
}

func (r *run) decide() Plan {
	plan := Decide(r.observe())
	r.cluster.Status.Formed, r.syncs = plan.Formed, plan.Syncs
	return plan
}

// copies leaves out the memory of pods that are stopping, and the disks of retired servers.
func (r *run) copies() []*keyspace {
	var copies []*keyspace
	for _, p := range r.pods {
		if p.process != nil && !p.stopping {
			copies = append(copies, p.keyspace)
		}
	}
	for _, d := range r.disks {
		node := r.nodes[d.claim.Labels[v1alpha1.MemberLabel]]
		if d.keyspace != nil && (!retired(d.claim) || (node != nil && node.UID == d.owner.UID)) {
			copies = append(copies, d.keyspace)
		}
	}
	return copies
}

func (r *run) versions(slot int) []int {
	var versions []int
	for _, k := range r.copies() {
		if version := k.keys[slot]; version > 0 {
			versions = append(versions, version)
		}
	}
	return versions
}

// excuse lowers each floor to the oldest copy that is left, since any of them may be elected.
func (r *run) excuse() {
	r.hurt = true
	r.faults++
	for slot, floor := range r.floor {
		// The keys of an open slot that have moved are given up with the shard that owned it.
		stranded := slices.ContainsFunc(r.copies(), func(k *keyspace) bool { return k.importing[slot] != "" }) &&
			!slices.ContainsFunc(r.copies(), func(k *keyspace) bool { return k.migrating[slot] != "" })
		if versions := r.versions(slot); len(versions) == 0 || stranded || r.onlyOnOutdatedPrimaries(slot) {
			delete(r.floor, slot)
		} else {
			r.floor[slot] = min(floor, slices.Min(versions))
		}
	}
}

// onlyOnOutdatedPrimaries reports whether every copy is on a primary that has missed both its failover and the end of a
// migration. Such a server drops its keys as it hears of them.
func (r *run) onlyOnOutdatedPrimaries(slot int) bool {
	running := r.running()
	outdated := pick.Where(running, func(p *pod) bool {
		return p.keys[slot] > 0 && slices.ContainsFunc(running, func(other *pod) bool {
			return other.node.Spec.Shard != p.node.Spec.Shard && other.Epoch > p.Epoch && other.Slots.Overlaps(p.Slots)
		})
	})
	return len(outdated) == len(r.versions(slot))
}

func (r *run) checkCopies() {
	for slot, floor := range r.floor {
		if slices.Max(append(r.versions(slot), 0)) < floor {
			r.fail("the last copy of slot %d is gone", slot)
		}
	}
}

func (r *run) tick() {
	for _, p := range r.running() {
		for _, slot := range keySlots {
			if !r.hurt && p.ready() && has(p.Slots, slot) && p.migrating[slot] == "" {
				r.written++
				p.keys[slot], r.floor[slot] = r.written, r.written
			}
		}
	}
	r.replicate()
	r.site.tick()
	r.checkCopies()
	r.checkOpenSlots()
}

// checkOpenSlots requires that one fault makes no primary take a key that has moved for absent.
func (r *run) checkOpenSlots() {
	for _, to := range r.running() {
		for slot := range to.importing {
			for _, from := range r.running() {
				if r.faults <= 1 && !to.Replica && to.keys[slot] > 0 && from != to && has(from.Slots, slot) && from.keys[slot] == 0 && from.migrating[slot] == "" {
					r.fail("%s serves slot %d, and does not know that its key has moved", from.node.Name, slot)
				}
			}
		}
	}
}

// checkFunctions requires that a server which has been given slots has the functions of the one that had them, or of any.
func (r *run) checkFunctions(step Step) {
	from, to := []*Member{step.On}, step.Peer
	if step.Action == Assign {
		from, to = pick.Where(r.observe().Members, (*Member).Serves), step.On
	} else if step.Action != Migrate && step.Action != MoveKeys {
		return
	}
	if !r.pods[to.Name].functions && slices.ContainsFunc(from, func(m *Member) bool { return r.pods[m.Name].functions }) {
		r.fail("%s gives slots to a server without the functions", step)
	}
}

func (r *run) take(step Step, cutShort bool) {
	if entry := fmt.Sprint(step, map[bool]string{true: " (cut short)"}[cutShort]); !slices.Contains(r.log[max(len(r.log)-3, 0):], entry) {
		r.log = append(r.log, entry)
	}
	stops := step.Action == Evict || step.Action == Delete || step.Action == Retire ||
		(step.Action == Update && ephemeral(step.On) && step.Node.Spec.Revision != step.On.Node.Spec.Revision)
	if p := r.pods[step.On.Name]; stops && p != nil && p.serving() && !p.cut {
		r.fail("%s stops a primary that serves", step)
	}
	r.site.take(step, cutShort)
	r.checkFunctions(step)
	r.checkCopies()
}

// settle runs the operator until it is satisfied, and checks that it is right to be.
func settle(r *run) {
	for range patience {
		if r.decide().Report.Reason == v1alpha1.ReasonSatisfied {
			r.checkSettled()
			r.hurt, r.faults = false, 0
			r.tick()
			return
		}
		passes(1)(r)
	}
	r.fail("it does not settle")
}

func (r *run) checkSettled() {
	spec := &r.cluster.Spec
	if steps := r.decide().Steps; len(steps) > 0 || len(r.nodes) != int(spec.Shards*(1+*spec.Replicas)) {
		r.fail("it is satisfied with %d members and the steps %v", len(r.nodes), steps)
	}
	var served server.Slots
	for _, node := range r.nodes {
		p := r.pods[node.Name]
		if p == nil || !p.ready() || p.Fenced || p.image != spec.Image || len(r.mates(p)) != int(*spec.Replicas) || node.Spec.StandIn || node.Spec.StartEmpty || node.Spec.Shard >= spec.Shards ||
			!maps.Equal(node.Spec.Server.Config, spec.Config) || p.node.Spec.Server.Config[fixedSetting] != spec.Config[fixedSetting] ||
			workload.Layout(manifest.Volumes(&node.Spec.Server)) != workload.Layout(manifest.Volumes(&spec.ValkeyServer)) {
			r.fail("it is satisfied, but %s is not as declared", node.Name)
		}
		if extra := p.Slots.Count() - server.SlotCount/int(spec.Shards); !p.Replica && (extra < 0 || extra > 1 || served.Overlaps(p.Slots)) {
			r.fail("it is satisfied, but %s has the slots %v", node.Name, p.Slots)
		}
		served = plus(served, p.Slots)
		for slot, floor := range r.floor {
			if has(p.Slots, slot) && p.keys[slot] < floor {
				r.fail("%s serves slot %d without its writes", node.Name, slot)
			}
		}
	}
	if served.Count() != server.SlotCount {
		r.fail("it is satisfied with the slots %v", served)
	}
}

// heed does what a report asks of a user, but only where no copy is left that it could destroy.
func heed(r *run) {
	switch said := r.decide().Report; {
	case said.Reason == v1alpha1.ReasonShardLost && strings.Contains(said.Message, "this cluster") && len(r.floor) == 0:
		giveWord(r)
	case said.Reason == v1alpha1.ReasonShardLost:
		c := survey(r.observe())
		kept := slices.Collect(maps.Keys(r.floor))
		for _, id := range c.lost() {
			if !slices.ContainsFunc(kept, func(slot int) bool { return has(c.holds[id], slot) }) {
				acceptLossOf(id)(r)
			}
		}
	case said.Reason == v1alpha1.ReasonServerDown:
		// An agent holds back a primary whose election nobody heard of.
		for _, p := range sorted(r.pods) {
			if p.gated && slices.ContainsFunc(r.mates(p), (*pod).serving) {
				loseClaims(p.node.Name)(r)
			}
		}
	case strings.Contains(said.Message, "FLUSHALL"):
		for _, p := range r.running() {
			if !p.Replica && !p.Serves() {
				maps.DeleteFunc(p.keys, func(slot, _ int) bool { return r.floor[slot] == 0 })
			}
		}
	}
}

func drawEdit(t *rapid.T) event {
	return rapid.OneOf(
		rapid.Map(rapid.Int32Range(1, 4), shards),
		rapid.Map(rapid.Int32Range(0, 2), replicas),
		rapid.Map(rapid.SampledFrom([]string{"v1", "v2", broken, unsyncing}), image),
		rapid.Custom(func(t *rapid.T) event { return layout(rapid.Bool().Draw(t, "data"), rapid.Bool().Draw(t, "nodeconf")) }),
		rapid.Custom(func(t *rapid.T) event {
			return setting(rapid.SampledFrom([]string{"hz", fixedSetting}).Draw(t, "setting"), rapid.SampledFrom([]v1alpha1.Setting{"1", "2"}).Draw(t, "value"))
		}),
		rapid.SampledFrom([]event{setting("maxclients", "1"), noSettings}),
	).Draw(t, "edit")
}

func drawFault(t *rapid.T, r *run) event {
	names := slices.Sorted(maps.Keys(r.pods))
	if len(names) == 0 {
		return reconnect
	}
	name := rapid.SampledFrom(names).Draw(t, "member")
	faults := map[string]event{
		"crash": crash(name), "damage": damage(name), "lose pod": losePod(name), "lose claims": loseClaims(name), "cut off": cutOff(name), "lag": lag(name),
		"lose all pods": losePod(names...), "recreate": recreate, "reconnect": reconnect, "wait": wait(2 * nodeTimeout),
	}
	if len(r.observe().ClaimsOf(name)) > 0 {
		faults["change volume"] = changeVolume(name)
	}
	kind := rapid.SampledFrom(slices.Sorted(maps.Keys(faults))).Draw(t, "fault")
	r.log = append(r.log, "-- "+kind+" "+name)
	return faults[kind]
}

// dyingPass may lose any step, stop after half of one, and forget what it has asked.
func dyingPass(t *rapid.T, r *run) {
	fates := rapid.Uint64().Draw(t, "fates")
	for i, step := range r.decide().Steps {
		if fate := fates >> (i % 32 * 2) & 3; fate < 3 {
			r.take(step, fate == 1)
		}
	}
	if fates%7 == 1 {
		clear(r.asked)
	}
}

func TestAnyHistorySettlesAndKeepsItsData(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := declared(t, shards(rapid.Int32Range(1, 3).Draw(t, "shards")), replicas(rapid.Int32Range(0, 2).Draw(t, "replicas")),
			layout(rapid.Bool().Draw(t, "data"), rapid.Bool().Draw(t, "nodeconf")))
		rapid.SampledFrom([]event{all(), keyByKey, oldRedis}).Draw(t, "release")(r)
		if rapid.IntRange(0, 4).Draw(t, "new") < 4 {
			all(settle, loadFunctions)(r)
		}
		// Chance alone seldom finds a slot open.
		if r.version < "9" && len(r.nodes) > 0 && rapid.Bool().Draw(t, "open slot") {
			all(shards(r.cluster.Spec.Shards+1), openSlot)(r)
		}
		for range rapid.IntRange(1, 8).Draw(t, "events") {
			if rapid.Bool().Draw(t, "is a fault") {
				drawFault(t, r)(r)
			} else {
				drawEdit(t)(r)
				spec := &r.cluster.Spec
				r.log = append(r.log, fmt.Sprintln("-- spec", spec.Shards, *spec.Replicas, spec.Image, spec.Config, workload.Layout(manifest.Volumes(&spec.ValkeyServer))))
			}
			for range rapid.IntRange(0, 12).Draw(t, "passes") {
				dyingPass(t, r)
				r.tick()
			}
		}
		r.log = append(r.log, "-- quiet")
		if spec := &r.cluster.Spec; spec.Image == broken || spec.Image == unsyncing {
			spec.Image = rapid.SampledFrom([]string{"v1", "v3"}).Draw(t, "good image")
		}
		if r.cluster.Spec.Config["maxclients"] != "" {
			noSettings(r)
		}
		reconnect(r)
		for i := 0; i < patience && r.decide().Report.Reason != v1alpha1.ReasonSatisfied; i++ {
			all(heed, passes(1))(r)
		}
		all(settle, passes(1))(r)
		r.checkSettled()
	})
}
