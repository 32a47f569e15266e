package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/etcd/manifest"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
)

// A cluster starts only on volumes whose marks the stored status has. A volume that is lost comes back with another.

// founder reports whether a member has yet to start on the volume that was recorded for it.
func (c *cluster) founder(m *Member) bool {
	founders := c.Cluster.Status.Founders
	return m.empty() && m.Ordinal < len(founders) && founders[m.Ordinal] == m.Agent.Mark
}

func (c *cluster) restoring() bool {
	return c.Cluster.Status.Restored != nil && len(c.Cluster.Status.Founders) > 0
}

func (c *cluster) restoreUnused() bool {
	used := c.Cluster.Status.Restored
	return c.spec.Restore != nil && (used == nil || *used != *c.spec.Restore)
}

// blank reports whether it is certain that no member has any data.
func (c *cluster) blank() bool { return pick.All(c.present, (*Member).empty) }

// chooseOrigin decides where the data of a blank cluster comes from. It records that in one pass, and acts in a later one.
func (c *cluster) chooseOrigin() finding {
	if c.status.ClusterID == "" && len(c.status.Founders) == 0 {
		if found := c.retire(); len(found.steps) > 0 {
			return found
		}
	}
	switch {
	case !c.blank() || c.Blocked != nil:
		return finding{}
	case c.restoreUnused() || (c.spec.Restore != nil && c.restoring() && !c.founder(c.Members[0])):
		c.status.Restored, c.status.Founders, c.status.Members = c.spec.Restore.DeepCopy(), []string{c.Members[0].Agent.Mark}, nil
		return say(report.Progressing("Restoring a snapshot from PVC %s.", c.spec.Restore.ClaimName))
	case c.spec.Restore != nil && c.restoring():
		return c.restore()
	case c.Restore != nil:
		return c.dropRestore()
	case c.restoring():
		c.status.Restored, c.status.Founders = nil, nil
		return say(report.Progressing("The restore is cancelled."))
	case c.status.ClusterID != "" || c.spec.Restore != nil:
		return finding{}
	}
	var marks []string
	for _, m := range pick.Where(c.present, c.wanted) {
		marks = append(marks, m.Agent.Mark)
	}
	c.status.Founders = marks
	return say(report.Progressing("Starting a new cluster."))
}

func (c *cluster) startFounders() finding {
	founders := c.Cluster.Status.Founders
	if c.restoring() || !slices.Equal(founders, c.status.Founders) {
		return finding{}
	}
	var peers []string
	for ordinal := range min(len(founders), MaxMembers) {
		peers = append(peers, c.Members[ordinal].Name+"="+manifest.PeerURL(c.Cluster, ordinal))
	}
	var found finding
	for _, m := range pick.Where(c.Members, func(m *Member) bool { return c.founder(m) && m.canStart() }) {
		step := tell(m, contract.Found)
		step.Order.Peers, step.Order.Token = strings.Join(peers, ","), strings.Join(founders, "-")
		found = finding{steps: append(found.steps, step), said: report.Progressing("Starting a new cluster.")}
	}
	return found
}

func (c *cluster) restore() finding {
	claim, job := c.spec.Restore.ClaimName, c.Restore
	switch {
	case job == nil:
		return do(Step{Action: CreateRestore}, "Restoring a snapshot from PVC %s.", claim)
	case job.Leaving || job.Revision != manifest.RestoreRevision(c.Cluster):
		return c.dropRestore()
	case job.Failed:
		return say(report.Stall(v1alpha1.ReasonRestoreFailed, "Nothing is restored: %s. Correct spec.restore, or delete Job %s to try again.",
			job.Said, manifest.RestoreName(c.Cluster.Name)))
	case job.Trouble != nil && job.Trouble.Stalled:
		return say(report.Stall(v1alpha1.ReasonRestoreFailed, "%s", job.Trouble.Message))
	}
	return say(report.Progressing("Restoring a snapshot from PVC %s.", claim))
}

func (c *cluster) dropRestore() finding {
	found := do(Step{Action: DeleteRestore}, "Removing Job %s.", manifest.RestoreName(c.Cluster.Name))
	if c.Restore.Leaving {
		found.steps = nil
	}
	return found
}

// tidyRestore frees the snapshots' claim, which even a pod that has ended holds.
func (c *cluster) tidyRestore() finding {
	job := c.Restore
	if job == nil || job.Leaving || (!job.Done && !job.Failed) {
		return finding{}
	}
	found := c.dropRestore()
	if job.Done {
		found.steps[0].Event = fmt.Sprintf("The cluster has started from %s.", cmp.Or(job.Said, "a snapshot"))
	}
	return found
}
