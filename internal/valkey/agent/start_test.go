package agent

import (
	"strings"
	"testing"
	"time"

	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/server"
)

var someSlots = server.Slots{{First: 0, Last: 99}}

// primary is the server under test. Here a server's ID is its name.
func primary() server.Node { return server.Node{ID: "me", Myself: true, Epoch: 5, Slots: someSlots} }

// replica follows the primary, lost it a second ago, and sees two other primaries that can vote.
func replica(name string, edits ...func(*peer)) peer {
	m := peer{name: name, state: &contract.State{Started: true, Ready: true, Electable: true}, facts: &server.Facts{
		Linked: true, Silence: time.Second, Keys: 10, Offset: 100,
		View: server.View{
			{ID: name, Myself: true, Replica: true, PrimaryID: "me"},
			{ID: "me", Slots: someSlots}, {ID: "voter", Slots: someSlots}, {ID: "other voter", Slots: someSlots},
		},
	}}
	for _, edit := range edits {
		edit(&m)
	}
	return m
}

func ahead(m *peer)       { m.facts.Offset++ }
func restarted(m *peer)   { m.facts.Linked, m.facts.Offset = false, 999 }
func fullDisk(m *peer)    { m.facts.WriteFailed = true }
func keyless(m *peer)     { m.facts.Keys = 0 }
func longSilent(m *peer)  { m.facts.Silence = time.Minute }
func onlyShard(m *peer)   { m.facts.View = m.facts.View[:2] }
func voterDown(m *peer)   { m.facts.View[2].Failing = true }
func justElected(m *peer) { m.state.Electable = false }
func stranger(m *peer)    { m.facts.View[0].PrimaryID = "an earlier primary" }
func loading(m *peer)     { m.facts = nil }
func startsEmpty(m *peer) { m.facts, m.state = nil, &contract.State{Empty: true} }
func unreachable(m *peer) { m.facts, m.state = nil, nil }

func slotless(m *peer) { m.facts.View[0] = server.Node{ID: m.name, Myself: true} }

// importing makes it the primary of a new shard, which is being sent the keys of its first slot.
func importing(r restart) restart {
	r.view[0].Slots, r.view[0].Importing = nil, map[int]string{1: "voter"}
	return r
}

func blank(r restart) restart {
	r.view[0].Slots = nil
	return r
}

func following(r restart) restart {
	r.view[0] = server.Node{ID: "me", Myself: true, Replica: true, PrimaryID: "a"}
	return r
}

func damaged(unreadable bool, r restart) restart {
	r.empty, r.damage = false, damage{cause: "a cause", unreadable: unreadable}
	return r
}

// recalled has lost only its nodes.conf.
func recalled(r restart) restart {
	r = damaged(false, r)
	r.damage.aofWhole = true
	return r
}

func servesAt(epoch uint64) func(*peer) {
	return func(m *peer) { m.facts.View[0] = server.Node{ID: m.name, Myself: true, Epoch: epoch, Slots: someSlots} }
}

func halfTheSlots(m *peer) { m.facts.View[0].Slots = server.Slots{{First: 0, Last: 49}} }

// restartWith has a nodes.conf that knows the replicas a and b.
func restartWith(intact bool, asked time.Duration, peers ...peer) restart {
	return restart{intact: intact, empty: !intact, idle: time.Second, asked: asked, peers: peers, view: server.View{
		primary(), {ID: "a", Hostname: "a-0.db", Replica: true, PrimaryID: "me"}, {ID: "b", Hostname: "b-0.db", Replica: true, PrimaryID: "me"},
	}}
}

func (v decision) String() string {
	switch {
	case v.promote != nil && v.wait != "":
		return string(v.way) + " " + v.promote.name
	case v.damaged:
		return "stall"
	case v.yield:
		return "yield"
	case v.replaced && v.follow == nil:
		return "set aside"
	case v.wait != "":
		return "wait"
	case v.follow != nil:
		return "follow " + v.follow.name
	case v.noCopy:
		return "no copy"
	}
	return "start"
}

