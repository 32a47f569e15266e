package view

import (
	"fmt"
	"slices"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
)

// vaultService is a headline, the nodes, and then its EtcdCluster.
func (s Screen) vaultService(vault *v1alpha1.VaultService, status Status) string {
	seen := vault.Status
	t := table{cells("NODE", "STATE")}
	for ordinal := range vault.Spec.Nodes {
		name, state := fmt.Sprint(vault.Name, "-", ordinal), cell{"Down", Bad}
		switch {
		case name == seen.Active:
			state = cell{"Active", Good}
		case slices.Contains(seen.Standby, name):
			state = cell{"Standby", Good}
		case slices.Contains(seen.Sealed, name):
			state = cell{"Sealed", Warning}
		}
		t = append(t, []cell{{text: name}, state})
	}
	text := s.headline(status.nameOf(vault), "VaultService", report.Of(seen.Conditions), seen.ObservedGeneration < vault.Generation)
	if len(seen.Conditions) > 0 {
		text += s.table(t)
	}
	for _, etcd := range ControlledBy(vault, status.Etcds) {
		text += s.etcdCluster(etcd, status)
	}
	return text
}
