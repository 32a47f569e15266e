package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
)

// foreignCluster stops everything when the roster is not that of this cluster's pods, since it would call for removing
// members and setting their data aside.
func (c *cluster) foreignCluster() *report.Report {
	if c.Leader == nil {
		return nil
	}
	id := c.Leader.Server.Cluster
	if other := pick.First(c.Members, func(m *Member) bool { return m.Server != nil && m.Server.Leader != 0 && m.Server.Cluster != id }); other != nil {
		return report.Stall(v1alpha1.ReasonForeignData, "Pods %s and %s have the data of different clusters, %s and %s, so nothing is changed. "+
			"Delete the PVCs and pods of the one that you do not want.", c.Leader.Name, other.Name, id, other.Server.Cluster)
	}
	if known := c.status.ClusterID; known != "" && known != id.String() && !c.restoring() {
		return report.Stall(v1alpha1.ReasonForeignData, "Pod %s has the data of cluster %s, and not of %s, so nothing is changed. "+
			"Put the right PVCs back. To use these instead, set whenDeleted: Retain, wait for status.observedGeneration to catch up, and then delete the EtcdCluster and create it again.", c.Leader.Name, id, known)
	}
	if len(c.strangers) > 0 {
		return report.Stall(v1alpha1.ReasonForeignData, "The member %s at %s is not one of this cluster's pods, so nothing is changed. "+
			"Run `etcdctl member remove %[1]s`. To bring data from another name or namespace, name a snapshot in spec.restore.", c.strangers[0].ID, report.Clip(c.strangers[0].PeerURL, 200))
	}
	return nil
}

// lastVoters returns who voted when there last was a quorum, and then who would have after each change that may have
// been made since. With no record, everyone counts.
func (c *cluster) lastVoters() [][]*Member {
	if founders := len(c.status.Founders); founders > 0 {
		return [][]*Member{c.Members[:min(founders, MaxMembers)]}
	}
	if len(c.status.Members) == 0 {
		return [][]*Member{c.present}
	}
	recorded := func(holds func(v1alpha1.EtcdMember) bool) []*Member {
		return pick.Where(c.Members, func(m *Member) bool {
			return slices.ContainsFunc(c.status.Members, func(row v1alpha1.EtcdMember) bool { return row.Name == m.Name && holds(row) })
		})
	}
	votes := func(row v1alpha1.EtcdMember) bool { return row.Role != v1alpha1.EtcdLearner }
	possible := [][]*Member{recorded(votes), recorded(func(v1alpha1.EtcdMember) bool { return true })}
	for _, left := range c.status.Members {
		if left.Leaving {
			possible = append(possible, recorded(func(row v1alpha1.EtcdMember) bool { return votes(row) && row != left }))
		}
	}
	return possible
}

// lostQuorum has no step but those that the user has asked for.
func (c *cluster) lostQuorum() finding {
	gone := func(m *Member) bool { return m.empty() && !c.founder(m) }
	possible := c.lastVoters()
	lost := slices.ContainsFunc(possible, func(voters []*Member) bool { return len(voters) > 0 && 2*len(pick.Where(voters, gone)) >= len(voters) })
	starting := c.blank() && (c.status.ClusterID == "" || len(c.status.Founders) > 0 || c.restoring() || c.restoreUnused())
	unknown := c.status.ClusterID == "" && pick.First(c.present, (*Member).hasData) == nil
	if starting || unknown || !lost {
		return finding{}
	}
	survivors := pick.Where(possible[0], (*Member).hasData)
	asked := c.Cluster.Annotations[v1alpha1.RecoverFromAnnotation]
	if survivor := pick.First(survivors, func(m *Member) bool { return recoveryKey(m) == asked }); survivor != nil {
		return c.recover(survivor)
	}
	cause := fmt.Sprintf("The data of %s is gone, so there can be no quorum. Nothing is deleted or started anew.", names(pick.Where(c.present, gone)))
	return say(report.Stall(v1alpha1.ReasonQuorumLost, "%s %s", cause, c.remedy(survivors)))
}

