package pending

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Fields are those of a StatefulSet, other than its claim templates, that no release of Kubernetes lets change.
type Fields struct {
	Selector            *metav1.LabelSelector          `json:"selector"`
	ServiceName         string                         `json:"serviceName"`
	PodManagementPolicy appsv1.PodManagementPolicyType `json:"podManagementPolicy"`
}

// fieldsOf takes a set that may lack the API server's defaults.
func fieldsOf(set *appsv1.StatefulSet) Fields {
	return Fields{set.Spec.Selector, set.Spec.ServiceName, cmp.Or(set.Spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)}
}

func (f Fields) writeTo(set *appsv1.StatefulSet) {
	set.Spec.Selector, set.Spec.ServiceName, set.Spec.PodManagementPolicy = f.Selector, f.ServiceName, f.PodManagementPolicy
}

// Changes names the fields that differ from a set's.
func (f Fields) Changes(set *appsv1.StatefulSet) []string {
	var names []string
	was := fieldsOf(set)
	if !equality.Semantic.DeepEqual(was.Selector, f.Selector) {
		names = append(names, "spec.selector")
	}
	if was.ServiceName != f.ServiceName {
		names = append(names, "spec.serviceName")
	}
	if was.PodManagementPolicy != f.PodManagementPolicy {
		names = append(names, "spec.podManagementPolicy")
	}
	return names
}

// Selects is false for a selector that cannot be read.
func (f Fields) Selects(podLabels map[string]string) bool {
	selector, err := metav1.LabelSelectorAsSelector(f.Selector)
	return err == nil && selector.Matches(labels.Set(podLabels))
}

// check stands in for the API server, which sees these only in the dry run of the recreate.
func (f Fields) check(stored *appsv1.StatefulSet) error {
	selector, err := metav1.LabelSelectorAsSelector(f.Selector)
	switch {
	case err != nil:
		return fmt.Errorf("spec.selector cannot be read: %.200w. Correct it", err)
	case f.Selector == nil || selector.Empty():
		return errors.New("spec.selector is empty. Give it matchLabels")
	case f.ServiceName != stored.Spec.ServiceName && f.ServiceName != "" && len(validation.IsDNS1123Label(f.ServiceName)) > 0:
		return fmt.Errorf("%.70q cannot name a Service. Correct spec.serviceName", f.ServiceName)
	case f.PodManagementPolicy != appsv1.OrderedReadyPodManagement && f.PodManagementPolicy != appsv1.ParallelPodManagement:
		return fmt.Errorf("spec.podManagementPolicy is %.70q. Set it to OrderedReady or Parallel", f.PodManagementPolicy)
	}
	return nil
}

// FieldsOf returns the fields as a set's owner last asked for them. They are the stored ones if the pending edit is unreadable.
func FieldsOf(set *appsv1.StatefulSet) Fields {
	if asked, err := standing(set); err == nil && asked.reshape != nil && asked.reshape.Fields != nil {
		return *asked.reshape.Fields
	}
	return fieldsOf(set)
}

// ImmutableChanges names the Fields that an update changes.
func ImmutableChanges(stored, updated *appsv1.StatefulSet) []string {
	return fieldsOf(updated).Changes(stored)
}

// EditsImmutable reports whether Kubernetes refuses an update, unless it is recorded as a pending edit.
func EditsImmutable(stored, updated *appsv1.StatefulSet) bool {
	return !slices.EqualFunc(stored.Spec.VolumeClaimTemplates, updated.Spec.VolumeClaimTemplates, same) || len(ImmutableChanges(stored, updated)) > 0
}

// askedFields is nil if the update leaves them as stored. Like askedPod, it repeats what the pending edit deletes.
func (u update) askedFields() *Fields {
	if !u.changesFields() {
		return nil
	}
	asked := fieldsOf(u.sent.DeepCopy())
	if u.keepsAnnotation() && u.pending.Fields != nil && asked.Selector != nil && u.stored.Spec.Selector != nil {
		for key, value := range u.stored.Spec.Selector.MatchLabels {
			if _, stays := u.pending.Fields.Selector.MatchLabels[key]; !stays && asked.Selector.MatchLabels[key] == value {
				delete(asked.Selector.MatchLabels, key)
			}
		}
	}
	return &asked
}

func (u update) changesFields() bool { return len(ImmutableChanges(u.stored, u.sent)) > 0 }
