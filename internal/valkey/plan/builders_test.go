package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/server"
)

// An event changes a site. A scenario is a list of them.
type event func(*run)

func uid(serial int) types.UID { return types.UID(fmt.Sprint("uid-", serial)) }

// declared begins with a persistent cluster db, of 3 shards with 1 replica each, for which nothing has been done yet.
func declared(t failer, events ...event) *run {
	r := &run{t: t, floor: map[int]int{}, site: &site{
		now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), version: "9.1.0",
		cluster: &v1alpha1.ValkeyCluster{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}},
		nodes:   map[string]*v1alpha1.ValkeyNode{}, pods: map[string]*pod{}, disks: map[string]*disk{},
		asked: map[string]time.Time{}, hosts: map[string]string{}, stuck: map[string]bool{},
	}}
	all(shards(3), replicas(1), image("v1"), persistent, all(events...))(r)
	return r
}

func all(events ...event) event {
	return func(r *run) {
		for _, happen := range events {
			happen(r)
		}
	}
}

// Edits of the spec.

func shards(count int32) event   { return func(r *run) { r.cluster.Spec.Shards = count } }
func replicas(count int32) event { return func(r *run) { r.cluster.Spec.Replicas = &count } }
func image(name string) event    { return func(r *run) { r.cluster.Spec.Image = name } }

func setting(name string, value v1alpha1.Setting) event {
	return func(r *run) { r.cluster.Spec.Config = map[string]v1alpha1.Setting{name: value} }
}

func layout(data, nodeConf bool) event {
	storage := map[bool]*v1alpha1.Storage{true: {Size: new(resource.MustParse("1Gi"))}}
	return func(r *run) {
		r.cluster.Spec.Storage, r.cluster.Spec.NodeConfStorage = storage[data].DeepCopy(), storage[nodeConf].DeepCopy()
	}
}

var persistent, twoVolumes, cache, inMemory = layout(true, false), layout(true, true), layout(false, true), layout(false, false)

func keyByKey(r *run) { r.version = "8.1.0" }

func oldRedis(r *run) { r.version, r.redis = "7.2.0", true }

func noSettings(r *run) { r.cluster.Spec.Config = nil }

// loadFunctions is a client's, which knows the primaries that have slots.
func loadFunctions(r *run) {
	for _, p := range r.running() {
		p.functions = p.functions || p.Serves()
	}
	r.replicate()
}

func acceptLossOf(member string) event {
	return func(r *run) {
		ids := slices.DeleteFunc(survey(r.observe()).lost(), func(id string) bool { return !strings.HasPrefix(id, member) })
		r.cluster.Annotations = map[string]string{v1alpha1.AcceptDataLossAnnotation: strings.Join(ids, ",")}
	}
}

// giveWord runs the command at the end of the report.
func giveWord(r *run) {
	_, id, _ := strings.Cut(r.decide().Report.Message, v1alpha1.AcceptDataLossAnnotation+"=")
	r.cluster.Annotations = map[string]string{v1alpha1.AcceptDataLossAnnotation: id}
}

// What happens to members, by name.

func each(members []string, happen func(r *run, member string)) event {
	return func(r *run) {
		for _, member := range members {
			happen(r, member)
		}
	}
}

// fault excuses the loss of whatever it destroys.
func fault(members []string, happen func(r *run, p *pod)) event {
	return each(members, func(r *run, member string) {
		if p := r.pods[member]; p != nil {
			happen(r, p)
		}
		r.excuse()
	})
}

func crash(members ...string) event {
	return fault(members, func(_ *run, p *pod) { p.process, p.gated = nil, false })
}

// damage crashes servers, whose disks then lack every write.
func damage(members ...string) event {
	return fault(members, func(r *run, p *pod) {
		if d := r.disk(contract.DataVolume, p.node.Name); d != nil && d.keyspace != nil {
			clear(d.keyspace.keys)
			d.keyspace.damaged = true
		}
		p.process, p.gated = nil, false
	})
}

func losePod(members ...string) event {
	return fault(members, func(r *run, p *pod) { delete(r.pods, p.node.Name) })
}

func loseClaims(members ...string) event {
	return fault(members, func(r *run, p *pod) {
		delete(r.pods, p.node.Name)
		delete(r.disks, "data-"+contract.Host(p.node.Name))
		delete(r.disks, "nodeconf-"+contract.Host(p.node.Name))
	})
}

func cutOff(members ...string) event { return fault(members, func(_ *run, p *pod) { p.cut = true }) }

