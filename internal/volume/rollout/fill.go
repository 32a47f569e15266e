package rollout

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
	"stowage.dev/stowage/internal/volume/target"
)

func invalidFill(volume v1alpha1.Volume, targets []*target.Target, templates map[string]bool) *report.Report {
	for i, source := range volume.From {
		if source.Volume == volume.Name {
			return report.Stall(v1alpha1.ReasonInvalidSpec, "Volume %s is to be filled from itself. Correct its `from` in spec.volumes.", volume.Name)
		}
		for _, other := range volume.From[:i] {
			if model.Within(source.Path, other.Path) || model.Within(other.Path, source.Path) {
				return report.Stall(v1alpha1.ReasonInvalidSpec, "Volume %s is to be filled at the paths %q and %q, which overlap. "+
					"Give each entry of its `from` a directory of its own.", volume.Name, other.Path, source.Path)
			}
		}
	}
	// Once every pod has the volume, its sources are the user's to delete.
	startsEmpty := need.Mistyped(volume, targets) && !slices.Contains(volume.MayStart, v1alpha1.VolumeEmpty) &&
		slices.ContainsFunc(targets, func(t *target.Target) bool { return need.Gains(t, volume.Name) })
	if startsEmpty || (len(volume.From) > 0 && !templates[volume.Name] && len(need.AbsentSources(volume, targets)) == len(volume.From)) {
		return report.Stall(v1alpha1.ReasonUnknownVolume,
			"Volume %s is to be filled from others, but no targeted StatefulSet has a PVC of any of them. Correct its `from` in spec.volumes.", volume.Name)
	}
	return nil
}

// fill starts every pod's fill at once. None stops a pod before its set is upgraded.
func (r *Rollout) fill(work *TargetWork) {
	r.annotateFills(work)
	for _, pod := range work.Pods {
		if pod.awaitsUpgrade() {
			work.Awaited = append(work.Awaited, pod.ChangeReport())
		}
		due := pod.Fills.Due(pod.Needs)
		// An uninstall must not strand a pod that cannot start without its fill.
		allowed := r.MayStart(work) || (pod.Fills.Named && !r.Policy.Spec.Paused && work.IsFree())
		if !allowed || pod.Change != nil || len(due) == 0 {
			continue
		}
		next := Candidate{MemberWork: pod, restarts: due}
		if r.consider(&next, false); pod.Waiting == nil {
			r.start(pod, v1alpha1.ExpansionOffline, due, next.retry)
		}
	}
}

// prepared reports whether the pod's fill has made its claims, and found that the data fits and can be read.
func (p *MemberWork) prepared() bool {
	if p.Change == nil || p.Change.Spec.Operation != v1alpha1.OperationFill || p.Change.Status.Step.Finished() {
		return false
	}
	progress := ptr.Deref(p.Change.Status.Copy, v1alpha1.CopyStatus{})
	return (progress.CaughtUp || (progress.Cold && !progress.Inspecting)) && need.CoversAll(p.Change, p.Fills.Needs) &&
		!slices.ContainsFunc(p.Fills.Needs, func(n need.Need) bool { return p.Claim(n.Move.Volume) == nil })
}

// awaitsSource reports whether a pod is about to get a claim that it will have to be filled from. One that is new, or in
// the middle of a swap, would otherwise pass for a pod with nothing to copy.
func (p *MemberWork) awaitsSource() bool {
	return p.Pod != nil && slices.ContainsFunc(p.Policy.Spec.Volumes, func(volume v1alpha1.Volume) bool {
		return !p.Target.Has(volume.Name) && slices.ContainsFunc(volume.From, func(source v1alpha1.Source) bool {
			claim := p.Claim(source.Volume)
			return p.Target.Has(source.Volume) && (claim == nil || claim.Status.Phase == corev1.ClaimPending)
		})
	})
}

func (p *MemberWork) awaitsUpgrade() bool { return p.prepared() && !p.Fills.Named }

// Prepared says whether the workload may be upgraded, in a policy whose report has some reason. It is nil if nothing is filled.
func (r *Rollout) Prepared(reason string) *report.Report {
	if !model.HasFills(r.Policy) {
		return nil
	}
	if i := slices.IndexFunc(r.entries.faults, func(fault entryFault) bool { return len(fault.entry.From) > 0 }); i >= 0 {
		fault := r.entries.faults[i].report
		return &report.Report{Reason: fault.Reason, Message: "Do not upgrade the workload yet. " + fault.Message}
	}
	cold := false
	for _, work := range r.Work {
		for _, pod := range work.Pods {
			if pod.Fills.Stale != nil {
				return pod.Fills.Stale
			}
			if work.Obstacle != nil || pod.Fills.Stall != nil || pod.awaitsSource() || len(r.steps.Annotate) > 0 ||
				(len(pod.Fills.Needs) > 0 && !pod.prepared()) {
				return &report.Report{Reason: reason, Message: fmt.Sprintf("Do not upgrade the workload yet: the new volumes of pod %s are not prepared.", pod.PodName)}
			}
			cold = cold || (pod.prepared() && pod.Change.Status.Copy.Cold)
		}
	}
	prepared := &report.Report{Reason: v1alpha1.ReasonPrepared, Message: "It is safe to upgrade the workload."}
	if cold {
		prepared.Message += " A source cannot be copied while its pod runs, so nothing has been copied or checked yet, and that pod will wait for the whole copy."
	}
	var absent []string
	for _, volume := range r.Policy.Spec.Volumes {
		absent = append(absent, need.AbsentSources(volume, r.Targets)...)
	}
	if len(absent) > 0 {
		prepared.Message += " These sources have no PVCs, and are left out: " + strings.Join(absent, ", ") + "."
	}
	return prepared
}