// recoveryKey is of no use once the survivor has recovered, so an annotation that is left behind does nothing.
func recoveryKey(m *Member) string { return m.Name + "/" + m.Agent.Mark }

func (c *cluster) remedy(survivors []*Member) string {
	if len(survivors) > 0 {
		slices.SortStableFunc(survivors, func(a, b *Member) int { return cmp.Compare(b.index(), a.index()) })
		// One that was leaving may have left, and etcd cannot go on from that.
		survivors = slices.Concat(pick.Where(survivors, not(c.wasLeaving)), pick.Where(survivors, c.wasLeaving))
		var others string
		for _, m := range survivors[1:] {
			others += fmt.Sprintf(" (or %s)", recoveryKey(m))
		}
		return fmt.Sprintf("Bring the volumes back or, to go on from what %s has, which may lack the last writes, run: "+
			"kubectl annotate --overwrite -n %s etcdcluster %s %s=%s%s", survivors[0].Name,
			c.Cluster.Namespace, c.Cluster.Name, v1alpha1.RecoverFromAnnotation, recoveryKey(survivors[0]), others)
	}
	if silent := pick.Where(c.present, func(m *Member) bool { return m.Agent == nil }); len(silent) > 0 {
		return fmt.Sprintf("There is no answer from %s, which may have the last copy of the data. Keep those PVCs, and get the pods to run.", names(silent))
	}
	if rest := pick.Where(c.present, not((*Member).empty)); len(rest) > 0 {
		return fmt.Sprintf("No data of a voting member was found on %s. Bring the volumes back, or delete those PVCs and pods too and set spec.restore.", names(rest))
	}
	if c.spec.Restore != nil {
		return "Bring the volumes back, or restore a snapshot. The present spec.restore has been used before: change it, or remove it and set it again."
	}
	return "Bring the volumes back, set spec.restore, or delete the cluster and create it again to start empty."
}

func (c *cluster) wasLeaving(m *Member) bool {
	return slices.ContainsFunc(c.status.Members, func(row v1alpha1.EtcdMember) bool { return row.Name == m.Name && row.Leaving })
}

func (m *Member) index() uint64 {
	if m.Server == nil {
		return 0
	}
	return m.Server.Index
}

// recover first makes sure that no other member has data, or those could one day form a second cluster among themselves.
func (c *cluster) recover(survivor *Member) finding {
	others := pick.Where(c.present, func(m *Member) bool { return m != survivor })
	if silent := pick.First(others, func(m *Member) bool { return m.Agent == nil }); silent != nil {
		return say(report.Stall(v1alpha1.ReasonQuorumLost, "The recovery waits for pod %s, which may have data too. "+
			"If its volume is gone for good, delete its PVC and the pod.", silent.Name))
	}
	if m := pick.First(others, (*Member).hasData); m != nil {
		return c.setAside(m)
	}
	if !pick.All(others, (*Member).empty) {
		return say(report.Progressing("Recovering the cluster from %s.", survivor.Name))
	}
	step := tell(survivor, contract.Recover)
	step.Event = fmt.Sprintf("As requested, the cluster is recovered from the data of %s alone.", survivor.Name)
	return do(step, "Recovering the cluster from %s.", survivor.Name)
}

func (c *cluster) setAside(m *Member) finding {
	step := tell(m, contract.SetAside)
	step.Event = fmt.Sprintf("The data of %s no longer belongs to a member. It is kept on its volume, in a folder named set-aside-*.", m.Name)
	return do(step, "Setting aside the data of %s.", m.Name)
}

func (c *cluster) noLeader() finding { return say(report.Progressing("Waiting for a quorum.")) }

func names(members []*Member) string {
	var all []string
	for _, m := range members {
		all = append(all, m.Name)
	}
	return strings.Join(all, ", ")
}