func reconnect(r *run) {
	for _, p := range append(sorted(r.pods), r.departing...) {
		p.cut, p.lags = false, false
	}
	clear(r.stuck)
}

func lag(members ...string) event {
	return fault(members, func(_ *run, p *pod) { p.lags = true })
}

func stuck(members ...string) event {
	return each(members, func(r *run, member string) { r.stuck[member] = true })
}

func on(host string, members ...string) event {
	return each(members, func(r *run, member string) { r.hosts[member] = host })
}

func changeVolume(members ...string) event {
	return each(members, func(r *run, member string) {
		r.changes = append(r.changes, v1alpha1.VolumeChange{Spec: v1alpha1.VolumeChangeSpec{StatefulSet: member}})
	})
}

// recreate deletes the cluster, and keeps its claims.
func recreate(r *run) {
	clear(r.nodes)
	clear(r.pods)
	r.departing, r.changes, r.cluster.Status.Formed = nil, nil, false
	r.excuse()
}

// Time.

// wait lets time pass with the operator away.
func wait(span time.Duration) event {
	return func(r *run) {
		for range span / tickTime {
			r.tick()
		}
	}
}

// started is long enough for a pod to be made and to start.
var started = wait(2 * tickTime)

// pass has the operator decide and act once. No time passes.
func pass(r *run) {
	for _, step := range r.decide().Steps {
		r.take(step, false)
	}
}

func passes(count int) event { return all(slices.Repeat([]event{pass, wait(tickTime)}, count)...) }

// until runs the operator, and stops before the first pass that has a step which starts with some text.
func until(text string) event {
	return func(r *run) {
		for range patience {
			if slices.ContainsFunc(r.decide().Steps, func(step Step) bool { return strings.HasPrefix(step.String(), text) }) {
				return
			}
			passes(1)(r)
		}
		r.fail("there is never a step %q", text)
	}
}

// only takes the steps that start with some text, as if the operator then died.
func only(text string, cutShort bool) event {
	return func(r *run) {
		until(text)(r)
		for _, step := range r.decide().Steps {
			if strings.HasPrefix(step.String(), text) {
				r.take(step, cutShort)
			}
		}
	}
}

// openSlot leaves a migration key by key with one key moved, and the replicas told.
var openSlot = all(only("MoveKeys", true), wait(tickTime))

// A sight changes what the operator observes, for what the simulation does not have.
type sight func(*State)

func seen(member string, change func(*Member)) sight {
	return func(st *State) {
		change(st.Members[slices.IndexFunc(st.Members, func(m *Member) bool { return m.Name == member })])
	}
}

func ownLine(m *Member) *server.Node {
	return &m.Server.View[slices.IndexFunc(m.Server.View, func(n server.Node) bool { return n.Myself })]
}

// scenario says what the next plan is once some events have happened.
type scenario struct {
	name   string
	events []event
	sight  sight
	// steps are all that the plan has, or all of the action about. An ID is written as the name of its member.
	steps []string
	about Action
	// reason and says are those of the report, if given.
	reason, says string
	// then happens afterwards.
	then event
}

func given(events ...event) []event { return events }

func play(t *testing.T, scenarios []scenario) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			r := declared(t, s.events...)
			state := r.observe()
			if s.sight != nil {
				s.sight(&state)
			}
			plan := Decide(state)
			var steps []string
			for _, step := range plan.Steps {
				if step.ID, _, _ = strings.Cut(step.ID, "#"); s.about == "" || step.Action == s.about {
					steps = append(steps, step.String())
				}
			}
			if !slices.Equal(steps, s.steps) {
				t.Errorf("the steps are %q, want %q", steps, s.steps)
			}
			if (s.reason != "" && plan.Report.Reason != s.reason) || !strings.Contains(plan.Report.Message, s.says) {
				t.Errorf("the report is %+v, want %s with %q", plan.Report, s.reason, s.says)
			}
			if s.then != nil {
				s.then(r)
			}
		})
	}
}

// never runs the operator for a while, and fails if it plans a step that starts with some text.
func never(text string) event {
	return func(r *run) {
		for range 30 {
			if slices.ContainsFunc(r.decide().Steps, func(step Step) bool { return strings.HasPrefix(step.String(), text) }) {
				r.fail("there is a step %q", text)
			}
			passes(1)(r)
		}
	}
}

func members(names ...string) event {
	return func(r *run) {
		var have []string
		for _, node := range sorted(r.nodes) {
			have = append(have, node.Name)
		}
		if !slices.Equal(have, names) {
			r.fail("the members are %q, want %q", have, names)
		}
	}
}
