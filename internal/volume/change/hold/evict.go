// Package hold owns a change's pod: the checks before it is stopped, its hold and eviction, and the wait for its return.
package hold

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
	"stowage.dev/stowage/internal/volume/target"
)

// Pod has the phases that stop a change's pod and wait for it.
type Pod struct {
	*step.Run
	due       func(*step.Run) bool
	obstacles []func() *report.Report
	leaves    func() bool
}

// Of takes the operation's test of whether the policy would make this very change now, and any checks of its own that
// have to pass before an eviction.
func Of(run *step.Run, due func(*step.Run) bool, obstacles ...func() *report.Report) Pod {
	return Pod{Run: run, due: due, obstacles: obstacles, leaves: func() bool { return false }}
}

// Leaving is for an operation that may take the pod to another node. While it does, it checks for itself that a node takes the pod.
func (p Pod) Leaving(leaves func() bool) Pod {
	p.leaves = leaves
	return p
}

// StillDue cancels a change that the policy would not make now.
func (p Pod) StillDue() step.Action {
	return p.CancelIf(!p.due(p.Run), "the pod's PVCs now need a different change")
}

// DueUntilEvicted is for a change that a new size no longer calls off once the pod is down.
func (p Pod) DueUntilEvicted() step.Action {
	if !p.MayEvict {
		return step.Action{}
	}
	return p.StillDue()
}

// CanStop repeats the policy's checks, since much may have happened since it made the change.
func (p Pod) CanStop() step.Action {
	if action := p.StillDue(); action.Due() {
		return action
	}
	if obstacle := p.comebackObstacle(); obstacle != nil {
		return p.Postpone(obstacle)
	}
	if i := slices.IndexFunc(p.Member.Needs, func(n need.Need) bool { return n.NodeBusy }); i >= 0 && model.OnNode(p.Pod) {
		return p.Postpone(report.Progressing("Waiting for the filesystem of PVC %s to finish growing.", p.Member.Needs[i].Claim.Name))
	}
	if obstacle := cmp.Or(target.BudgetOf(p.Fleet, p.Policy, p.Now).Obstacle(p.Member.Member, p.Member.Relocation.Purpose), p.Refusal()); obstacle != nil {
		return p.Postpone(obstacle)
	}
	return step.Action{}
}

// comebackObstacle is the check before every eviction: the pod has to come back, on its data, in time.
func (p Pod) comebackObstacle() *report.Report {
	check := p.Comeback.Check
	if p.leaves() {
		check = p.Comeback.CheckClaims
	}
	if stall := check(p.Pod); stall != nil || p.Pod == nil {
		return stall
	}
	for _, obstacle := range p.obstacles {
		if stall := obstacle(); stall != nil {
			return stall
		}
	}
	return nil
}

// BeginEviction dry-runs the eviction, and then records which pod is to be held.
func (p Pod) BeginEviction() step.Action {
	if p.Answer == nil {
		return step.Action{Verb: step.Probe, Requests: step.RequestsFor(p.At(model.Unasked)), Pod: p.Pod, Companions: p.Companions()}
	}
	return p.Enter(v1alpha1.StepEvicting, func(s *v1alpha1.VolumeChangeStatus) {
		s.Hold = &v1alpha1.Hold{PodUID: p.Pod.UID, WasReady: model.IsReady(p.Pod)}
	})
}

// EvictionBegun cancels a change whose status, which a user may have written, lacks what BeginEviction records.
func (p Pod) EvictionBegun() step.Action {
	return p.CancelIf(p.Change.Status.Hold == nil, "its status names no held pod")
}

// EvictFor holds the pod, evicts it, and goes on to a step.
func (p Pod) EvictFor(next v1alpha1.Step) step.Phase {
	return func() step.Action {
		if p.Held() && p.Pod.DeletionTimestamp != nil {
			return p.Enter(next, func(s *v1alpha1.VolumeChangeStatus) { s.Hold.Since = new(metav1.NewTime(model.EvictedAt(p.Pod))) })
		}
		if p.Pod == nil || p.Pod.UID != p.Change.Status.Hold.PodUID {
			return p.Postpone(report.Progressing("Pod %s was replaced before it could be held.", p.Change.Spec.Pod))
		}
		if action := p.CanStop(); action.Due() {
			return action
		}
		if !p.Held() {
			return step.Action{Verb: step.Hold, Pod: p.Pod}
		}
		// The hold has the kubelet sync the pod. Until it next lists its containers, which it does each second, it would not stop it.
		if left := model.StepTime(p.Change).Add(p.HoldLead).Sub(p.Now); left > 0 && left <= p.HoldLead && model.IsReady(p.Pod) {
			return step.Waiting(left)
		}
		return step.First(p.awaitGate, p.evictCompanions, func() step.Action { return step.Action{Verb: step.Evict, Pod: p.Pod} })
	}
}

// Evicted cancels a change whose status lacks what EvictFor records.
func (p Pod) Evicted() step.Action {
	if action := p.EvictionBegun(); action.Due() {
		return action
	}
	return p.CancelIf(p.Change.Status.Hold.Since == nil, "its status has no time of eviction")
}