func TestJudge(t *testing.T) {
	const (
		lost, intact                  = false, true
		first, soon, later, muchLater = 0, time.Second, forcedElectionTimeout + time.Second, server.FailoverLifetime + time.Second
	)
	migrating := restartWith(intact, first, replica("a"))
	migrating.view[0].Migrating = map[int]string{1: "voter"}
	for name, c := range map[string]struct {
		restart restart
		want    string
	}{
		"lost, with no replica":                     {restartWith(lost, first), "no copy"},
		"lost, with a replica":                      {restartWith(lost, first, replica("a")), "FORCE a"},
		"lost, with a replica that cannot write":    {restartWith(lost, first, replica("a", fullDisk)), "FORCE a"},
		"lost, with a replica of no keys":           {restartWith(lost, first, replica("a", keyless)), "FORCE a"},
		"lost, with a replica long out of touch":    {restartWith(lost, first, replica("a", longSilent)), "FORCE a"},
		"lost, with a replica back from its disk":   {restartWith(lost, first, replica("a", restarted)), "FORCE a"},
		"lost, with one replica ahead":              {restartWith(lost, first, replica("a"), replica("b", ahead)), "FORCE b"},
		"lost, with one replica that never stopped": {restartWith(lost, first, replica("a", restarted), replica("b")), "FORCE b"},
		"lost, with a replica back empty":           {restartWith(lost, first, replica("a", restarted, keyless)), "no copy"},
		"lost, with a replica that will be empty":   {restartWith(lost, first, replica("a", startsEmpty)), "no copy"},
		"lost, with a replica that is loading":      {restartWith(lost, first, replica("a", loading)), "wait"},
		"lost, with a replica out of reach":         {restartWith(lost, muchLater, replica("a", unreachable)), "wait"},
		"lost, with a peer that it never met":       {restartWith(lost, first, replica("c", unreachable)), "no copy"},
		"lost, with keys that follow another":       {restartWith(lost, first, replica("a", stranger)), "wait"},
		"lost, and replaced":                        {restartWith(lost, soon, replica("a"), replica("b", servesAt(6))), "follow b"},
		"lost, and replaced twice":                  {restartWith(lost, soon, replica("a", servesAt(6)), replica("b", servesAt(7))), "follow b"},
		"lost, and replaced in part":                {restartWith(lost, soon, replica("a", servesAt(6), halfTheSlots)), "start"},
		"lost, with an older primary":               {restartWith(lost, first, replica("a", servesAt(4))), "wait"},

		"lost, in the only shard":                  {restartWith(lost, first, replica("a", onlyShard)), "TAKEOVER a"},
		"lost, with too few voters":                {restartWith(lost, first, replica("a", voterDown)), "TAKEOVER a"},
		"lost, too soon after an election":         {restartWith(lost, first, replica("a", justElected)), "TAKEOVER a"},
		"lost, during the election":                {restartWith(lost, soon, replica("a")), "wait"},
		"lost, after an election that failed":      {restartWith(lost, later, replica("a")), "TAKEOVER a"},
		"lost, with a rival out of sight":          {restartWith(lost, first, replica("a"), replica("b", unreachable)), "FORCE a"},
		"lost, with a rival and a slow election":   {restartWith(lost, later, replica("a"), replica("b", unreachable)), "wait"},
		"lost, with a rival and a failed election": {restartWith(lost, muchLater, replica("a"), replica("b", unreachable)), "FORCE a"},
		"lost, with a rival and no voters":         {restartWith(lost, muchLater, replica("a", onlyShard), replica("b", unreachable)), "wait"},

		"lost, with the first keys of a new shard":  {importing(restartWith(lost, first, replica("a"))), "TAKEOVER a"},
		"lost, before any key had come":             {importing(restartWith(lost, first, replica("a", keyless))), "no copy"},
		"lost, with first keys out of reach":        {importing(restartWith(lost, muchLater, replica("a", unreachable))), "wait"},
		"lost, with first keys that are taken over": {importing(restartWith(lost, soon, replica("a", slotless))), "follow a"},
		"lost, with first keys and a blank mate":    {importing(restartWith(lost, first, replica("a", slotless, keyless), replica("b"))), "TAKEOVER b"},

		"lost, with keys that follow the primary before":        {restartWith(lost, first, replica("a", stranger), replica("an earlier primary", restarted, keyless)), "yield"},
		"lost, with keys that were taken over without slots":    {restartWith(lost, soon, replica("a", slotless)), "yield"},
		"lost, without slots, with the first keys on a replica": {blank(restartWith(lost, first, replica("a"))), "TAKEOVER a"},
		"lost, without slots, beside the replica of another":    {blank(restartWith(lost, first, replica("a", stranger))), "no copy"},

		"cut short, with a replica long out of touch":   {damaged(false, restartWith(lost, first, replica("a", longSilent))), "stall"},
		"cut short, with a replica in sync":             {damaged(false, restartWith(lost, first, replica("a"))), "FORCE a"},
		"cut short, with a replica back from its disk":  {damaged(false, restartWith(lost, first, replica("a", restarted))), "stall"},
		"cut short, with one such and one in sync":      {damaged(false, restartWith(lost, first, replica("a", restarted), replica("b", onlyShard))), "TAKEOVER b"},
		"cut short, with one such and one away":         {damaged(false, restartWith(lost, first, replica("a", restarted), replica("b", unreachable))), "wait"},
		"cut short, with a replica back empty":          {damaged(false, restartWith(lost, first, replica("a", restarted, keyless))), "no copy"},
		"unreadable, with a replica back from its disk": {damaged(true, restartWith(lost, first, replica("a", restarted))), "stall"},
		"recalled, with a replica in sync":              {recalled(restartWith(lost, first, replica("a"))), "FORCE a"},
		"recalled, with a replica back from its disk":   {recalled(restartWith(lost, first, replica("a", restarted))), "no copy"},
		"cut short, with a replica out of reach":        {damaged(false, restartWith(lost, first, replica("a", unreachable))), "wait"},
		"cut short, with no replica":                    {damaged(false, restartWith(lost, first)), "no copy"},
		"unreadable, with no replica":                   {damaged(true, restartWith(lost, first)), "stall"},
		"unreadable, and replaced":                      {damaged(true, restartWith(lost, soon, replica("a", servesAt(6)))), "follow a"},
		"unreadable, and replaced in part":              {damaged(true, restartWith(lost, soon, replica("a", servesAt(6), halfTheSlots))), "stall"},
		"a replica by now, and unreadable":              {following(damaged(true, restartWith(lost, first, replica("a", servesAt(6))))), "set aside"},
		"such a replica, whose primary is away":         {following(damaged(true, restartWith(lost, first, replica("a", unreachable)))), "stall"},
		"one that is only cut short":                    {following(damaged(false, restartWith(lost, first, replica("a", unreachable)))), "start"},

		"intact, and replaced":                       {restartWith(intact, soon, replica("a", servesAt(6))), "start"},
		"intact, with no replica":                    {restartWith(intact, first), "start"},
		"intact, with a replica out of reach":        {restartWith(intact, first, replica("a", unreachable)), "start"},
		"intact, with a replica that may have more":  {restartWith(intact, first, replica("a")), "FORCE a"},
		"intact, in the only shard":                  {restartWith(intact, first, replica("a", onlyShard)), "TAKEOVER a"},
		"intact, with a replica that missed writes":  {restartWith(intact, first, replica("a", longSilent)), "start"},
		"intact, with a replica that cannot write":   {restartWith(intact, first, replica("a", fullDisk)), "start"},
		"intact, with keys on their way out":         {migrating, "TAKEOVER a"},
		"intact, with a replica back from its disk":  {restartWith(intact, first, replica("a", restarted)), "start"},
		"intact, with a rival and no voters":         {restartWith(intact, first, replica("a", onlyShard), replica("b", unreachable)), "start"},
		"intact, while an election may still finish": {restartWith(intact, later, replica("a", unreachable)), "wait"},
		"intact, once no election can":               {restartWith(intact, muchLater, replica("a")), "start"},
	} {
		if got := c.restart.decide(); got.String() != c.want {
			t.Errorf("A primary that is %s: got %s (%s), want %s.", name, got, got.wait, c.want)
		}
	}
}

