package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/manifest"
	"stowage.dev/stowage/internal/etcd/server"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/workload"
)

// cluster is a State with its members matched to the roster.
type cluster struct {
	State
	spec *v1alpha1.EtcdClusterSpec
	// status is the one that will be written.
	status  v1alpha1.EtcdClusterStatus
	entries map[*Member]server.Entry
	// strangers are in the roster, and are none of the pods.
	strangers []server.Entry
	// present are the members that the StatefulSet has or is to have pods for.
	present, voters, learners []*Member
}

func survey(st State) *cluster {
	c := &cluster{State: st, spec: &st.Cluster.Spec, status: *st.Cluster.Status.DeepCopy(), entries: map[*Member]server.Entry{}}
	for _, entry := range st.Roster {
		if m := pick.First(st.Members, func(m *Member) bool { return manifest.PeerURL(st.Cluster, m.Ordinal) == entry.PeerURL }); m != nil {
			c.entries[m] = entry
		} else {
			c.strangers = append(c.strangers, entry)
		}
	}
	c.present = st.Members[:min(max(st.Replicas, st.LeastReplicas()), len(st.Members))]
	c.voters = pick.Where(st.Members, func(m *Member) bool { return c.listed(m) && !c.entries[m].Learner })
	c.learners = pick.Where(st.Members, func(m *Member) bool { return c.entries[m].Learner })
	return c
}

// LeastReplicas gives a pod to every member, and to every claim that may be a member's: a cluster that is created again
// with fewer members needs its old quorum before it can shrink.
func (st State) LeastReplicas() int {
	least := int(st.Cluster.Spec.Members)
	for _, m := range st.Members {
		peerURL := manifest.PeerURL(st.Cluster, m.Ordinal)
		listed := slices.ContainsFunc(st.Roster, func(entry server.Entry) bool { return entry.PeerURL == peerURL })
		if listed || (m.Claim != nil && m.Claim.Status.Phase == corev1.ClaimBound && !m.retired()) {
			least = max(least, m.Ordinal+1)
		}
	}
	return least
}

// Settled reports whether every pod that runs has the files, and its etcd has read them.
func (st State) Settled() bool {
	return !slices.ContainsFunc(st.Members, func(m *Member) bool {
		return workload.ServerRunning(m.Pod) != nil && (m.Agent == nil || m.Agent.Files != st.Files || m.Agent.Stale)
	})
}

func (m *Member) empty() bool   { return m.Agent != nil && m.Agent.Empty }
func (m *Member) hasData() bool { return m.Agent != nil && m.Agent.Data }
func (m *Member) stays() bool   { return m.Pod != nil && m.Pod.DeletionTimestamp == nil }

func (m *Member) withdrawn() bool { return m.Agent != nil && m.Agent.Withdrawn }

func (m *Member) retired() bool {
	return m.Claim != nil && m.Claim.Annotations[v1alpha1.RetiredAnnotation] != ""
}

// canStart reports whether an order to start would be carried out.
func (m *Member) canStart() bool { return m.stays() && m.Agent != nil && m.Agent.Unsupported == "" }

func (c *cluster) wanted(m *Member) bool  { return m.Ordinal < int(c.spec.Members) }
func (c *cluster) surplus(m *Member) bool { return !c.wanted(m) }

func (c *cluster) listed(m *Member) bool {
	_, listed := c.entries[m]
	return listed
}

// follows reports whether the pod's server is the one that is listed, and knows a leader.
func (c *cluster) follows(m *Member) bool {
	return c.listed(m) && m.Server != nil && m.Server.ID == c.entries[m].ID && m.Server.Cluster == c.Leader.Server.Cluster && m.Server.Leader != 0
}

// serves reports whether a member votes, is up to date, and is not about to stop.
func (c *cluster) serves(m *Member) bool {
	return c.follows(m) && !c.entries[m].Learner && workload.IsReady(m.Pod) && !m.Agent.Restarting && !m.withdrawn()
}

// canSpareVoter reports whether one voter may pause. With two, neither may.
func (c *cluster) canSpareVoter() bool { return pick.All(c.voters, c.serves) && len(c.voters) != 2 }

func (c *cluster) otherVoters(m *Member) []*Member {
	return pick.Where(c.voters, func(other *Member) bool { return other != m })
}

func (c *cluster) outdated(m *Member) bool {
	return m.stays() && c.Revision != "" && m.Pod.Annotations[v1alpha1.RevisionAnnotation] != c.Revision
}

func not(holds func(*Member) bool) func(*Member) bool {
	return func(m *Member) bool { return !holds(m) }
}

// leaderLast orders members from the highest ordinal down.
func (c *cluster) leaderLast(members []*Member) []*Member {
	ordered := pick.Where(members, func(m *Member) bool { return m != c.Leader })
	slices.Reverse(ordered)
	if len(ordered) < len(members) {
		ordered = append(ordered, c.Leader)
	}
	return ordered
}
