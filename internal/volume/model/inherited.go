package model

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
)

// Inherited reports whether a policy follows a ClusterVolumePolicy or its workload's annotation. Whoever sets a field of it makes it
// the namespace's own. Only a policy from the API server shows that before its label is gone.
func Inherited(policy *v1alpha1.VolumePolicy) bool {
	return metav1.HasLabel(policy.ObjectMeta, v1alpha1.InheritedLabel) && !slices.ContainsFunc(policy.ManagedFields, setsSettings)
}

// setsSettings passes over the fields that are orders, which the namespace gives under any policy.
func setsSettings(write metav1.ManagedFieldsEntry) bool {
	var fields struct {
		Spec map[string]json.RawMessage `json:"f:spec"`
	}
	if write.Manager == FieldManager || write.FieldsV1 == nil || json.Unmarshal([]byte(write.FieldsV1.GetRawString()), &fields) != nil {
		return false
	}
	return sets.KeySet(fields.Spec).Delete(".", "f:paused", "f:rollback").Len() > 0
}

// FieldManager is the name under which the operator writes.
const FieldManager = "stowage"

// InForce picks, of the policies that target one workload, those that count. The namespace's own win.
func InForce(policies []v1alpha1.VolumePolicy) []v1alpha1.VolumePolicy {
	if own := pick.Where(policies, func(policy v1alpha1.VolumePolicy) bool { return !Inherited(&policy) }); len(own) > 0 {
		return own
	}
	return policies
}

// OwnedByStowage reports whether an object is part of one of Stowage's workloads, which write their own policies.
func OwnedByStowage(object metav1.Object) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.APIVersion == v1alpha1.GroupVersion.String() })
}
