package agent

import (
	"testing"

	"stowage.dev/stowage/internal/valkey/server"
)

func TestPickSuccessor(t *testing.T) {
	stopping := func(m *peer) { m.state.Stopping = true }
	syncing := func(m *peer) { m.state.Ready = false }
	migrating, importing := primary(), primary()
	migrating.Migrating, importing.Importing = map[int]string{1: "voter"}, map[int]string{100: "voter"}
	for name, c := range map[string]struct {
		me        server.Node
		peers     []peer
		successor string
		mayCome   bool
	}{
		"no replica":                  {primary(), nil, "", false},
		"a replica out of reach":      {primary(), []peer{replica("a", unreachable)}, "", false},
		"a replica that stops too":    {primary(), []peer{replica("a", stopping)}, "", true},
		"a replica that has stopped":  {primary(), []peer{replica("a", startsEmpty, stopping)}, "", false},
		"one replica ahead":           {primary(), []peer{replica("a"), replica("b", ahead)}, "b", true},
		"the one ahead stopping":      {primary(), []peer{replica("a", ahead, stopping), replica("b")}, "b", true},
		"a replica that is loading":   {primary(), []peer{replica("a", loading)}, "", true},
		"a replica that is syncing":   {primary(), []peer{replica("a", syncing)}, "", true},
		"a replica of another":        {primary(), []peer{replica("a", stranger)}, "", true},
		"a replica that cannot stand": {primary(), []peer{replica("a", justElected)}, "", true},
		"keys on their way out":       {migrating, []peer{replica("a")}, "", true},
		"keys on their way in":        {importing, []peer{replica("a")}, "", true},
	} {
		got := ""
		successor, mayCome := pickSuccessor(c.me, c.peers)
		if successor != nil {
			got = successor.name
		}
		if got != c.successor || mayCome != c.mayCome {
			t.Errorf("With %s, got %q and %t, want %q and %t.", name, got, mayCome, c.successor, c.mayCome)
		}
	}
}
