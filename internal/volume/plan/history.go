package plan

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
)

const (
	firstRetryDelay = 30 * time.Second
	// blindRetryDelay applies while nothing suggests that the cause of a failure has gone.
	blindRetryDelay   = time.Hour
	maxFillRetryDelay = 5 * time.Minute
	maxRetryDelay     = 24 * time.Hour
)

// history is a pod's changes, oldest first. They are named <pod>-<n>, so that a stale cache cannot make two at once:
// the second would take a name that exists.
type history []*v1alpha1.VolumeChange

func historiesOf(set Set) map[string]history {
	histories := map[string]history{}
	for i := range set.Changes {
		change := &set.Changes[i]
		pod := PodOfChange(change.Name)
		histories[pod] = append(histories[pod], change)
	}
	for _, h := range histories {
		slices.SortFunc(h, func(a, b *v1alpha1.VolumeChange) int { return sequence(a) - sequence(b) })
	}
	return histories
}

func sequence(change *v1alpha1.VolumeChange) int {
	_, n, _ := SplitOrdinal(change.Name)
	return n
}

func (h history) nextName(pod string) string {
	if len(h) == 0 {
		return numbered(pod, 1)
	}
	return numbered(pod, sequence(h[len(h)-1])+1)
}

func (h history) active() *v1alpha1.VolumeChange { return pick.First(h, Busy) }

// Busy reports whether a change has work left. A move that has ended may still have volumes to put in order.
func Busy(change *v1alpha1.VolumeChange) bool {
	return !change.Status.Step.Finished() || slices.Contains(change.Finalizers, v1alpha1.MoveFinalizer)
}

// outcome returns the last change of a kind that succeeded or failed.
func (h history) outcome(way v1alpha1.Expansion) *v1alpha1.VolumeChange {
	for _, change := range slices.Backward(h) {
		if step := change.Status.Step; change.Spec.Expansion == way && (step == v1alpha1.StepSucceeded || step == v1alpha1.StepFailed) {
			return change
		}
	}
	return nil
}

// obsolete lists the finished changes that no decision reads any more.
func (h history) obsolete() []*v1alpha1.VolumeChange {
	var obsolete []*v1alpha1.VolumeChange
	for i, change := range h {
		if !Busy(change) && i < len(h)-1 && change != h.outcome(change.Spec.Expansion) {
			obsolete = append(obsolete, change)
		}
	}
	return obsolete
}

// covers reports whether a change is for this claim, and for the size that it needs now.
func covers(change *v1alpha1.VolumeChange, n need) bool {
	if n.move != nil {
		return slices.ContainsFunc(change.Spec.Moves, func(move v1alpha1.ClaimMove) bool { return equality.Semantic.DeepEqual(move, *n.move) })
	}
	return slices.ContainsFunc(change.Spec.Claims, func(c v1alpha1.ClaimChange) bool {
		return c.UID == n.claim.UID && c.Size.Cmp(n.size) == 0
	})
}

func coversAll(change *v1alpha1.VolumeChange, needs []need) bool {
	return !slices.ContainsFunc(needs, func(n need) bool { return !covers(change, n) })
}

// failedRestart returns the last restart if it failed at this very work, under the policy as it is now.
func (h history) failedRestart(policy *v1alpha1.VolumePolicy, restarts []need) *v1alpha1.VolumeChange {
	last := h.outcome(v1alpha1.ExpansionOffline)
	if last == nil || last.Status.Step != v1alpha1.StepFailed || len(restarts) == 0 ||
		last.Spec.PolicyGeneration != policy.Generation || !coversAll(last, restarts) {
		return nil
	}
	return last
}

// retryObstacle says why a failed restart is not tried again yet, and for how long. Whether an offline driver works
// again can only be found out by stopping the pod, so the tries grow rare.
func retryObstacle(failed *v1alpha1.VolumeChange, restarts []need, now time.Time) (*Report, time.Duration) {
	report := ReportOf(failed.Status.Conditions)
	if report.Reason == v1alpha1.ReasonQuotaExceeded && len(failed.Spec.Moves) == 0 {
		return nil, 0 // The next change's dry run keeps the pod running until there is room.
	}
	onlyFallbacks := !slices.ContainsFunc(restarts, func(n need) bool { return !n.fallback })
	if onlyFallbacks && report.Reason == v1alpha1.ReasonExpansionFailed {
		return Stall(report.Reason, "%s Kubernetes keeps trying while the pod runs. To restart it once more, delete VolumeChange %s.",
			report.Message, failed.Name), 0
	}

	// Another try would stop the pod for as long again, bind somebody else's volume again, or leave one more behind.
	deniedLate := failed.Spec.Operation == v1alpha1.OperationMove && failed.Status.Hold != nil && failed.Status.Copy != nil && failed.Status.Copy.Denied
	if report.Reason == v1alpha1.ReasonDowntimeTooLong || deniedLate ||
		slices.ContainsFunc(failed.Status.Moves, func(move v1alpha1.MoveStatus) bool { return move.HoldsData }) {
		return Stall(report.Reason, "%s To try again, edit the policy or delete VolumeChange %s.", report.Message, failed.Name), 0
	}

	failedAt := stepTime(failed)
	delay := min(firstRetryDelay<<(2*min(failed.Spec.Retry, 8)), maxRetryDelay)
	driverSaysMore := slices.ContainsFunc(restarts, func(n need) bool {
		return n.failure != "" && !n.failedAt.Before(failedAt) && !strings.Contains(report.Message, n.failure)
	})
	switch {
	case failed.Spec.Operation == v1alpha1.OperationFill:
		delay = min(delay, maxFillRetryDelay) // Its pod may be Pending until it succeeds.
	case failed.Status.Hold == nil || report.Reason == v1alpha1.ReasonNodeUnavailable:
		delay = min(delay, blindRetryDelay) // If the cause is still there, the next try finds that while the pod serves.
	case !driverSaysMore:
		delay = max(delay, blindRetryDelay)
	}
	due := failedAt.Add(delay)
	if !now.Before(due) {
		return nil, 0
	}
	return Stall(report.Reason, "%s The next try is at %s; delete VolumeChange %s to have it now.",
		report.Message, due.UTC().Format(time.RFC3339), failed.Name), due.Sub(now)
}

func stepTime(change *v1alpha1.VolumeChange) time.Time {
	if change.Status.StepTime == nil {
		return change.CreationTimestamp.Time
	}
	return change.Status.StepTime.Time
}
