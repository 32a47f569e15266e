package model

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/untrusted"
)

// SampleLifetime is how long a sample is acted on, and so how long a silence lasts before it is a gap.
const SampleLifetime = 5 * time.Minute

// AutoTarget is a claim's AutoGrowAnnotation. With it on the claim, the rest of the engine needs no statistics.
type AutoTarget struct {
	Size resource.Quantity `json:"size"`
	// Bytes and Inodes are totals that the filesystem passes with the growth. Statistics that show no more are from before it.
	Bytes  int64 `json:"bytes"`
	Inodes int64 `json:"inodes,omitempty"`
	// Changes are the volume's earlier ones that count against its provider's budget.
	Changes []metav1.Time `json:"changes,omitempty"`
	// Alone gives the growth a restart to itself. It is recorded because the stall that calls for it ends with its change.
	Alone bool `json:"alone,omitempty"`
}

// AutoTargetOf takes a damaged annotation to be absent: the next growth writes it afresh.
func AutoTargetOf(claim *corev1.PersistentVolumeClaim) (AutoTarget, bool) {
	var target AutoTarget
	text, ok := claim.Annotations[v1alpha1.AutoGrowAnnotation]
	return target, ok && untrusted.Unmarshal[struct{ Size untrusted.Quantity }]([]byte(text), &target) == nil
}

// SizeFor is the size that a claim should have: what is declared, or what autoGrow has chosen within its limit.
func (v Volume) SizeFor(claim *corev1.PersistentVolumeClaim) resource.Quantity {
	if target, ok := AutoTargetOf(claim); ok && v.AutoGrow != nil {
		return Larger(v.Size, Smaller(target.Size, v.AutoGrow.Limit))
	}
	return v.Size
}

// StartingSize is the size of a new claim, which will soon hold as much as its siblings do.
func (v Volume) StartingSize(siblings []*corev1.PersistentVolumeClaim) resource.Quantity {
	size := v.Size
	for _, sibling := range siblings {
		if v.AutoGrow != nil {
			size = Larger(size, Smaller(PresentSize(sibling), v.AutoGrow.Limit))
		}
	}
	return size
}

// OwnGrowth returns a claim's target if the claim has grown to it, and has been asked for nothing else since.
func OwnGrowth(claim *corev1.PersistentVolumeClaim) (AutoTarget, bool) {
	target, ok := AutoTargetOf(claim)
	return target, ok && target.Size.Equal(*claim.Spec.Resources.Requests.Storage()) && target.Size.Cmp(*claim.Status.Capacity.Storage()) <= 0
}

// Sample is one measurement of a filesystem.
type Sample struct {
	// Time is when it was reported, by the operator's clock. It was measured up to Lag before that.
	Time time.Time
	Lag  time.Duration
	// Capacity is the filesystem's size, which includes what is reserved for root.
	Capacity, Used, Available int64
	UsedInodes, FreeInodes    int64
}
