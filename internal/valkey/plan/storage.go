package plan

import (
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/manifest"
	"stowage.dev/stowage/internal/workload"
)

// Volumes are what the policy is to declare.
//
// A new replica's claim has the declared size, though its primary's may have grown far past that. It would fail its
// first copy, delete it, and never look full. So the floor rises to the primary's size until the copy has been made.
func (st State) Volumes() []workload.Volume {
	volumes := manifest.Volumes(&st.Cluster.Spec.ValkeyServer)
	if len(volumes) == 0 || volumes[0].Name != contract.DataVolume || volumes[0].AutoGrow == nil {
		return volumes
	}
	data := volumes[0].DeepCopy()
	for _, primary := range pick.Where(st.Members, func(m *Member) bool { return m.Serves() && m.Agent != nil }) {
		for _, replica := range pick.Where(st.Members, func(m *Member) bool { return m.me().PrimaryID == primary.ID() && m.Agent != nil && !m.Agent.Ready }) {
			has, needs := st.capacity(replica, contract.DataVolume), st.capacity(primary, contract.DataVolume)
			if needs.Cmp(data.AutoGrow.Limit) > 0 {
				needs = data.AutoGrow.Limit
			}
			if 2*primary.Agent.UsedBytes > has.Value() && needs.Cmp(has) > 0 && needs.Cmp(*data.Size) > 0 {
				data.Size = &needs
			}
		}
	}
	volumes[0].Storage = data
	return volumes
}

func (st State) capacity(m *Member, volume string) resource.Quantity {
	if claim := st.Claims[manifest.ClaimName(volume, m.Name)]; claim != nil {
		return *claim.Status.Capacity.Storage()
	}
	return resource.Quantity{}
}

// Budgets gives how many pods of each shard must stay. A shard's only server may be drained from its node, but while
// its volumes are to change it has to wait for a stand-in. So does a primary for a replica that its keys fit.
func (st State) Budgets(volumesChange bool) map[int32]int32 {
	budgets, inUse, cramped := map[int32]int32{}, map[int32]bool{}, map[int32]bool{}
	for _, m := range st.Members {
		shard := m.Node.Spec.Shard
		budgets[shard]++
		inUse[shard] = inUse[shard] || !answers(m) || m.Server.Keys > 0 || len(m.shardSlots()) > 0
		cramped[shard] = cramped[shard] || (st.lacksMemory(m) && !stalePod(m)) // Its own restart may be the remedy.
	}
	volumesChange = volumesChange || len(st.Changes) > 0 || (st.Policy != nil &&
		(st.Policy.Status.ObservedGeneration != st.Policy.Generation || report.Of(st.Policy.Status.Conditions).Reason == v1alpha1.ReasonProgressing))
	for shard, members := range budgets {
		if !inUse[shard] {
			budgets[shard] = 0 // A primary with no slots is never Ready, so any budget would pin its replicas.
		} else if (members > 1 && !cramped[shard]) || !volumesChange {
			budgets[shard]--
		}
	}
	return budgets
}

// disks counts the claims that should exist, and those that have their size.
func (c *cluster) disks() (sized, all int) {
	for _, m := range pick.Where(c.Members, c.hasLayout) {
		for _, volume := range manifest.Volumes(&c.spec.ValkeyServer) {
			all++
			if workload.Sized(c.Claims[manifest.ClaimName(volume.Name, m.Name)], *volume.Size, c.Policy) {
				sized++
			}
		}
	}
	return sized, all
}

// diskReport is nil once every disk is as declared.
func (c *cluster) diskReport() *report.Report {
	sized, all := c.disks()
	if all == 0 {
		return nil
	}
	return workload.DiskReport(c.Policy, sized == all, storageFields)
}

const storageFields = "spec.storage and spec.nodeConfStorage"
