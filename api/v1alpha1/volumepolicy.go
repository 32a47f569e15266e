package v1alpha1

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// VolumePolicy says what the volumes of some StatefulSets should be, and what Stowage may do to get there.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=vpol,categories=stowage
// +kubebuilder:printcolumn:name="Allow",type=string,JSONPath=`.spec.allow`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type VolumePolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec VolumePolicySpec `json:"spec"`
	// +optional
	// +kubebuilder:default={}
	Status VolumePolicyStatus `json:"status,omitzero"`
}

// VolumePolicyList is a list of VolumePolicies.
//
// +kubebuilder:object:root=true
type VolumePolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []VolumePolicy `json:"items"`
}

// VolumePolicySpec is what a user declares.
//
// +kubebuilder:validation:XValidation:rule="!has(self.rollback) || size(self.rollback) == 0 || self.allow in ['Move', 'Shrink']",message="a rollback needs allow: Move or Shrink"
// +kubebuilder:validation:XValidation:rule="!has(self.onDrain) || self.onDrain != 'Move' || self.allow in ['Move', 'Shrink']",message="onDrain: Move needs allow: Move or Shrink"
// +kubebuilder:validation:XValidation:rule="!has(self.volumes) || self.volumes.all(v, !has(v.autoShrink) || (self.allow == 'Shrink' && (!has(v.allow) || v.allow == 'Shrink')))",message="autoShrink needs allow: Shrink"
// +kubebuilder:validation:XValidation:rule="!has(self.target.claimSelector) || self.allow == 'Online'",message="claimSelector only grows PVCs online, so allow must be Online"
// +kubebuilder:validation:XValidation:rule="!has(self.target.claimSelector) || !has(self.volumes) || size(self.volumes) <= 1",message="with claimSelector, one entry in volumes applies to every selected PVC; write a policy for each group of PVCs"
// +kubebuilder:validation:XValidation:rule="!has(self.target.claimSelector) || !has(self.volumes) || self.volumes.all(v, !has(v.storageClassName) && !has(v.volumeAttributesClassName) && !has(v.from))",message="with claimSelector, a volume takes only size, autoGrow and expansion"
// +kubebuilder:validation:XValidation:rule="!has(self.target.deployment) || !has(self.onDrain) || self.onDrain != 'Move'",message="onDrain: Move is only for StatefulSets"
// +kubebuilder:validation:XValidation:rule="!has(self.target.deployment) || !has(self.volumes) || self.volumes.all(v, !has(v.from) && !has(v.mayStart) && !has(v.autoShrink))",message="from, mayStart and autoShrink are only for StatefulSets"
type VolumePolicySpec struct {
	// Target picks StatefulSets, a Deployment or PVCs in the policy's namespace.
	Target Target `json:"target"`

	// Allow is the most disruptive thing that Stowage may do. Each level includes those before it.
	// +optional
	// +kubebuilder:default=Online
	Allow Allow `json:"allow,omitempty"`

	// OnDrain is Stay or Move. With Move, the eviction of a pod from a cordoned or tainted node moves the volumes that tie it there.
	// It defaults to Stay, as a drain for a reboot should copy nothing.
	// +optional
	OnDrain OnDrain `json:"onDrain,omitempty"`

	// Window confines the start of restarts and moves, but for a disk that is about to fill, a rollback, a drain and a pod that is down.
	// +optional
	Window *Window `json:"window,omitempty"`

	// Volumes overrides claim templates, by name. An override changes PVCs and never the StatefulSet.
	// With claimSelector there is one entry, of any name, for all the selected PVCs.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	Volumes []Volume `json:"volumes,omitempty"`

	// MaxUnavailable is how many of all the targeted pods may be down, for any reason, once a Ready pod is evicted.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=2147483647
	MaxUnavailable *int32 `json:"maxUnavailable,omitempty"`

	// MaxDowntime is how long a pod may be held. After that it is released, and the rollout stalls.
	// +optional
	// +kubebuilder:default="15m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,5}([.][0-9]+)?(h|m|s|ms))+$') && duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 90s, 15m or 2h"
	MaxDowntime *metav1.Duration `json:"maxDowntime,omitempty"`

	// KeepReplaced is how long a replaced volume stays for a rollback: a duration, or Forever.
	// +optional
	// +kubebuilder:default="72h"
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^(Forever|([0-9]{1,5}([.][0-9]+)?(h|m|s))+)$')",message="must be Forever or a duration in hours, minutes or seconds, such as 72h"
	KeepReplaced string `json:"keepReplaced,omitempty"`

	// Rollback puts replaced volumes back. An entry acts once, and can then be removed.
	// +optional
	// +listType=map
	// +listMapKey=to
	// +kubebuilder:validation:MaxItems=256
	Rollback []Rollback `json:"rollback,omitempty"`

	// Mover configures the pod that copies data.
	// +optional
	Mover Mover `json:"mover,omitzero"`

	// TemplateSync says whether a StatefulSet is recreated, with its pods running, to store edited claim templates.
	// +optional
	// +kubebuilder:default=Auto
	TemplateSync TemplateSync `json:"templateSync,omitempty"`

	// Paused starts no change, and releases any held pod. Edits of the claim templates are still recorded.
	// +optional
	Paused bool `json:"paused,omitempty"`
}

