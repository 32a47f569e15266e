package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// EtcdCluster is an etcd cluster. Clients use the Service of its name, on port 2379, and the Secret <name>-client.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=etcd,categories=stowage
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z]([-a-z0-9]{0,43}[a-z0-9])?$')",message="the name must be up to 45 lower-case letters, digits and dashes, and start with a letter, as Services and pods are named after it"
// +kubebuilder:printcolumn:name="Members",type=string,JSONPath=`.status.summary.members`
// +kubebuilder:printcolumn:name="Disks",type=string,JSONPath=`.status.summary.disks`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name="Backup",type=date,JSONPath=`.status.backup.time`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type EtcdCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	// +kubebuilder:default={}
	Spec EtcdClusterSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={}
	Status EtcdClusterStatus `json:"status,omitzero"`
}

// EtcdClusterList is a list of EtcdClusters.
//
// +kubebuilder:object:root=true
type EtcdClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []EtcdCluster `json:"items"`
}

// EtcdClusterSpec is what a user declares.
//
// +kubebuilder:validation:XValidation:rule="!has(self.tls) || self.tls.enabled == oldSelf.tls.enabled",message="TLS cannot be turned on or off, as members with and without it cannot talk; restore a backup into a new cluster",fieldPath=".tls"
// +kubebuilder:validation:XValidation:rule="!has(self.storage) || (self.storage.enabled && quantity(string(self.storage.size)).isGreaterThan(quantity('0'))) == (oldSelf.storage.enabled && quantity(string(oldSelf.storage.size)).isGreaterThan(quantity('0')))",message="storage cannot be turned on or off; restore a backup into a new cluster",fieldPath=".storage"
// +kubebuilder:validation:XValidation:rule="!has(self.storage) || !self.storage.enabled || !quantity(string(self.storage.size)).isGreaterThan(quantity('0')) || !quantity(string(self.storage.size)).isLessThan(quantity('256Mi'))",message="must be at least 256Mi, as etcd's log alone takes 128Mi from the start",fieldPath=".storage.size"
type EtcdClusterSpec struct {
	// Members is how many servers vote.
	// +optional
	// +kubebuilder:default=3
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=7
	// +kubebuilder:validation:XValidation:rule="self % 2 == 1",message="must be 1, 3, 5 or 7, as an even number survives no more failures than the odd one below it"
	Members int32 `json:"members,omitempty"`

	// Storage keeps each member's data. It is a PVC of 1Gi if absent.
	// +optional
	// +kubebuilder:default={enabled: true, size: "1Gi", allow: Restart}
	Storage *Storage `json:"storage,omitempty"`

	// Config holds etcd's flags, by name and without the dashes in front. A change rolls the members.
	// +optional
	// +kubebuilder:validation:MaxProperties=128
	// +kubebuilder:validation:XValidation:rule="self.all(name, name.matches('^[a-z][-a-z0-9]{0,99}$'))",message="the name of a setting is lower-case letters, digits and dashes, such as snapshot-count"
	// +kubebuilder:validation:XValidation:rule="['advertise-client-urls', 'auto-tls', 'cert-file', 'client-cert-allowed-hostname', 'client-cert-auth', 'client-cert-file', 'client-key-file', 'config-file', 'data-dir', 'discovery', 'discovery-endpoints', 'discovery-srv', 'discovery-token', 'force-new-cluster', 'help', 'initial-advertise-peer-urls', 'initial-cluster', 'initial-cluster-state', 'initial-cluster-token', 'key-file', 'listen-client-http-urls', 'listen-client-urls', 'listen-metrics-urls', 'listen-peer-urls', 'max-learners', 'name', 'peer-auto-tls', 'peer-cert-file', 'peer-client-cert-auth', 'peer-client-cert-file', 'peer-client-key-file', 'peer-key-file', 'peer-skip-client-san-verification', 'peer-trusted-ca-file', 'strict-reconfig-check', 'trusted-ca-file', 'unsafe-no-fsync', 'version', 'wal-dir'].all(name, !(name in self))",messageExpression="'Stowage owns the setting ' + ['advertise-client-urls', 'auto-tls', 'cert-file', 'client-cert-allowed-hostname', 'client-cert-auth', 'client-cert-file', 'client-key-file', 'config-file', 'data-dir', 'discovery', 'discovery-endpoints', 'discovery-srv', 'discovery-token', 'force-new-cluster', 'help', 'initial-advertise-peer-urls', 'initial-cluster', 'initial-cluster-state', 'initial-cluster-token', 'key-file', 'listen-client-http-urls', 'listen-client-urls', 'listen-metrics-urls', 'listen-peer-urls', 'max-learners', 'name', 'peer-auto-tls', 'peer-cert-file', 'peer-client-cert-auth', 'peer-client-cert-file', 'peer-client-key-file', 'peer-key-file', 'peer-skip-client-san-verification', 'peer-trusted-ca-file', 'strict-reconfig-check', 'trusted-ca-file', 'unsafe-no-fsync', 'version', 'wal-dir'].filter(name, name in self)[0] + ', as its guarantees rest on it'"
	// +kubebuilder:validation:XValidation:rule="self.map(name, size(self[name])).sum() <= 65536",message="the values may have 65536 characters in all"
	Config map[string]Setting `json:"config,omitempty"`

	// TLS is mutual, for peers and clients. It is on, with generated certificates, if absent.
	// +optional
	// +kubebuilder:default={}
	TLS *TLS `json:"tls,omitempty"`

	// Backup takes verified snapshots on a schedule.
	// +optional
	Backup *EtcdBackup `json:"backup,omitempty"`

	// Restore starts the cluster from a snapshot. It is used once, and only when no member has any data.
	// +optional
	Restore *EtcdRestore `json:"restore,omitempty"`

	// NetworkPolicy is Auto if absent: the internal ports are closed to other pods, and the rest stay as reachable as
	// they were. InternalOnly leaves it to your own policies to let clients in. None makes no NetworkPolicy.
	// +optional
	NetworkPolicy NetworkPolicyMode `json:"networkPolicy,omitempty"`

	PodOptions `json:",inline"`
}

// EtcdBackup says when snapshots are taken, and where they go.
type EtcdBackup struct {
	// Schedule is as in a CronJob, such as "0 * * * *" or "@daily".
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	Schedule string `json:"schedule"`

	// ClaimName names a PVC of yours in the cluster's namespace. Stowage never deletes it.
	ClaimName ClaimName `json:"claimName"`

	// Keep is how many of this cluster's snapshots stay.
	// +optional
	// +kubebuilder:default=5
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	Keep int32 `json:"keep,omitempty"`

	// Resources are those of the pods that take snapshots, and of one that restores.
	// +optional
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`
}

// EtcdRestore names a snapshot.
type EtcdRestore struct {
	// ClaimName names the PVC that has it, in the cluster's namespace. It is only read.
	ClaimName ClaimName `json:"claimName"`

	// Snapshot is the name of a file at the top of that PVC. If absent, it is the latest that backup has put there.
	// +optional
	// +kubebuilder:validation:MaxLength=255
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9][-A-Za-z0-9_.:+]*$`
	Snapshot string `json:"snapshot,omitempty"`
}

// ClaimName is the name of a PersistentVolumeClaim.
//
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
type ClaimName string
