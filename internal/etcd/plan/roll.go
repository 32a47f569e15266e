package plan

import (
	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/workload"
)

// replaceBroken gives the present template to a pod that is of no use as it is, which is how a bad edit is undone.
// It waits while that template itself is seen to fail, or a member that merely restarts would be lost to it too.
func (c *cluster) replaceBroken() finding {
	current := pick.Where(c.present, func(m *Member) bool { return m.stays() && !c.outdated(m) })
	fails := pick.First(current, func(m *Member) bool { return c.failure(m) != nil }) != nil
	if fails && pick.First(current, func(m *Member) bool { return m.Server != nil && c.failure(m) == nil }) == nil {
		return finding{}
	}
	// It may never be scheduled, so only a pod that will not come back by itself is risked.
	unproven := fails || pick.First(current, func(m *Member) bool { return m.Agent == nil }) != nil
	m := pick.First(c.present, func(m *Member) bool {
		if unproven && m.Pod != nil && m.Pod.Status.Phase != corev1.PodPending && c.failure(m) == nil {
			return false
		}
		keepsData := c.spec.Storage.Persistent() || c.Leader != nil || m.empty() || m.Pod == nil || m.Pod.Status.PodIP == ""
		return c.outdated(m) && !workload.IsReady(m.Pod) && c.outsideQuorum(m) && keepsData
	})
	if m == nil {
		return finding{}
	}
	return do(Step{Action: Evict, On: m}, "Replacing pod %s.", m.Name)
}

// outsideQuorum does not hold for a member that may just be in an election.
func (c *cluster) outsideQuorum(m *Member) bool {
	return m.Server == nil || (m.Server.Leader == 0 && (c.Leader != nil || c.overdue(m)))
}

// unreachable is an outdated pod that has long been silent. Had its node died, it would no longer be Ready.
func (c *cluster) unreachable(m *Member) bool {
	return c.outdated(m) && m.Server == nil && c.overdue(m)
}

// unreadyToReplace is a voter whose pod an edit may keep from serving, and that the quorum can spare.
func (c *cluster) unreadyToReplace() *Member {
	holdsQuorum := func(m *Member) bool {
		return c.serves(m) || (c.follows(m) && c.outdated(m) && !m.Agent.Restarting && !m.withdrawn() && (c.failure(m) != nil || c.overdue(m)))
	}
	return pick.First(c.leaderLast(c.voters), func(m *Member) bool {
		others := c.otherVoters(m)
		hasHeir := m != c.Leader || pick.All(others, c.serves)
		return c.outdated(m) && (!workload.IsReady(m.Pod) || c.unreachable(m)) && len(others) != 1 && pick.All(others, holdsQuorum) && hasHeir
	})
}

// roll replaces one pod at a time: those that are not Ready first, and the leader's last.
func (c *cluster) roll() finding {
	m := pick.First(c.leaderLast(c.voters), func(m *Member) bool { return c.wanted(m) && c.outdated(m) })
	switch {
	case c.Revision == "":
		return say(report.Progressing("Waiting for the StatefulSet."))
	case m == nil:
		return finding{}
	case !c.spec.Storage.Persistent() && c.spec.Members == 1:
		return say(report.Stall(v1alpha1.ReasonDisruptionBlocked, "Pod %s has the only copy of the data and no PVC, so it is not replaced. "+
			"Set members to 3 until it has been.", m.Name))
	case c.unreadyToReplace() != nil:
		m = c.unreadyToReplace()
	case !c.canSpareVoter() || len(c.learners) > 0 || (len(c.voters) == 1 && c.spec.Members > 1):
		return finding{}
	case pick.First(c.voters, func(m *Member) bool { return !c.outdated(m) && workload.JustRecovered(m.Pod, c.Now) }) != nil:
		return say(report.Progressing("The roll waits to see whether a container that has failed keeps running."))
	}
	return c.pause(Step{Action: Evict, On: m}, "Replacing pod")
}

// restartStale is how etcd gets a new quota or new authorities, which it reads only at the start. The pod stays.
func (c *cluster) restartStale() finding {
	stale := func(m *Member) bool { return m.Agent != nil && m.Agent.Stale && !m.Agent.Restarting }
	// One that is cut off, perhaps by the very authorities that it has, is no part of any quorum.
	if m := pick.First(c.present, func(m *Member) bool { return stale(m) && !workload.IsReady(m.Pod) && m.Server == nil }); m != nil {
		return do(tell(m, contract.Restart), "Restarting etcd in pod %s.", m.Name)
	}
	m := pick.First(c.leaderLast(c.voters), stale)
	if c.Leader == nil || m == nil || !c.canSpareVoter() || len(c.learners) > 0 {
		return finding{}
	}
	return c.pause(tell(m, contract.Restart), "For a new quota or CA, restarting etcd in pod")
}

func (c *cluster) files() finding {
	if !c.Settled() {
		return say(report.Progressing("Waiting for the members to read their new certificates or size."))
	}
	return finding{}
}
