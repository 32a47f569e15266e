package agent

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/test/must"
)

func cutLog(s *supervised) {
	edit(s.t, s.lastLog(), func(log string) string { return log[:strings.LastIndex(log, "*3\r\n")] })
}
func garbleLog(s *supervised) {
	edit(s.t, s.lastLog(), func(log string) string { return "X" + log[1:] })
}
func emptyIdentity(s *supervised) { write(s.t, s.nodeConf(), "") }

type harm struct {
	name string
	do   func(*supervised)
}

var harms = []harm{
	{"an empty nodes.conf, and a log without its tail", func(s *supervised) { emptyIdentity(s); cutLog(s) }},
	{"a log without its tail", cutLog},
	{"a garbled log", garbleLog},
	{"a garbled snapshot", func(s *supervised) {
		edit(s.t, s.aofDir()+"/"+s.aofFiles()[0], func(base string) string { return base[:len(base)/2] })
	}},
	{"a log that is gone", func(s *supervised) { must.Succeed(s.t, os.Remove(s.aofDir()+"/"+s.aofFiles()[0])) }},
	{"no manifest", func(s *supervised) { must.Succeed(s.t, os.Remove(s.aofManifest())) }},
	{"a manifest without its last line", func(s *supervised) {
		edit(s.t, s.aofManifest(), func(text string) string { return text[:strings.LastIndex(text, "file ")] })
	}},
	{"a nodes.conf that only the server rejects", func(s *supervised) {
		edit(s.t, s.nodeConf(), func(text string) string { return "short" + text[40:] })
	}},
}

func TestADamagedPrimaryGivesNoCopyAndTakesItsReplicas(t *testing.T) {
	forEachServer(t, func(first *pod) {
		servers := supervise(first, "db-0-0", "db-0-1")
		primary, replica := servers[0], servers[1]
		for _, harm := range harms {
			first.t.Log("With", harm.name)
			primary.operate("FLUSHALL")
			primary.fill(1000)
			replica.awaitKeys(1000)
			id := primary.id()
			must.Succeed(first.t, os.RemoveAll(primary.damagedDir()))

			primary.stop()
			harm.do(primary)
			primary.boot()

			primary.awaitKeys(1000)
			kept, _ := filepath.Glob(primary.damagedDir() + "/*/appendonlydir/*.incr.aof")
			if me := primary.facts().Me(); me.ID != id || me.PrimaryID != replica.id() || replica.facts().Keys != 1000 {
				first.t.Fatalf("With %s, it is %+v, and its replica has %d keys.", harm.name, me, replica.facts().Keys)
			}
			if len(kept) == 0 || primary.agent.state(first.t.Context()).SetAside != primary.damagedDir() {
				first.t.Errorf("With %s, it has %q.", harm.name, slices.Sorted(maps.Keys(tree(first.t, primary.volumes))))
			}
			primary, replica = replica, primary
		}

		primary.fill(1000)
		must.Become(replica.t, "the writes", func() bool { replica.facts(); return replica.notedAOFLength().Size > 0 })
		replica.stop()
		garbleLog(replica)
		write(first.t, replica.nodeConf(), "nonsense")
		replica.boot()
		replica.awaitKeys(1000)
	})
}

func TestTheOnlyCopyIsKept(t *testing.T) {
	forEachServer(t, func(first *pod) {
		servers := supervise(first, "db-0-0", "db-1-0")
		only, other := servers[0], servers[1]
		only.fill(1000)
		id := only.id()

		only.stop()
		other.stop()
		emptyIdentity(only)
		only.boot()
		only.awaitDamage("waits for db-1-0")
		other.boot()
		only.awaitKeys(1000)
		if me := only.facts().Me(); me.ID != id || me.Slots.Count() != server.SlotCount/2 {
			first.t.Errorf("It is %+v.", me)
		}

		only.stop()
		garbleLog(only)
		only.boot()
		only.awaitDamage("Bad file format")
		edit(first.t, only.lastLog(), func(log string) string { return "*" + log[1:] })
		only.awaitKeys(1000)

		only.stop()
		cutLog(only)
		only.boot()
		only.awaitKeys(999)
	})
}

