package cluster

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
)

// The kinds that the plugin tells apart. All but the policies are workloads.
const (
	ClusterPolicyKind = "ClusterVolumePolicy"
	PolicyKind        = "VolumePolicy"
	ValkeyClusterKind = "ValkeyCluster"
	EtcdClusterKind   = "EtcdCluster"
	VaultServiceKind  = "VaultService"
)

// OwnKinds are all of Stowage's.
var OwnKinds = []string{PolicyKind, ClusterPolicyKind, "VolumeChange", ValkeyClusterKind, "ValkeyNode", EtcdClusterKind, VaultServiceKind}

// ShortNames are kubectl's, by the kind of workload.
var ShortNames = map[string]string{ValkeyClusterKind: "vkc", EtcdClusterKind: "etcd", VaultServiceKind: "vault"}

// Workload is one of Stowage's, or is empty.
type Workload struct{ Kind, Name string }

func (w Workload) String() string { return w.Kind + " " + w.Name }

// Resource names it for kubectl.
func (w Workload) Resource() string { return ShortNames[w.Kind] + " " + w.Name }

// WorkloadOf returns the one that controls an object.
func WorkloadOf(object metav1.Object) Workload {
	owner := metav1.GetControllerOf(object)
	if owner == nil || ShortNames[owner.Kind] == "" || schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group != v1alpha1.GroupVersion.Group {
		return Workload{}
	}
	return Workload{owner.Kind, owner.Name}
}

// Declarer returns the workload whose spec a policy follows. That of a VaultService's etcd follows the VaultService's.
func (c Cluster) Declarer(ctx context.Context, policy *v1alpha1.VolumePolicy) Workload {
	owner := WorkloadOf(policy)
	var etcd v1alpha1.EtcdCluster
	// Whoever may not read the EtcdCluster is sent to it, and finds its owner there.
	if owner.Kind == EtcdClusterKind && c.Get(ctx, client.ObjectKey{Namespace: policy.Namespace, Name: owner.Name}, &etcd) == nil &&
		WorkloadOf(&etcd).Kind == VaultServiceKind {
		return WorkloadOf(&etcd)
	}
	return owner
}

// Field is where a workload declares a volume, or one field of it, such as ".size".
func (w Workload) Field(volume, field string) string {
	data, nodeConf := "spec.storage"+field, "spec.nodeConfStorage"+field
	switch {
	case w.Kind == VaultServiceKind:
		return "spec.etcd.storage" + field
	case w.Kind == EtcdClusterKind || volume == "data":
		return data
	case volume == "nodeconf":
		return nodeConf
	default:
		return data + " or " + nodeConf
	}
}
