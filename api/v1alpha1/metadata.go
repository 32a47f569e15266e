package v1alpha1

// Prefix begins the names of Stowage's own labels and annotations.
const Prefix = "stowage.dev/"

// Names that Stowage reads or writes on objects of other kinds.
const (
	// ExpansionAnnotation on a StorageClass says whether its volumes grow while attached: Online or Offline.
	ExpansionAnnotation = "stowage.dev/expansion"
	// PendingEditAnnotation on a StatefulSet or a PVC holds what its owner asked for, and Kubernetes would not store.
	PendingEditAnnotation = "stowage.dev/wish"
	// FormerClassesAnnotation on a StatefulSet holds, in JSON, the class that each template's PVCs had before it named one.
	FormerClassesAnnotation = "stowage.dev/former-classes"
	// FormerServiceAnnotation on a StatefulSet holds the serviceName that it had. A pod with that subdomain has to restart.
	FormerServiceAnnotation = "stowage.dev/former-service"
	// RecreatingAnnotation on a StatefulSet, and on the PVCs that it owns, holds the UID of the StatefulSet that is being recreated.
	RecreatingAnnotation = "stowage.dev/recreating"
	// RequestedAnnotation on a PVC holds the size that Stowage last asked for.
	RequestedAnnotation = "stowage.dev/requested"
	// AutoGrowAnnotation on a PVC holds, in JSON, the size that autoGrow last chose and the filesystem that it saw.
	AutoGrowAnnotation = "stowage.dev/auto-grow"
	// NudgeAnnotation on a pod changes to make its kubelet grow a filesystem at once.
	NudgeAnnotation = "stowage.dev/nudge"
	// RestartLastAnnotation set to "true" on a pod, such as a primary's, has it stopped after a policy's other pods.
	RestartLastAnnotation = "stowage.dev/restart-last"
	// HeldByAnnotation on a pod names the VolumeChange that holds it.
	HeldByAnnotation = "stowage.dev/held-by"
	// SavedClaimAnnotation and a number, on a held pod, hold the manifest of a PVC that was deleted and is made again.
	SavedClaimAnnotation = "stowage.dev/saved-claim-"
	// HeldLabel marks a held pod that is no StatefulSet's, by which the operator finds it.
	HeldLabel = "stowage.dev/held"
	// GateLabel on a VolumeChange has the API server refuse new pods on its PVCs, for as long as it holds the old ones.
	GateLabel = "stowage.dev/gate"
	// HoldFinalizer keeps a stopped pod's name taken, so that its StatefulSet does not replace it.
	HoldFinalizer = "stowage.dev/hold"
)

// Names that moves use.
const (
	// MoveFinalizer keeps a VolumeChange until its volumes are in order, and a new PVC until its volume is stamped.
	MoveFinalizer = "stowage.dev/move"
	// ChangeAnnotation on a mover or a PVC names the VolumeChange that made it.
	ChangeAnnotation = "stowage.dev/change"
	// StampAnnotation on a PersistentVolume holds the UID of the only VolumeChange that may write to it.
	StampAnnotation = "stowage.dev/stamp"
	// FenceAnnotation on a stamped PersistentVolume has a new value each time that it is closed to new pods.
	FenceAnnotation = "stowage.dev/fence"
	// ReclaimPolicyAnnotation on a stamped PersistentVolume holds the reclaim policy that it gets back.
	ReclaimPolicyAnnotation = "stowage.dev/reclaim-policy"
	// BorrowedAnnotation marks a stamped PersistentVolume that was Available, and has not been written. It becomes Available again.
	BorrowedAnnotation = "stowage.dev/borrowed"
	// ReplacedAnnotation on a kept PVC names the PVC that its volume used to be.
	ReplacedAnnotation = "stowage.dev/replaced"
	// ReplacedInAnnotation on a kept PVC names the StatefulSet of that PVC, or has its Deployment's name and ".deploy".
	ReplacedInAnnotation = "stowage.dev/replaced-in"
	// ReplacedVolumeAnnotation on a kept PVC names the volume of that PVC, where its name does not tell.
	ReplacedVolumeAnnotation = "stowage.dev/replaced-volume"
	// FollowsModesAnnotation marks a PVC that was moved for its access modes. It moves again if its template's differ.
	FollowsModesAnnotation = "stowage.dev/follows-modes"
	// RestoredAnnotation on a PVC names the kept PVC that it was rolled back to.
	RestoredAnnotation = "stowage.dev/restored"
	// RolledBackAnnotation on a PVC holds what was declared when it was rolled back. It does not move to that again.
	RolledBackAnnotation = "stowage.dev/rolled-back-from"
	// FilledAnnotation on a PVC lists the volumes in which its data has gone on. They are not filled from it again.
	FilledAnnotation = "stowage.dev/filled"
	// RoleLabel marks movers, new and kept PVCs, and the Secrets that the operator reads.
	RoleLabel = "stowage.dev/role"
	// NoBackupLabel set to "true" has Velero leave out what only a change in flight needs.
	NoBackupLabel = "velero.io/exclude-from-backup"
)

// Names that workloads use.
const (
	// ClusterLabel names the workload that an object belongs to.
	ClusterLabel = "stowage.dev/cluster"
	// ShardLabel holds the number of a server's shard.
	ShardLabel = "stowage.dev/shard"
	// MemberLabel names a server.
	MemberLabel = "stowage.dev/member"
	// LayoutLabel lists a server's claim templates, and ends in a digest of what cannot be changed in a PVC.
	LayoutLabel = "stowage.dev/layout"
	// OwnerAnnotation and RevisionAnnotation on a pod hold the UID and the revision of the server that it was made for.
	OwnerAnnotation    = "stowage.dev/owner"
	RevisionAnnotation = "stowage.dev/revision"
	// FilesAnnotation on a pod changes to make its kubelet mount a changed Secret or ConfigMap, or probe, at once.
	FilesAnnotation = "stowage.dev/files"
	// RetiredAnnotation marks a PVC whose server has left its cluster, so that its identity is not used again.
	RetiredAnnotation = "stowage.dev/retired"
	// NeedsRestartAnnotation on a ValkeyNode holds the digest of a config that its server cannot take live.
	NeedsRestartAnnotation = "stowage.dev/needs-restart"
	// AcceptDataLossAnnotation on a ValkeyCluster lists lost primaries, by ID, whose slots may be served again empty.
	AcceptDataLossAnnotation = "stowage.dev/accept-data-loss"
)
