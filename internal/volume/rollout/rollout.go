// Package rollout owns which members change now, and why the others wait. It makes the VolumeChanges.
package rollout

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
	"stowage.dev/stowage/internal/volume/target"
)

// Input is what a rollout depends on.
type Input struct {
	Now     time.Time
	Policy  *v1alpha1.VolumePolicy
	Classes model.Classes
	Targets []*target.Target
	// Draining means that Stowage is being uninstalled.
	Draining bool
}

// Paused also holds during an uninstall.
func (in Input) Paused() bool { return in.Policy.Spec.Paused || in.Draining }

// Steps are what a rollout does next.
type Steps struct {
	Create []*v1alpha1.VolumeChange
	Delete []*v1alpha1.VolumeChange
	// Modify are claims to ask for another attributes class.
	Modify []AttributesRequest
	// Replaced lists the kept claims, and Release has those whose time is up.
	Replaced []v1alpha1.ReplacedVolume
	Release  []*corev1.PersistentVolumeClaim
	// Annotate are claims at either end of a fill, and those that a drain no longer asks to leave.
	Annotate []ClaimEdit
	// RecheckAfter is when the decision may change with no object changing. Zero means never.
	RecheckAfter time.Duration
}

// Rollout decides which members' changes start now, and why the others wait.
type Rollout struct {
	Input
	steps   *Steps
	Budget  *target.Budget
	Window  model.Window
	entries entries
	// Work has an entry for each target, in their order.
	Work []*TargetWork
	Line Line
	// Differing has a stall for each kept volume that an audit has found to differ from its copy.
	Differing []*report.Report
}

// Decide starts all that is due, and writes it into some steps.
func Decide(input Input, steps *Steps) *Rollout {
	r := &Rollout{Input: input, steps: steps, Budget: target.BudgetOf(input.Targets, input.Policy, input.Now), entries: input.checkEntries()}
	r.Window = model.WindowAt(input.Policy, input.Now)
	r.Differing = input.AuditReports(v1alpha1.AuditDiffers)
	for _, t := range input.Targets {
		r.Work = append(r.Work, r.Survey(t))
	}
	for _, work := range r.Work {
		r.ChangeRunning(work)
	}
	r.restartInTurn()
	return r
}

// ChangeRunning does for a target all that needs no turn among the restarts.
func (r *Rollout) ChangeRunning(work *TargetWork) {
	r.replaceMisplaced(work)
	r.fill(work)
	r.growOnline(work)
	r.modify(work)
	r.keep(work)
	r.forgetDrains(work)
}

// RecheckAfter has the decision made again within some time.
func (r *Rollout) RecheckAfter(delay time.Duration) {
	r.steps.RecheckAfter = model.Sooner(r.steps.RecheckAfter, delay)
}

// TargetWork is what is to be done for one target.
type TargetWork struct {
	*target.Target
	// reshapeFault keeps the target from gaining or losing a template.
	reshapeFault *report.Report
	// Pods are in the order in which they go: by urgency and annotation, then by their turn.
	Pods []*MemberWork
	// Awaited keeps the policy from being Ready, but does not hold back a recreate, which may be what it waits for.
	Awaited []*report.Report
}

// MemberWork is what is to be done for one member.
type MemberWork struct {
	need.Assessment
	History History
	// Change is the one under way, or the one that this decision creates.
	Change *v1alpha1.VolumeChange
	// Waiting says why a claim that could grow has no change.
	Waiting *report.Report
}

// Survey matches a target's members with their needs and their changes.
func (r *Rollout) Survey(t *target.Target) *TargetWork {
	work, histories := &TargetWork{Target: t, reshapeFault: r.entries.againstNew(t.Reshaped...)}, historiesOf(t.Changes)
	for _, member := range t.Members {
		h := histories[member.Name]
		delete(histories, member.Name)
		pod := &MemberWork{Assessment: need.Assess(r.Policy, r.Classes, member), History: h, Change: h.active()}
		r.entries.holdInDoubt(pod.Needs)
		pod.overlookSwap()
		r.prune(h.obsolete())
		work.Pods = append(work.Pods, pod)
	}
	r.reserve(work)
	// Claims that a selector matches may come and go for ever.
	for _, gone := range slices.Sorted(maps.Keys(histories)) {
		if t.Member(gone) == nil {
			r.prune(histories[gone])
		}
	}
	slices.SortFunc(work.Pods, func(a, b *MemberWork) int {
		return cmp.Or(urgency(a.Pod)-urgency(b.Pod), lastAfterOthers(a, b), cmp.Compare(a.Turn, b.Turn))
	})
	return work
}

