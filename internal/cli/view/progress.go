package view

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
)

// Step says what a change is doing, or how it ended.
func (s Screen) Step(change *v1alpha1.VolumeChange) string {
	said, tone := report.Of(change.Status.Conditions), Strong
	if said.Stalled {
		tone = Bad
	} else if change.Status.Step == v1alpha1.StepSucceeded {
		tone = Good
	}
	return s.Say(tone, cmp.Or(change.Spec.SelectedClaim, change.Spec.Pod)+":", cmp.Or(said.Message, "Waiting to begin."))
}

// Copy is a line with the bytes, rate and time left of a change's copy. It is empty unless one is running.
func (s Screen) Copy(change *v1alpha1.VolumeChange) string {
	progress, step := change.Status.Copy, change.Status.Step
	if progress == nil || progress.CaughtUp || progress.TotalBytes <= 0 || (step != v1alpha1.StepCopying && step != v1alpha1.StepFinishing) {
		return ""
	}
	done := share(progress.Bytes, progress.TotalBytes-progress.Bytes)
	figures := fmt.Sprintf("%d%%  %s of %s", int(done*100), bytes(progress.Bytes), bytes(progress.TotalBytes))
	// A later pass mostly skips, which is no rate of copying.
	if progress.BytesPerSecond > 0 && progress.Pass <= 1 {
		figures += gap + bytes(progress.BytesPerSecond) + "/s"
	}
	if progress.SecondsLeft > 0 {
		figures += gap + duration.HumanDuration(time.Duration(progress.SecondsLeft)*time.Second) + " left"
	}
	if progress.Pass > 1 {
		figures += fmt.Sprintf("  pass %d", progress.Pass)
	}
	if !s.Terminal() {
		return change.Spec.Pod + ": " + figures + "\n"
	}
	// The bar keeps its width while the figures change theirs.
	const barWidth, longestFigures = 16, 50
	name := abbreviate(change.Spec.Pod, max(s.Width-barWidth-longestFigures-2, shortestName))
	return name + " " + bar(done, barWidth) + " " + figures + "\n"
}