// Target picks StatefulSets by name or by label, a Deployment by name, or PVCs by label.
//
// +kubebuilder:validation:XValidation:rule="[has(self.statefulSet), has(self.selector), has(self.claimSelector), has(self.deployment)].exists_one(set, set)",message="set exactly one of statefulSet, selector and claimSelector, or a deployment"
type Target struct {
	// StatefulSet is the name of one StatefulSet.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	StatefulSet string `json:"statefulSet,omitempty"`

	// Deployment is the name of one Deployment. Its volumes are the PVCs that its pod template names.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Deployment string `json:"deployment,omitempty"`

	// Selector matches the labels of StatefulSets, not those of their pods.
	// +optional
	// +kubebuilder:validation:XValidation:rule="(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",message="an empty selector would match every StatefulSet; give matchLabels or matchExpressions"
	// +kubebuilder:validation:XValidation:rule="(!has(self.matchLabels) || size(self.matchLabels) <= 64) && (!has(self.matchExpressions) || (size(self.matchExpressions) <= 64 && self.matchExpressions.map(e, has(e.values) ? size(e.values) : 0).sum() <= 1000))",message="may have 64 labels, and 64 expressions with 1000 values in all"
	Selector *metav1.LabelSelector `json:"selector,omitempty"`

	// ClaimSelector matches the labels of any PVCs. They are only ever grown online.
	// +optional
	// +kubebuilder:validation:XValidation:rule="(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",message="an empty selector would match every PVC; give matchLabels or matchExpressions"
	// +kubebuilder:validation:XValidation:rule="(!has(self.matchLabels) || size(self.matchLabels) <= 64) && (!has(self.matchExpressions) || (size(self.matchExpressions) <= 64 && self.matchExpressions.map(e, has(e.values) ? size(e.values) : 0).sum() <= 1000))",message="may have 64 labels, and 64 expressions with 1000 values in all"
	ClaimSelector *metav1.LabelSelector `json:"claimSelector,omitempty"`
}

// The rule of size stands on the struct for the same reason as those of AutoGrow.

