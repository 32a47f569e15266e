package grow

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
)

const (
	// driverPatience is how long a held pod waits on a driver that gives errors. The first may only mean that the volume
	// was not quite free.
	driverPatience = 10 * time.Second
	wakeInterval   = 4 * time.Second
)

// AfterSwap keeps the pod held if it has claims to grow besides, so that it restarts only once.
func (g Growth) AfterSwap() step.Action {
	switch {
	case g.Change.Status.Hold == nil:
		return g.Succeed()
	case len(g.Change.Spec.Claims) > 0:
		return g.Enter(v1alpha1.StepDetaching)
	default:
		return g.Enter(v1alpha1.StepResuming)
	}
}

// AwaitDetach comes before the request. Asking sooner would fail, and send the resizer into a back-off that the pod has to sit out.
func (g Growth) AwaitDetach() step.Action {
	name := g.Change.Spec.Pod
	switch {
	case !g.Held():
		return g.released()
	case g.TimeLeft() <= 0:
		return g.Fail(report.Stall(v1alpha1.ReasonDowntimeExceeded,
			"Pod %s did not stop and detach its volumes within maxDowntime (%s), and was released. "+
				"Check its node and whatever else mounts its PVCs, or raise spec.maxDowntime.", name, model.MaxDowntime(g.Policy)))
	case model.Stopped(g.Pod) && !slices.ContainsFunc(g.Pinned, func(n need.Need) bool { return g.Attached.Has(n.Claim.Name) }):
		return g.Record(v1alpha1.StepGrowing, report.Progressing("Growing %s while pod %s is held.", step.Describe(g.Pinned), name))
	default:
		return step.Waiting(g.TimeLeft())
	}
}

// Offline grows the disks, and releases the pod as soon as only the filesystems are left.
func (g Growth) Offline() step.Action {
	switch {
	case len(g.At(model.Unasked))+len(g.At(model.Requested)) == 0:
		return g.Enter(v1alpha1.StepResuming)
	case !g.Held():
		return g.released()
	case g.TimeLeft() <= 0:
		return g.Fail(report.Stall(v1alpha1.ReasonDowntimeExceeded,
			"The volumes of pod %s did not grow within maxDowntime (%s), and it was released. "+
				"Check the driver's resizer, or raise spec.maxDowntime.", g.Change.Spec.Pod, model.MaxDowntime(g.Policy)))
	default:
		return g.growHeld().Recheck(min(g.TimeLeft(), model.PollInterval))
	}
}

func (g Growth) released() step.Action {
	return g.Fail(report.Stall(v1alpha1.ReasonDowntimeExceeded, "Something else released pod %s before its volumes had grown.", g.Change.Spec.Pod))
}

func (g Growth) growHeld() step.Action {
	if refusal := g.Refusal(); refusal != nil {
		return g.Fail(refusal)
	}
	if asks := g.At(model.Unasked); len(asks) > 0 {
		return step.Action{Verb: step.Request, Requests: step.RequestsFor(asks)}
	}
	began := model.StepTime(g.Change)
	patience := began.Add(driverPatience).Sub(g.Now)
	var backedOff []need.Need
	for _, n := range g.At(model.Requested) {
		// An error counts only if it answers the latest attempt, and that was made with the pod down.
		failedAgain := n.Failure != "" && n.FailedAt.After(began.Add(-model.ClockSlack)) && !n.FailedAt.Before(n.AttemptedAt)
		if complaint := g.complaint(n); n.Failure == "" && complaint != "" {
			n.Failure, failedAgain = complaint, true
		}
		if n.Infeasible || (failedAgain && patience <= 0) {
			return g.Fail(model.ExpansionFailed(n.Claim.Name, n.Growth, "Its pod was released. "+model.AskDriver(n.Claim.Name)))
		}
		if n.Failure != "" || (!n.AttemptedAt.IsZero() && n.AttemptedAt.Before(began.Add(-model.ClockSlack))) {
			backedOff = append(backedOff, n)
		}
	}
	return g.wake(backedOff, patience)
}

// wake spares the pod the resizer's back-off, which earlier failures may have raised to five minutes. The first wake
// comes however late it is, as the operator may have been down; later ones only while the patience lasts.
func (g Growth) wake(backedOff []need.Need, patience time.Duration) step.Action {
	if len(backedOff) == 0 {
		return step.Waiting(0)
	}
	if last := g.Change.Status.Hold.ResizerWokenTime; last != nil {
		if due := last.Add(wakeInterval).Sub(g.Now); due > 0 || patience <= 0 {
			return step.Waiting(model.Sooner(due, patience))
		}
	}
	status := *g.Change.Status.DeepCopy()
	status.Hold.ResizerWokenTime = new(metav1.NewTime(g.Now))
	return step.Action{Verb: step.Wake, Status: status, Requests: step.RequestsFor(backedOff)}
}
