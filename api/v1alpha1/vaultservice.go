package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Names on the pods of a VaultService.
const (
	// ActiveLabel is "true" on the pod of the active node.
	ActiveLabel = "stowage.dev/active"
	// StoreAnnotation holds the ID of the etcd cluster that a node has read from.
	StoreAnnotation = "stowage.dev/store"
)

// Reasons for a VaultService's stall. It also passes on those of its EtcdCluster.
const (
	ReasonNotInitialized = "NotInitialized"
	ReasonSealed         = "Sealed"
	ReasonKeysMissing    = "KeysMissing"
	ReasonDataMissing    = "DataMissing"
)

// VaultService is a highly available Vault, with its data in the EtcdCluster <name>-etcd. Clients use port 8200 of the
// Service of its name, or of <name>-active.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=vault,categories=stowage
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$')",message="the name must be up to 40 lower-case letters, digits and dashes, and start with a letter, as Services and pods are named after it"
// +kubebuilder:printcolumn:name="Initialized",type=boolean,JSONPath=`.status.initialized`
// +kubebuilder:printcolumn:name="Unsealed",type=string,JSONPath=`.status.summary.unsealed`
// +kubebuilder:printcolumn:name="Active",type=string,JSONPath=`.status.active`
// +kubebuilder:printcolumn:name="Disks",type=string,JSONPath=`.status.summary.disks`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type VaultService struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	// +kubebuilder:default={}
	Spec VaultServiceSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={}
	Status VaultServiceStatus `json:"status,omitzero"`
}

// VaultServiceList is a list of VaultServices.
//
// +kubebuilder:object:root=true
type VaultServiceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []VaultService `json:"items"`
}

// VaultServiceSpec is what a user declares.
//
// +kubebuilder:validation:XValidation:rule="!has(self.volumePermissions) || !self.volumePermissions",message="Vault's pods have no PVC; set etcd.volumePermissions",fieldPath=".volumePermissions"
type VaultServiceSpec struct {
	// Nodes is how many Vault servers run. One is active, and the others stand by.
	// +optional
	// +kubebuilder:default=3
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=9
	Nodes int32 `json:"nodes,omitempty"`

	// Config is Vault's, in HCL or JSON, without storage and listener. A change rolls the nodes.
	// +optional
	// +kubebuilder:validation:MaxLength=65536
	Config string `json:"config,omitempty"`

	// Etcd is the spec of the EtcdCluster <name>-etcd, which is kept in step with it.
	// +optional
	// +kubebuilder:default={}
	Etcd EtcdClusterSpec `json:"etcd,omitzero"`

	// TLS covers clients. It is on, with generated certificates, if absent.
	// +optional
	// +kubebuilder:default={}
	TLS *TLS `json:"tls,omitempty"`

	// Unseal has Stowage initialise and unseal Vault, with keys that it keeps in a Secret. Whoever can read that Secret
	// then has all of Vault. If absent, both are the user's to do.
	// +optional
	Unseal *VaultUnseal `json:"unseal,omitempty"`

	// NetworkPolicy is Auto if absent: the internal ports are closed to other pods, and the rest stay as reachable as
	// they were. InternalOnly leaves it to your own policies to let clients in. None makes no NetworkPolicy.
	// +optional
	NetworkPolicy NetworkPolicyMode `json:"networkPolicy,omitempty"`

	PodOptions `json:",inline"`
}

// VaultUnseal says where the keys are, and how many a new Vault gets.
//
// +kubebuilder:validation:XValidation:rule="self.threshold <= self.shares && (self.threshold > 1 || self.shares == 1)",message="threshold must be from 2 to shares, or both must be 1"
type VaultUnseal struct {
	// SecretName is <name>-keys if absent. Stowage never deletes that Secret, or replaces a key in it.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	SecretName string `json:"secretName,omitempty"`

	// Shares is how many keys there are. Only initialising reads it.
	// +optional
	// +kubebuilder:default=5
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=255
	Shares int32 `json:"shares,omitempty"`

	// Threshold is how many of them unseal. Only initialising reads it.
	// +optional
	// +kubebuilder:default=3
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=255
	Threshold int32 `json:"threshold,omitempty"`
}

// VaultServiceStatus is what Stowage last saw. A node that does not answer is in none of its lists.
type VaultServiceStatus struct {
	// ObservedGeneration is the generation of the spec that this status describes.
	// +optional
	// +kubebuilder:default=-1
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions are Ready, Reconciling and Stalled. Ready means that every node is unsealed, one is active, etcd is
	// Ready, and no change is pending.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:XValidation:rule="self.all(c, c.lastTransitionTime.getFullYear() > 0)",message="times must be as in RFC 3339"
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	VaultNodes `json:",inline"`

	ImageRecord `json:",inline"`

	// Summary is what kubectl get shows.
	// +optional
	Summary VaultSummary `json:"summary,omitzero"`
}

// VaultNodes is what the nodes say. They have the names of their pods.
type VaultNodes struct {
	// Initialized is absent until a node has said.
	// +optional
	Initialized *bool `json:"initialized,omitempty"`
	// Active is the node that serves requests.
	// +optional
	Active string `json:"active,omitempty"`
	// Standby are unsealed, and forward requests.
	// +optional
	// +listType=atomic
	Standby []string `json:"standby,omitempty"`
	// Sealed serve nothing.
	// +optional
	// +listType=atomic
	Sealed []string `json:"sealed,omitempty"`
	// Version is that of the active node.
	// +optional
	Version string `json:"version,omitempty"`
}

// VaultSummary compares what there is with what is declared, as in 2/3.
type VaultSummary struct {
	// Unsealed counts the active node and those that stand by.
	// +optional
	Unsealed string `json:"unsealed,omitempty"`
	// Disks counts etcd's PVCs that have their size.
	// +optional
	Disks string `json:"disks,omitempty"`
}
