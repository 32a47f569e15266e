package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ValkeyNode is one server of a ValkeyCluster, which alone writes it. It is named <cluster>-<shard>-<n>, and runs as a
// StatefulSet of one pod if it has a PVC, and otherwise as a Deployment.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=vkn,categories=stowage
// +kubebuilder:printcolumn:name="Shard",type=integer,JSONPath=`.spec.shard`
// +kubebuilder:printcolumn:name="Role",type=string,JSONPath=`.status.role`
// +kubebuilder:printcolumn:name="Slots",type=integer,JSONPath=`.status.slots`
// +kubebuilder:printcolumn:name="Ready",type=boolean,JSONPath=`.status.ready`
// +kubebuilder:printcolumn:name="Data",type=string,JSONPath=`.status.dataCapacity`
// +kubebuilder:printcolumn:name="NodeConf",type=string,JSONPath=`.status.nodeConfCapacity`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Pod",type=string,priority=1,JSONPath=`.status.pod`
// +kubebuilder:printcolumn:name="ID",type=string,priority=1,JSONPath=`.status.id`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.message`
type ValkeyNode struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ValkeyNodeSpec `json:"spec"`
	// +optional
	Status ValkeyNodeStatus `json:"status,omitzero"`
}

// ValkeyNodeList is a list of ValkeyNodes.
//
// +kubebuilder:object:root=true
type ValkeyNodeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ValkeyNode `json:"items"`
}

// ValkeyNodeSpec is as much of its cluster's spec as has been rolled out to this server.
type ValkeyNodeSpec struct {
	// Shard is the number of the server's shard, from 0.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=99
	Shard int32 `json:"shard"`

	// Revision goes up when the pod is to be replaced. The pod template is written only then.
	// +optional
	Revision int64 `json:"revision,omitempty"`

	// StartEmpty sets aside what an earlier, retired server left on the PVCs.
	// +optional
	StartEmpty bool `json:"startEmpty,omitempty"`

	// StandIn marks a server that serves while the only one of its shard restarts. Its PVCs go with it.
	// +optional
	StandIn bool `json:"standIn,omitempty"`

	// Server has the settings that the server starts with, and the storage that it was created with.
	Server ValkeyServer `json:"server"`
}

// ValkeyNodeStatus is what Stowage last saw of a server.
type ValkeyNodeStatus struct {
	// Pod is the pod that runs it, if any.
	// +optional
	Pod string `json:"pod,omitempty"`
	// ID is its identity in the cluster. Like Role and Version, it is absent while the server does not answer.
	// +optional
	ID string `json:"id,omitempty"`
	// +optional
	Role ValkeyRole `json:"role,omitempty"`
	// +optional
	Version string `json:"version,omitempty"`
	// Slots is how many a primary serves.
	// +optional
	Slots int64 `json:"slots,omitempty"`
	// Ready means that it serves slots, or is in sync with its primary.
	// +optional
	Ready bool `json:"ready"`
	// DataCapacity is the size that the PVC of storage has.
	// +optional
	DataCapacity string `json:"dataCapacity,omitempty"`
	// NodeConfCapacity is the size that the PVC of nodeConfStorage has.
	// +optional
	NodeConfCapacity string `json:"nodeConfCapacity,omitempty"`
	// Message says why it is not ready, or where data that it has set aside is.
	// +optional
	Message string `json:"message,omitempty"`
}

// ValkeyRole is a server's part in its shard.
type ValkeyRole string

// The roles.
const (
	RolePrimary ValkeyRole = "Primary"
	RoleReplica ValkeyRole = "Replica"
)
