package plan

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/api/v1alpha1"
)

func TestAVolumeGrowsBeforeItsDatabaseReachesTheQuota(t *testing.T) {
	for name, c := range map[string]struct {
		claims          [3]string
		threshold, want v1alpha1.Amount
		quota           v1alpha1.Setting
	}{
		"the defaults":               {claims: [3]string{"1Gi", "1Gi", "1Gi"}, threshold: "80%", want: "31%"},
		"claims that have grown":     {claims: [3]string{"5Gi", "5Gi", "5Gi"}, threshold: "80%", want: "38%"},
		"the lowest counts":          {claims: [3]string{"5Gi", "2Gi", "40Gi"}, threshold: "80%", want: "35%"},
		"growing raises no quota":    {claims: [3]string{"20Gi", "20Gi", "20Gi"}, threshold: "80%", want: "80%"},
		"nor one that the user sets": {claims: [3]string{"1Gi", "1Gi", "1Gi"}, threshold: "80%", want: "80%", quota: "900000000"},
		"a lower threshold stays":    {claims: [3]string{"5Gi", "5Gi", "5Gi"}, threshold: "30%", want: "30%"},
		"too little to keep free":    {claims: [3]string{"5Gi", "5Gi", "5Gi"}, threshold: "1Gi", want: "38%"},
		"enough to keep free":        {claims: [3]string{"5Gi", "5Gi", "5Gi"}, threshold: "4Gi", want: "4Gi"},
	} {
		st := running(t, 3).state()
		spec := &st.Cluster.Spec
		spec.Storage.AutoGrow, spec.Config = &v1alpha1.AutoGrow{Threshold: c.threshold}, map[string]v1alpha1.Setting{"quota-backend-bytes": c.quota}
		for i, size := range c.claims {
			st.Members[i].Claim.Status.Capacity[corev1.ResourceStorage] = resource.MustParse(size)
		}
		if got := st.Volumes()[0].AutoGrow.Threshold; got != c.want || spec.Storage.AutoGrow.Threshold != c.threshold {
			t.Errorf("%s: got %s, want %s.", name, got, c.want)
		}
	}
}
