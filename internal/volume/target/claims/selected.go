package claims

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
)

// Selected is a claim that a claimSelector matches.
type Selected struct {
	Claim *corev1.PersistentVolumeClaim
	// Pods are those that name the claim, by name.
	Pods []*corev1.Pod
	// Rivals are the other policies that target the claim, directly or through its StatefulSet.
	Rivals []string
}

// user is a pod that has the claim mounted, if there is one.
func (s Selected) user() *corev1.Pod {
	var starting *corev1.Pod
	for _, pod := range s.Pods {
		if model.MountedBy(s.Claim.Name, pod) && model.Begun(pod) {
			return pod
		} else if model.MountedBy(s.Claim.Name, pod) {
			starting = cmp.Or(starting, pod)
		}
	}
	return starting
}

// Selects reports whether a policy's claimSelector is in force for a claim of its namespace. The claims that a move makes
// for its own use are never selected.
func Selects(policy *v1alpha1.VolumePolicy, claim metav1.Object) bool {
	if policy.DeletionTimestamp != nil || policy.Spec.Target.ClaimSelector == nil || claim.GetLabels()[v1alpha1.RoleLabel] != "" {
		return false
	}
	selector, err := metav1.LabelSelectorAsSelector(policy.Spec.Target.ClaimSelector)
	return err == nil && selector.Matches(labels.Set(claim.GetLabels()))
}
