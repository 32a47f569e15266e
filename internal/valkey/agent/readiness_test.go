package agent

import (
	"testing"

	"stowage.dev/stowage/internal/valkey/server"
)

func TestStanding(t *testing.T) {
	seen := func(me server.Node, heard bool, facts server.Facts, more ...server.Node) server.Facts {
		facts.View = append(server.View{me, {ID: "voter", Slots: someSlots, Heard: heard}, {ID: "other voter", Slots: someSlots, Heard: heard}}, more...)
		return facts
	}
	beside := func(owner string) server.Facts {
		return server.Facts{ClusterUp: true, View: server.View{
			{ID: "me", Myself: true, Hostname: "db-1-0-0.db-servers"},
			{ID: "owner", Hostname: owner + "-0.db-servers", Slots: server.Slots{{First: 0, Last: server.SlotCount - 1}}, Heard: true},
		}}
	}
	var (
		blank    = server.Node{ID: "me", Myself: true}
		follower = server.Node{ID: "me", Myself: true, Replica: true, PrimaryID: "voter"}

		down, up  = server.Facts{}, server.Facts{ClusterUp: true}
		linked    = seen(follower, true, server.Facts{ClusterUp: true, LinkUp: true})
		rewriting = seen(follower, true, server.Facts{ClusterUp: true, LinkUp: true, Rewriting: true})
		unlinked  = seen(follower, true, up)
	)
	for name, c := range map[string]struct {
		history            []server.Facts
		ready, givesCopies bool
	}{
		"a new server at an old address":         {[]server.Facts{{View: server.View{blank}}}, false, false},
		"a new server that has met the others":   {[]server.Facts{seen(blank, true, up)}, false, false},
		"a new shard's first server":             {[]server.Facts{seen(blank, true, up, server.Node{ID: "a", Replica: true, PrimaryID: "me"})}, false, true},
		"a new server of a shard with no slots":  {[]server.Facts{beside("db-0-0")}, false, true},
		"a new server of a shard that has slots": {[]server.Facts{beside("db-1-1")}, false, false},
		"the only primary":                       {[]server.Facts{{View: server.View{primary()}, ClusterUp: true}}, true, true},
		"a primary that restarts alone":          {[]server.Facts{seen(primary(), false, up)}, false, false},
		"a primary before all slots have owner":  {[]server.Facts{seen(primary(), true, down)}, false, true},
		"a primary whose peers go down later":    {[]server.Facts{seen(primary(), true, up), seen(primary(), false, down)}, true, true},
		"a replica with no link":                 {[]server.Facts{unlinked}, false, true},
		"a replica whose copy is not on disk":    {[]server.Facts{unlinked, rewriting}, false, true},
		"a replica whose copy is on disk":        {[]server.Facts{rewriting, linked}, true, true},
		"a replica in a routine rewrite":         {[]server.Facts{linked, rewriting}, true, true},
		"a replica whose disk is full":           {[]server.Facts{linked, seen(follower, true, server.Facts{ClusterUp: true, LinkUp: true, WriteFailed: true})}, false, true},
		"a replica that copies again":            {[]server.Facts{linked, unlinked, rewriting}, false, true},
	} {
		var s readiness
		ready := false
		for _, facts := range c.history {
			ready = s.update(&facts)
		}
		if ready != c.ready || s.givesCopies != c.givesCopies {
			t.Errorf("For %s, got ready %t and %+v.", name, ready, s)
		}
	}
}

func TestAFileIsBehindFromACopyUntilItIsWhole(t *testing.T) {
	var (
		asReplica = server.View{{ID: "me", Myself: true, Replica: true}}
		synced    = server.Facts{View: asReplica, LinkUp: true}
		rewriting = server.Facts{View: asReplica, LinkUp: true, Rewriting: true}
		full      = server.Facts{View: asReplica, LinkUp: true, WriteFailed: true}
		promoted  = server.Facts{View: server.View{primary()}}

		promotedRewriting = server.Facts{View: promoted.View, Rewriting: true}
		promotedFull      = server.Facts{View: promoted.View, WriteFailed: true}
	)
	for name, c := range map[string]struct {
		history []server.Facts
		behind  bool
	}{
		"a first rewrite":                  {[]server.Facts{rewriting}, true},
		"a promotion during it":            {[]server.Facts{rewriting, promotedRewriting}, true},
		"its end":                          {[]server.Facts{rewriting, promotedRewriting, promoted}, false},
		"a promotion in a routine rewrite": {[]server.Facts{synced, rewriting, promotedRewriting}, false},
		"a promotion on a full disk":       {[]server.Facts{synced, full, promotedFull}, true},
		"a primary's full disk":            {[]server.Facts{promoted, promotedFull}, false},
	} {
		var s readiness
		for _, facts := range c.history {
			s.update(&facts)
		}
		if s.behind != c.behind {
			t.Errorf("After %s, got %+v.", name, s)
		}
	}
}
