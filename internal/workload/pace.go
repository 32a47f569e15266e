package workload

import (
	"time"

	ctrl "sigs.k8s.io/controller-runtime"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
)

// Servers tell nobody of their changes, so they are polled between these two paces.
const (
	quickest = 50 * time.Millisecond
	slowest  = 5 * time.Second
)

// podPatience is how long a workload may wait with no news before the API server is asked why a pod is missing.
const podPatience = 3 * time.Second

// Pace is what a workload last reported, and since when.
type Pace struct {
	report  report.Report
	changed time.Time
}

// result turns the end of a pass into its result. A lost race is tried again at once, and is no error.
func (p *Pace) result(said report.Report, err error, now time.Time) (ctrl.Result, error) {
	if lostRace(err) {
		return ctrl.Result{RequeueAfter: quickest}, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: p.next(said, now)}, nil
}

// next is the time until the next pass. It grows for as long as nothing changes.
func (p *Pace) next(said report.Report, now time.Time) time.Duration {
	if said != p.report {
		p.report, p.changed = said, now
	}
	if said.Reason == v1alpha1.ReasonSatisfied {
		return slowest
	}
	if said.Stalled {
		return min(time.Second+p.Unchanged(now)/10, slowest)
	}
	return min(quickest+p.Unchanged(now)/20, slowest)
}

// Unchanged is how long the report has been the same.
func (p Pace) Unchanged(now time.Time) time.Duration { return now.Sub(p.changed) }

// Stuck reports whether a missing pod is worth a TryPod.
func (p Pace) Stuck(now time.Time) bool { return p.report.Stalled || p.Unchanged(now) >= podPatience }

// Waited is how long the same work has been reported. It is zero after any other report, and for an operator that has
// just started.
func (p Pace) Waited(now time.Time) time.Duration {
	if p.report.Reason != v1alpha1.ReasonProgressing {
		return 0
	}
	return p.Unchanged(now)
}
