package plan

import (
	"fmt"
	"slices"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
)

// removeLost never lets an empty volume start under an ID that is listed: it would have forgotten what that member has
// voted for and acknowledged. So a learner whose order went missing is added anew too.
func (c *cluster) removeLost() finding {
	m := pick.First(c.Members, func(m *Member) bool { return c.listed(m) && m.empty() && !c.founder(m) })
	if m == nil {
		return finding{}
	}
	step := Step{Action: Remove, On: m, ID: c.entries[m].ID}
	if !c.entries[m].Learner {
		step.Event = fmt.Sprintf("Member %s has lost its data. It is removed, and joins again.", m.Name)
	}
	return do(step, "Removing %s, which has no data.", m.Name)
}

// scaleIn takes those that do not serve first, as the quorum loses nothing by them.
func (c *cluster) scaleIn() finding {
	surplus := c.leaderLast(pick.Where(c.Members, func(m *Member) bool { return c.listed(m) && c.surplus(m) }))
	if len(surplus) == 0 {
		return finding{}
	}
	if m := pick.First(surplus, c.changing); m != nil {
		return say(report.Progressing("Member %s leaves once the change of its volume has ended.", m.Name))
	}
	if m := pick.First(surplus, func(m *Member) bool { return c.entries[m].Learner || (m != c.Leader && !c.follows(m)) }); m != nil {
		return do(Step{Action: Remove, On: m, ID: c.entries[m].ID}, "Removing %s.", m.Name)
	}
	if !pick.All(c.voters, c.serves) || !pick.All(pick.Where(c.Members, c.wanted), c.serves) {
		return finding{}
	}
	return c.pause(Step{Action: Remove, On: surplus[0], ID: c.entries[surplus[0]].ID}, "Removing")
}

func (c *cluster) changing(m *Member) bool {
	return slices.ContainsFunc(c.Changes, func(change v1alpha1.VolumeChange) bool { return change.Spec.Pod == m.Name })
}

func (c *cluster) promote() finding {
	m := pick.First(c.learners, func(m *Member) bool { return c.wanted(m) && m.stays() && c.follows(m) && !m.Agent.Restarting })
	if m == nil {
		return finding{}
	}
	return do(Step{Action: Promote, On: m, ID: c.entries[m].ID}, "Member %s is catching up.", m.Name)
}

// join brings in one member at a time, always on an empty volume.
func (c *cluster) join() finding {
	if m := pick.First(c.Members, func(m *Member) bool { return c.wanted(m) && m.retired() && (c.listed(m) || m.empty()) }); m != nil {
		return do(Step{Action: Reclaim, On: m}, "Adding %s.", m.Name)
	}
	outside := pick.Where(c.Members, func(m *Member) bool { return c.wanted(m) && !c.listed(m) && m.canStart() && !c.outdated(m) })
	if m := pick.First(outside, (*Member).hasData); m != nil {
		// What a member had when it left this very cluster in good order is only an older copy.
		if m.retired() && m.Claim.Annotations[v1alpha1.RetiredAnnotation] == c.status.ClusterID {
			return do(tell(m, contract.Discard), "Adding %s.", m.Name)
		}
		return c.setAside(m)
	}
	m := pick.First(outside, (*Member).empty)
	// Two voters fail more easily than one, so the second waits until there is a pod for the third.
	if m == nil || len(c.learners) > 0 || (len(c.voters) == 1 && c.spec.Members > 1 && len(outside) < 2) {
		return finding{}
	}
	return do(Step{Action: Join, On: m, Order: contract.Order{Mark: m.Agent.Mark, Action: contract.Join}}, "Adding %s.", m.Name)
}

// retire marks the claim of a member that has left before its pod goes, or the claim would call the pod back.
// With no leader, it is only for a cluster that has never started.
func (c *cluster) retire() finding {
	left := pick.Where(c.Members, func(m *Member) bool { return c.surplus(m) && !c.listed(m) && (c.Leader != nil || m.empty()) })
	if m := pick.First(left, func(m *Member) bool { return m.Claim != nil && !m.retired() }); m != nil {
		return do(Step{Action: Retire, On: m}, "Retiring %s.", m.Name)
	}
	if least := c.LeastReplicas(); c.Replicas > least && (c.Leader != nil || pick.First(c.Members[least:], (*Member).hasData) == nil) {
		return do(Step{Action: Shrink, Replicas: least}, "Removing the pods that are no longer needed.")
	}
	unused := func(m *Member) bool {
		return m.Ordinal >= c.Replicas && m.Pod == nil && m.retired() && m.Claim.DeletionTimestamp == nil
	}
	if m := pick.First(left, unused); m != nil && c.spec.Storage.WhenDeleted == v1alpha1.RetentionDelete && c.canSpareVoter() {
		return do(Step{Action: DeleteClaim, On: m}, "Deleting PVC %s.", m.Claim.Name)
	}
	if m := pick.First(left, func(m *Member) bool { return m.Pod != nil }); m != nil {
		return say(report.Progressing("Pod %s is stopping.", m.Name))
	}
	return finding{}
}
