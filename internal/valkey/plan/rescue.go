package plan

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/internal/workload"
)

const (
	// staleCopy is how long a replica may have been cut off before its primary failed, as in the servers' own elections.
	staleCopy = 160 * time.Second
	// quietLink is how long a dead primary must have sent nothing, if its replica has not noticed that the link is gone.
	quietLink = 2 * time.Second
)

// rescue finds slots a new primary, where the cluster would not by itself, or only after its node timeout.
func (c *cluster) rescue() {
	for _, id := range c.lost() {
		followers := pick.Where(c.answering, func(m *Member) bool { return m.me().PrimaryID == id })
		copies := pick.Where(followers, func(m *Member) bool { return m.Server.HoldsCopy() })
		if len(copies) == 0 {
			c.freeLostSlots(id, followers)
		} else if heir := mostComplete(copies); c.mayInherit(heir, id) {
			// No election allows for opening slots in the same instant.
			step := Step{Action: Promote, On: heir, Way: server.Takeover, Migrating: c.leaving(id, heir)}
			if c.canElect(heir) && len(step.Migrating) == 0 {
				step.Way = server.Force
			}
			c.ask(step)
		}
		c.doing("Waiting for the slots of %s to be served again.", c.describe(id))
	}
}

func mostComplete(replicas []*Member) *Member {
	return slices.MinFunc(replicas, func(a, b *Member) int { return server.CompareCopies(a.Server, b.Server) })
}

func (c *cluster) describe(id string) string {
	if name := c.names[id]; name != "" {
		return name
	}
	return id
}

// canElect reports whether most primaries would answer a replica's request for votes.
func (c *cluster) canElect(replica *Member) bool {
	return replica.Agent != nil && replica.Agent.Electable && replica.Server.View.HasMajority(func(n server.Node) bool { return c.byID[n.ID] != nil && !n.Failing })
}

func (c *cluster) mayInherit(heir *Member, id string) bool {
	primary, _ := heir.Server.View.Find(id)
	inTouch := !slices.ContainsFunc(c.answering, func(m *Member) bool { return !knowsAddress(heir, m) && knows(heir, m) })
	// It would claim all that it believes its primary to have, with old keys for the slots that have moved on.
	behind := slices.ContainsFunc(c.answering, func(m *Member) bool { return c.holds[m.ID()].Overlaps(primary.Slots) })
	// A pod that vanishes closes no connection.
	vanished := c.dead(id) && heir.Server.Silence >= quietLink && !slices.ContainsFunc(c.Departing, func(m *Member) bool { return m.Name == c.names[id] })
	if !inTouch || behind || (heir.Server.LinkUp && !primary.Failing && !vanished) {
		return false
	}
	if c.dead(id) {
		// A copy from disk may be older than that of a member that has yet to answer.
		s := c.shardOf(heir)
		returning := slices.ContainsFunc(c.missing, func(node *v1alpha1.ValkeyNode) bool {
			return node.Spec.Shard == s.number && !node.Spec.StartEmpty && len(c.ClaimsOf(node.Name)) > 0
		})
		return heir.Server.Linked || (pick.All(s.members, answers) && !returning)
	}
	// Most primaries agree that this one has failed, so it would have been elected by now.
	if heir.me().Fenced && heir.Server.Linked && heir.Server.Silence < staleCopy && primary.Failing && !primary.Suspected && c.canElect(heir) {
		return true
	}
	// With most primaries gone there can be no election. Kubernetes and every server have to agree that this one is.
	old := c.member(c.names[id])
	if old == nil || old.Agent != nil || workload.ReadyCondition(old.Pod).Status == corev1.ConditionTrue {
		return false
	}
	unready := time.Duration(0)
	if since := workload.ReadyCondition(old.Pod).LastTransitionTime; !since.IsZero() {
		unready = c.Now.Sub(since.Time)
	}
	return heir.Server.Linked && heir.Server.Silence < unready+staleCopy && !slices.ContainsFunc(c.answering, func(m *Member) bool {
		seen, found := m.Server.View.Find(id)
		return (found && !seen.Failing) || (!heir.me().Fenced && m.Server.View.HasMajority(func(n server.Node) bool { return !n.Failing }))
	})
}

