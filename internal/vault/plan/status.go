package plan

import (
	"fmt"
	"slices"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
)

func (st State) status() (v1alpha1.VaultNodes, v1alpha1.VaultSummary) {
	seen := v1alpha1.VaultNodes{
		Initialized: st.Vault.Status.Initialized,
		Standby:     names(pick.Where(st.Nodes, func(n *Node) bool { return n.unsealed() && !n.Active() })),
		Sealed:      names(pick.Where(st.Nodes, (*Node).sealed)),
	}
	if slices.ContainsFunc(st.Nodes, (*Node).answers) {
		seen.Initialized = new(slices.ContainsFunc(st.Nodes, (*Node).initialized))
	}
	if active := pick.First(st.Nodes, (*Node).Active); active != nil {
		seen.Active, seen.Version = active.Name, fmt.Sprintf("%.40s", active.Agent.Seal.Version)
	}
	summary := v1alpha1.VaultSummary{Unsealed: fmt.Sprintf("%d/%d", len(pick.Where(st.Nodes, (*Node).unsealed)), st.Vault.Spec.Nodes)}
	if st.Etcd != nil {
		summary.Disks = st.Etcd.Status.Summary.Disks
	}
	return seen, summary
}
