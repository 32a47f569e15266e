package step

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
)

// Record moves the change to a step, or stays in it. It is a Wait if the status says all this already.
func (r *Run) Record(step v1alpha1.Step, report *report.Report, edits ...func(*v1alpha1.VolumeChangeStatus)) Action {
	status := *r.Change.Status.DeepCopy()
	if status.Step != step || status.StepTime == nil {
		status.Step, status.StepTime = step, new(metav1.NewTime(r.Now))
	}
	report.SetConditions(&status.Conditions, r.Change.Generation, r.Now)
	for _, edit := range edits {
		edit(&status)
	}
	if equality.Semantic.DeepEqual(status, r.Change.Status) {
		return Waiting(0)
	}
	return Action{Verb: Record, Status: status}
}

// Amend edits the status, and leaves its step and report as they are.
func (r *Run) Amend(edit func(*v1alpha1.VolumeChangeStatus)) Action {
	return r.Record(r.Change.Status.Step, new(report.Of(r.Change.Status.Conditions)), edit)
}

// Enter records a step with the words that it has in every operation.
func (r *Run) Enter(step v1alpha1.Step, edits ...func(*v1alpha1.VolumeChangeStatus)) Action {
	return r.Record(step, r.Usual(step), edits...)
}

// Usual is what a step reports while nothing is amiss.
func (r *Run) Usual(step v1alpha1.Step) *report.Report {
	said := report.Progressing(usual[step], r.Change.Spec.Pod)
	if predicted := r.CopyStatus().DowntimeSeconds; step == v1alpha1.StepFinishing && predicted > 0 {
		said.Message += fmt.Sprintf(" That should take about %s.", Seconds(float64(predicted)))
	}
	return said
}

var usual = map[v1alpha1.Step]string{
	v1alpha1.StepCopying:   "Preparing the new volumes of pod %s.",
	v1alpha1.StepEvicting:  "Evicting pod %s.",
	v1alpha1.StepFinishing: "Finishing the change of volumes of pod %s once it has stopped.",
	v1alpha1.StepSwapping:  "Binding the PVCs of pod %s to their new volumes.",
	v1alpha1.StepDetaching: "Waiting for pod %s to stop and its volumes to detach.",
	v1alpha1.StepResuming:  "Waiting for pod %s to start again.",
}

// Seconds keeps a prediction from overflowing.
func Seconds(n float64) time.Duration {
	const longest = 1e9
	return time.Duration(min(n, longest) * float64(time.Second))
}

// Postpone goes back to the last step before the eviction, or stays there, for a cause that no watch reports.
func (r *Run) Postpone(report *report.Report) Action {
	step := v1alpha1.StepPending
	if len(r.Change.Status.Moves) > 0 {
		step = v1alpha1.StepCopying
	}
	return r.Record(step, report, func(s *v1alpha1.VolumeChangeStatus) { s.Hold = nil }).Recheck(model.PollInterval)
}

func (r *Run) Fail(report *report.Report) Action { return r.Record(v1alpha1.StepFailed, report) }

func (r *Run) Cancel(why string) Action {
	return r.Record(v1alpha1.StepCancelled, &report.Report{Reason: v1alpha1.ReasonCancelled, Message: "Cancelled, because " + why + "."})
}

// CancelIf has no action unless the change is unwanted.
func (r *Run) CancelIf(unwanted bool, why string) Action {
	if !unwanted {
		return Action{}
	}
	return r.Cancel(why)
}

func (r *Run) Succeed() Action {
	message := r.summary()
	if len(r.At(model.AwaitingNode)) > 0 {
		message += " The filesystem grows when a pod mounts it."
	}
	return r.Record(v1alpha1.StepSucceeded, &report.Report{Reason: v1alpha1.ReasonSatisfied, Message: message})
}

// summary says what a change has done.
func (r *Run) summary() string {
	var said []string
	for _, move := range r.Change.Spec.Moves {
		claim := r.Change.Spec.ClaimName(move.Volume)
		switch {
		case move.Restore != nil:
			said = append(said, fmt.Sprintf("Rolled %s back to the volume of %s.", claim, move.Restore.Name))
		case len(move.From) > 0:
			said = append(said, fmt.Sprintf("Filled %s.", claim))
		default:
			said = append(said, fmt.Sprintf("Moved %s to %s of StorageClass %q.", claim, &move.Size, move.StorageClassName))
		}
	}
	if len(r.Pinned) > 0 {
		said = append(said, "Grew "+Describe(r.Pinned)+".")
	}
	return cmp.Or(strings.Join(said, " "), "Replaced pod "+r.Change.Spec.Pod+".")
}

// Describe lists claims with the sizes that they grow to, for a message.
func Describe(needs []need.Need) string {
	var parts []string
	for _, n := range needs {
		parts = append(parts, fmt.Sprintf("%s to %s", n.Claim.Name, &n.Size))
	}
	return report.Clip(strings.Join(parts, ", "), report.MaxQuote)
}
