package v1alpha1

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// VolumeChange takes one pod's volumes through a change, step by step. A VolumePolicy creates it.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=vchg,categories=stowage
// +kubebuilder:printcolumn:name="Pod",type=string,JSONPath=`.spec.pod`
// +kubebuilder:printcolumn:name="Operation",type=string,JSONPath=`.spec.operation`
// +kubebuilder:printcolumn:name="Expansion",type=string,JSONPath=`.spec.expansion`
// +kubebuilder:printcolumn:name="Step",type=string,JSONPath=`.status.step`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type VolumeChange struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a VolumeChange cannot be edited; edit its VolumePolicy"
	Spec VolumeChangeSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={step: Pending}
	Status VolumeChangeStatus `json:"status,omitzero"`
}

// VolumeChangeList is a list of VolumeChanges.
//
// +kubebuilder:object:root=true
type VolumeChangeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []VolumeChange `json:"items"`
}

// VolumeChangeSpec is the work to do. It never changes.
//
// +kubebuilder:validation:XValidation:rule="self.operation != 'Grow' || has(self.claims)",message="the operation Grow needs spec.claims"
// +kubebuilder:validation:XValidation:rule="has(self.moves) == (self.operation in ['Move', 'Fill', 'Rollback'])",message="spec.moves belongs to the operations Move, Fill and Rollback"
// +kubebuilder:validation:XValidation:rule="[has(self.statefulSet), has(self.selectedClaim), has(self.deployment)].exists_one(set, set)",message="set exactly one of statefulSet and selectedClaim, or a deployment"
// +kubebuilder:validation:XValidation:rule="!has(self.statefulSet) || has(self.pod)",message="a change of a StatefulSet needs a pod"
// +kubebuilder:validation:XValidation:rule="!has(self.selectedClaim) || (self.operation == 'Grow' && self.expansion == 'Online')",message="a PVC that a claimSelector matches only grows online"
type VolumeChangeSpec struct {
	// StatefulSet is the target, if that is a StatefulSet.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	StatefulSet string `json:"statefulSet,omitempty"`

	// Deployment is the target, if that is a Deployment. Its pods have no lasting names, so Pod is this name too.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Deployment string `json:"deployment,omitempty"`

	// SelectedClaim is the target, if that is a PVC which the policy's claimSelector matches.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	SelectedClaim string `json:"selectedClaim,omitempty"`

	// Pod is the name of the pod, which need not exist. For a selected PVC, it is one that had the PVC mounted, if any did.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Pod string `json:"pod,omitempty"`

	// Operation is the kind of work.
	// +optional
	// +kubebuilder:default=Grow
	Operation Operation `json:"operation,omitempty"`

	// Expansion is Offline if the change may stop the pod.
	// +kubebuilder:validation:Enum=Online;Offline
	Expansion Expansion `json:"expansion"`

	// Claims are the PVCs to grow.
	// +optional
	// +listType=map
	// +listMapKey=volume
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	Claims []ClaimChange `json:"claims,omitempty"`

	// Moves are the PVCs that get another volume.
	// +optional
	// +listType=map
	// +listMapKey=volume
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	Moves []ClaimMove `json:"moves,omitempty"`

	// PolicyGeneration is the generation of the policy that made this change. A later one may retry a failure at once.
	// +optional
	PolicyGeneration int64 `json:"policyGeneration,omitempty"`

	// Retry counts the failed restarts for the same sizes that came before this change.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	Retry int32 `json:"retry,omitempty"`
}

// ClaimName is the PVC in which the change finds a volume.
func (s *VolumeChangeSpec) ClaimName(volume string) string {
	name := ""
	note := func(has, in string) {
		if has == volume {
			name = cmp.Or(name, in)
		}
	}
	for i := range s.Claims {
		note(s.Claims[i].Volume, s.Claims[i].Name)
	}
	for i := range s.Moves {
		note(s.Moves[i].Volume, s.Moves[i].Name)
		for _, source := range s.Moves[i].From {
			note(source.Volume, source.Name)
		}
	}
	return cmp.Or(name, volume+"-"+s.Pod)
}

// Operation is a kind of change.
//
// +kubebuilder:validation:Enum=Grow;Move;Fill;Rollback;Replace
type Operation string

const (
	// OperationGrow grows PVCs in place.
	OperationGrow Operation = "Grow"
	// OperationMove copies PVCs to new volumes. In the same restart it grows those that need one.
	OperationMove Operation = "Move"
	// OperationFill makes PVCs from the data of others.
	OperationFill Operation = "Fill"
	// OperationRollback gives PVCs their replaced volumes back.
	OperationRollback Operation = "Rollback"
	// OperationReplace evicts a pod that lacks the volume of a new template.
	OperationReplace Operation = "Replace"
)

