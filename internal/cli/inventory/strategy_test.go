package inventory

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/cli/manifest"
)

func TestHelm3IsTakenToRemoveOnlyARollingUpdateThatIsNoDefault(t *testing.T) {
	for partition, refused := range map[int32]bool{0: true, 2: false} {
		live, sent := &appsv1.StatefulSet{}, manifest.Set{StatefulSet: &appsv1.StatefulSet{}}
		live.ManagedFields = []metav1.ManagedFieldsEntry{{
			Manager: "helm", Operation: metav1.ManagedFieldsOperationUpdate,
			FieldsV1: metav1.NewFieldsV1(`{"f:spec": {"f:updateStrategy": {"f:type": {}, "f:rollingUpdate": {".": {}, "f:partition": {}}}}}`),
		}}
		live.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: &partition}
		sent.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType

		if refusal := applySet(live, sent).refusal; (refusal != nil) != refused {
			t.Errorf("From the partition %d, the refusal is %v.", partition, refusal)
		}
	}
}
