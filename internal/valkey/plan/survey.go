package plan

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/manifest"
	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/internal/workload"
)

// cluster is a State, with what follows from it and the plan so far.
type cluster struct {
	State
	spec   *v1alpha1.ValkeyClusterSpec
	layout string
	// size is how many members a shard should have.
	size int
	// shards are those that are declared or have members, in order.
	shards    []*shard
	answering []*Member
	byID      map[string]*Member
	// names gives the member that an ID belongs to, or belonged to, where some server knows its hostname.
	names map[string]string
	// holds gives the slots of each ID, by the highest epoch that claims them. No server gives an owner for the free ones.
	holds map[string]server.Slots
	free  server.Slots
	// formed is as in the status.
	formed bool
	// missing are the nodes that have yet to be created.
	missing []*v1alpha1.ValkeyNode

	steps   []Step
	reports []*report.Report
}

type shard struct {
	number  int32
	wanted  bool
	members []*Member
	// primary answers and holds slots. For a shard that has none yet, leader is the member that is to get them.
	primary, leader *Member
}

func survey(state State) *cluster {
	spec := &state.Cluster.Spec
	c := &cluster{
		State: state, spec: spec, layout: workload.Layout(manifest.Volumes(&spec.ValkeyServer)), size: 1 + int(ptr.Deref(spec.Replicas, 1)),
		byID: map[string]*Member{}, names: map[string]string{},
	}
	shards := map[int32]*shard{}
	for number := range spec.Shards {
		shards[number] = &shard{number: number, wanted: true}
	}
	for _, m := range state.Members {
		number := m.Node.Spec.Shard
		shards[number] = cmp.Or(shards[number], &shard{number: number})
		shards[number].members = append(shards[number].members, m)
		if m.Server == nil {
			continue
		}
		c.answering, c.byID[m.ID()] = append(c.answering, m), m
		for _, node := range m.Server.View {
			c.names[node.ID] = cmp.Or(c.names[node.ID], contract.MemberOf(node.Hostname))
		}
	}
	c.shards = slices.SortedFunc(maps.Values(shards), func(a, b *shard) int { return cmp.Compare(a.number, b.number) })
	c.surveySlots()
	c.findPrimaries()
	c.formed = state.Cluster.Status.Formed || c.covered()
	c.missing = c.missingNodes()
	c.chooseLeaders()
	return c
}

// surveySlots believes a server that answers about itself, and the others about one that does not.
func (c *cluster) surveySlots() {
	var claims []server.Node
	known := make([]bool, server.SlotCount)
	for _, m := range c.answering {
		for _, node := range m.Server.View {
			for _, run := range node.Slots {
				for slot := run.First; slot <= run.Last; slot++ {
					known[slot] = true
				}
			}
			if node.Serves() && (node.Myself || c.byID[node.ID] == nil) {
				claims = append(claims, node)
			}
		}
	}
	slices.SortStableFunc(claims, func(a, b server.Node) int { return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), before(!a.Myself, !b.Myself)) })
	owners := make([]*server.Node, server.SlotCount)
	for i := range claims {
		for slot := range claims[i].Slots.All() {
			owners[slot] = &claims[i]
		}
	}
	c.holds = map[string]server.Slots{}
	var run *server.Range
	for slot, owner := range owners {
		switch {
		case owner == nil && !known[slot]:
			c.free = c.free.With(slot)
		case owner == nil:
		case slot > 0 && owners[slot-1] != nil && owners[slot-1].ID == owner.ID:
			run.Last = slot
		default:
			c.holds[owner.ID] = append(c.holds[owner.ID], server.Range{First: slot, Last: slot})
			run = &c.holds[owner.ID][len(c.holds[owner.ID])-1]
		}
	}
}

func (c *cluster) findPrimaries() {
	for _, s := range c.shards {
		for _, m := range s.members {
			if count := c.holds[m.ID()].Count(); count > 0 && (s.primary == nil || count > c.holds[s.primary.ID()].Count()) {
				s.primary, s.leader = m, m
			}
		}
	}
}

