package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Storage is one PVC for each pod of a workload.
//
// +kubebuilder:validation:XValidation:rule="self.allow == 'Shrink' || !self.enabled || !oldSelf.enabled || !quantity(string(self.size)).isGreaterThan(quantity('0')) || !quantity(string(self.size)).isLessThan(quantity(string(oldSelf.size)))",message="a lower size copies the data to smaller volumes, which needs allow: Shrink",fieldPath=".size"
// +kubebuilder:validation:XValidation:rule="self.allow in ['Move', 'Shrink'] || !self.enabled || !oldSelf.enabled || !quantity(string(self.size)).isGreaterThan(quantity('0')) || !quantity(string(oldSelf.size)).isGreaterThan(quantity('0')) || (has(self.storageClassName) ? has(oldSelf.storageClassName) && self.storageClassName == oldSelf.storageClassName : !has(oldSelf.storageClassName))",message="another StorageClass copies the data to other volumes, which needs allow: Move or Shrink",fieldPath=".storageClassName"
// +kubebuilder:validation:XValidation:rule="!has(self.autoGrow) || !quantity(string(self.autoGrow.limit)).isLessThan(quantity(string(self.size)))",message="autoGrow.limit may not be below size"
type Storage struct {
	// Enabled set to false means an emptyDir and no PVC, as a size of 0 does.
	// +optional
	// +kubebuilder:default=true
	Enabled *bool `json:"enabled,omitempty"`

	// Size is a floor, but under allow: Shrink and without autoGrow it is exact.
	// +optional
	// +kubebuilder:default="1Gi"
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="string(self).matches('^[0-9]+([.][0-9]+)?([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$') && (!quantity(string(self)).isGreaterThan(quantity('0')) || !quantity(string(self)).isLessThan(quantity('1Mi'))) && !quantity(string(self)).isGreaterThan(quantity('1Ei'))",message="must be 0 or a size from 1Mi to 1Ei, such as 10Gi"
	Size *resource.Quantity `json:"size,omitempty"`

	// StorageClassName is the cluster's default class if absent. Empty means no class, for volumes made by hand.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$`
	StorageClassName *string `json:"storageClassName,omitempty"`

	// AccessModes is ReadWriteOnce if absent.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=3
	// +kubebuilder:validation:items:Enum=ReadWriteOnce;ReadWriteOncePod;ReadWriteMany
	AccessModes []corev1.PersistentVolumeAccessMode `json:"accessModes,omitempty"`

	// ClaimTemplate is the rest of a PVC, such as its labels or a selector.
	// +optional
	ClaimTemplate ClaimTemplate `json:"claimTemplate,omitzero"`

	// AutoGrow enlarges each PVC before it fills.
	// +optional
	AutoGrow *AutoGrow `json:"autoGrow,omitempty"`

	// Allow is the most disruptive thing that Stowage may do to change these volumes.
	// +optional
	// +kubebuilder:default=Restart
	Allow Allow `json:"allow,omitempty"`

	// WhenDeleted is what becomes of a PVC when the workload is deleted, or no longer has a use for it.
	// +optional
	// +kubebuilder:default=Retain
	WhenDeleted Retention `json:"whenDeleted,omitempty"`
}

// Persistent reports whether there is a PVC.
func (s *Storage) Persistent() bool {
	return s != nil && (s.Enabled == nil || *s.Enabled) && s.Size != nil && !s.Size.IsZero()
}

// Retention is what becomes of a PVC that is no longer used.
//
// +kubebuilder:validation:Enum=Retain;Delete
type Retention string

const (
	// RetentionRetain keeps the PVC.
	RetentionRetain Retention = "Retain"
	// RetentionDelete deletes it.
	RetentionDelete Retention = "Delete"
)

// ClaimTemplate is what Storage has no field for.
type ClaimTemplate struct {
	// +optional
	Metadata ClaimMetadata `json:"metadata,omitzero"`

	// +optional
	// +kubebuilder:validation:XValidation:rule="!has(self.resources) || (!has(self.resources.requests) && !has(self.resources.limits))",message="resources overlaps with size; set that instead"
	// +kubebuilder:validation:XValidation:rule="!has(self.storageClassName)",message="storageClassName overlaps with the field beside claimTemplate; set that instead"
	// +kubebuilder:validation:XValidation:rule="!has(self.accessModes)",message="accessModes overlaps with the field beside claimTemplate; set that instead"
	// +kubebuilder:validation:XValidation:rule="!has(self.volumeName)",message="volumeName would give every pod the same volume; use a selector"
	// +kubebuilder:validation:XValidation:rule="!has(self.volumeMode) || self.volumeMode == 'Filesystem'",message="volumeMode must be Filesystem"
	Spec corev1.PersistentVolumeClaimSpec `json:"spec,omitzero"`
}

// ClaimMetadata is added to each PVC.
type ClaimMetadata struct {
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	Labels map[string]string `json:"labels,omitempty"`
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	Annotations map[string]string `json:"annotations,omitempty"`
}
