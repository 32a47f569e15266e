package cli

import (
	"testing"
	"time"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/cluster"
	"stowage.dev/stowage/internal/report"
)

func TestWhenARollbackIsDone(t *testing.T) {
	rows := []v1alpha1.ClaimStatus{{Name: "data-db-0"}}
	kept := []v1alpha1.ReplacedVolume{{Name: "kept", Claim: "data-db-0"}}
	for name, c := range map[string]struct {
		status v1alpha1.VolumePolicyStatus
		stall  string
		want   verdict
	}{
		"the volume is back":         {v1alpha1.VolumePolicyStatus{Claims: rows}, v1alpha1.ReasonRolledBack, reached},
		"another claim stalls":       {v1alpha1.VolumePolicyStatus{Claims: rows}, v1alpha1.ReasonLimitReached, reached},
		"an earlier rollback stalls": {v1alpha1.VolumePolicyStatus{Claims: rows, Replaced: kept}, v1alpha1.ReasonRolledBack, underWay},
		"a budget is in the way":     {v1alpha1.VolumePolicyStatus{Claims: rows, Replaced: kept}, v1alpha1.ReasonDisruptionBlocked, stuck},
		"the status lists nothing":   {v1alpha1.VolumePolicyStatus{}, v1alpha1.ReasonTargetNotFound, stuck},
	} {
		t.Run(name, func(t *testing.T) {
			policy := &v1alpha1.VolumePolicy{Status: c.status}
			report.Stall(c.stall, "").SetConditions(&policy.Status.Conditions, 0, time.Now())
			if got, err := untilRestored([]string{"kept"})(t.Context(), cluster.Cluster{}, policy, nil); got != c.want || err != nil {
				t.Errorf("got %v and %v, want %v", got, err, c.want)
			}
		})
	}
}
