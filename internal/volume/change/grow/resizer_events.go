package grow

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

// Overdue reports whether a change has waited on a claim's driver for long enough to look for errors in events.
func Overdue(change *v1alpha1.VolumeChange, claim *corev1.PersistentVolumeClaim, now time.Time) bool {
	return now.Sub(model.StepTime(change)) >= model.PollInterval && slices.ContainsFunc(change.Spec.Claims, func(pin v1alpha1.ClaimChange) bool {
		return pin.UID == claim.UID && model.GrowthOf(claim, pin.Size, nil).Stage == model.Requested
	})
}

// complaint returns the resizer's last word on a claim during this step, if that was an error. For errors that it
// takes to be passing, such as a full pool, the resizer writes an event and nothing in the claim's status.
func (g Growth) complaint(n need.Need) string {
	since, last := model.StepTime(g.Change), corev1.Event{}
	for _, event := range g.Events {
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
