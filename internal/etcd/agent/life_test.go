package agent_test

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"

	"stowage.dev/stowage/internal/etcd/agent"
	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/etcd/etcdtest"
	"stowage.dev/stowage/internal/etcd/server"
	"stowage.dev/stowage/internal/kit/release"
	"stowage.dev/stowage/internal/workload/agentapi"
	"stowage.dev/stowage/test/must"
)

var refused = etcdtest.Refused

func setting(flags ...string) func(*agent.Options) {
	return func(o *agent.Options) { o.Settings = append(o.Settings, flags...) }
}

func single(t *testing.T, edits ...func(*agent.Options)) *etcdtest.Member {
	t.Parallel()
	m := etcdtest.New(t, "a", edits...)
	etcdtest.Found(m)
	m.Put("key", "value")
	return m
}

func setAside(m *etcdtest.Member) []string {
	kept, err := filepath.Glob(filepath.Join(m.Volume, "set-aside-*", "member", "snap", "db"))
	must.Succeed(m.T, err)
	return kept
}

func TestAMemberRestartsWithNoOrder(t *testing.T) {
	m := single(t)
	before := m.State()
	m.Stop()
	m.Start()
	m.Expect("key", "value")
	if now := m.State(); now.Mark != before.Mark || !now.Data || now.Empty {
		t.Errorf("The state is %+v, and was %+v.", now, before)
	}
}

func TestAnOrderIsForOneVolumeAsItWas(t *testing.T) {
	for _, lost := range []string{".", "etcd", "etcd/member/wal"} {
		t.Run(lost, func(t *testing.T) {
			t.Parallel()
			m := etcdtest.New(t, "a")
			found := contract.Order{Mark: m.State().Mark, Action: contract.Found, Peers: etcdtest.Peers(m), Token: "token"}
			must.Succeed(t, m.Agent().Order(t.Context(), found))
			m.Put("key", "value")
			refused(t, m.Agent().Order(t.Context(), found), "not the one")
			refused(t, m.Agent().Order(t.Context(), contract.Order{Mark: found.Mark, Action: contract.Discard}), "not the one")
			refused(t, m.Agent().Order(t.Context(), contract.Order{Mark: m.State().Mark, Action: contract.Join}), "not empty")
			refused(t, m.Agent().Seed(t.Context(), m.State().Mark, strings.NewReader("")), "not empty")
			refused(t, m.Agent().Order(t.Context(), contract.Order{Mark: m.State().Mark, Action: "Dance"}), "no action")

			m.Stop()
			must.Succeed(t, errors.Join(os.RemoveAll(filepath.Join(m.Volume, lost)), os.MkdirAll(m.Volume, 0o700)))
			m.Start()
			refused(t, m.Agent().Order(t.Context(), found), "not the one")
			if state := m.State(); !state.Empty || state.Data {
				t.Fatalf("The state is %+v.", state)
			}

			etcdtest.Found(m)
			m.Expect("key", "")
			if kept := setAside(m); (len(kept) == 1) != (lost == "etcd/member/wal") {
				t.Errorf("What is set aside is %v.", kept)
			}
		})
	}
}

func TestRecoveryHappensOnce(t *testing.T) {
	t.Parallel()
	a, b, c := etcdtest.New(t, "a"), etcdtest.New(t, "b"), etcdtest.New(t, "c")
	etcdtest.Found(a, b, c)
	id := a.Facts().Cluster
	a.Put("key", "value")
	b.Tell(contract.Order{Action: contract.SetAside})
	c.Tell(contract.Order{Action: contract.Discard})
	if len(setAside(b)) != 1 || len(setAside(c)) != 0 || !b.State().Empty || !c.State().Empty {
		t.Fatalf("Got %+v with %v, and %+v with %v.", b.State(), setAside(b), c.State(), setAside(c))
	}

	order := contract.Order{Mark: a.State().Mark, Action: contract.Recover}
	must.Succeed(t, a.Agent().Order(t.Context(), order))
	a.Stop()
	a.Start()
	a.Await("the end of the recovery", func(s contract.State) bool { return !s.Recovering })
	refused(t, a.Agent().Order(t.Context(), order), "not the one")

	var roster []server.Entry
	a.Talk(func(ctx context.Context, conn server.Conn) (err error) {
		roster, err = conn.AddLearner(ctx, b.PeerURL())
		return err
	})
	learner := roster[slices.IndexFunc(roster, func(e server.Entry) bool { return e.Learner })]
	if err := server.With(a.Host, nil, func(conn server.Conn) error { return conn.Promote(t.Context(), learner.ID) }); !server.TooEarly(err) {
		t.Fatalf("Promoting a learner that has not started gives %v.", err)
	}
	b.Tell(contract.Order{Action: contract.Join, Peers: etcdtest.Peers(a, b)})
	a.Talk(func(ctx context.Context, conn server.Conn) error { return conn.Promote(ctx, learner.ID) })
	a.Stop()
	a.Start()
	b.Expect("key", "value")
	if roster := a.Roster(); len(roster) != 2 || b.Facts().Cluster != id {
		t.Errorf("The roster is %+v, and the cluster %s was %s.", roster, b.Facts().Cluster, id)
	}
}