func TestWhoIsGuarded(t *testing.T) {
	for name, c := range map[string]struct {
		restart restart
		want    bool
	}{
		"a new server":                       {restart{}, false},
		"a primary":                          {restartWith(true, 0), true},
		"one that has lost its first keys":   {importing(restartWith(false, 0)), true},
		"one that has them on its disk":      {importing(restartWith(true, 0)), false},
		"one that has never been sent any":   {restart{view: server.View{{Myself: true}}}, false},
		"a replica with its primary's marks": {restart{view: server.View{{Myself: true, Replica: true, Importing: map[int]string{1: "voter"}}}}, false},
	} {
		if got := c.restart.mayHaveReplicas(); got != c.want {
			t.Errorf("For %s, got %t.", name, got)
		}
	}
}

func TestAWaitNamesTheServerThatMayHaveACopy(t *testing.T) {
	if got := restartWith(false, 0, replica("a", startsEmpty), replica("b", unreachable)).decide(); !strings.Contains(got.wait, "waits for b,") {
		t.Errorf("Got %q.", got.wait)
	}
}

func TestAWaitNeverAdvisesDeletingAServerThatServesTheCopy(t *testing.T) {
	got := restartWith(false, 0, replica("a", servesAt(4))).decide()
	if !strings.Contains(got.wait, "that a serves") || strings.Contains(got.wait, "delete its pod") {
		t.Errorf("Got %q.", got.wait)
	}
}

func TestAnIntactPrimaryNeverSaysThatItHasLostItsData(t *testing.T) {
	if got := restartWith(true, time.Second, replica("a", longSilent)).decide(); strings.Contains(got.wait, "lost") {
		t.Errorf("Got %q.", got.wait)
	}
}
