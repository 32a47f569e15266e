package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"stowage.dev/stowage/internal/valkey/server"
)

const (
	checkTimeout = 2 * time.Second
	// Redis starts no new election for this many node timeouts after its last. Asked to fail over sooner, it either
	// pauses the primary for nothing, or promotes itself with the old votes and loses what it then accepts.
	electionTimeouts = 4
)

// observation is what one check of the server found. Its facts are nil if the server did not answer.
type observation struct {
	at                         time.Time
	facts                      *server.Facts
	answered, ready, electable bool
	applied, problem           string
	// served is the last time at which it may have had slots.
	served time.Time
}

// monitor follows one run of the server, and keeps it in step with the mounted files.
type monitor struct {
	Options
	log   *slog.Logger
	login server.Login

	mutex sync.Mutex
	conn  *server.Conn
	last  observation
	readiness
	hold
	voteRequests int64
	electableAt  time.Time
	metItself    time.Time
	// has and users are what the server has been given.
	has   files
	users map[string][]string
}

// newMonitor writes the config that the server starts with.
func newMonitor(options Options, log *slog.Logger) (*monitor, error) {
	mounted, err := options.readFiles()
	if err != nil {
		return nil, err
	}
	m := &monitor{Options: options, log: log, login: server.Login{User: agentUser, Password: rand.Text()}, has: mounted, users: options.firstUsers(mounted)}
	view, err := volumes{options}.identity()
	if err != nil {
		return nil, err
	}
	if m.held = len(awaited(view)) > 0; m.held {
		log.Info("This server was a primary, and refuses writes until the rest of its shard has answered")
		mounted = mounted.holding()
	}
	return m, os.WriteFile(options.configPath(), options.render(mounted, m.login.Password), 0o600)
}

func (m *monitor) checkInterval() time.Duration {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.givesCopies && !m.held {
		return longInterval
	}
	return 2 * shortInterval
}

func (m *monitor) close() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.disconnect()
}

func (m *monitor) disconnect() {
	if m.conn != nil {
		m.conn.Close()
		m.conn = nil
	}
}

// check asks the server, unless that has only just been done.
func (m *monitor) check(ctx context.Context) observation {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if time.Since(m.last.at) < shortInterval/2 {
		return m.last
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), checkTimeout)
	defer cancel()
	seen := observation{served: m.last.served}
	if m.last.facts != nil && m.last.facts.Me().Serves() {
		seen.served = time.Now()
	}
	facts, err := m.askServer(ctx)
	if seen.answered = !server.Unanswered(err); errors.Is(err, server.ErrLoading) {
		// After the first check, it is loading a copy of its primary.
		m.synced, m.behind = false, m.behind || m.joined
	} else if err != nil {
		m.disconnect()
	} else {
		seen.facts, seen.ready = facts, m.update(facts)
		seen.electable = m.electable(ctx, facts)
		m.confirmSuspicions(ctx, facts.View)
		if err := errors.Join(m.apply(ctx), m.release(ctx, facts.View)); err != nil {
			seen.problem = err.Error()
		}
		seen.ready = seen.ready && !m.held
		// The server runs without these, and a full disk is reported anyway.
		_ = errors.Join(volumes{m.Options}.backUpIdentity(), volumes{m.Options}.noteAOFLength(facts.View))
	}
	if m.behind || seen.facts != nil {
		_ = volumes{m.Options}.markBehind(m.behind) // Where this cannot be written, nor can a promotion.
	}
	if seen.problem != "" && seen.problem != m.last.problem {
		m.log.Error("Cannot apply the mounted files", "error", seen.problem)
	}
	seen.at, seen.applied = time.Now(), m.has.digest
	m.last = seen
	return seen
}

func (m *monitor) askServer(ctx context.Context) (facts *server.Facts, err error) {
	if m.conn == nil {
		if m.conn, err = server.Dial(ctx, "unix", m.socketPath(), m.login); err != nil {
			return nil, err
		}
	}
	return m.conn.Observe(ctx)
}

func (m *monitor) electable(ctx context.Context, facts *server.Facts) bool {
	if !facts.Valkey && facts.VoteRequests != m.voteRequests {
		timeout, err := m.conn.NodeTimeout(ctx)
		if err != nil {
			return false
		}
		m.voteRequests, m.electableAt = facts.VoteRequests, time.Now().Add(electionTimeouts*max(timeout, time.Second)+time.Second)
	}
	return time.Now().After(m.electableAt)
}

// apply gives the server what has changed. Each part is tried whatever becomes of the others.
func (m *monitor) apply(ctx context.Context) error {
	mounted, err := m.readFiles()
	if err != nil {
		return err
	}
	errs := []error{m.applyUsers(ctx, m.Options.users(mounted, m.givesCopies))}
	configure := func(settings map[string]string) {
		_, err := m.conn.Configure(ctx, settings) // The operator restarts the pod for those that need it.
		errs = append(errs, err)
	}
	if mounted.Password != m.has.Password {
		configure(map[string]string{"masterauth": mounted.Password})
	}
	if mounted.Certificates != m.has.Certificates {
		configure(m.certificateSettings())
	}
	changed := maps.Clone(mounted.config)
	maps.DeleteFunc(changed, func(name, value string) bool { old, had := m.has.config[name]; return had && old == value })
	// A setting that only the next image knows is mounted before the pod is replaced, and is no fault of this server.
	if _, err := m.conn.Configure(ctx, changed); !errors.As(err, new(*server.Refusal)) {
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	m.has = mounted
	return nil
}

func (m *monitor) applyUsers(ctx context.Context, users map[string][]string) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(users)) {
		if slices.Equal(users[name], m.users[name]) {
			continue
		}
		if err := m.conn.SetUser(ctx, name, users[name]); err != nil {
			errs = append(errs, err)
		} else {
			m.users[name] = users[name]
		}
	}
	for name := range m.users {
		if users[name] != nil {
			continue
		}
		if err := m.conn.DeleteUser(ctx, name); err != nil {
			errs = append(errs, err)
		} else {
			delete(m.users, name)
		}
	}
	return errors.Join(errs...)
}