func TestALeaderHandsOverAsItStops(t *testing.T) {
	t.Parallel()
	// An election would outlast the few questions below.
	slow := setting("--election-timeout=5000", "--heartbeat-interval=100")
	members := []*etcdtest.Member{etcdtest.New(t, "a", slow), etcdtest.New(t, "b", slow), etcdtest.New(t, "c", slow)}
	etcdtest.Found(members...)
	old := members[0].Facts().Leader
	at := slices.IndexFunc(members, func(m *etcdtest.Member) bool { return m.Facts().ID == old })
	members[at].Stop()
	if rest := slices.Delete(members, at, at+1); rest[0].Facts().Leader == old && rest[1].Facts().Leader == old {
		t.Error("The members still follow the leader that has stopped.")
	}
}

func TestTheQuotaFollowsTheVolume(t *testing.T) {
	resize := func(files string, mebibytes int) {
		path := filepath.Join(files, contract.SizeFile)
		must.Succeed(t, errors.Join(os.WriteFile(path+".new", fmt.Append(nil, mebibytes<<20), 0o600), os.Rename(path+".new", path)))
	}
	m := single(t, func(o *agent.Options) { resize(o.Files, 400) })
	m.Tell(contract.Order{Action: contract.Restart})
	if state := m.State(); state.Stale || state.Restarting || m.Facts().Quota != 100<<20 {
		t.Fatalf("Got %+v and %+v.", state, m.Facts())
	}
	resize(m.Files, 800)
	if state := m.State(); !state.Stale || m.Facts().Quota != 100<<20 {
		t.Fatalf("Got %+v and %+v before the order.", state, m.Facts())
	}
	m.Tell(contract.Order{Action: contract.Restart})
	m.Await("the restart", func(s contract.State) bool { return !s.Stale && !s.Restarting })
	m.Expect("key", "value")
	if state := m.State(); state.Failure != "" || m.Facts().Quota != 200<<20 {
		t.Errorf("Got %+v and %+v.", state, m.Facts())
	}
}

