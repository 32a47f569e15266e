package policy

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/plan"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

const (
	// progressDelay is how long mere progress waits to be written, so that steps which follow each other share a write.
	progressDelay = 3 * time.Second
	// progressWrites is about how many such writes all policies together make in that time.
	progressWrites   = 30
	maxProgressDelay = time.Minute
)

// statusWrites saves the writes of policies' statuses that would tell little, or fail. The zero value puts off none.
type statusWrites struct {
	delay time.Duration

	mutex sync.Mutex
	// replacedVersion is the resourceVersion that each policy had before its last write.
	replacedVersion map[client.ObjectKey]string
	// waitingSince has the policies that have put off a write.
	waitingSince map[client.ObjectKey]time.Time
}

func (w *statusWrites) note(before, after *v1alpha1.VolumePolicy) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.replacedVersion == nil {
		w.replacedVersion = map[client.ObjectKey]string{}
	}
	key := client.ObjectKeyFromObject(after)
	// A write that changed nothing raises no event.
	if before.ResourceVersion != after.ResourceVersion {
		w.replacedVersion[key] = before.ResourceVersion
	}
	delete(w.waitingSince, key)
}

// replaced reports whether a cached policy is from before the last write.
func (w *statusWrites) replaced(policy *v1alpha1.VolumePolicy) bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	version, written := w.replacedVersion[client.ObjectKeyFromObject(policy)]
	return written && version == policy.ResourceVersion
}

// putOff returns how long a write of progress has yet to wait, which is longer the more policies have some to tell.
func (w *statusWrites) putOff(policy *v1alpha1.VolumePolicy, now time.Time) time.Duration {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.waitingSince == nil {
		w.waitingSince = map[client.ObjectKey]time.Time{}
	}
	key := client.ObjectKeyFromObject(policy)
	if w.waitingSince[key].IsZero() {
		w.waitingSince[key] = now
	}
	delay := max(w.delay, w.delay*time.Duration(len(w.waitingSince))/progressWrites)
	return max(w.waitingSince[key].Add(min(delay, maxProgressDelay)).Sub(now), 0)
}

func (w *statusWrites) upToDate(policy *v1alpha1.VolumePolicy) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	delete(w.waitingSince, client.ObjectKeyFromObject(policy))
}

func (w *statusWrites) forget(policy client.ObjectKey) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	delete(w.replacedVersion, policy)
	delete(w.waitingSince, policy)
}

// stopsPods reports whether a restart or a move is under way. There are few at a time, and each step is news.
func stopsPods(state plan.State) bool {
	stops := func(changes []v1alpha1.VolumeChange) bool {
		return slices.ContainsFunc(changes, func(change v1alpha1.VolumeChange) bool { return model.Drains(&change) })
	}
	return (state.Deployment != nil && stops(state.Deployment.Changes)) || slices.ContainsFunc(state.Sets, func(set statefulset.Set) bool { return stops(set.Changes) })
}

// onlyProgress reports whether two statuses differ just in how far the same work has come.
func onlyProgress(before, after v1alpha1.VolumePolicyStatus) bool {
	return report.Of(after.Conditions).Reason == v1alpha1.ReasonProgressing && equality.Semantic.DeepEqual(withoutProgress(before), withoutProgress(after))
}

func withoutProgress(status v1alpha1.VolumePolicyStatus) *v1alpha1.VolumePolicyStatus {
	rest := status.DeepCopy()
	for i := range rest.Conditions {
		if condition := &rest.Conditions[i]; condition.Reason == v1alpha1.ReasonProgressing {
			condition.Message = ""
		}
	}
	for i := range rest.Claims {
		row := &rest.Claims[i]
		row.State, row.Capacity, row.Usage = "", nil, nil
	}
	return rest
}
