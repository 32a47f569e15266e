package plan

import (
	"fmt"
	"slices"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
)

func (w World) status() (v1alpha1.VaultNodes, v1alpha1.VaultSummary) {
	seen := v1alpha1.VaultNodes{
		Initialized: w.Vault.Status.Initialized,
		Standby:     names(pick.Where(w.Nodes, func(n *Node) bool { return n.unsealed() && !n.Active() })),
		Sealed:      names(pick.Where(w.Nodes, (*Node).sealed)),
	}
	if slices.ContainsFunc(w.Nodes, (*Node).answers) {
		seen.Initialized = new(slices.ContainsFunc(w.Nodes, (*Node).initialized))
	}
	if active := pick.First(w.Nodes, (*Node).Active); active != nil {
		seen.Active, seen.Version = active.Name, fmt.Sprintf("%.40s", active.Agent.Seal.Version)
	}
	summary := v1alpha1.VaultSummary{Unsealed: fmt.Sprintf("%d/%d", len(pick.Where(w.Nodes, (*Node).unsealed)), w.Vault.Spec.Nodes)}
	if w.Etcd != nil {
		summary.Disks = w.Etcd.Status.Summary.Disks
	}
	return seen, summary
}