// Volume overrides one claim template.
// +kubebuilder:validation:XValidation:rule="!has(self.size) || [self.size].all(v, string(v).matches('^[0-9]+([.][0-9]+)?([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$') && !quantity(string(v)).isLessThan(quantity('1Mi')) && !quantity(string(v)).isGreaterThan(quantity('1Ei')))",message="must be a size from 1Mi to 1Ei, such as 20Gi",fieldPath=".size"
type Volume struct {
	// Name is the name of the claim template, or of the volume in a Deployment's pod template.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// Size replaces the template's size. It is a floor, but under allow: Shrink and with neither autoGrow nor autoShrink it is exact.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=32
	Size *resource.Quantity `json:"size,omitempty"`

	// StorageClassName replaces the template's class. An existing PVC of another class has to move.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	StorageClassName *string `json:"storageClassName,omitempty"`

	// VolumeAttributesClassName replaces the template's. PVCs get it in place.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	VolumeAttributesClassName *string `json:"volumeAttributesClassName,omitempty"`

	// AutoGrow enlarges each PVC before it fills.
	// +optional
	AutoGrow *AutoGrow `json:"autoGrow,omitempty"`

	// AutoShrink moves each PVC that stays mostly empty to a smaller volume. It needs allow: Shrink.
	// +optional
	AutoShrink *AutoShrink `json:"autoShrink,omitempty"`

	// From fills this volume from others before a pod first starts on it. The sources are kept.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	From []Source `json:"from,omitempty"`

	// MayStart lets an edit of the claim templates start pods on this volume in place of their data. Without it, or a from,
	// such an edit is refused. The entry may then name any volume of the pod, and one that it has yet to get.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=2
	MayStart []VolumeState `json:"mayStart,omitempty"`

	// Allow holds this volume to less than spec.allow. It never permits more.
	// +optional
	Allow Allow `json:"allow,omitempty"`

	// Expansion says whether the volume can grow while attached. Auto asks its class.
	// +optional
	// +kubebuilder:default=Auto
	// +kubebuilder:validation:Enum=Auto;Online;Offline
	Expansion Expansion `json:"expansion,omitempty"`
}

// VolumeState is what a volume has in place of a pod's data.
//
// +kubebuilder:validation:Enum=Empty;Stale
type VolumeState string

const (
	// VolumeEmpty is a new PVC, or an emptyDir.
	VolumeEmpty VolumeState = "Empty"
	// VolumeStale is a PVC that exists already, with whatever it holds.
	VolumeStale VolumeState = "Stale"
)

// Allow is a level of disruption.
//
// +kubebuilder:validation:Enum=Online;Restart;Move;Shrink
type Allow string

const (
	// AllowOnline never stops a pod that has a running container.
	AllowOnline Allow = "Online"
	// AllowRestart also stops pods, for volumes that grow only while detached.
	AllowRestart Allow = "Restart"
	// AllowMove also copies data to other volumes, and so deletes and creates PVCs.
	AllowMove Allow = "Move"
	// AllowShrink also makes a size in the policy exact, and moves a larger PVC to a smaller volume.
	AllowShrink Allow = "Shrink"
)

// Levels are all of them, from the least.
var Levels = []Allow{AllowOnline, AllowRestart, AllowMove, AllowShrink}

// Includes reports whether this level permits what another does.
func (a Allow) Includes(other Allow) bool {
	return max(slices.Index(Levels, a), 0) >= slices.Index(Levels, other)
}

// KeepForever is the value of KeepReplaced that never releases a volume.
const KeepForever = "Forever"

// Expansion is a way to grow a volume.
type Expansion string

const (
	// ExpansionAuto is online for a class known to support it, and otherwise offline.
	ExpansionAuto Expansion = "Auto"
	// ExpansionOnline grows a volume while its pod runs.
	ExpansionOnline Expansion = "Online"
	// ExpansionOffline grows a volume while its pod is held.
	ExpansionOffline Expansion = "Offline"
)

// TemplateSync is what becomes of a stale claim template.
//
// +kubebuilder:validation:Enum=Auto;Recreate;Keep
type TemplateSync string

