package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Source is a volume, or a directory of one, that another is filled from.
type Source struct {
	// Volume is the name of a claim template, present or past. It is skipped for a pod that has no such PVC.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Volume string `json:"volume"`

	// SubPath is the directory to copy, relative to the source's root. Empty means all of it.
	// +optional
	// +kubebuilder:validation:MaxLength=255
	// +kubebuilder:validation:Pattern=`^(([^/.\x00]|[.][^/.\x00]|[.][.][^/\x00])[^/\x00]*(/([^/.\x00]|[.][^/.\x00]|[.][.][^/\x00])[^/\x00]*)*/?)?$`
	SubPath string `json:"subPath,omitempty"`

	// Path is the directory to copy into, relative to the destination's root. Empty means that root.
	// +optional
	// +kubebuilder:validation:MaxLength=255
	// +kubebuilder:validation:Pattern=`^(([^/.\x00]|[.][^/.\x00]|[.][.][^/\x00])[^/\x00]*(/([^/.\x00]|[.][^/.\x00]|[.][.][^/\x00])[^/\x00]*)*/?)?$`
	Path string `json:"path,omitempty"`
}

// CopyMode says whether data is copied while its pod runs.
// +kubebuilder:validation:Enum=Auto;Warm;Cold
type CopyMode string

const (
	// CopyAuto copies while the pod runs, unless its volumes cannot be mounted a second time.
	CopyAuto CopyMode = "Auto"
	// CopyWarm stalls where CopyAuto would keep a running pod down for the whole copy.
	CopyWarm CopyMode = "Warm"
	// CopyCold never mounts the volumes of a running pod.
	CopyCold CopyMode = "Cold"
)

// Ownership says what happens to a file whose owner the mover cannot give to the copy.
// +kubebuilder:validation:Enum=Exact;Group
type Ownership string

const (
	// OwnershipExact stalls.
	OwnershipExact Ownership = "Exact"
	// OwnershipGroup gives the copy to the workload's user, and the owner's permissions to the file's group.
	OwnershipGroup Ownership = "Group"
)

// Mover configures the pod that copies data.
type Mover struct {
	// Copy is Auto, Warm or Cold. Auto, the default, copies while the pod runs, and if the driver or SELinux refuses a second
	// mount, while it is stopped. Warm stalls instead. Cold always stops the pod first.
	// +optional
	Copy CopyMode `json:"copy,omitempty"`

	// Ownership is Exact, the default, or Group. With Group, a mover that is not root takes over the files of other users,
	// such as a sidecar's. Each keeps its group, which gets its owner's permissions.
	// +optional
	Ownership Ownership `json:"ownership,omitempty"`

	// SecurityContext is laid over the workload's user and groups. With runAsUser or runAsNonRoot, the mover never becomes root by itself.
	// +optional
	SecurityContext *corev1.PodSecurityContext `json:"securityContext,omitempty"`

	// Labels are put on the mover. They may not get it selected by a Service, a PodDisruptionBudget or the StatefulSet.
	// Without them it gets those of the workload's labels that admission demands.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	Labels map[string]string `json:"labels,omitempty"`

	// Annotations are put on the mover.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	Annotations map[string]string `json:"annotations,omitempty"`

	// PriorityClassName replaces the workload's.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$`
	PriorityClassName string `json:"priorityClassName,omitempty"`

	// ServiceAccountName replaces the workload's. The mover mounts no token.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$`
	ServiceAccountName string `json:"serviceAccountName,omitempty"`

	// Resources replace the default requests. What a ResourceQuota or a LimitRange demands besides is added.
	// +optional
	Resources *MoverResources `json:"resources,omitempty"`

	// ImagePullSecrets are added to the workload's own, to pull Stowage's image.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`

	// Bandwidth is the most that is read per second, such as 50Mi. It also slows a cold copy, but never the last pass.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^[+]?[0-9]+([.][0-9]*)?([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$`
	// +kubebuilder:validation:XValidation:rule="!quantity(string(self)).isLessThan(quantity('1Mi')) && !quantity(string(self)).isGreaterThan(quantity('1Ti'))",message="must be from 1Mi to 1Ti, such as 50Mi"
	Bandwidth *resource.Quantity `json:"bandwidth,omitempty"`
}

