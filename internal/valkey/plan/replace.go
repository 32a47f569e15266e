package plan

import (
	"slices"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/valkey/manifest"
)

func ephemeral(m *Member) bool { return len(manifest.Volumes(&m.Node.Spec.Server)) == 0 }

func (c *cluster) hasLayout(m *Member) bool { return m.Node.Labels[v1alpha1.LayoutLabel] == c.layout }

// needsReplacing reports whether a member is to make way for a new one, as it has other claims, or would not survive a restart.
func (c *cluster) needsReplacing(m *Member) bool {
	return m.Node.Spec.StandIn || !c.hasLayout(m) || (ephemeral(m) && !c.current(m) && !c.untried(m))
}

// change is the one that is to stop a member's pod, if any.
func (st State) change(m *Member) *v1alpha1.VolumeChange {
	if i := slices.IndexFunc(st.Changes, func(change v1alpha1.VolumeChange) bool { return change.Spec.StatefulSet == m.Name }); i >= 0 {
		return &st.Changes[i]
	}
	return nil
}

func (s *shard) withoutStandIns() []*Member {
	return pick.Where(s.members, func(m *Member) bool { return !m.Node.Spec.StandIn })
}

// needsStandIn reports whether a shard's only regular member is to restart.
func (c *cluster) needsStandIn(s *shard) bool {
	regular := s.withoutStandIns()
	return len(regular) == 1 && (c.change(regular[0]) != nil || (c.outdated(regular[0]) && !c.needsReplacing(regular[0])))
}

func (c *cluster) addStandIns() bool {
	room := c.room()
	for _, s := range c.shards {
		if len(s.members) == 1 && s.primary != nil && c.needsStandIn(s) && (room > 0 || c.begun(s.primary) || c.change(s.primary) != nil) {
			room--
			c.create(c.planNode(s, nil, true))
		}
	}
	return len(c.steps) > 0
}

// replace adds a server for each that needs replacing, which retire then removes. A change of layout goes one at a time.
func (c *cluster) replace() bool {
	due := pick.Where(c.Members, func(m *Member) bool { return c.needsReplacing(m) && !m.Node.Spec.StandIn && c.shardOf(m).wanted })
	if len(due) == 0 {
		return false
	}
	room := c.room()
	if slices.ContainsFunc(due, func(m *Member) bool { return !c.hasLayout(m) }) {
		if room = 1; slices.ContainsFunc(c.shards, c.hasSurplus) {
			room = 0
		}
	}
	for _, s := range c.shards {
		hasDue := slices.ContainsFunc(s.members, func(m *Member) bool { return slices.Contains(due, m) })
		if hasDue && room > 0 && !c.hasSurplus(s) && (s.primary == nil && c.covered() || s.primary != nil && c.sound(s.primary)) {
			room--
			c.create(c.planNode(s, nil, false))
		}
	}
	return c.doing("Replacing %s through replication; %d to go.", due[0].Name, len(due))
}

func (c *cluster) hasSurplus(s *shard) bool { return s.wanted && len(s.members) > c.size }
