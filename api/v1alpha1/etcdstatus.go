package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RecoverFromAnnotation on an EtcdCluster that has lost its quorum's data asks to go on from one member's. The status
// gives the value, which is good for one recovery.
const RecoverFromAnnotation = "stowage.dev/recover-from"

// ConditionBackedUp means that the last attempt at a snapshot succeeded.
const ConditionBackedUp = "BackedUp"

// Reasons for an EtcdCluster's stall, and of its condition BackedUp.
const (
	ReasonQuorumLost         = "QuorumLost"
	ReasonUnsupportedVersion = "UnsupportedVersion"
	ReasonDatabaseFull       = "DatabaseFull"
	ReasonDataCorrupt        = "DataCorrupt"
	ReasonRestoreFailed      = "RestoreFailed"
	ReasonBackupFailed       = "BackupFailed"
)

// EtcdClusterStatus is what Stowage last saw, and what it has to remember of the cluster's origin.
type EtcdClusterStatus struct {
	// ObservedGeneration is the generation of the spec that this status describes.
	// +optional
	// +kubebuilder:default=-1
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions are Ready, Reconciling, Stalled and, with a backup, BackedUp. Ready means that every member votes and
	// serves, every disk has its size, and no change is pending.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:XValidation:rule="self.all(c, c.lastTransitionTime.getFullYear() > 0)",message="times must be as in RFC 3339"
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// ClusterID is etcd's, in hexadecimal. Once there is one, empty volumes never become a new cluster.
	// +optional
	ClusterID string `json:"clusterID,omitempty"`

	// Version is that of the data, such as 3.7. It rises once every member runs a newer server.
	// +optional
	Version string `json:"version,omitempty"`

	// Members are those that etcd last listed.
	// +optional
	// +listType=atomic
	Members []EtcdMember `json:"members,omitempty"`

	// Founders are the marks of the empty volumes that the cluster is being started on, by ordinal.
	// +optional
	// +listType=atomic
	Founders []string `json:"founders,omitempty"`

	// Restored is the spec.restore that has been used, and is not used again.
	// +optional
	Restored *EtcdRestore `json:"restored,omitempty"`

	// Backup is the latest verified snapshot.
	// +optional
	Backup *EtcdSnapshot `json:"backup,omitempty"`

	// DefaultImage runs while spec.image is absent. It is chosen at creation, and no upgrade of Stowage changes it.
	// +optional
	DefaultImage string `json:"defaultImage,omitempty"`

	// Summary is what kubectl get shows.
	// +optional
	Summary EtcdSummary `json:"summary,omitzero"`
}

// EtcdMember is one server.
type EtcdMember struct {
	// Name is that of its pod.
	Name string `json:"name"`
	// ID is etcd's, in hexadecimal. A member that joins again has a new one.
	ID string `json:"id"`
	// Role is Leader, Follower, Learner, or Down for a voter that does not serve.
	Role EtcdRole `json:"role"`
	// Leaving means that it is to be removed, as there are more members than declared.
	// +optional
	Leaving bool `json:"leaving,omitempty"`
	// Version is that of its server.
	// +optional
	Version string `json:"version,omitempty"`
	// QuotaBytes is how large its database may grow.
	// +optional
	QuotaBytes int64 `json:"quotaBytes,omitempty"`
}

// EtcdRole is a member's part in its cluster.
type EtcdRole string

// The roles.
const (
	EtcdLeader   EtcdRole = "Leader"
	EtcdFollower EtcdRole = "Follower"
	EtcdLearner  EtcdRole = "Learner"
	EtcdDown     EtcdRole = "Down"
)

// EtcdSnapshot is a file in the backup's PVC.
type EtcdSnapshot struct {
	// Snapshot is the file's name, as restore takes it.
	Snapshot string `json:"snapshot"`
	// Time is when it had been verified.
	// +kubebuilder:validation:XValidation:rule="self.getFullYear() > 0",message="must be a time as in RFC 3339"
	Time metav1.Time `json:"time"`
	// Revision is the last that it has.
	Revision int64 `json:"revision"`
	// Bytes is its size.
	Bytes int64 `json:"bytes"`
}

// EtcdSummary compares what there is with what is declared, as in 2/3.
type EtcdSummary struct {
	// Members counts the voters that serve.
	// +optional
	Members string `json:"members,omitempty"`
	// Disks counts the PVCs that have their size.
	// +optional
	Disks string `json:"disks,omitempty"`
}
