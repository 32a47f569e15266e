package plan

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
)

// pollInterval paces the waits that end with time alone, or with an object that is not watched.
const pollInterval = 5 * time.Second

// rollout builds a PolicyPlan: which pods' changes start now, and why the others wait.
type rollout struct {
	PolicyState
	outage  *outage
	entries entries
	works   []*setWork
	line    line
	plan    PolicyPlan
	// lastRows are those of the stored status, and wanting says why a claim that is filling up is not growing yet. Both are by claim.
	lastRows map[string]v1alpha1.ClaimStatus
	wanting  map[string]*Report
	// promised is the bytes of quota that this plan's automatic growths count on.
	promised map[quotaItem]int64
}

func newRollout(world PolicyState) *rollout {
	r := &rollout{
		PolicyState: world, outage: outageOf(world.Sets, world.Policy, world.Now),
		lastRows: map[string]v1alpha1.ClaimStatus{}, wanting: map[string]*Report{}, promised: map[quotaItem]int64{},
	}
	for _, row := range world.Policy.Status.Claims {
		r.lastRows[row.Name] = row
	}
	r.plan.Usage = Report{Reason: v1alpha1.ReasonNoGap, Message: "No mounted claim has a lasting gap in its statistics."}
	return r
}

type setWork struct {
	assessor
	// obstacle keeps every change of the set from starting.
	obstacle *Report
	// reshapeFault keeps the set from gaining or losing a template.
	reshapeFault *Report
	// pods are in the order in which they go: by urgency and annotation, then the highest ordinal first, as in a rolling update.
	pods []*podWork
	// awaited keeps the policy from being Ready, but does not hold back a recreate, which may be what it waits for.
	awaited []*Report
}

type podWork struct {
	set     Set
	ordinal int
	needs   []need
	fills   fills
	history history
	// heldByFill means that nothing but a fill may restart the pod.
	heldByFill bool
	// change is the one under way, or the one that this plan creates.
	change *v1alpha1.VolumeChange
	// waiting says why a claim that could grow has no change.
	waiting *Report
}

func (r *rollout) survey(set Set) *setWork {
	work := &setWork{reshapeFault: r.entries.againstNew(reshaped(set.StatefulSet)...)}
	work.assessor, work.obstacle = assess(r.Policy, r.Classes, set)
	histories := historiesOf(set)
	for _, ordinal := range set.claimOrdinals() {
		h := histories[set.podName(ordinal)]
		pod := &podWork{set: set, ordinal: ordinal, needs: work.needs(ordinal), fills: work.fills(ordinal), history: h, change: h.active()}
		r.entries.holdInDoubt(pod.needs)
		pod.heldByFill = work.heldByFill(ordinal, pod.fills, pod.needs)
		if pod.change != nil && takesRoom(pod.change) {
			r.outage.reserve(set, ordinal)
		}
		for _, change := range h.obsolete() {
			if metav1.IsControlledBy(change, r.Policy) {
				r.plan.Delete = append(r.plan.Delete, change)
			}
		}
		work.pods = append(work.pods, pod)
	}
	slices.SortFunc(work.pods, func(a, b *podWork) int {
		return cmp.Or(urgency(set.Pods[a.ordinal])-urgency(set.Pods[b.ordinal]), lastAfterOthers(a, b), b.ordinal-a.ordinal)
	})
	return work
}

// takesRoom reports whether a change counts against maxUnavailable. A fill may run for days beside a serving pod.
func takesRoom(change *v1alpha1.VolumeChange) bool {
	return change.Spec.Expansion == v1alpha1.ExpansionOffline && (change.Spec.Operation != v1alpha1.OperationFill || change.Status.Hold != nil)
}

func (r *rollout) mayStart(work *setWork) bool {
	return !r.paused() && work.isFree()
}

func (w *setWork) isFree() bool { return w.obstacle == nil && w.set.Recreate == nil }

// growOnline starts every online change that is the canary for its volumes, or follows one that succeeded.
func (r *rollout) growOnline(work *setWork) {
	if !r.mayStart(work) {
		return
	}
	canaries := canariesOf(work)
	for _, pod := range work.pods {
		if pod.change != nil {
			continue
		}
		online := byWay(pod.needs, v1alpha1.ExpansionOnline)
		if admitted := pick.Where(online, canaries.admit); len(admitted) > 0 {
			r.start(pod, v1alpha1.ExpansionOnline, admitted, 0)
		} else if len(online) > 0 {
			pod.waiting = progressing("Claim %s follows once the first claim of its volume has grown.", online[0].claim.Name)
		}
	}
}