// electing is the replica, if any, that has been asked to take over and still may.
func (c *cluster) electing() *Member {
	for _, m := range c.answering {
		if at, asked := c.Asked[m.ID()]; asked && m.me().Replica && c.Now.Sub(at) < server.FailoverLifetime {
			return m
		}
	}
	return nil
}

func (c *cluster) promote(m *Member, way server.Failover) {
	c.ask(Step{Action: Promote, On: m, Way: way})
}

// ask promotes one replica at a time, as two elections for one epoch would split the votes.
func (c *cluster) ask(step Step) {
	m := step.On
	c.doing("Making %s the primary of shard %d.", m.Name, m.Node.Spec.Shard)
	if c.electing() != nil || slices.ContainsFunc(c.steps, func(s Step) bool { return s.Action == Promote }) {
		return
	}
	if step.Way != server.Coordinated {
		step.Warning = &report.Report{Reason: "PrimaryLost", Message: "Server " + m.Name + " takes the place of a primary that is gone."}
	}
	c.do(step)
}

// freeLostSlots frees the slots of a primary that has died with no copy. A cache goes on empty. Persistent data may still be on
// some volume, and could not come back once its slots have another owner, so that takes the user's word.
func (c *cluster) freeLostSlots(id string, followers []*Member) {
	if !c.dead(id) || !c.complete() {
		return
	}
	warning := c.acceptLoss(c.describe(id), c.holds[id].Count(), id)
	if warning == nil {
		return
	}
	if astray := c.missedPromotion(id); len(astray) > 0 {
		c.promote(mostComplete(astray), server.Takeover)
		return
	}
	for _, m := range c.answering {
		if _, found := m.Server.View.Find(id); slices.Contains(followers, m) {
			c.do(Step{Action: Reset, On: m, Warning: warning}) // A replica cannot forget its primary.
		} else if found {
			c.do(Step{Action: Forget, On: m, ID: id, Warning: warning})
		}
	}
}

// missedPromotion lists the replicas with keys that have missed the promotion of a lost primary. Redis leaves them following the
// primary before it, which would wipe them once it is a primary again. As primaries they keep their keys, and get the slots.
func (c *cluster) missedPromotion(id string) []*Member {
	named := c.member(c.names[id])
	if named == nil {
		return nil
	}
	withKeys := pick.Where(c.shardOf(named).members, func(m *Member) bool { return m.Server.Keys > 0 })
	if !pick.All(withKeys, func(m *Member) bool { return m.me().Replica }) {
		return nil
	}
	// One that has also missed a migration would take those slots back.
	return pick.Where(withKeys, func(m *Member) bool { return m.shardSlots().Common(c.holds[id]).Count() == m.shardSlots().Count() })
}

// acceptLoss returns the warning for a loss that may be accepted, or else stalls until the user's annotation has an ID.
func (c *cluster) acceptLoss(whose string, slots int, id string) *report.Report {
	durable := c.spec.Storage.Persistent() || slices.ContainsFunc(c.Members, func(m *Member) bool { return m.Node.Spec.Server.Storage.Persistent() })
	if durable && !strings.Contains(c.Cluster.Annotations[v1alpha1.AcceptDataLossAnnotation], id) {
		c.stall(v1alpha1.ReasonShardLost, "No server has the data of %s, which had %d slots. Bind its PVCs to their old PVs again, and delete its pod. "+
			"Or have the slots served empty: kubectl annotate --overwrite -n %s valkeycluster %s %s=%s",
			whose, slots, c.Cluster.Namespace, c.Cluster.Name, v1alpha1.AcceptDataLossAnnotation, id)
		return nil
	}
	c.formed = false
	return &report.Report{Reason: "DataLost", Message: "No server has the data of " + whose + ", so its slots are served empty."}
}
