package manifest

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

var (
	strategyTypePath  = []string{"spec", "updateStrategy", "type"}
	rollingUpdatePath = []string{"spec", "updateStrategy", "rollingUpdate"}
)

// mergedStrategy goes field by field, as an apply does: unlike a Deployment's, a set's new type takes no rollingUpdate away.
func mergedStrategy(live *appsv1.StatefulSet, sent Set) appsv1.StatefulSetUpdateStrategy {
	was, is := live.Spec.UpdateStrategy, *sent.Spec.UpdateStrategy.DeepCopy()
	if is.Type == "" && !appliedBefore(live, strategyTypePath...) && !managedBy(live, helm3, strategyTypePath...) {
		is.Type = was.Type
	}
	// A null removes a field only on the client's side.
	removed := appliedBefore(live, rollingUpdatePath...) || (sent.nullsRollingUpdate && !managedBy(live, serverSideApply, "spec", "selector")) ||
		(managedBy(live, helm3, rollingUpdatePath...) && !isDefault(was.RollingUpdate))
	if is.RollingUpdate == nil && !removed {
		is.RollingUpdate = was.RollingUpdate.DeepCopy()
	}
	return is
}

func isDefault(update *appsv1.RollingUpdateStatefulSetStrategy) bool {
	one := intstr.FromInt32(1)
	return update == nil || (ptr.Deref(update.Partition, 0) == 0 && ptr.Deref(update.MaxUnavailable, one) == one)
}

// CheckStrategy has a remedy that works for every applier, which the API server's refusal lacks.
func CheckStrategy(sent Set, updated *appsv1.StatefulSet) error {
	is := updated.Spec.UpdateStrategy
	if is.Type != appsv1.OnDeleteStatefulSetStrategyType || is.RollingUpdate == nil || sent.Spec.UpdateStrategy.RollingUpdate != nil {
		return nil
	}
	return fmt.Errorf("an apply keeps the stored spec.updateStrategy.rollingUpdate, which the API server refuses beside OnDelete. First run "+
		"`kubectl patch sts %s -n %s -p '%s'`", sent.Name, sent.Namespace, `{"spec":{"updateStrategy":{"type":"OnDelete","rollingUpdate":null}}}`)
}
