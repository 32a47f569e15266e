package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ReasonAutoGrowBlocked means that all is as declared, but a PVC could not grow by itself if it filled up.
const ReasonAutoGrowBlocked = "AutoGrowBlocked"

// Before 1.34, Kubernetes ignores the MaxLength of an int-or-string when it prices a rule, and refuses a CRD that reads
// one for each entry of a list. So the rules of such fields stand on their struct, and read them through [self.field].

// AutoGrow enlarges each PVC by itself before it fills. It changes PVCs, and never a template.
// +kubebuilder:validation:XValidation:rule="!has(self.threshold) || [self.threshold].all(v, type(v) == string && (v.matches('^[1-9][0-9]?%$') || (v.matches('^[0-9]{1,15}([.][0-9]{1,3})?([KMGTP]i|[kMGTP])$') && !quantity(v).isLessThan(quantity('1Mi')) && !quantity(v).isGreaterThan(quantity('1Ei')))))",message="must be a percentage from 1% to 99%, such as 80%, or the space to keep free, such as 5Gi",fieldPath=".threshold"
// +kubebuilder:validation:XValidation:rule="!has(self.step) || [self.step].all(v, type(v) == string && (v.matches('^[1-9][0-9]{0,2}%$') || (v.matches('^[0-9]{1,15}([.][0-9]{1,3})?([KMGTP]i|[kMGTP])$') && !quantity(v).isLessThan(quantity('1Mi')) && !quantity(v).isGreaterThan(quantity('1Ei')))))",message="must be a percentage from 1% to 999%, such as 25%, or a size, such as 10Gi",fieldPath=".step"
// +kubebuilder:validation:XValidation:rule="[self.limit].all(v, string(v).matches('^[0-9]+([.][0-9]+)?([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$') && !quantity(string(v)).isLessThan(quantity('1Mi')) && !quantity(string(v)).isGreaterThan(quantity('1Ei')))",message="must be a size from 1Mi to 1Ei, such as 1Ti",fieldPath=".limit"
type AutoGrow struct {
	// Threshold is how full a filesystem may get: a percentage of its bytes and inodes, or the space to keep free.
	// +optional
	// +kubebuilder:default="80%"
	Threshold Amount `json:"threshold,omitempty"`

	// Step is the least that a PVC grows by, if its quota has the room: a percentage of its size, or a quantity.
	// +optional
	// +kubebuilder:default="25%"
	Step Amount `json:"step,omitempty"`

	// Limit is the size that no PVC is grown past.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=32
	Limit resource.Quantity `json:"limit"`

	// Cooldown is the least time from one change of a volume to its next automatic growth. The default is none, or
	// what the chart lists for the provisioner.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,5}([.][0-9]+)?(h|m|s|ms))+$')",message="must be a duration, such as 0s, 10m or 6h"
	Cooldown *metav1.Duration `json:"cooldown,omitempty"`

	// LookAhead also grows a PVC that is below the threshold, if at its rate of filling it could be full before
	// the next statistics have been acted on.
	// +optional
	// +kubebuilder:default=true
	LookAhead *bool `json:"lookAhead,omitempty"`
}

// Amount is a percentage, such as 80%, or a size, such as 5Gi. The schema lets a bare number in only to explain it.
//
// +kubebuilder:validation:Type=""
// +kubebuilder:validation:XIntOrString
// +kubebuilder:validation:MaxLength=32
type Amount string

// Usage is how full a PVC's filesystem is. It is written again only when it has changed materially.
type Usage struct {
	// UsedBytes and AvailableBytes are as df shows them.
	UsedBytes      int64 `json:"usedBytes"`
	AvailableBytes int64 `json:"availableBytes"`

	// UsedInodes and FreeInodes are absent for a filesystem that does not count them.
	// +optional
	UsedInodes int64 `json:"usedInodes,omitempty"`
	// +optional
	FreeInodes int64 `json:"freeInodes,omitempty"`

	// FullAt is when the bytes or inodes would run out, at the present size and rate. It is absent unless they are filling.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self.getFullYear() > 0",message="must be a time as in RFC 3339"
	FullAt *metav1.Time `json:"fullAt,omitempty"`
}
