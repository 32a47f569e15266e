package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ValkeyCluster is a Valkey or Redis cluster. Clients use the Service of its name, on port 6379, and the key password
// of the Secret <name>-auth.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=vkc,categories=stowage
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$')",message="the name must be up to 40 lower-case letters, digits and dashes, and start with a letter, as Services and pods are named after it"
// +kubebuilder:printcolumn:name="Engine",type=string,JSONPath=`.spec.engine`
// +kubebuilder:printcolumn:name="Shards",type=string,JSONPath=`.status.summary.shards`
// +kubebuilder:printcolumn:name="Replicas",type=string,JSONPath=`.status.summary.replicas`
// +kubebuilder:printcolumn:name="Disks",type=string,JSONPath=`.status.summary.disks`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type ValkeyCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	// +kubebuilder:default={}
	Spec ValkeyClusterSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={}
	Status ValkeyClusterStatus `json:"status,omitzero"`
}

// ValkeyClusterList is a list of ValkeyClusters.
//
// +kubebuilder:object:root=true
type ValkeyClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ValkeyCluster `json:"items"`
}

// ValkeyClusterSpec is what a user declares.
//
// +kubebuilder:validation:XValidation:rule="(has(self.tls) && self.tls.enabled) == (has(oldSelf.tls) && oldSelf.tls.enabled)",message="TLS cannot be turned on or off in a running cluster, as servers with and without it cannot talk; delete the cluster and create it again over its retained PVCs"
type ValkeyClusterSpec struct {
	// Engine is the server that runs.
	// +optional
	// +kubebuilder:default=Valkey
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed, as neither engine reads the other's files"
	Engine Engine `json:"engine,omitempty"`

	// Shards is how many primaries share the slots.
	// +optional
	// +kubebuilder:default=3
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	Shards int32 `json:"shards,omitempty"`

	// Replicas is how many servers follow each primary.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=5
	Replicas *int32 `json:"replicas,omitempty"`

	ValkeyServer `json:",inline"`

	// Users are ACL users. One named default replaces the user whose password is in <name>-auth.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	Users []ValkeyUser `json:"users,omitempty"`

	// TLS covers clients, replication and the cluster bus. It is off if absent.
	// +optional
	TLS *TLS `json:"tls,omitempty"`

	// NetworkPolicy is Auto if absent: the internal ports are closed to other pods, and the rest stay as reachable as
	// they were. InternalOnly leaves it to your own policies to let clients in. None makes no NetworkPolicy.
	// +optional
	NetworkPolicy NetworkPolicyMode `json:"networkPolicy,omitempty"`
}

// ValkeyServer is what each server of a cluster is made from.
type ValkeyServer struct {
	// Storage keeps the data, as an append-only file, and the server's identity unless nodeConfStorage does.
	// Without it, the data is in memory only.
	// +optional
	Storage *Storage `json:"storage,omitempty"`

	// NodeConfStorage keeps the server's identity, nodes.conf, on a PVC of its own.
	// +optional
	NodeConfStorage *Storage `json:"nodeConfStorage,omitempty"`

	// Config holds the server's settings, by name. They are applied live where the server can, and else by a roll.
	// +optional
	// +kubebuilder:validation:MaxProperties=256
	// +kubebuilder:validation:XValidation:rule="self.all(name, name.matches('^[a-z][-a-z0-9_.]{0,99}$'))",message="the name of a setting is lower-case letters, digits and dashes, such as maxmemory-policy"
	// +kubebuilder:validation:XValidation:rule="['aclfile', 'appenddirname', 'appendfilename', 'appendonly', 'bind', 'bind-source-addr', 'cluster-allow-replica-migration', 'cluster-announce-bus-port', 'cluster-announce-client-ipv4', 'cluster-announce-client-ipv6', 'cluster-announce-client-port', 'cluster-announce-client-tls-port', 'cluster-announce-hostname', 'cluster-announce-ip', 'cluster-announce-port', 'cluster-announce-tls-port', 'cluster-blacklist-ttl', 'cluster-config-file', 'cluster-config-save-behavior', 'cluster-enabled', 'cluster-manual-failover-timeout', 'cluster-port', 'cluster-replica-no-failover', 'cluster-replica-validity-factor', 'cluster-slave-no-failover', 'cluster-slave-validity-factor', 'daemonize', 'dbfilename', 'dir', 'include', 'loadmodule', 'logfile', 'masterauth', 'masteruser', 'pidfile', 'port', 'primaryauth', 'primaryuser', 'rename-command', 'replica-announce-ip', 'replica-announce-port', 'replicaof', 'requirepass', 'shutdown-on-sigterm', 'slave-announce-ip', 'slave-announce-port', 'slaveof', 'supervised', 'tls-ca-cert-dir', 'tls-ca-cert-file', 'tls-cert-file', 'tls-client-cert-file', 'tls-client-key-file', 'tls-client-key-file-pass', 'tls-cluster', 'tls-key-file', 'tls-key-file-pass', 'tls-port', 'tls-replication', 'unixsocket', 'unixsocketgroup', 'unixsocketperm', 'user'].all(name, !(name in self))",messageExpression="'Stowage owns the setting ' + ['aclfile', 'appenddirname', 'appendfilename', 'appendonly', 'bind', 'bind-source-addr', 'cluster-allow-replica-migration', 'cluster-announce-bus-port', 'cluster-announce-client-ipv4', 'cluster-announce-client-ipv6', 'cluster-announce-client-port', 'cluster-announce-client-tls-port', 'cluster-announce-hostname', 'cluster-announce-ip', 'cluster-announce-port', 'cluster-announce-tls-port', 'cluster-blacklist-ttl', 'cluster-config-file', 'cluster-config-save-behavior', 'cluster-enabled', 'cluster-manual-failover-timeout', 'cluster-port', 'cluster-replica-no-failover', 'cluster-replica-validity-factor', 'cluster-slave-no-failover', 'cluster-slave-validity-factor', 'daemonize', 'dbfilename', 'dir', 'include', 'loadmodule', 'logfile', 'masterauth', 'masteruser', 'pidfile', 'port', 'primaryauth', 'primaryuser', 'rename-command', 'replica-announce-ip', 'replica-announce-port', 'replicaof', 'requirepass', 'shutdown-on-sigterm', 'slave-announce-ip', 'slave-announce-port', 'slaveof', 'supervised', 'tls-ca-cert-dir', 'tls-ca-cert-file', 'tls-cert-file', 'tls-client-cert-file', 'tls-client-key-file', 'tls-client-key-file-pass', 'tls-cluster', 'tls-key-file', 'tls-key-file-pass', 'tls-port', 'tls-replication', 'unixsocket', 'unixsocketgroup', 'unixsocketperm', 'user'].filter(name, name in self)[0] + ', as its guarantees rest on it'"
	// +kubebuilder:validation:XValidation:rule="!('repl-diskless-load' in self) || self['repl-diskless-load'] in ['disabled', 'on-empty-db', 'swapdb']",message="repl-diskless-load must be disabled, on-empty-db or swapdb, as any other value deletes a replica's data before the new copy has arrived"
	// +kubebuilder:validation:XValidation:rule="self.map(name, size(self[name])).sum() <= 65536",message="the values may have 65536 characters in all"
	Config map[string]Setting `json:"config,omitempty"`

	// Exporter adds the Prometheus exporter to each pod, on port 9121. There is none if absent.
	// +optional
	Exporter *ValkeyExporter `json:"exporter,omitempty"`

	PodOptions `json:",inline"`
}

