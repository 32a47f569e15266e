// Package plan owns a policy's whole decision. It has the adapters describe the targets, asks rollout, autosize and template in turn,
// and sums up the status.
package plan

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/autosize"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/rollout"
	"stowage.dev/stowage/internal/volume/target"
	"stowage.dev/stowage/internal/volume/target/claims"
	"stowage.dev/stowage/internal/volume/target/deployment"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template"
)

// State is all that a policy's decision depends on.
type State struct {
	Now     time.Time
	Policy  *v1alpha1.VolumePolicy
	Sets    []statefulset.Set
	Classes model.Classes
	// Deployment is nil unless the policy targets one that exists.
	Deployment *deployment.Workload
	// Selection is what the policy's claimSelector matches.
	Selection claims.Selection
	// Usage is by claim. A claim that no pod mounts has no entry.
	Usage map[string]autosize.Readings
	// Bounds are needed only if a plan that was made without them has ReadsBounds.
	Bounds autosize.Bounds
	// QuietPeriod is how long a set must have been left alone before it is recreated.
	QuietPeriod time.Duration
	// Draining means that Stowage is being uninstalled.
	Draining bool
}

// Targets has the adapter of each kind describe what the policy targets. The sets come first, in their order.
func (s State) Targets() []*target.Target {
	var targets []*target.Target
	for _, set := range s.Sets {
		targets = append(targets, set.Target(s.Policy))
	}
	if s.Deployment != nil {
		targets = append(targets, s.Deployment.Target(s.Policy))
	}
	if s.Policy.Spec.Target.ClaimSelector != nil {
		targets = append(targets, s.Selection.Target(s.Policy))
	}
	return targets
}

// Plan is what a policy does next, and what its status says.
type Plan struct {
	rollout.Steps
	autosize.Growths
	template.Edits

	Report report.Report
	// Prepared is nil unless a volume is filled from others.
	Prepared *report.Report
	Claims   []v1alpha1.ClaimStatus
}

// Decision is a plan with the parts that made it, from which a preview goes on.
type Decision struct {
	Plan    Plan
	Rollout *rollout.Rollout
	Sizer   *autosize.Sizer
	Syncer  *template.Syncer
}

// For compares what is declared with the claims themselves.
func For(state State) Plan { return Decide(state).Plan }

// Decide asks the rollout, autoGrow and the claim templates in turn. Each takes what those before it have decided as given.
func Decide(state State) *Decision {
	d := &Decision{}
	if fault := state.invalid(); fault != nil {
		unknown := report.Report{Reason: fault.Reason, Message: "The policy is stalled."}
		d.Plan.Report, d.Plan.Templates, d.Plan.Usage = *fault, unknown, unknown
		if model.HasFills(state.Policy) {
			d.Plan.Prepared = &unknown
		}
		return d
	}
	d.Rollout = rollout.Decide(rollout.Input{Now: state.Now, Policy: state.Policy, Classes: state.Classes, Targets: state.Targets(), Draining: state.Draining}, &d.Plan.Steps)
	d.Sizer = autosize.New(d.Rollout, state.Usage, state.Bounds, &d.Plan.Growths)
	for _, work := range d.Rollout.Work {
		d.Sizer.Grow(work)
	}
	d.Syncer = template.NewSyncer(d.Rollout, state.QuietPeriod, &d.Plan.Edits)
	for i, set := range state.Sets {
		d.Syncer.Sync(set, d.Rollout.Work[i])
	}
	if state.Deployment != nil {
		d.Syncer.ForgetLapsed(state.Deployment.Lapsed())
	}
	d.summarise(state.Sets)
	return d
}

// Refuse notes that a set of the plan's Recreate cannot be replaced. That is a stall if its pods wait for the new set.
func (p *Plan) Refuse(set *appsv1.StatefulSet, refusal report.Report) {
	p.Templates = refusal
	switch {
	case refusal.Stalled:
		p.Report, p.Templates = refusal, report.Report{Reason: v1alpha1.ReasonRecreateRefused, Message: refusal.Message}
	case statefulset.NeedsRecreate(set):
		p.Report = *report.Stall(v1alpha1.ReasonRecreateFailed, "%s", refusal.Message)
	}
}

// RefuseClaim notes that the API server turned down one of the plan's requests.
func (p *Plan) RefuseClaim(claim string, refusal report.Report) {
	p.Report = refusal
	if i := slices.IndexFunc(p.Claims, func(row v1alpha1.ClaimStatus) bool { return row.Name == claim }); i >= 0 {
		p.Claims[i].State, p.Claims[i].Reason = v1alpha1.ClaimStalled, refusal.Reason
	}
}
