package plan

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/manifest"
	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/internal/workload"
)

// shardsAtOnce bounds the full copies that a roll causes at one time.
const shardsAtOnce = 4

// ConfigDigest names the declared config in the needs-restart annotation.
func ConfigDigest(cluster *v1alpha1.ValkeyCluster) string {
	return contract.Digest(manifest.ConfigFile(cluster.Spec.Config))[:16]
}

func (c *cluster) hasConfig(m *Member) bool {
	return maps.Equal(m.Node.Spec.Server.Config, c.spec.Config)
}

func (c *cluster) hasPod(m *Member) bool {
	has := &m.Node.Spec.Server
	return equality.Semantic.DeepEqual(has.PodOptions, c.spec.PodOptions) &&
		((!has.Exporter.On() && !c.spec.Exporter.On()) || equality.Semantic.DeepEqual(has.Exporter, c.spec.Exporter))
}

// current reports whether a member's node has all that is declared. Its pod may not yet.
func (c *cluster) current(m *Member) bool { return c.hasConfig(m) && c.hasPod(m) }

// outdated reports whether a member needs a new pod.
func (c *cluster) outdated(m *Member) bool { return stalePod(m) || (!c.current(m) && !c.untried(m)) }

// dueRestart lists the outdated servers that keep their identity, and those that are down anyway.
func (c *cluster) dueRestart() []*Member {
	return pick.Where(c.Members, func(m *Member) bool { return c.outdated(m) && (down(m) || stalePod(m) || !c.needsReplacing(m)) })
}

func (c *cluster) restarting(due []*Member) {
	c.doing("Restarting %s with the new spec; %d to go.", due[0].Name, len(due))
}

// updateDownServers gives the spec to servers that are down. It waits for no migration, which may be waiting for one of them.
func (c *cluster) updateDownServers() bool {
	due, room := c.dueRestart(), c.room()
	if slices.ContainsFunc(due, down) && c.checkRestarts() {
		return true
	}
	// One that runs on with its old pod tries nothing out, and may be waiting for these.
	room += len(pick.Where(due, func(m *Member) bool { return c.begun(m) && !down(m) }))
	// A running agent shows that the pod can start, which is all that a server that is down has to lose.
	starts := slices.ContainsFunc(c.Members, func(m *Member) bool { return c.current(m) && !stalePod(m) && m.Agent != nil })
	for _, m := range pick.Where(due, down) {
		if c.begun(m) || starts || room > 0 {
			room--
			c.restart(m)
		}
	}
	if len(c.steps) > 0 {
		c.restarting(due)
	}
	return len(c.steps) > 0
}

// rollOrReplace replaces servers while a roll has nothing to do, as the roll may be waiting for one that only that cures.
func (c *cluster) rollOrReplace() bool {
	rolling := c.roll()
	return len(c.steps) > 0 || c.replace() || rolling
}

func (c *cluster) roll() bool {
	due, room := c.dueRestart(), c.room()
	if len(due) == 0 {
		return false
	}
	c.restarting(due)
	for _, s := range c.shards {
		running := pick.Where(s.members, func(m *Member) bool { return slices.Contains(due, m) && !down(m) })
		if len(running) == 0 {
			continue
		}
		next := slices.MinFunc(running, func(a, b *Member) int {
			return cmp.Or(before(!a.Serves(), !b.Serves()), before(!c.sound(a), !c.sound(b)), before(stalePod(a), stalePod(b)))
		})
		if (!slices.ContainsFunc(running, c.begun) && room <= 0) || !c.canSpare(s, next) {
			continue
		}
		room--
		if next.Serves() {
			c.handOver(s)
		} else {
			c.restart(next)
		}
	}
	return true
}

// begun reports whether a member's node has the spec ahead of its pod, and so has its room already.
func (c *cluster) begun(m *Member) bool { return stalePod(m) && c.current(m) }

// room is how many more servers may be given the new spec now. One goes first, and has to get in sync.
func (c *cluster) room() int {
	current := pick.Where(c.Members, c.current)
	underWay := len(pick.Where(current, func(m *Member) bool { return !c.fit(m) }))
	if underWay == len(current) {
		return 1 - underWay
	}
	return shardsAtOnce - underWay
}

// canSpare reports whether a shard keeps its data and its service without a running member.
func (c *cluster) canSpare(s *shard, m *Member) bool {
	if s.primary == nil {
		return c.covered()
	}
	if m != s.primary && (m.Agent == nil || !m.Agent.Ready) {
		return c.sound(s.primary)
	}
	others := without(s.members, m)
	return len(others) > 0 && pick.All(others, c.sound)
}

// restart gives the node the spec and, once its StatefulSet has that, stops the pod. A Deployment does so itself.
func (c *cluster) restart(m *Member) {
	switch {
	case !c.current(m):
		node := m.Node.DeepCopy()
		declared := c.spec.ValkeyServer.DeepCopy()
		declared.Storage, declared.NodeConfStorage = node.Spec.Server.Storage, node.Spec.Server.NodeConfStorage
		node.Spec.Server = *declared
		node.Spec.Revision++
		delete(node.Annotations, v1alpha1.NeedsRestartAnnotation)
		c.do(Step{Action: Update, On: m, Node: node})
	case !m.Revised || m.Pod.DeletionTimestamp != nil || ephemeral(m):
	case down(m) || !workload.IsReady(m.Pod):
		// A budget that is short of Ready pods would keep the very ones that need the restart.
		c.do(Step{Action: Delete, On: m})
	default:
		c.do(Step{Action: Evict, On: m})
	}
}

// handOver moves a shard's slots to a replica, without losing a write.
func (c *cluster) handOver(s *shard) {
	heirs := pick.Where(without(s.members, s.primary), func(m *Member) bool { return c.fit(m) && c.canElect(m) && !c.lacksMemory(m) })
	if len(heirs) == 0 || !c.agreed() {
		c.doing("Waiting until a replica of %s can be elected.", s.primary.Name)
		return
	}
	c.promote(slices.MinFunc(heirs, func(a, b *Member) int {
		return cmp.Or(before(!c.needsReplacing(a), !c.needsReplacing(b)), before(c.current(a), c.current(b)), server.CompareCopies(a.Server, b.Server))
	}), server.Coordinated)
}