// Setting is the value of a server's setting, as text.
//
// +kubebuilder:validation:MaxLength=2048
type Setting string

// Engine is a server that speaks the cluster protocol.
//
// +kubebuilder:validation:Enum=Valkey;Redis
type Engine string

// The engines.
const (
	EngineValkey Engine = "Valkey"
	EngineRedis  Engine = "Redis"
)

// ValkeyUser is an ACL user.
type ValkeyUser struct {
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9][-A-Za-z0-9_.:@]*$`
	// +kubebuilder:validation:XValidation:rule="!self.startsWith('stowage-')",message="names that start with stowage- are those of Stowage's own users"
	Name string `json:"name"`

	// Rules are as for ACL SETUSER, such as "~app:* +@read +@write +@connection -@dangerous -function +cluster|slots".
	// +kubebuilder:validation:MaxLength=4096
	// +kubebuilder:validation:XValidation:rule="!self.matches('(?i)(^|[[:space:]])([<>#!]|(nopass|resetpass|reset)([[:space:]]|$))')",message="passwords come from passwordSecret, and not from rules"
	Rules string `json:"rules"`

	// PasswordSecret holds the user's passwords.
	PasswordSecret PasswordSecret `json:"passwordSecret"`
}

// PasswordSecret names passwords. All of them are valid at once, which allows a rotation with no outage.
type PasswordSecret struct {
	// Name is that of a Secret in the cluster's namespace.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`

	// Keys are those of the Secret that hold passwords: password and alternatePassword if absent. One has to exist.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=4
	// +kubebuilder:validation:items:MaxLength=253
	Keys []string `json:"keys,omitempty"`
}

// ValkeyExporter is a sidecar that serves metrics.
type ValkeyExporter struct {
	// Enabled set to false removes it.
	// +optional
	// +kubebuilder:default=true
	Enabled *bool `json:"enabled,omitempty"`

	// Image is the official one of redis_exporter if absent. Its entrypoint is run.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:Pattern=`^\S*$`
	Image string `json:"image,omitempty"`

	// +optional
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`
}

// On reports whether an exporter is asked for.
func (e *ValkeyExporter) On() bool { return e != nil && (e.Enabled == nil || *e.Enabled) }

// ValkeyClusterStatus is what Stowage last saw. Each ValkeyNode has the details of one server.
type ValkeyClusterStatus struct {
	// ObservedGeneration is the generation of the spec that this status describes.
	// +optional
	// +kubebuilder:default=-1
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions are Ready, Reconciling and Stalled. Ready means that every slot is served, every replica is in sync,
	// every disk has its size, and no change is pending.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:XValidation:rule="self.all(c, c.lastTransitionTime.getFullYear() > 0)",message="times must be as in RFC 3339"
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Formed means that every slot has had an owner, so that a cluster of empty servers has lost its data and is not new.
	// +optional
	Formed bool `json:"formed,omitempty"`

	ImageRecord `json:",inline"`

	// Summary is what kubectl get shows.
	// +optional
	Summary ValkeySummary `json:"summary,omitzero"`
}

// ValkeySummary compares what there is with what is declared, as in 2/3.
type ValkeySummary struct {
	// Shards counts the primaries that serve slots.
	// +optional
	Shards string `json:"shards,omitempty"`
	// Replicas counts those that are in sync, over all shards.
	// +optional
	Replicas string `json:"replicas,omitempty"`
	// Disks counts the PVCs that have their size.
	// +optional
	Disks string `json:"disks,omitempty"`
}
