// Package preview owns what `kubectl stowage plan` shows: the policy's own decision, made over and over on a copy of the cluster.
package preview

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/eviction"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/change/transfer"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/plan"
)

// Input adds to a policy's state what its changes would run into.
type Input struct {
	plan.State
	Quotas  []corev1.ResourceQuota
	Budgets []policyv1.PodDisruptionBudget
	// Neighbours are the sets' pods, and any other that uses one of their claims.
	Neighbours []corev1.Pod
	// Comeback is for any of them. It is called only if one would stop.
	Comeback func() eviction.State `json:"-"`
	// Crowd has the nodes, and the pods that bear on where one fits. It is called only if one would go to another node, and needed
	// only if the sets have a Topology.
	Crowd func(*corev1.Pod) placement.Cluster `json:"-"`
}

// Preview is what a policy would do, if each step succeeded.
type Preview struct {
	Steps    []Step    `json:"steps,omitempty"`
	Blockers []Blocker `json:"blockers,omitempty"`
	// NeedsAllow is set if the steps take a higher level than the policy allows.
	NeedsAllow v1alpha1.Allow `json:"needsAllow,omitempty"`
	// Waits says what the policy would still wait for after the steps.
	Waits string `json:"waits,omitempty"`
	// WindowOpens is when the restarts and moves can begin, if the policy's window is closed now.
	WindowOpens time.Time `json:"windowOpens,omitzero"`
	// Expired are the kept volumes that would be deleted, as their time is up.
	Expired []string `json:"expired,omitempty"`
	// Larger are the claims that ask for more than is declared, and stay so.
	Larger []v1alpha1.ClaimStatus `json:"larger,omitempty"`
}

// Blocker is a stall that the policy would meet.
type Blocker struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Way is how a step treats its pod.
type Way string

const (
	// WayInPlace changes a claim while its pod runs.
	WayInPlace Way = "InPlace"
	// WayRestart stops the pod, and copies nothing.
	WayRestart Way = "Restart"
	// WayMove copies a claim to another volume, and stops the pod.
	WayMove Way = "Move"
	// WayFill copies other claims to a new one. The pod stops once its set names that.
	WayFill Way = "Fill"
	// WayRollback stops the pod, and gives a claim its replaced volume back.
	WayRollback Way = "Rollback"
	// WayRecreate replaces a StatefulSet while its pods run.
	WayRecreate Way = "Recreate"
	// WayBlocked is that of a claim which cannot change.
	WayBlocked Way = "Blocked"
)

// StopsPod reports whether the way takes a restart.
func (w Way) StopsPod() bool {
	return w == WayRestart || w == WayMove || w == WayFill || w == WayRollback
}

// Step is what happens to one claim, or else to one pod or set.
type Step struct {
	// Round counts from 1. The steps of a round run together, and a blocked one has none.
	Round       int    `json:"round,omitempty"`
	Way         Way    `json:"way"`
	UnderWay    bool   `json:"underWay,omitempty"`
	StatefulSet string `json:"statefulSet,omitempty"`
	Pod         string `json:"pod,omitempty"`
	Volume      string `json:"volume,omitempty"`
	Claim       string `json:"claim,omitempty"`

	From *resource.Quantity `json:"from,omitempty"`
	To   *resource.Quantity `json:"to,omitempty"`
	// The classes are set only if they change.
	StorageClassName          string           `json:"storageClassName,omitempty"`
	VolumeAttributesClassName string           `json:"volumeAttributesClassName,omitempty"`
	Copy                      *transfer.Amount `json:"copy,omitempty"`
	// Leaves and Arrives are set if the pod goes to another node. Arrives is one that would take it, as the scheduler has the last word.
	// Leaves is empty for a pod that has no node, and Arrives if there is no room.
	Leaves  string `json:"leaves,omitempty"`
	Arrives string `json:"arrives,omitempty"`
	// Downtime is the pod's, for all of its moves together.
	Downtime *Downtime `json:"downtime,omitempty"`
	// AccessModes are set only if they change.
	AccessModes []corev1.PersistentVolumeAccessMode `json:"accessModes,omitempty"`
	// Reshapes means that the pods restart after a recreate. Fields are the immutable ones that it changes, besides the claim templates.
	Reshapes bool     `json:"reshapes,omitempty"`
	Fields   []string `json:"fields,omitempty"`
}

// Downtime is how long a move is predicted to hold its pod. How much a warm copy leaves for its last pass shows only once
// it runs: nothing if the pod is quiet, and all if it writes to every file.
type Downtime struct {
	LeastSeconds int64 `json:"leastSeconds"`
	MostSeconds  int64 `json:"mostSeconds"`
}

