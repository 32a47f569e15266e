package cli

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/cluster"
	"stowage.dev/stowage/internal/cli/inventory"
	"stowage.dev/stowage/internal/cli/view"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/model"
)

// shown reads the policies and workloads that the command status is asked for.
func shown(ctx context.Context, c cluster.Cluster, o statusOptions) (view.Status, error) {
	wanted, err := cluster.ParseReference(o.name)
	if err != nil {
		return view.Status{}, err
	}
	var all view.Status
	var reads errgroup.Group
	reads.Go(func() (err error) {
		all.Policies, err = c.Policies(ctx)
		return err
	})
	// A list for programs has policies alone.
	if o.name != "" || !o.output.forPrograms() {
		reads.Go(func() error { return readWorkloads(ctx, c, wanted, &all) })
	}
	if wanted.MayBe(cluster.ValkeyClusterKind) && !o.output.forPrograms() {
		reads.Go(func() error {
			var nodes v1alpha1.ValkeyNodeList
			err := c.ListInNamespace(ctx, &nodes)
			all.Nodes = nodes.Items
			if all.NodesForbidden = apierrors.IsForbidden(err); all.NodesForbidden || apierrors.IsNotFound(err) {
				return nil
			}
			return err
		})
	}
	if err := reads.Wait(); err != nil || o.name == "" {
		return all, err
	}
	return narrow(ctx, c, all, wanted)
}

// readWorkloads passes over a kind that is absent, and one that is forbidden unless it was asked for.
func readWorkloads(ctx context.Context, c cluster.Cluster, wanted cluster.Reference, into *view.Status) error {
	valkeys, etcds, vaults := &v1alpha1.ValkeyClusterList{}, &v1alpha1.EtcdClusterList{}, &v1alpha1.VaultServiceList{}
	var reads errgroup.Group
	for kind, list := range map[string]client.ObjectList{cluster.ValkeyClusterKind: valkeys, cluster.EtcdClusterKind: etcds, cluster.VaultServiceKind: vaults} {
		if wanted.MayBe(kind) || (kind == cluster.EtcdClusterKind && wanted.Workload == cluster.VaultServiceKind) {
			reads.Go(func() error {
				if err := c.ListInNamespace(ctx, list); !apierrors.IsNotFound(err) && (!apierrors.IsForbidden(err) || wanted.Workload == kind) {
					return err
				}
				return nil
			})
		}
	}
	err := reads.Wait()
	into.Clusters, into.Etcds, into.Vaults = valkeys.Items, etcds.Items, vaults.Items
	return err
}

func workloadNames(all view.Status, wanted cluster.Reference) []string {
	if wanted.Workload == cluster.VaultServiceKind {
		return pick.Names(all.Vaults)
	}
	return slices.Concat(pick.Names(all.Clusters), pick.Names(all.Etcds), pick.Names(all.Vaults))
}

// narrow keeps what a NAME leads to.
func narrow(ctx context.Context, c cluster.Cluster, all view.Status, wanted cluster.Reference) (view.Status, error) {
	kept := all
	kept.Clusters = pick.Where(all.Clusters, func(valkey v1alpha1.ValkeyCluster) bool { return valkey.Name == wanted.Name })
	kept.Vaults = pick.Where(all.Vaults, func(vault v1alpha1.VaultService) bool { return vault.Name == wanted.Name })
	kept.Etcds = slices.DeleteFunc(slices.Clone(all.Etcds), func(etcd v1alpha1.EtcdCluster) bool {
		return (etcd.Name != wanted.Name || !wanted.MayBe(cluster.EtcdClusterKind)) && !kept.Owns(&etcd)
	})
	if len(kept.Clusters)+len(kept.Etcds)+len(kept.Vaults) > 0 {
		kept.Policies = slices.DeleteFunc(all.Policies, func(policy v1alpha1.VolumePolicy) bool {
			return (policy.Name != wanted.Name || !wanted.Policy) && !kept.Owns(&policy)
		})
		return kept, nil
	}
	if wanted.Workload != "" {
		return all, cluster.NotFound(c.Namespace, []string{wanted.Workload}, wanted.Name, workloadNames(all, wanted))
	}
	policy, err := c.PolicyAmong(ctx, wanted, all.Policies, workloadNames(all, wanted)...)
	if err != nil {
		return all, err
	}
	return view.Status{Policies: []v1alpha1.VolumePolicy{*policy}}, nil
}

// widen adds to a status what only the claims and the sets tell.
func widen(ctx context.Context, c cluster.Cluster, status *view.Status) error {
	status.Classes = map[types.NamespacedName]string{}
	var claims corev1.PersistentVolumeClaimList
	err := c.ListInNamespace(ctx, &claims)
	if status.ClaimsForbidden = apierrors.IsForbidden(err); err != nil && !status.ClaimsForbidden {
		return err
	}
	for i := range claims.Items {
		status.Classes[client.ObjectKeyFromObject(&claims.Items[i])] = ptr.Deref(model.ClassOf(&claims.Items[i]), "")
	}
	sets, err := c.StatefulSets(ctx)
	status.Overrides = inventory.Overrides(status.Policies, sets)
	return err
}
