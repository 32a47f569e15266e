package usage

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	answerTimeout = 15 * time.Second
	// retention is how long the history of an unwatched claim waits for its pod to return.
	retention = 30 * time.Minute
)

// poller asks one endpoint. The monitor's mutex guards it.
type poller struct {
	stop         context.CancelFunc
	namespaces   []string
	problem      string
	problemSince time.Time
	answered     time.Time
}

// NeedLeaderElection is true, as only the leader's controllers watch anything.
func (m *Monitor) NeedLeaderElection() bool { return true }

// Start polls until the context ends.
func (m *Monitor) Start(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	sweep := time.NewTicker(time.Minute)
	defer sweep.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-m.changed:
			m.adjustPollers(ctx, &running)
		case <-sweep.C:
			m.dropUnwatched()
		}
	}
}

// adjustPollers leaves one running for each endpoint that knows of a watched claim.
func (m *Monitor) adjustPollers(ctx context.Context, running *sync.WaitGroup) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	wanted := map[place][]string{}
	for key, c := range m.claims {
		for _, w := range c.watches {
			endpoint := m.reader.endpoint(w.at)
			wanted[endpoint] = append(wanted[endpoint], key.Namespace)
		}
	}
	for endpoint, p := range m.pollers {
		if wanted[endpoint] == nil {
			p.stop()
			delete(m.pollers, endpoint)
		}
	}
	for endpoint, namespaces := range wanted {
		if m.pollers[endpoint] == nil {
			polling, stop := context.WithCancel(ctx)
			p := &poller{stop: stop}
			m.pollers[endpoint] = p
			running.Go(func() { m.poll(polling, endpoint, p) })
		}
		m.pollers[endpoint].namespaces = sets.List(sets.New(namespaces...))
	}
}

func (m *Monitor) dropUnwatched() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for key, c := range m.claims {
		if len(c.watches) == 0 && time.Since(c.released) > retention {
			delete(m.claims, key)
		}
	}
}

func (m *Monitor) poll(ctx context.Context, endpoint place, p *poller) {
	// A shorter first wait spreads the nodes over the interval.
	for wait := rand.N(m.interval); ; wait = m.interval {
		due := time.After(wait)
		m.ask(ctx, endpoint, p)
		select {
		case <-ctx.Done():
			return
		case <-due:
		}
	}
}

func (m *Monitor) ask(ctx context.Context, endpoint place, p *poller) {
	m.mutex.Lock()
	namespaces := p.namespaces
	m.mutex.Unlock()

	asked := time.Now()
	limited, cancel := context.WithTimeout(ctx, m.timeout)
	defer cancel()
	found, err := m.reader.read(limited, endpoint, namespaces)

	m.mutex.Lock()
	defer m.mutex.Unlock()
	if ctx.Err() != nil {
		return
	}
	for key, next := range found {
		if c := m.claims[key]; c != nil && m.knows(endpoint, c) && c.history.add(next) {
			m.notify(c)
		}
	}
	problem := ""
	if err != nil {
		problem = m.reader.explain(endpoint, err)
	} else {
		p.answered = asked
	}
	if problem == p.problem {
		return
	}
	if err != nil {
		log.FromContext(ctx).Error(withoutURL(err), "Cannot read how full the PVCs are", "problem", problem)
	}
	if untrusted(err) {
		p.problemSince = time.Time{}
	} else if p.problem == "" {
		p.problemSince = asked
	}
	p.problem = problem
	for _, c := range m.claims {
		if m.knows(endpoint, c) {
			m.notify(c)
		}
	}
}

// knows reports whether an endpoint is asked about a claim. A node that a pod has left may still list its volume.
func (m *Monitor) knows(endpoint place, c *claim) bool {
	return slices.ContainsFunc(c.watches, func(w watch) bool { return m.reader.endpoint(w.at) == endpoint })
}