const (
	// TemplateSyncAuto is Keep for a StatefulSet that another controller owns, and otherwise Recreate.
	TemplateSyncAuto TemplateSync = "Auto"
	// TemplateSyncRecreate replaces the StatefulSet while its pods keep running.
	TemplateSyncRecreate TemplateSync = "Recreate"
	// TemplateSyncKeep leaves the stale template. New PVCs still get the declared size.
	TemplateSyncKeep TemplateSync = "Keep"
)

// VolumePolicyStatus is what Stowage last saw.
type VolumePolicyStatus struct {
	// ObservedGeneration is the generation of the spec that this status describes. It starts at -1, so that tools do
	// not take a new policy for a finished one.
	// +optional
	// +kubebuilder:default=-1
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions are Ready, Reconciling, Stalled, TemplatesSynced, UsageKnown, WebhookReachable and, if a volume has from, Prepared.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:XValidation:rule="self.all(c, c.lastTransitionTime.getFullYear() > 0)",message="times must be as in RFC 3339"
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Claims has a row for each targeted PVC.
	// +optional
	// +listType=atomic
	Claims []ClaimStatus `json:"claims,omitempty"`

	// Replaced lists the volumes that can be rolled back to.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=10000
	Replaced []ReplacedVolume `json:"replaced,omitempty"`
}

// ClaimStatus compares one PVC with what is declared for it.
type ClaimStatus struct {
	// Name is the name of the PVC.
	Name string `json:"name"`
	// Pod is the pod that the PVC belongs to, whether or not it exists. For a selected PVC it is one that mounts it, if any.
	// +optional
	Pod string `json:"pod,omitempty"`
	// Volume is the name of the claim template, or of the entry in volumes.
	// +optional
	Volume string `json:"volume,omitempty"`
	// Declared is the size that the PVC should have at least.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[+-]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?0*[0-9]{1,3})?$`
	Declared resource.Quantity `json:"declared"`
	// Capacity is the size that it has. It is absent until the PVC is bound.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[+-]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?0*[0-9]{1,3})?$`
	Capacity *resource.Quantity `json:"capacity,omitempty"`
	// Target is the size that autoGrow is taking the PVC to. It is absent once the PVC has it.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[+-]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?0*[0-9]{1,3})?$`
	Target *resource.Quantity `json:"target,omitempty"`
	// ShrinkAt is when autoShrink makes the PVC smaller, if it stays as empty as it is. A window may put that off.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self.getFullYear() > 0",message="must be a time as in RFC 3339"
	ShrinkAt *metav1.Time `json:"shrinkAt,omitempty"`
	// Usage is absent while there are no statistics, as for a PVC that no pod mounts.
	// +optional
	Usage *Usage `json:"usage,omitempty"`
	// State says how far the PVC is.
	State ClaimState `json:"state"`
	// Reason says why the PVC is stalled.
	// +optional
	Reason string `json:"reason,omitempty"`
	// Idle marks a PVC that no pod mounts, such as one left by a scale-down. It never keeps the policy from being Ready.
	// +optional
	Idle bool `json:"idle,omitempty"`
}

// ClaimState is how far a PVC is from what is declared.
type ClaimState string

const (
	// ClaimSatisfied has at least the declared size.
	ClaimSatisfied ClaimState = "Satisfied"
	// ClaimUnbound has no volume yet.
	ClaimUnbound ClaimState = "Unbound"
	// ClaimPending waits for its turn.
	ClaimPending ClaimState = "Pending"
	// ClaimGrowing has been asked to grow.
	ClaimGrowing ClaimState = "Growing"
	// ClaimAwaitingNode has a larger disk, and its filesystem has yet to follow.
	ClaimAwaitingNode ClaimState = "AwaitingNode"
	// ClaimMoving is being given another volume.
	ClaimMoving ClaimState = "Moving"
	// ClaimModifying is being given another attributes class.
	ClaimModifying ClaimState = "Modifying"
	// ClaimStalled cannot go on.
	ClaimStalled ClaimState = "Stalled"
)
