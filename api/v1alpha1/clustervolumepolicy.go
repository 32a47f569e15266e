package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Names by which a workload comes under a policy that nobody has written for it.
const (
	// AllowAnnotation on a workload stands for a VolumePolicy with that allow.
	AllowAnnotation = "stowage.dev/allow"
	// InheritedLabel marks a VolumePolicy that Stowage writes for a ClusterVolumePolicy or an AllowAnnotation.
	InheritedLabel = "stowage.dev/inherited"
	// InheritedFromAnnotation on such a policy names its ClusterVolumePolicy, if it has one.
	InheritedFromAnnotation = "stowage.dev/inherited-from"
	// InheritedPartsAnnotation on such a policy lists "allow" if that is the workload's, and "paused" if that is the cluster's.
	InheritedPartsAnnotation = "stowage.dev/inherited-parts"
)

// ClusterVolumePolicy gives a VolumePolicy to every matching workload that has none of its own.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=cvpol,categories=stowage
// +kubebuilder:printcolumn:name="Allow",type=string,JSONPath=`.spec.allow`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Workloads",type=integer,JSONPath=`.status.workloads`
// +kubebuilder:printcolumn:name="Stalled",type=integer,JSONPath=`.status.stalled`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type ClusterVolumePolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	// +kubebuilder:default={}
	Spec ClusterVolumePolicySpec `json:"spec,omitzero"`
	// +optional
	// +kubebuilder:default={}
	Status ClusterVolumePolicyStatus `json:"status,omitzero"`
}

// ClusterVolumePolicyList is a list of ClusterVolumePolicies.
//
// +kubebuilder:object:root=true
type ClusterVolumePolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ClusterVolumePolicy `json:"items"`
}

// ClusterVolumePolicySpec picks workloads, and has the settings of their policies.
//
// +kubebuilder:validation:XValidation:rule="!has(self.onDrain) || self.onDrain != 'Move' || self.allow in ['Move', 'Shrink']",message="onDrain: Move needs allow: Move or Shrink"
// +kubebuilder:validation:XValidation:rule="!has(self.autoShrink) || self.allow == 'Shrink'",message="autoShrink needs allow: Shrink"
type ClusterVolumePolicySpec struct {
	// NamespaceSelector matches the labels of namespaces. Empty means all but those whose names begin with kube- or openshift-.
	// +optional
	// +kubebuilder:validation:XValidation:rule="(!has(self.matchLabels) || size(self.matchLabels) <= 64) && (!has(self.matchExpressions) || (size(self.matchExpressions) <= 64 && self.matchExpressions.map(e, has(e.values) ? size(e.values) : 0).sum() <= 1000))",message="may have 64 labels, and 64 expressions with 1000 values in all"
	NamespaceSelector metav1.LabelSelector `json:"namespaceSelector,omitzero"`

	// Selector matches the labels of workloads, not those of their pods. Empty means all.
	// +optional
	// +kubebuilder:validation:XValidation:rule="(!has(self.matchLabels) || size(self.matchLabels) <= 64) && (!has(self.matchExpressions) || (size(self.matchExpressions) <= 64 && self.matchExpressions.map(e, has(e.values) ? size(e.values) : 0).sum() <= 1000))",message="may have 64 labels, and 64 expressions with 1000 values in all"
	Selector metav1.LabelSelector `json:"selector,omitzero"`

	// Allow is the most disruptive thing that Stowage may do. A workload's annotation stowage.dev/allow replaces it.
	// +optional
	// +kubebuilder:default=Online
	Allow Allow `json:"allow,omitempty"`

	// AutoGrow applies to every volume.
	// +optional
	AutoGrow *AutoGrow `json:"autoGrow,omitempty"`

	// AutoShrink applies to every volume. It needs allow: Shrink.
	// +optional
	AutoShrink *AutoShrink `json:"autoShrink,omitempty"`

	// OnDrain is as in a VolumePolicy.
	// +optional
	OnDrain OnDrain `json:"onDrain,omitempty"`

	// Window is as in a VolumePolicy.
	// +optional
	Window *Window `json:"window,omitempty"`

	// MaxUnavailable is as in a VolumePolicy, and counts for each workload by itself.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=2147483647
	MaxUnavailable *int32 `json:"maxUnavailable,omitempty"`

	// MaxDowntime is as in a VolumePolicy.
	// +optional
	// +kubebuilder:default="15m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,5}([.][0-9]+)?(h|m|s|ms))+$') && duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 90s, 15m or 2h"
	MaxDowntime *metav1.Duration `json:"maxDowntime,omitempty"`

	// KeepReplaced is as in a VolumePolicy.
	// +optional
	// +kubebuilder:default="72h"
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^(Forever|([0-9]{1,5}([.][0-9]+)?(h|m|s))+)$')",message="must be Forever or a duration in hours, minutes or seconds, such as 72h"
	KeepReplaced string `json:"keepReplaced,omitempty"`

	// Mover is as in a VolumePolicy. What it names has to exist in each namespace.
	// +optional
	Mover Mover `json:"mover,omitzero"`

	// TemplateSync is as in a VolumePolicy.
	// +optional
	// +kubebuilder:default=Auto
	TemplateSync TemplateSync `json:"templateSync,omitempty"`

	// Paused pauses every policy that comes from this one.
	// +optional
	Paused bool `json:"paused,omitempty"`
}

// ClusterVolumePolicyStatus sums up the policies that come from it. Each has its own status.
type ClusterVolumePolicyStatus struct {
	// ObservedGeneration is the generation of the spec that this status describes.
	// +optional
	// +kubebuilder:default=-1
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions are Ready, Reconciling and Stalled. They are about the spec alone, so that no tenant can make it look broken.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:XValidation:rule="self.all(c, c.lastTransitionTime.getFullYear() > 0)",message="times must be as in RFC 3339"
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Workloads counts those that it applies to.
	// +optional
	Workloads int64 `json:"workloads"`

	// Stalled counts those of them whose policies are stalled.
	// +optional
	Stalled int64 `json:"stalled"`
}
