package agent

import (
	"strings"
	"testing"

	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/test/must"
)

// awaitDamage fails as soon as the files are set aside.
func (s *supervised) awaitDamage(words string) {
	s.t.Helper()
	must.Become(s.t, words, func() bool {
		state := s.agent.state(s.t.Context())
		if state.SetAside != "" {
			s.t.Fatalf("%s has set its data aside.", s.Member)
		}
		return state.Waiting != nil && state.Waiting.Cause == contract.CauseDamage && strings.Contains(state.Waiting.Message, words)
	})
}

// outrun leaves two stopped servers: a primary with 1000 keys, and a replica that has only 100 of them.
func outrun(first *pod) (primary, replica *supervised) {
	servers := supervise(first, "db-0-0", "db-0-1")
	primary, replica = servers[0], servers[1]
	primary.fill(100)
	replica.awaitKeys(100)
	replica.awaitNoted()
	replica.stop()
	primary.fill(1000)
	primary.stop()
	return primary, replica
}

// supersede leaves two stopped primaries: one that does not know that it was replaced, and its successor with 1000 keys.
func supersede(first *pod) (former, successor *supervised) {
	servers := supervise(first, "db-0-0", "db-0-1")
	former, successor = servers[0], servers[1]
	former.stop()
	successor.operate("CLUSTER", "FAILOVER", "TAKEOVER")
	successor.awaitServer("the takeover", func(f *server.Facts) bool { return f.Me().Serves() && f.ClusterUp })
	successor.fill(1000)
	successor.stop()
	return former, successor
}

func TestAWholeLogBeatsAReplicaThatWasAway(t *testing.T) {
	forEachServer(t, func(first *pod) {
		primary, replica := outrun(first)
		emptyIdentity(primary)
		cutLog(replica)
		replica.boot()
		primary.boot()
		if primary.awaitReady(); primary.facts().Keys != 1000 {
			first.t.Fatalf("It has %d keys.", primary.facts().Keys)
		}
		replica.awaitKeys(1000)
	})
}

func TestADamagedLogIsNotGivenUpForAReplicaThatWasAway(t *testing.T) {
	forEachServer(t, func(first *pod) {
		primary, replica := outrun(first)
		cutLog(primary)
		replica.boot()
		primary.boot()
		primary.awaitDamage("db-0-1 has 100 keys")

		replica.stop()
		replica.Root = mounted(first.t, oneClaim).Root
		replica.makeDirectories()
		replica.boot()
		primary.awaitKeys(1000) // The write that it has lost made no new key.
	})
}

func TestAPrimaryWithoutItsIdentityDoesNotFollowTheOneThatItReplaced(t *testing.T) {
	forEachServer(t, func(first *pod) {
		former, successor := supersede(first)
		emptyIdentity(successor)
		former.boot()
		former.awaitReady()
		successor.boot()
		successor.awaitDamage("older copy that db-0-0 serves")
	})
}

func TestTheOnlyCopyIsKeptWhenNeitherFileCanBeRead(t *testing.T) {
	forEachServer(t, func(first *pod) {
		only := supervise(first, "db-0-0")[0]
		only.fill(1000)
		only.stop()
		emptyIdentity(only)
		garbleLog(only)
		only.boot()
		only.awaitDamage("Bad file format")
		edit(first.t, only.lastLog(), func(log string) string { return "*" + log[1:] })
		only.awaitServer("its keys", func(f *server.Facts) bool { return f.Keys == 1000 })
	})
}

func TestANewServerGetsOverAFirstStartThatWasCutShort(t *testing.T) {
	forEachServer(t, func(first *pod) {
		only := supervise(first, "db-0-0")[0]
		only.operate("CLUSTER", "FLUSHSLOTS")
		only.operate("CLUSTER", "SAVECONFIG")
		only.stop()
		write(first.t, only.aofManifest(), "")
		only.boot()
		only.awaitServer("the server to start", func(*server.Facts) bool { return true })
	})
}
