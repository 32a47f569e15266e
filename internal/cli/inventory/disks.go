package inventory

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/cluster"
	"stowage.dev/stowage/internal/cli/manifest"
	etcd "stowage.dev/stowage/internal/etcd/manifest"
	valkey "stowage.dev/stowage/internal/valkey/manifest"
	vault "stowage.dev/stowage/internal/vault/manifest"
	workloads "stowage.dev/stowage/internal/workload"
)

// disks are what a workload declares in its policy.
type disks struct {
	owner   cluster.Workload
	volumes []workloads.Volume
	options v1alpha1.PodOptions
}

// disksOf reads a workload that its schema has passed.
func disksOf(d manifest.Document) (disks, error) {
	if d.GetKind() == cluster.ValkeyClusterKind {
		var owner v1alpha1.ValkeyCluster
		err := runtime.DefaultUnstructuredConverter.FromUnstructured(d.Object, &owner)
		return disks{owner: cluster.Workload{Kind: cluster.ValkeyClusterKind, Name: owner.Name}, volumes: valkey.Volumes(&owner.Spec.ValkeyServer), options: owner.Spec.PodOptions}, err
	}
	var (
		owner v1alpha1.EtcdCluster
		err   error
	)
	if d.GetKind() == cluster.VaultServiceKind {
		var service v1alpha1.VaultService
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(d.Object, &service)
		owner.Name, owner.Spec = vault.EtcdName(service.Name), service.Spec.Etcd
	} else {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(d.Object, &owner)
	}
	return disks{owner: cluster.Workload{Kind: cluster.EtcdClusterKind, Name: owner.Name}, volumes: etcd.Volumes(&owner), options: owner.Spec.PodOptions}, err
}

// declare returns a workload's policy as its controller would rewrite it, or nil if there is none to plan for.
func (a *admission) declare(d manifest.Document, policies map[string]*v1alpha1.VolumePolicy) (*v1alpha1.VolumePolicy, error) {
	wanted, err := disksOf(d)
	live := policies[wanted.owner.Name]
	if err != nil || live == nil || cluster.WorkloadOf(live) != wanted.owner || live.Spec.Target.Selector == nil {
		return nil, err
	}
	sets := live.Spec.Target.Selector.MatchLabels
	if layout, ok := sets[v1alpha1.LayoutLabel]; ok && layout != workloads.Layout(wanted.volumes) {
		a.warnings = append(a.warnings, fmt.Sprintf("%s gets new PVCs by replacing its servers, which a plan does not show.", wanted.owner))
		return nil, nil
	}
	policy := live.DeepCopy()
	workloads.DeclareVolumes(&policy.Spec, sets, wanted.volumes, wanted.options)
	return policy, nil
}
