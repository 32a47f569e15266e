package change

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
)

// complaint returns the resizer's last word on a claim during this step, if that was an error. For errors that it
// takes to be passing, such as a full pool, the resizer writes an event and nothing in the claim's status.
func (c *changing) complaint(n need.Need) string {
	since, last := model.StepTime(c.Change), corev1.Event{}
	for _, event := range c.Events {
		failed := event.Reason == "VolumeResizeFailed"
		if event.InvolvedObject.UID != n.Claim.UID || (!failed && event.Reason != "Resizing") || event.LastTimestamp.Time.Before(since) {
			continue
		}
		if last.LastTimestamp.Before(&event.LastTimestamp) || (failed && last.LastTimestamp.Equal(&event.LastTimestamp)) {
			last = event
		}
	}
	// These mean that the driver is still at work.
	slow := slices.ContainsFunc([]string{"DeadlineExceeded", "Aborted", "Canceled"}, func(code string) bool {
		return strings.Contains(last.Message, "code = "+code)
	})
	if last.Reason != "VolumeResizeFailed" || slow {
		return ""
	}
	return report.Clip(last.Message, report.MaxQuote)
}

// awaitDriver reports on an online growth that has been asked for. It never gives up, as the resizer does not either.
func (c *changing) awaitDriver() *report.Report {
	for _, n := range c.at(model.Requested) {
		if n.Failure = c.complaint(n); n.Failure != "" {
			return model.ExpansionFailed(n.Claim.Name, n.Growth, "Kubernetes keeps trying. "+model.AskDriver(n.Claim.Name)+c.member.IfOnlyDetached(n.Volume.Name))
		}
		if c.Now.Sub(model.StepTime(c.Change)) >= need.SilenceLimit {
			return n.Unanswered()
		}
	}
	return c.growing()
}

func (c *changing) awaitFilesystems() Action {
	var recheck time.Duration
	for _, n := range c.at(model.AwaitingNode) {
		stall, left := n.AwaitKubelet(c.pod, c.Now)
		if stall != nil {
			return c.record(v1alpha1.StepGrowing, stall)
		}
		recheck = model.Sooner(recheck, left)
	}
	return c.record(v1alpha1.StepGrowing, c.growing()).recheckAfter(recheck)
}
