package plan_test

import (
	"testing"

	"stowage.dev/stowage/api/v1alpha1"
)

func TestPreviewOfTwoRollbacks(t *testing.T) {
	second := func(c *cluster) {
		kept := c.db().Kept[0].DeepCopy()
		kept.Name, kept.UID, kept.Annotations[v1alpha1.ReplacedAnnotation] = "data-db-1-kept-1", "second", "data-db-1"
		c.db().Kept = append(c.db().Kept, kept)
		c.policy.Spec.Rollback = append(c.policy.Spec.Rollback, v1alpha1.Rollback{To: kept.Name, LeaveLaterWritesBehind: true})
	}
	for want, given := range map[string]edit{
		"1 Rollback data-db-1, 2 Rollback data-db-0":         all(),
		"1 Rollback data-db-1 now, 1 Rollback data-db-0 now": all(parallel, maxUnavailable(2), planned),
	} {
		t.Run(want, func(t *testing.T) {
			c := newCluster(t, replaced, rollbackTo(keptName, true), second, given)
			if steps, _ := describePreview(previewed(t, c.previewState())); steps != want {
				t.Errorf("The steps are %q.", steps)
			}
		})
	}
}
