// Package etcdtest runs real agents and etcd servers on loopback, for tests.
package etcdtest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"stowage.dev/stowage/internal/etcd/agent"
	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/etcd/server"
	"stowage.dev/stowage/internal/workload/agentapi"
	"stowage.dev/stowage/test/must"
)

// Member is what a pod would be. It has a loopback address of its own, since the ports are fixed.
type Member struct {
	agent.Options
	T testing.TB
	// Stop ends the agent, and Start begins it again.
	Stop func()
}

// Program finds one in KUBEBUILDER_ASSETS.
func Program(t testing.TB, name string) string {
	t.Helper()
	program, err := exec.LookPath(filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), name))
	if err != nil || os.Getenv("KUBEBUILDER_ASSETS") == "" {
		t.Fatalf("There is no %s in KUBEBUILDER_ASSETS. Run `test/lab/lab install`, and set it to `test/lab/lab bin`.", name)
	}
	return program
}

// New starts an agent on an empty volume.
func New(t testing.TB, name string, edits ...func(*agent.Options)) *Member {
	t.Helper()
	ip := fmt.Sprintf("127.%d.%d.%d", 128+rand.IntN(64), rand.IntN(256), 1+rand.IntN(254))
	m := &Member{T: t, Options: agent.Options{
		Namespace: "test", Member: name, Host: ip, Listen: ip, Program: Program(t, "etcd-3.7/etcd"), Volume: t.TempDir(), Files: t.TempDir(),
		Settings: []string{"--log-level=panic"},
	}}
	for _, edit := range edits {
		edit(&m.Options)
	}
	m.Start()
	return m
}

// Start runs the agent until the test ends, and waits until it answers.
func (m *Member) Start() {
	m.T.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func(o agent.Options) { ended <- agent.Run(ctx, o, slog.New(slog.NewTextHandler(m.T.Output(), nil))) }(m.Options)
	m.Stop = sync.OnceFunc(func() {
		cancel()
		must.Succeed(m.T, <-ended)
	})
	m.T.Cleanup(m.Stop)
	m.Await("an answer", func(contract.State) bool { return true })
}

// Agent is the way to it.
func (m *Member) Agent() contract.Agent { return contract.Agent{Host: m.Host} }

// Await waits for a state.
func (m *Member) Await(what string, holds func(contract.State) bool) (state contract.State) {
	m.T.Helper()
	Eventually(m.T, func(ctx context.Context) error {
		got, err := m.Agent().State(ctx, m.Namespace, m.Member)
		if err != nil {
			return err
		}
		if state = *got; !holds(state) {
			return fmt.Errorf("want %s, got %+v", what, state)
		}
		return nil
	})
	return state
}

// State is the present one.
func (m *Member) State() contract.State {
	m.T.Helper()
	return m.Await("an answer", func(contract.State) bool { return true })
}

// Tell gives an order for the volume as it is now.
func (m *Member) Tell(order contract.Order) {
	m.T.Helper()
	order.Mark = m.State().Mark
	must.Succeed(m.T, m.Agent().Order(m.T.Context(), order))
}

// PeerURL is by what etcd knows it.
func (m *Member) PeerURL() string { return agentapi.URL(false, m.Host, contract.PeerPort) }

// Endpoint is for clients.
func (m *Member) Endpoint() string { return agentapi.URL(false, m.Host, contract.ClientPort) }

// Peers is what an order to start needs.
func Peers(members ...*Member) string {
	var peers []string
	for _, m := range members {
		peers = append(peers, m.Member+"="+m.PeerURL())
	}
	return strings.Join(peers, ",")
}

// Found starts a cluster, and waits until it has a quorum.
func Found(members ...*Member) {
	for _, m := range members {
		m.Tell(contract.Order{Action: contract.Found, Peers: Peers(members...), Token: members[0].Host})
	}
	for _, m := range members {
		m.Roster()
	}
}

// Talk does what the operator would, again and again until it succeeds.
func (m *Member) Talk(use func(context.Context, server.Conn) error) {
	m.T.Helper()
	Eventually(m.T, func(ctx context.Context) error {
		return server.With(m.Host, nil, func(conn server.Conn) error { return use(ctx, conn) })
	})
}

// Roster waits for a quorum.
func (m *Member) Roster() (roster []server.Entry) {
	m.T.Helper()
	m.Talk(func(ctx context.Context, conn server.Conn) (err error) {
		roster, err = conn.Roster(ctx)
		return err
	})
	return roster
}

// Facts waits for the server.
func (m *Member) Facts() (facts *server.Facts) {
	m.T.Helper()
	m.Talk(func(ctx context.Context, conn server.Conn) (err error) {
		facts, err = conn.Facts(ctx)
		return err
	})
	return facts
}

// Use does what a client would, again and again until it succeeds.
func (m *Member) Use(use func(context.Context, *clientv3.Client) error) {
	m.T.Helper()
	Eventually(m.T, func(ctx context.Context) error {
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{m.Endpoint()}, Logger: zap.NewNop()})
		if err != nil {
			return err
		}
		return errors.Join(use(ctx, client), client.Close())
	})
}

// Put writes a key.
func (m *Member) Put(key, value string) {
	m.T.Helper()
	m.Use(func(ctx context.Context, client *clientv3.Client) error {
		_, err := client.Put(ctx, key, value)
		return err
	})
}

// Expect requires a key's value, which is empty if it has none.
func (m *Member) Expect(key, want string) {
	m.T.Helper()
	var got string
	m.Use(func(ctx context.Context, client *clientv3.Client) error {
		read, err := client.Get(ctx, key)
		if err == nil && len(read.Kvs) > 0 {
			got = string(read.Kvs[0].Value)
		}
		return err
	})
	if got != want {
		m.T.Fatalf("Member %s has %q for the key %s, want %q.", m.Member, got, key, want)
	}
}

// Eventually waits until a check passes.
func Eventually(t testing.TB, check func(context.Context) error) {
	t.Helper()
	must.Eventually(t, func() error {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		return check(ctx)
	})
}

// Refused requires an error with some words.
func Refused(t testing.TB, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("Got %v, want an error that says %q.", err, words)
	}
}
