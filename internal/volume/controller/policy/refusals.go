package policy

import (
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/plan"
)

// refusals keeps what the last rehearsal said against a recreate, lest a pass without one hide the cause. A new leader
// rehearses again. The zero value is ready for use.
type refusals struct {
	mutex    sync.Mutex
	byPolicy map[client.ObjectKey]map[types.UID]*report.Report
}

// note takes the outcome of a rehearsal, which is nil if it passed.
func (r *refusals) note(policy *v1alpha1.VolumePolicy, set *appsv1.StatefulSet, refusal *report.Report) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.byPolicy == nil {
		r.byPolicy = map[client.ObjectKey]map[types.UID]*report.Report{}
	}
	key := client.ObjectKeyFromObject(policy)
	if r.byPolicy[key] == nil {
		r.byPolicy[key] = map[types.UID]*report.Report{}
	}
	r.byPolicy[key][set.UID] = refusal
}

// report adds to a plan the refusals of the sets that it would recreate, and forgets those of all others.
func (r *refusals) report(policy *v1alpha1.VolumePolicy, next *plan.Plan) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	key, standing := client.ObjectKeyFromObject(policy), map[types.UID]*report.Report{}
	for _, set := range next.Recreate {
		if refusal := r.byPolicy[key][set.UID]; refusal != nil {
			standing[set.UID] = refusal
			next.Refuse(set, *refusal)
			recheckWithin(next, refusalRecheck)
		}
	}
	if len(standing) == 0 {
		delete(r.byPolicy, key)
	} else {
		r.byPolicy[key] = standing
	}
}

func (r *refusals) forget(policy client.ObjectKey) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	delete(r.byPolicy, policy)
}