// Disrupts reports whether any pod would stop.
func (p Preview) Disrupts() bool {
	return slices.ContainsFunc(p.Steps, func(step Step) bool { return step.Way.StopsPod() || step.Reshapes })
}

// block keeps the first blocker of each reason, as the later ones have the same remedy.
func (p *Preview) block(stall *report.Report) {
	if stall != nil && !slices.ContainsFunc(p.Blockers, func(b Blocker) bool { return b.Reason == stall.Reason }) {
		p.Blockers = append(p.Blockers, Blocker{Reason: stall.Reason, Message: stall.Message})
	}
}

// Of makes the policy's decision over and over on a copy of the state, in which all that it asks for succeeds.
func Of(state Input) Preview { return rehearse(state).run((*rehearsal).followLine) }

// run takes a way to skip ahead after a decision has been carried out.
func (r *rehearsal) run(skipAhead func(*rehearsal, *plan.Decision)) Preview {
	if r.Policy.Spec.Paused {
		r.Policy.Spec.Paused = false
		r.preview.block(report.Stall(v1alpha1.ReasonPaused, "VolumePolicy %s is paused. Resume it with `kubectl stowage resume %[1]s`.", r.Policy.Name))
	}
	r.finishUnderWay()
	window := model.WindowAt(r.Policy, r.Now)
	r.Policy.Spec.Window = nil
	next := plan.Decide(r.State)
	// No claim takes more than a few changes. The bound is for a decision that the rehearsal fails to satisfy.
	for range 16 + 8*len(next.Plan.Claims) {
		if r.carryOut(next.Plan) {
			skipAhead(r, next)
		} else if !r.allowMore(next.Plan.Report) && !r.letTimePass(next.Plan.Report) {
			break
		}
		next = plan.Decide(r.State)
	}
	r.conclude(next.Plan)
	r.preview.block(window.Fault)
	if slices.ContainsFunc(r.preview.Steps, func(step Step) bool {
		return !step.UnderWay && (step.Way == WayRestart || step.Way == WayMove || step.Reshapes)
	}) {
		r.preview.WindowOpens = window.Opens
	}
	return r.preview
}

// allowMore goes on under the level that a stall asks for, so that the user sees what allowing it would mean.
func (r *rehearsal) allowMore(report report.Report) bool {
	level, helps := map[string]v1alpha1.Allow{
		v1alpha1.ReasonRestartNotAllowed:  v1alpha1.AllowRestart,
		v1alpha1.ReasonMoveNotAllowed:     v1alpha1.AllowMove,
		v1alpha1.ReasonClassNotExpandable: v1alpha1.AllowMove,
	}[report.Reason]
	var volumes []string
	for _, volume := range r.Policy.Spec.Volumes {
		volumes = append(volumes, volume.Name)
	}
	if !helps || model.Allows(r.Policy, level, volumes...) || r.Policy.Spec.Target.ClaimSelector != nil {
		return false
	}
	r.preview.block(&report)
	model.RaiseAllow(r.Policy, level, volumes...)
	r.preview.NeedsAllow = level
	return true
}

func (r *rehearsal) conclude(last plan.Plan) {
	if last.Report.Stalled {
		r.preview.block(&last.Report)
	} else if last.Report.Reason != v1alpha1.ReasonSatisfied {
		r.preview.Waits = last.Report.Message
	}
	if last.AutoGrow != nil && last.AutoGrow.Stalled {
		r.preview.block(last.AutoGrow)
	}
	claims := r.claims()
	for _, row := range last.Claims {
		claim := claims[row.Name]
		switch {
		case row.State == v1alpha1.ClaimStalled && row.Reason != v1alpha1.ReasonRolledBack:
			r.preview.Steps = append(r.preview.Steps,
				Step{Way: WayBlocked, Pod: row.Pod, Volume: row.Volume, Claim: row.Name, From: row.Capacity, To: &row.Declared})
		case row.Idle && row.State == v1alpha1.ClaimPending && r.preview.Waits == "":
			r.preview.Waits = fmt.Sprintf("PVC %s changes once a pod uses it.", row.Name)
		case row.State == v1alpha1.ClaimSatisfied && claim != nil && claim.Spec.Resources.Requests.Storage().Cmp(row.Declared) > 0:
			r.preview.Larger = append(r.preview.Larger, row)
		}
	}
}

// RoundByRound is Of with no skipping ahead. It costs the square of the pods, and defines what Of has to give.
func RoundByRound(input Input) Preview {
	return rehearse(input).run(func(*rehearsal, *plan.Decision) {})
}