func (r *rollout) start(pod *podWork, way v1alpha1.Expansion, needs []need, retry int32) {
	pod.change = &v1alpha1.VolumeChange{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: r.Policy.Namespace,
			Name:      pod.history.nextName(pod.name()),
			Labels:    map[string]string{v1alpha1.NoBackupLabel: "true"},
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: v1alpha1.GroupVersion.String(), Kind: "VolumePolicy", Name: r.Policy.Name, UID: r.Policy.UID, Controller: new(true),
			}},
		},
		Spec: v1alpha1.VolumeChangeSpec{
			StatefulSet: pod.set.Name, Pod: pod.name(), Operation: operationOf(needs), Expansion: way,
			PolicyGeneration: r.Policy.Generation, Retry: retry,
		},
	}
	for _, n := range needs {
		if spec := &pod.change.Spec; n.move != nil {
			spec.Moves, pod.change.Finalizers = append(spec.Moves, *n.move), []string{v1alpha1.MoveFinalizer}
		} else {
			spec.Claims = append(spec.Claims, v1alpha1.ClaimChange{Volume: n.volume.Name, UID: n.claim.UID, Size: n.size})
		}
	}
	r.plan.Create = append(r.plan.Create, pod.change)
}

func operationOf(needs []need) v1alpha1.Operation {
	moves := pick.Where(needs, func(n need) bool { return n.move != nil })
	switch {
	case len(needs) == 0:
		return v1alpha1.OperationReplace
	case len(moves) == 0:
		return v1alpha1.OperationGrow
	case moves[0].move.Restore != nil:
		return v1alpha1.OperationRollback
	case len(moves[0].move.From) > 0:
		return v1alpha1.OperationFill
	default:
		return v1alpha1.OperationMove
	}
}

// reports lists all that keeps the set from being done, with work under way ahead of work that waits for it.
func (w *setWork) reports() []*Report {
	if w.set.Recreate != nil && w.set.Recreate.Stalled {
		return []*Report{w.set.Recreate}
	}
	if stall := cmp.Or(w.heldForDeletedClaim(), w.obstacle); stall != nil {
		return []*Report{stall}
	}
	var underWay, waiting []*Report
	missing := w.set.replicas() * len(w.volumes)
	for _, pod := range w.pods {
		if w.set.wants(pod.ordinal) {
			missing -= len(pod.needs)
		}
		if report := pod.changeReport(); report != nil && !pod.awaitsUpgrade() {
			underWay = append(underWay, report)
		}
		if report := pod.podReport(); report != nil {
			waiting = append(waiting, report)
		}
		for _, n := range pod.needs {
			if !n.idle && !n.satisfied() {
				waiting = append(waiting, cmp.Or(n.report, pod.waiting, progressing("Claim %s has yet to change.", n.claim.Name)))
			}
		}
	}
	if w.reshapeFault != nil {
		waiting = append(waiting, w.reshapeFault)
	}
	if missing > 0 {
		waiting = append(waiting, progressing("Waiting for StatefulSet %s to create %d more.", w.set.Name, missing))
	}
	return append(underWay, waiting...)
}

func (p *podWork) name() string { return p.set.podName(p.ordinal) }

// changeReport describes the pod's change, unless it has none or one for idle claims alone.
func (p *podWork) changeReport() *Report {
	if p.change == nil || (grows(p.change) && !slices.ContainsFunc(p.needs, func(n need) bool { return !n.idle && p.changes(n) })) {
		return nil
	}
	switch report := ReportOf(p.change.Status.Conditions); {
	case p.change.Status.Step.Finished():
		return progressing("Putting the volumes of VolumeChange %s in order.", p.change.Name)
	case report.Reason != "":
		return &report
	}
	return progressing("Changing the claims of pod %s.", p.name())
}

// podReport says what a pod waits for that is no matter of one existing claim.
func (p *podWork) podReport() *Report {
	switch {
	case p.fills.stall != nil:
		return p.fills.stall
	case p.change == nil && len(p.fills.needs) > 0:
		return cmp.Or(p.waiting, progressing("The new volumes of pod %s have yet to be filled.", p.name()))
	case p.change == nil && p.set.lacksVolume(p.ordinal):
		return cmp.Or(p.waiting, progressing("Pod %s has yet to restart with its new volume.", p.name()))
	}
	return nil
}

func grows(change *v1alpha1.VolumeChange) bool {
	return len(change.Spec.Moves) == 0 && change.Spec.Operation != v1alpha1.OperationReplace
}

func (p *podWork) moves(n need) bool {
	return p.change != nil && slices.ContainsFunc(p.change.Spec.Moves, func(m v1alpha1.ClaimMove) bool { return m.Volume == n.volume.Name })
}

func (p *podWork) changes(n need) bool {
	return p.change != nil && slices.ContainsFunc(p.change.Spec.Claims, func(c v1alpha1.ClaimChange) bool { return c.UID == n.claim.UID })
}

func (r *rollout) addRows(p *podWork) {
	for _, n := range p.needs {
		if (p.changes(n) || p.moves(n)) && n.way != "" {
			n.report = new(ReportOf(p.change.Status.Conditions))
		} else if n.way == v1alpha1.ExpansionOffline {
			n.report = p.waiting
		}
		row := n.row(p.name())
		if p.moves(n) && !n.stalled() && !n.satisfied() {
			row.State = v1alpha1.ClaimMoving
		}
		r.addRow(n, row)
	}
}