// before orders what is true ahead of what is not.
func before(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func (c *cluster) do(step Step) { c.steps = append(c.steps, step) }

// doing says what is under way, or awaited. It returns true, for a change that is busy.
func (c *cluster) doing(format string, args ...any) bool {
	c.reports = append(c.reports, report.Progressing(format, args...))
	return true
}

func (c *cluster) stall(reason, format string, args ...any) {
	c.reports = append(c.reports, report.Stall(reason, format, args...))
}

func (c *cluster) member(name string) *Member {
	return pick.First(c.Members, func(m *Member) bool { return m.Name == name })
}

func (c *cluster) shardOf(m *Member) *shard {
	return c.shards[slices.IndexFunc(c.shards, func(s *shard) bool { return s.number == m.Node.Spec.Shard })]
}

// complete reports whether every server that could hold anything has been heard.
func (c *cluster) complete() bool { return len(c.missing) == 0 && len(c.answering) == len(c.Members) }

// lost lists the IDs that hold slots, and are no answering member's.
func (c *cluster) lost() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.holds)), func(id string) bool { return c.byID[id] != nil })
}

// covered reports whether answering members hold every slot.
func (c *cluster) covered() bool { return c.served() == server.SlotCount }

func (c *cluster) served() int {
	count := 0
	for _, m := range c.answering {
		count += c.holds[m.ID()].Count()
	}
	return count
}

// dead reports whether an ID can never return: its member runs under another, or has been retired. Silence proves nothing.
func (c *cluster) dead(id string) bool {
	if c.byID[id] != nil || slices.ContainsFunc(c.Departing, func(m *Member) bool { return m.ID() == id }) {
		return false
	}
	name := c.names[id]
	if name == "" {
		return c.complete()
	}
	if m := c.member(name); m != nil {
		return m.Server != nil
	}
	return !slices.ContainsFunc(c.missing, func(node *v1alpha1.ValkeyNode) bool { return node.Name == name })
}

// agreed reports whether all answering members see each other as each sees itself.
func (c *cluster) agreed() bool {
	for _, viewer := range c.answering {
		for _, m := range c.answering {
			seen, _ := viewer.Server.View.Find(m.ID())
			if me := m.me(); seen.IP != m.IP() || seen.Failing || seen.PrimaryID != me.PrimaryID || !slices.Equal(seen.Slots, me.Slots) {
				return false
			}
		}
	}
	return true
}

// fit reports whether a member does its part, and is to go on doing it.
func (c *cluster) fit(m *Member) bool { return c.sound(m) && !stalePod(m) }

// sound reports whether a member does its part until the plan stops it. A Deployment stops a stale pod unasked.
func (c *cluster) sound(m *Member) bool {
	if m.Server == nil || m.Agent == nil || m.Agent.Stopping || m.Pod.DeletionTimestamp != nil || (stalePod(m) && ephemeral(m)) {
		return false
	}
	switch s := c.shardOf(m); {
	case s.leader == nil:
		return false
	case m == s.leader:
		return m.Agent.Ready || s.primary == nil
	default:
		return m.Agent.Ready && m.Server.LinkUp && m.me().PrimaryID == s.leader.ID()
	}
}

// down reports whether a server is known not to run, so that stopping its pod can lose nothing.
func down(m *Member) bool {
	if m.Agent != nil {
		return !m.Agent.Started
	}
	return m.Server == nil && workload.ServerRunning(m.Pod) == nil
}

// stalePod reports whether the node has a revision that its pod has yet to get, or has been restored from a backup.
func stalePod(m *Member) bool {
	return m.Pod != nil && (m.Pod.Annotations[v1alpha1.RevisionAnnotation] != manifest.Revision(m.Node) || m.Pod.Annotations[v1alpha1.OwnerAnnotation] != string(m.Node.UID))
}

func without(members []*Member, one *Member) []*Member {
	return pick.Where(members, func(m *Member) bool { return m != one })
}

func answers(m *Member) bool { return m.Server != nil }