func TestAWithdrawnMemberDropsItsClientsAndIsNotReady(t *testing.T) {
	m := single(t)
	ready := func(want int) {
		t.Helper()
		etcdtest.Eventually(t, func(context.Context) error {
			answer, err := http.Get(agentapi.URL(false, m.Host, contract.AgentPort) + agentapi.ReadyPath)
			if err == nil && answer.Body.Close() == nil && answer.StatusCode != want {
				err = errors.New(answer.Status)
			}
			return err
		})
	}
	ready(http.StatusOK)
	conn, err := grpc.NewClient("passthrough:///"+net.JoinHostPort(m.Host, "2379"), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	must.Succeed(t, err)
	defer conn.Close()
	_, err = pb.NewMaintenanceClient(conn).Status(t.Context(), &pb.StatusRequest{})
	must.Succeed(t, err)

	m.Tell(contract.Order{Action: contract.Withdraw})
	m.Await("the restart", func(s contract.State) bool { return s.Withdrawn && !s.Restarting })
	m.Expect("key", "value")
	if ready(http.StatusServiceUnavailable); conn.GetState() == connectivity.Ready {
		t.Error("A client is still connected.")
	}
	if m.Tell(contract.Order{Action: contract.Withdraw}); m.State().Restarting {
		t.Error("The same order restarts it again.")
	}
	m.Tell(contract.Order{Action: contract.Resume})
	ready(http.StatusOK)
}

// The plan trusts these figures to say when a defragmentation helps, and when the alarm can go.
func TestAFullDatabaseShowsWhatCanBeFreed(t *testing.T) {
	const quota = 2 << 20
	m := single(t, setting(fmt.Sprint("--quota-backend-bytes=", quota)))
	m.Use(func(ctx context.Context, client *clientv3.Client) error {
		for !m.Facts().NoSpace && ctx.Err() == nil {
			_, _ = client.Put(ctx, "large", strings.Repeat("x", 100<<10)) // The last ones fail.
		}
		deleted, err := client.Delete(ctx, "large")
		if err == nil {
			_, err = client.Compact(ctx, deleted.Header.Revision)
		}
		return err
	})
	m.Talk(func(ctx context.Context, conn server.Conn) error {
		if facts := m.Facts(); facts.Quota != quota || facts.InUse > quota/2 {
			return fmt.Errorf("got %+v", facts)
		}
		return errors.Join(conn.Defragment(ctx), conn.Disarm(ctx))
	})
	m.Put("key", "again")
	if facts := m.Facts(); facts.NoSpace || facts.Size > quota/2 {
		t.Errorf("Got %+v.", facts)
	}
}

func TestAFailureIsToldInEtcdsWords(t *testing.T) {
	for flag, words := range map[string]string{
		"--no-such-setting=1":       "flag provided but not defined: -no-such-setting",
		"--snapshot-count=many":     `invalid value "many" for flag -snapshot-count`,
		"--heartbeat-interval=1000": "failed to verify flags: --election-timeout[1000ms] should be at least",
	} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			m := etcdtest.New(t, "a", setting("--log-level=info", flag))
			mark := m.State().Mark
			state := m.Await("a failure", func(s contract.State) bool {
				if s.Empty && s.Failure == "" {
					m.Tell(contract.Order{Action: contract.Found, Peers: etcdtest.Peers(m), Token: "token"})
				}
				return s.Failure != ""
			})
			if !strings.Contains(state.Failure, words) || state.Mark != mark || len(setAside(m)) > 0 {
				t.Errorf("Got %+v, want the words %q and the volume as it was.", state, words)
			}
		})
	}
}

func TestAnUnsupportedServerTouchesNothing(t *testing.T) {
	m := single(t)
	current := m.Options
	for words, edit := range map[string]func(){
		"older than 3.6":              func() { m.Program = etcdtest.Program(t, "etcd") },
		"cannot read data of 3.8":     func() { m.DataVersion = release.Version{Major: 3, Minor: 8} },
		"3.6 has to come between 3.5": func() { m.DataVersion = release.Version{Major: 3, Minor: 5} },
	} {
		m.Stop()
		m.Options = current
		edit()
		m.Start()
		refused(t, m.Agent().Order(t.Context(), contract.Order{Mark: m.State().Mark, Action: contract.Recover}), words)
		if state := m.State(); !state.Data || !strings.Contains(state.Unsupported, words) {
			t.Errorf("The state is %+v.", state)
		}
	}
	m.Stop()
	m.Options = current
	m.Start()
	m.Expect("key", "value")
}

func TestABadSeedLeavesTheVolumeEmpty(t *testing.T) {
	t.Parallel()
	m := etcdtest.New(t, "a")
	archive := func(headers ...tar.Header) []byte {
		var buffer bytes.Buffer
		files := tar.NewWriter(&buffer)
		for _, header := range headers {
			must.Succeed(t, files.WriteHeader(&header))
			_, err := files.Write(make([]byte, header.Size))
			must.Succeed(t, err)
		}
		must.Succeed(t, files.Close())
		return buffer.Bytes()
	}
	whole := archive(tar.Header{Name: "member/wal/"}, tar.Header{Name: "member/wal/0.wal", Size: 4096})
	for words, content := range map[string][]byte{
		"not of a data directory": archive(tar.Header{Name: "notes", Size: 1}),
		"unexpected EOF":          whole[:2048],
		"escapes":                 archive(tar.Header{Name: "../outside", Size: 1}),
		"neither a file":          archive(tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "notes"}),
	} {
		refused(t, m.Agent().Seed(t.Context(), m.State().Mark, bytes.NewReader(content)), words)
	}
	if entries, err := os.ReadDir(m.Volume); err != nil || len(entries) != 1 || !m.State().Empty {
		t.Errorf("The volume has %v, %v.", entries, err)
	}
}

func TestTheEnvironmentSetsNothing(t *testing.T) {
	elsewhere := filepath.Join(t.TempDir(), "wal")
	t.Setenv("ETCD_WAL_DIR", elsewhere)
	m := etcdtest.New(t, "a")
	etcdtest.Found(m)
	if _, err := os.Stat(elsewhere); !m.State().Data || err == nil {
		t.Error("The log is not on the volume.")
	}
}