func (r *Rollout) prune(changes []*v1alpha1.VolumeChange) {
	for _, change := range changes {
		if !model.Busy(change) && metav1.IsControlledBy(change, r.Policy) {
			r.steps.Delete = append(r.steps.Delete, change)
		}
	}
}

// urgency orders pods: those that are down first, as a full disk is the usual reason, then those that can show a
// filesystem growing, then the rest.
func urgency(pod *corev1.Pod) int {
	switch {
	case model.IsReady(pod):
		return 1
	case model.OnNode(pod):
		return 0
	default:
		return 2
	}
}

// MayStart reports whether anything new may be begun for a target.
func (r *Rollout) MayStart(work *TargetWork) bool {
	return !r.Paused() && work.IsFree()
}

// IsFree reports whether the target has no obstacle, and is not being recreated.
func (w *TargetWork) IsFree() bool { return w.Obstacle == nil && w.Recreate == nil }

// growOnline starts every online change that is the canary for its volumes, or follows one that succeeded.
func (r *Rollout) growOnline(work *TargetWork) {
	if !r.MayStart(work) {
		return
	}
	canaries := canariesOf(work)
	for _, pod := range work.Pods {
		if pod.Change != nil {
			continue
		}
		online := need.ByWay(pod.Needs, v1alpha1.ExpansionOnline)
		if admitted := pick.Where(online, canaries.admit); len(admitted) > 0 {
			r.start(pod, v1alpha1.ExpansionOnline, admitted, 0)
		} else if len(online) > 0 {
			pod.Waiting = report.Progressing("PVC %s grows once the first PVC of the same volume has grown successfully.", online[0].Claim.Name)
		}
	}
}

func (r *Rollout) start(pod *MemberWork, way v1alpha1.Expansion, needs []need.Need, retry int32) {
	pod.Change = &v1alpha1.VolumeChange{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: r.Policy.Namespace,
			Name:      pod.History.nextName(pod.Name),
			Labels:    map[string]string{v1alpha1.NoBackupLabel: "true"},
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: v1alpha1.GroupVersion.String(), Kind: "VolumePolicy", Name: r.Policy.Name, UID: r.Policy.UID, Controller: new(true),
			}},
		},
		Spec: pod.Target.ChangeFor(pod.Member),
	}
	spec := &pod.Change.Spec
	spec.Operation, spec.Expansion, spec.PolicyGeneration, spec.Retry = need.OperationOf(needs), way, r.Policy.Generation, retry
	for _, n := range needs {
		if n.Move != nil {
			spec.Moves, pod.Change.Finalizers = append(spec.Moves, *n.Move), []string{v1alpha1.MoveFinalizer}
		} else {
			spec.Claims = append(spec.Claims, v1alpha1.ClaimChange{Volume: n.Volume.Name, Name: n.Claim.Name, UID: n.Claim.UID, Size: n.Size})
		}
	}
	if model.Gates(spec) {
		pod.Change.Labels[v1alpha1.GateLabel] = "true"
	}
	r.steps.Create = append(r.steps.Create, pod.Change)
}

// Moves reports whether the member's change gives a claim another volume.
func (p *MemberWork) Moves(n need.Need) bool {
	return p.Change != nil && slices.ContainsFunc(p.Change.Spec.Moves, func(m v1alpha1.ClaimMove) bool { return m.Volume == n.Volume.Name })
}

func (p *MemberWork) changes(n need.Need) bool {
	return p.Change != nil && slices.ContainsFunc(p.Change.Spec.Claims, func(c v1alpha1.ClaimChange) bool { return c.UID == n.Claim.UID })
}
