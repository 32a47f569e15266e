// Package usage owns how full the claims are. It polls the kubelets or a Prometheus, and keeps a short history in memory.
package usage

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"stowage.dev/stowage/internal/volume/autosize"
	"stowage.dev/stowage/internal/volume/model"
)

// Monitor keeps readings of the claims that policies watch.
type Monitor struct {
	reader            reader
	interval, timeout time.Duration
	// changed tells Start that other endpoints or namespaces may be wanted.
	changed chan struct{}

	mutex sync.Mutex
	// watched has the names of each policy's claims.
	watched map[types.NamespacedName][]string
	claims  map[types.NamespacedName]*claim
	pollers map[place]*poller
	queue   workqueue.TypedInterface[reconcile.Request]
}

type claim struct {
	history history
	// watches say where each policy has the claim mounted. There is nearly always one, which a map would dwarf.
	watches []watch
	// released is when a policy last stopped watching.
	released time.Time
}

type watch struct {
	policy types.NamespacedName
	at     place
	// since is when any policy first named the place.
	since time.Time
}

// Interval is how often each source is asked.
func (m *Monitor) Interval() time.Duration { return m.interval }

// Updates enqueues a policy when one of its claims has a new sample, or its problem appears, changes or clears.
// It serves one controller.
func (m *Monitor) Updates() source.Source {
	return source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		m.mutex.Lock()
		defer m.mutex.Unlock()
		m.queue = queue
		return nil
	})
}

// Watch replaces what a policy asks about, and returns a copy of the readings of each mount's claim. No mounts forget
// the policy. It never waits for the network.
func (m *Monitor) Watch(policy types.NamespacedName, mounts []autosize.Mount) map[string]autosize.Readings {
	wanted := map[string][]place{}
	for _, mount := range mounts {
		wanted[mount.Claim] = append(wanted[mount.Claim], place{node: mount.Node, hostIP: mount.HostIP})
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for _, name := range m.watched[policy] {
		if wanted[name] == nil {
			m.locate(policy, name, nil)
		}
	}
	readings := make(map[string]autosize.Readings, len(wanted))
	for name, places := range wanted {
		readings[name] = m.readings(m.locate(policy, name, places))
	}
	if len(wanted) == 0 {
		delete(m.watched, policy)
	} else {
		m.watched[policy] = slices.Collect(maps.Keys(wanted))
	}
	return readings
}

// Latest returns the newest sample of a claim that some policy watches.
func (m *Monitor) Latest(key types.NamespacedName) (model.Sample, bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	c := m.claims[key]
	if c == nil || len(c.watches) == 0 || len(c.history) == 0 {
		return model.Sample{}, false
	}
	return c.history[len(c.history)-1].Sample, true
}

// locate records where one policy sees a claim.
func (m *Monitor) locate(policy types.NamespacedName, name string, places []place) *claim {
	key, now := types.NamespacedName{Namespace: policy.Namespace, Name: name}, time.Now()
	c := m.claims[key]
	if c == nil {
		c = &claim{}
		m.claims[key] = c
	}
	if len(places) == 0 {
		c.released = now
	}
	before := len(c.watches)
	c.watches = slices.DeleteFunc(c.watches, func(w watch) bool { return w.policy == policy && !slices.Contains(places, w.at) })
	changed := len(c.watches) != before
	for _, at := range places {
		added := watch{policy: policy, at: at, since: now}
		if i := slices.IndexFunc(c.watches, func(w watch) bool { return w.at == at }); i >= 0 {
			added.since = c.watches[i].since
		}
		if !slices.Contains(c.watches, added) {
			c.watches, changed = append(c.watches, added), true
		}
	}
	if changed {
		select {
		case m.changed <- struct{}{}:
		default:
		}
	}
	return c
}

// readings of a claim that is mounted on several nodes have a problem only while none of them answers.
func (m *Monitor) readings(c *claim) autosize.Readings {
	first := slices.MinFunc(c.watches, func(a, b watch) int { return a.since.Compare(b.since) })
	readings := autosize.Readings{Samples: c.history.samples(), Since: first.since}
	var problems []string
	var problemSince time.Time
	for _, w := range c.watches {
		p := m.pollers[m.reader.endpoint(w.at)]
		if p == nil {
			return readings
		} else if p.problem == "" {
			readings.Answered = p.answered
			return readings
		}
		problems = append(problems, p.problem)
		if p.problemSince.After(problemSince) {
			problemSince = p.problemSince
		}
	}
	readings.Problem, readings.ProblemSince = slices.Min(problems), problemSince
	return readings
}

func (m *Monitor) notify(c *claim) {
	if m.queue == nil {
		return
	}
	for _, w := range c.watches {
		m.queue.Add(reconcile.Request{NamespacedName: w.policy})
	}
}
