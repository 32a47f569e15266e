package plan

import (
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/workload"
)

const (
	mebibyte = 1 << 20
	// worthAPause is how much a defragmentation has to free, where the quota is not so small that less matters.
	worthAPause = 100 * mebibyte
	// logFile is what etcd allocates at a time.
	logFile = 64 * mebibyte
)

func (c *cluster) noSpace() bool { return c.Leader.Server.NoSpace }

// fragmented reports whether a defragmentation would free real space.
func (c *cluster) fragmented(m *Member) bool {
	if m.Server == nil {
		return false
	}
	free := m.Server.Size - m.Server.InUse
	if c.noSpace() && !hasRoom(m) {
		return 10*m.Server.InUse <= 9*m.Server.Quota && 100*free >= m.Server.Quota
	}
	return 3*free >= m.Server.Size && free >= min(worthAPause, m.Server.Quota/4)
}

// hasRoom asks for a margin, or the alarm would come back with the next few writes.
func hasRoom(m *Member) bool { return m.Server != nil && 10*m.Server.Size <= 9*m.Server.Quota }

// defragmentable asks for room for a second copy, as etcd ends if the disk fills.
func (c *cluster) defragmentable(m *Member) bool {
	return c.fragmented(m) && m.Agent.FreeBytes > m.Server.InUse+logFile && c.Now.After(m.RestsUntil)
}

// defragment first moves a member's clients to the others, as it answers nothing meanwhile. Vault's lock would run out.
func (c *cluster) defragment() finding {
	if m := pick.First(c.voters, (*Member).withdrawn); m != nil {
		return c.defragmentWithdrawn(m)
	}
	m := pick.First(c.leaderLast(c.voters), c.defragmentable)
	if m == nil || !c.canSpareVoter() || len(c.learners) > 0 {
		return finding{}
	}
	if m.Agent.CanWithdraw && len(c.voters) > 1 {
		return c.pause(tell(m, contract.Withdraw), "Before defragmenting, moving the clients off")
	}
	return c.pause(Step{Action: Defragment, On: m}, "Defragmenting")
}

func (c *cluster) defragmentWithdrawn(m *Member) finding {
	switch spared := pick.All(c.otherVoters(m), c.serves); {
	case spared && (m.Agent.Restarting || !c.follows(m)):
		return finding{said: report.Progressing("Before defragmenting, moving the clients off %s.", m.Name), pausing: true}
	case spared && len(c.voters) > 2 && c.defragmentable(m):
		return c.pause(Step{Action: Defragment, On: m}, "Defragmenting")
	}
	return do(tell(m, contract.Resume), "Letting clients connect to %s again.", m.Name)
}

func (c *cluster) alarms() finding {
	if c.Leader.Server.Corrupt {
		return say(report.Stall(v1alpha1.ReasonDataCorrupt, "etcd has found that its members' data differ, and refuses requests. "+
			"Find the member with etcdctl alarm list, delete its PVC and pod, and then run etcdctl alarm disarm."))
	}
	if !c.noSpace() {
		return finding{}
	}
	// A member that is down and full raises the alarm again.
	full := pick.First(c.voters, func(m *Member) bool { return m.Server != nil && !hasRoom(m) })
	if full == nil {
		return do(Step{Action: Disarm, On: c.Leader, Event: "There is room again, and the NOSPACE alarm is cleared."}, "Clearing the NOSPACE alarm.")
	}
	if full.Agent.Stale || c.defragmentable(full) {
		return say(report.Progressing("Making room in the database of %s.", full.Name))
	}
	remedy := "Raise spec.storage.size"
	if c.spec.Config["quota-backend-bytes"] != "" {
		remedy = "Raise quota-backend-bytes in spec.config"
	}
	return say(report.Stall(v1alpha1.ReasonDatabaseFull, "The database of %s has reached its quota of %s, and etcd refuses writes. "+
		"%s, or delete keys. The alarm is cleared once there is room.", full.Name, resource.NewQuantity(full.Server.Quota, resource.BinarySI), remedy))
}

func (c *cluster) sized(m *Member) bool {
	return workload.Sized(m.Claim, *c.spec.Storage.Size, c.Policy)
}

// stalledDisks goes before the members' troubles, as it says why a full disk does not grow.
func (c *cluster) stalledDisks() finding {
	if found := c.disks(); found.said != nil && found.said.Stalled {
		return found
	}
	return finding{}
}

func (c *cluster) disks() finding {
	if !c.spec.Storage.Persistent() {
		return finding{}
	}
	return say(workload.DiskReport(c.Policy, pick.All(pick.Where(c.Members, c.wanted), c.sized), "spec.storage"))
}