func TestAServerThatKnewNobodyStartsWithoutItsIdentity(t *testing.T) {
	only := supervise(newPod(t, asset(t, valkey9)), "db-0-0")[0]
	only.fill(1000)
	only.stop()
	emptyIdentity(only)
	only.files.Shards = map[int][]string{0: {"db-0-0"}, 1: {"removed long ago"}}
	only.boot()
	only.awaitServer("its keys", func(f *server.Facts) bool { return f.Keys == 1000 && f.Me().Serves() })
}

func TestAReplicaTakesOverWithTheSlotsOpenThatItsPrimaryHad(t *testing.T) {
	forEachServer(t, func(first *pod) {
		servers := supervise(first, "db-0-0", "db-0-1", "db-1-0")
		source, successor, destination := servers[0], servers[1], servers[2]
		source.fill(20)
		destination.operate("CLUSTER", "SETSLOT", "3300", "IMPORTING", source.id())
		source.operate("CLUSTER", "SETSLOT", "3300", "MIGRATING", destination.id())
		source.operate("MIGRATE", destination.IP, "6379", "{b}1", "0", "10000", "AUTH2", contract.OperatorUser, clusterPassword)
		successor.awaitKeys(19)

		source.stop()
		cutLog(source)
		source.boot()

		must.Become(successor.t, "the successor to answer for the key", func() bool {
			_, err := successor.ask(contract.OperatorUser, clusterPassword, "APPEND", "{b}1", "more")
			if err == nil {
				first.t.Fatal("The successor takes a key that has moved for absent.")
			}
			return strings.HasPrefix(err.Error(), "ASK")
		})

		destination.awaitServer("the takeover to be known", func(f *server.Facts) bool { seen, _ := f.View.Find(successor.id()); return seen.Serves() })
		if facts := destination.facts(); !facts.SharesOpenSlots() {
			login := server.Login{User: contract.OperatorUser, Password: clusterPassword}
			must.Succeed(first.t, server.With(first.t.Context(), "tcp", address(destination.IP), login, func(conn *server.Conn) error {
				return conn.Repoint(first.t.Context(), server.Slots{{First: 3300, Last: 3300}}, successor.id())
			}))
		}
		destination.awaitServer("the slot to come from the successor", func(f *server.Facts) bool {
			seen, _ := f.View.Find(successor.id())
			return seen.Slots.Count() == server.SlotCount/2 && f.Me().Importing[3300] == successor.id() && f.Keys == 1
		})
	})
}

func TestRecollect(t *testing.T) {
	line := func(id string, epoch uint64, slots server.Slots) server.Node {
		return server.Node{ID: id, Hostname: "db-0-0-0.db", Epoch: epoch, Slots: slots}
	}
	knowing := func(lines ...server.Node) peer {
		me := server.Node{ID: "other", IP: "ip", Myself: true, Migrating: map[int]string{200: "a", 201: "b"}}
		return peer{facts: &server.Facts{View: append(server.View{me}, lines...)}}
	}
	for name, c := range map[string]struct {
		others []peer
		want   string
	}{
		"nobody knows it":        {[]peer{{}, knowing()}, ""},
		"the latest word counts": {[]peer{knowing(line("a", 1, nil)), knowing(line("a", 2, someSlots))}, "a :6379@16379,db-0-0-0.db myself,master - 0 0 2 connected 0-99 [200-<-other]"},
		"a lost shard's slots":   {[]peer{knowing(line("a", 9, someSlots), line("c", 0, nil))}, "c :6379@16379,db-0-0-0.db myself,master - 0 0 0 connected\n"},
	} {
		if got := nodesConfFromPeers("db-0-0", c.others); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("If %s, got %q.", name, got)
		}
	}
}

func TestFilesThatAnotherImageWouldLoadAreNotDamaged(t *testing.T) {
	var said logWatcher
	said.note("1:M 02 Jan 2027 08:23:17.988 # Can't handle RDB format version 80")
	said.note("1:M 02 Jan 2027 08:23:17.988 # Error reading the RDB base file appendonly.aof.1.base.rdb, AOF loading aborted")
	if damaged, err := (&agent{Options: oneClaim}).diagnose(said.findings()); damaged || err != nil || said.kept.log == "" {
		t.Errorf("Got %t and %v for %+v.", damaged, err, said.kept)
	}
}