// The rule of size stands on the struct for the same reason as those of AutoGrow.

// ClaimChange pins one PVC, and gives its new size.
// +kubebuilder:validation:XValidation:rule="[self.size].all(v, string(v).matches('^[+]?[0-9]+([.][0-9]*)?([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$'))",message="must be a size, such as 20Gi",fieldPath=".size"
type ClaimChange struct {
	// Volume is the name of the claim template.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Volume string `json:"volume"`

	// Name is the PVC's. It defaults to <volume>-<pod>.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name,omitempty"`

	// UID is the PVC's. Another PVC of the same name is never touched.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	UID types.UID `json:"uid"`

	// Size is the size to grow to.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=32
	Size resource.Quantity `json:"size"`
}

// VolumeChangeStatus records each step before it is taken, so that the operator may stop at any instant.
type VolumeChangeStatus struct {
	// Step is what the change is doing, or how it ended.
	// +optional
	Step Step `json:"step,omitempty"`

	// StepTime is when that step began.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self.getFullYear() > 0",message="must be a time as in RFC 3339"
	StepTime *metav1.Time `json:"stepTime,omitempty"`

	// Hold describes the pod that an offline change stops.
	// +optional
	Hold *Hold `json:"hold,omitempty"`

	// Moves has an entry for each of the spec's.
	// +optional
	// +listType=map
	// +listMapKey=volume
	// +kubebuilder:validation:MaxItems=64
	Moves []MoveStatus `json:"moves,omitempty"`

	// Copy is the mover's progress.
	// +optional
	Copy *CopyStatus `json:"copy,omitempty"`

	// Committed means that the new volumes are whole and verified. From here on the change always finishes the swap.
	// +optional
	Committed bool `json:"committed,omitempty"`

	// Conditions are Ready, Reconciling and Stalled.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:XValidation:rule="self.all(c, c.lastTransitionTime.getFullYear() > 0)",message="times must be as in RFC 3339"
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Hold describes a pod that is stopped and kept from being replaced.
type Hold struct {
	// PodUID is the pod's. Its replacement is never stopped by the same change.
	PodUID types.UID `json:"podUID"`

	// WasReady says whether the pod was Ready before. If so, the change lasts until its replacement is.
	// +optional
	WasReady bool `json:"wasReady,omitempty"`

	// Since is when the pod was evicted. maxDowntime counts from here.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self.getFullYear() > 0",message="must be a time as in RFC 3339"
	Since *metav1.Time `json:"since,omitempty"`

	// ResizerWokenTime is when the CSI resizer was last made to retry ahead of its back-off.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self.getFullYear() > 0",message="must be a time as in RFC 3339"
	ResizerWokenTime *metav1.Time `json:"resizerWokenTime,omitempty"`
}

// Step is a stage of a change.
//
// +kubebuilder:validation:Enum=Pending;Copying;Evicting;Finishing;Swapping;Detaching;Growing;Resuming;Succeeded;Failed;Cancelled
type Step string

const (
	// StepPending checks that the change can be made. Nothing has been touched.
	StepPending Step = "Pending"
	// StepCopying makes the new volumes, and copies to them while the pod serves.
	StepCopying Step = "Copying"
	// StepEvicting puts the hold on the pod and evicts it.
	StepEvicting Step = "Evicting"
	// StepFinishing copies and verifies the last writes, once nothing uses the old volumes.
	StepFinishing Step = "Finishing"
	// StepSwapping binds the PVCs' names to the new volumes.
	StepSwapping Step = "Swapping"
	// StepDetaching waits until the pod has stopped and its volumes are detached.
	StepDetaching Step = "Detaching"
	// StepGrowing asks for the new sizes and waits for them.
	StepGrowing Step = "Growing"
	// StepResuming releases the pod, and waits for its replacement and its filesystems.
	StepResuming Step = "Resuming"
	// StepSucceeded has changed every PVC as far as it can.
	StepSucceeded Step = "Succeeded"
	// StepFailed gave up, and released the pod.
	StepFailed Step = "Failed"
	// StepCancelled is no longer wanted, and released the pod.
	StepCancelled Step = "Cancelled"
)

// Finished reports whether the step is a last one.
func (s Step) Finished() bool {
	return s == StepSucceeded || s == StepFailed || s == StepCancelled
}
