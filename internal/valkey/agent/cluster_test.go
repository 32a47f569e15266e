package agent

import (
	"context"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/test/must"
)

// supervised is a real server under a whole agent, which finds the others and answers them.
type supervised struct {
	*pod
	others []*supervised
	// agent and ended are those of the present container.
	agent *agent
	ended chan error
	stop  func()
}

// supervise forms a persistent cluster of members such as db-0-0. The first of each shard is its primary.
func supervise(first *pod, members ...string) []*supervised {
	var all []*supervised
	shards := map[int][]string{}
	for _, member := range members {
		p := newPod(first.t, first.program)
		p.volumes = mounted(p.t, oneClaim)
		p.Member, p.Shard, p.peerWait = member, int(member[3]-'0'), longInterval
		p.makeDirectories()
		p.IP = p.files.config["bind"]
		p.files.Shards, p.files.config["bind-source-addr"], p.files.config["cluster-node-timeout"] = shards, p.IP, "2000"
		shards[p.Shard], all = append(shards[p.Shard], member), append(all, &supervised{pod: p})
	}
	for _, s := range all {
		s.others = all
		s.boot()
	}
	primaries := map[int]*supervised{}
	for _, s := range all {
		if s.awaitServer("the server to start", func(*server.Facts) bool { return true }); primaries[s.Shard] == nil {
			primaries[s.Shard] = s
			share := server.SlotCount / len(shards)
			s.operate("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(s.Shard+1))
			s.operate("CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(s.Shard*share), strconv.Itoa((s.Shard+1)*share-1))
		}
	}
	for i, s := range all {
		for _, other := range all[:i] {
			s.operate("CLUSTER", "MEET", other.IP, "6379")
		}
	}
	for _, s := range all {
		if s.awaitServer("the cluster to be up", func(f *server.Facts) bool { return f.ClusterUp && len(f.View) == len(all) }); s != primaries[s.Shard] {
			s.operate("CLUSTER", "REPLICATE", primaries[s.Shard].id())
		}
		s.awaitReady()
	}
	return all
}

// boot starts a container.
func (s *supervised) boot() {
	s.mount()
	a := newAgent(s.Options, slog.New(slog.NewTextHandler(s.t.Output(), nil)).With("member", s.Member))
	a.program, a.serverLog = s.program, s.t.Output()
	a.lookUp = func(_ context.Context, host string) (ips []string, _ error) {
		for _, other := range s.others {
			if contract.MemberOf(host) == other.Member {
				ips = append(ips, other.IP)
			}
		}
		return ips, nil
	}
	// The port closes before the agent ends, as that of a killed container would.
	api, listening, closing, closed := a.api(), make(chan error), make(chan struct{}), make(chan struct{})
	api.Host = s.IP
	go func() {
		defer close(closed)
		if err := api.ServeDuring(context.Background(), func(context.Context) error { close(listening); <-closing; return nil }); err != nil {
			listening <- err
		}
	}()
	must.Succeed(s.t, <-listening)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- a.supervise(ctx); close(ended) }()
	s.agent, s.ended, s.stop = a, ended, sync.OnceFunc(func() {
		close(closing)
		<-closed
		a.set(func() {
			if a.process != nil {
				a.process.Signal(syscall.SIGKILL)
			}
		})
		cancel()
		<-ended
	})
	s.t.Cleanup(s.stop)
}

func (s *supervised) facts() *server.Facts {
	var running *monitor
	if s.agent.set(func() { running = s.agent.running }); running == nil {
		return nil
	}
	return running.check(s.t.Context()).facts
}

func (s *supervised) awaitServer(what string, test func(*server.Facts) bool) {
	s.t.Helper()
	must.Become(s.t, what, func() bool { facts := s.facts(); return facts != nil && test(facts) })
}

func (s *supervised) awaitReady() {
	s.t.Helper()
	must.Become(s.t, s.Member+" to be ready", func() bool { return s.agent.state(s.t.Context()).Ready })
}

func (s *supervised) awaitKeys(count int64) {
	s.t.Helper()
	s.awaitReady()
	s.awaitServer(s.Member+" to have every key", func(f *server.Facts) bool { return f.Keys == count })
}

// fill writes keys of the slot 3300, each in a command of its own, and returns once the agent has seen them on disk.
func (s *supervised) fill(count int) {
	s.operate("EVAL", "for i = 1, ARGV[1] do redis.call('SET', '{b}' .. i, 'kept') end return 1", "1", "b", strconv.Itoa(count-10))
	for i := range 10 {
		s.operate("SET", "{b}last"+strconv.Itoa(i), "kept")
	}
	s.awaitNoted()
}

func (s *supervised) awaitNoted() {
	must.Become(s.t, "the log to be noted", func() bool {
		s.facts()
		text, _ := os.ReadFile(s.lastLog())
		return strings.Contains(string(text), "last9") && s.notedAOFLength().Size == int64(len(text))
	})
}

func (s *supervised) lastLog() string {
	files := s.aofFiles()
	return s.aofDir() + "/" + files[len(files)-1]
}

func edit(t *testing.T, path string, change func(string) string) {
	text, err := os.ReadFile(path)
	must.Succeed(t, err)
	write(t, path, change(string(text)))
}