// MoverResources are a container's requests and limits.
type MoverResources struct {
	// +optional
	Requests Compute `json:"requests,omitzero"`
	// +optional
	Limits Compute `json:"limits,omitzero"`
}

// Compute is an amount of processor and memory.
type Compute struct {
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^[+]?[0-9]+([.][0-9]*)?([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$`
	CPU *resource.Quantity `json:"cpu,omitempty"`
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^[+]?[0-9]+([.][0-9]*)?([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$`
	Memory *resource.Quantity `json:"memory,omitempty"`
}

// Rollback asks for a replaced volume to be put back.
type Rollback struct {
	// To is the name of a kept PVC, as status.replaced lists it.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	To string `json:"to"`

	// LeaveLaterWritesBehind must be true. What was written since the move stays on the volume that the rollback replaces.
	// +kubebuilder:validation:XValidation:rule="self",message="must be true: the pod will not see what it has written since the move"
	LeaveLaterWritesBehind bool `json:"leaveLaterWritesBehind"`
}

// ReplacedVolume is a volume that a move or a rollback has taken from a pod.
type ReplacedVolume struct {
	// Name is that of the PVC that keeps it.
	Name string `json:"name"`
	// Claim is the PVC that it used to be.
	Claim string `json:"claim"`
	// Place is the node or zone that its volume is tied to, if it is, as the PV's node affinity names it. Removing that node loses the volume.
	// +optional
	Place string `json:"place,omitempty"`
	// Expires is when it is released. It is absent for one that is kept for ever.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self.getFullYear() > 0",message="must be a time as in RFC 3339"
	Expires *metav1.Time `json:"expires,omitempty"`
	// Audit is absent unless the move relied on the write tracker. Until it is Passed, the volume does not expire.
	// +optional
	Audit AuditState `json:"audit,omitempty"`
}

// ClaimMove gives the PVC <volume>-<pod> another volume.
type ClaimMove struct {
	// Volume is the name of the claim template.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Volume string `json:"volume"`

	// Name is the PVC's, before and after. It defaults to <volume>-<pod>.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name,omitempty"`

	// UID is that of the PVC that is replaced. A fill has none.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	UID types.UID `json:"uid,omitempty"`

	// Size is the new volume's.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^[+]?[0-9]+([.][0-9]*)?([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$`
	Size resource.Quantity `json:"size"`

	// StorageClassName is the new volume's. Empty means no class.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	StorageClassName string `json:"storageClassName,omitempty"`

	// VolumeAttributesClassName is the new volume's.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	VolumeAttributesClassName string `json:"volumeAttributesClassName,omitempty"`

	// AccessModes are the new volume's, if those differ from the old one's.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=4
	AccessModes []corev1.PersistentVolumeAccessMode `json:"accessModes,omitempty"`

	// From are the sources of a fill.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	From []PinnedSource `json:"from,omitempty"`

	// Restore is the kept PVC whose volume a rollback puts back.
	// +optional
	Restore *PinnedClaim `json:"restore,omitempty"`
}

// PinnedSource is a source and the UID of its PVC.
type PinnedSource struct {
	Source `json:",inline"`
	// Name is the PVC's. It defaults to <volume>-<pod>.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name,omitempty"`
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	UID types.UID `json:"uid"`
}

// PinnedClaim is one particular PVC.
type PinnedClaim struct {
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	UID types.UID `json:"uid"`
}

// MoveStatus names the volumes of one PVC's move.
type MoveStatus struct {
	// Volume is the name of the claim template.
	Volume string `json:"volume"`

	// OldVolume is the PersistentVolume that the PVC had.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	OldVolume string `json:"oldVolume,omitempty"`

	// OldRequest is the size that the PVC asked for. The PVC that keeps its volume asks for no more.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^[+]?[0-9]+([.][0-9]*)?([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$`
	OldRequest *resource.Quantity `json:"oldRequest,omitempty"`

	// NewVolume is the PersistentVolume that it gets.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	NewVolume string `json:"newVolume,omitempty"`

	// NewClaimUID is that of the PVC which holds the new volume until the swap.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	NewClaimUID types.UID `json:"newClaimUID,omitempty"`

	// HoldsData means that the new volume has files already, or may have and is of a class that retains. It is neither written nor deleted.
	// +optional
	HoldsData bool `json:"holdsData,omitempty"`

	// Successor is the manifest, in JSON, of the PVC that the swap creates. It is written with the commit.
	// +optional
	Successor string `json:"successor,omitempty"`

	// Audit is the order, in JSON, for the audit of the old volume, if that needs one. It is written with the commit.
	// +optional
	// +kubebuilder:validation:MaxLength=16384
	Audit string `json:"audit,omitempty"`
}

// CopyStatus is how far the mover is.
type CopyStatus struct {
	// Cold means that nothing can be copied until the pod has stopped.
	// +optional
	Cold bool `json:"cold,omitempty"`

	// WhyCold is the cause of that, in words.
	// +optional
	WhyCold string `json:"whyCold,omitempty"`

	// Remote is set if the data goes to another node, over the network.
	// +optional
	Remote *RemoteCopy `json:"remote,omitempty"`

	// RunAs is who the mover has turned out to have to be, where the workload's own user and groups could not copy.
	// +optional
	RunAs MoverIdentity `json:"runAs,omitzero"`

	// RootDenied means that a mover lacked a permission although it was root, as on NFS with root squashing.
	// +optional
	RootDenied bool `json:"rootDenied,omitempty"`

	// Denied means that the copy failed for a cause that another try would meet again: a permission, a label or a kind of file.
	// +optional
	Denied bool `json:"denied,omitempty"`

	// SourceFSGroup is the fsGroup of the pod that used a fill's sources when it began.
	// +optional
	SourceFSGroup *int64 `json:"sourceFSGroup,omitempty"`

	// Inspecting means that the new volumes are not yet known to be empty. Nothing is copied until they are.
	// +optional
	Inspecting bool `json:"inspecting,omitempty"`

	// DowntimeSeconds is how long a move is predicted to hold its pod, besides the time that the pod takes to stop.
	// +optional
	DowntimeSeconds int64 `json:"downtimeSeconds,omitempty"`

	// WhyUntracked is why that prediction includes reading a large file whole, although the write tracker is enabled.
	// +optional
	WhyUntracked string `json:"whyUntracked,omitempty"`

	// CaughtUp means that the data fits and has been copied and verified, but for the latest writes.
	// +optional
	CaughtUp bool `json:"caughtUp,omitempty"`

	// Pass counts the passes over the data, from 1. The figures below are those of this pass.
	// +optional
	Pass int64 `json:"pass,omitempty"`
	// +optional
	Bytes int64 `json:"bytes,omitempty"`
	// +optional
	TotalBytes int64 `json:"totalBytes,omitempty"`
	// +optional
	Files int64 `json:"files,omitempty"`
	// +optional
	TotalFiles int64 `json:"totalFiles,omitempty"`
	// +optional
	BytesPerSecond int64 `json:"bytesPerSecond,omitempty"`
	// +optional
	SecondsLeft int64 `json:"secondsLeft,omitempty"`

	// LostMovers are the UIDs of mover pods that died or had to be replaced.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	LostMovers []string `json:"lostMovers,omitempty"`
}

// RemoteCopy names the nodes of a copy over the network.
type RemoteCopy struct {
	// From is the node on which the old volumes are read. It is empty until that is known.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	From string `json:"from,omitempty"`

	// To is the node on which the new volumes are written. It is empty until that is known.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	To string `json:"to,omitempty"`
}

// MoverIdentity is laid over the workload's user and groups.
type MoverIdentity struct {
	// +optional
	User *int64 `json:"user,omitempty"`

	// Groups are those of the files.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Groups []int64 `json:"groups,omitempty"`

	// FSGroup opens the top directory of a new volume to a mover that may not be root, where the workload has no fsGroup.
	// +optional
	FSGroup *int64 `json:"fsGroup,omitempty"`
}
