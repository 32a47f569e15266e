package plan

import (
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/etcd/manifest"
	"stowage.dev/stowage/internal/workload"
)

// leastLog is what the write-ahead log always takes: its present file and the next, of 64 MB each.
const leastLog = 2 * 64_000_000

// Volumes are those of the cluster's policy. etcd refuses writes at its quota, with the volume under half full. So the
// threshold of autoGrow is lowered to where a database has 80% of its quota, as long as growing raises that.
func (st State) Volumes() []workload.Volume {
	cluster := st.Cluster.DeepCopy()
	storage := cluster.Spec.Storage
	if !storage.Persistent() || storage.AutoGrow == nil || cluster.Spec.Config["quota-backend-bytes"] != "" {
		return manifest.Volumes(cluster)
	}
	for _, m := range st.Members[:cluster.Spec.Members] {
		size := storage.Size.Value()
		if m.Claim != nil {
			size = max(size, m.Claim.Status.Capacity.Storage().Value())
		}
		// A filesystem may be a tenth smaller than its claim.
		if contract.Quota(size-size/10) == contract.AdvisedQuota {
			continue
		}
		if percent := 100 * (contract.Quota(size)*4/5 + leastLog) / size; percent < percentOf(storage.AutoGrow.Threshold, size) {
			storage.AutoGrow.Threshold = v1alpha1.Amount(fmt.Sprint(percent, "%"))
		}
	}
	return manifest.Volumes(cluster)
}

// percentOf is how full a volume is at a threshold, which may be the space to keep free.
func percentOf(threshold v1alpha1.Amount, size int64) int64 {
	if number, isPercent := strings.CutSuffix(string(threshold), "%"); isPercent {
		percent, _ := strconv.ParseInt(number, 10, 64) // The schema has checked it.
		return percent
	}
	free, _ := resource.ParseQuantity(string(threshold))
	return 100 - 100*min(free.Value(), size)/size
}
