package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/untrusted"
)

// What a growth is taken to need at least, from the statistics that call for it until the filesystem has the space.
const (
	onlineGrowthTime  = 25 * time.Second
	offlineGrowthTime = 2 * time.Minute
	moveGrowthTime    = 10 * time.Minute
)

// autoTarget is a claim's AutoGrowAnnotation. With it on the claim, the rest of the engine needs no statistics.
type autoTarget struct {
	Size resource.Quantity `json:"size"`
	// Bytes and Inodes are totals that the filesystem passes with the growth. Statistics that show no more are from before it.
	Bytes  int64 `json:"bytes"`
	Inodes int64 `json:"inodes,omitempty"`
	// Changes are the volume's earlier ones that count against its provider's budget.
	Changes []metav1.Time `json:"changes,omitempty"`
	// Alone gives the growth a restart to itself. It is recorded because the stall that calls for it ends with its change.
	Alone bool `json:"alone,omitempty"`
}

// targetFor expects a quarter of the growth to show, since the totals of a shared filesystem drift by themselves.
func targetFor(present, size resource.Quantity, seen Sample) autoTarget {
	factor := 1 + (size.AsApproximateFloat64()/max(present.AsApproximateFloat64(), 1)-1)/4
	target := autoTarget{Size: size, Bytes: int64(float64(seen.Capacity) * factor)}
	if size.Value()-present.Value() >= leastInodeStep {
		target.Inodes = int64(float64(seen.UsedInodes+seen.FreeInodes) * factor)
	}
	return target
}

// autoTargetOf takes a damaged annotation to be absent: the next growth writes it afresh.
func autoTargetOf(claim *corev1.PersistentVolumeClaim) (autoTarget, bool) {
	var target autoTarget
	text, ok := claim.Annotations[v1alpha1.AutoGrowAnnotation]
	return target, ok && untrusted.Unmarshal[struct{ Size untrusted.Quantity }]([]byte(text), &target) == nil
}

// sizeFor is the size that a claim should have: what is declared, or what autoGrow has chosen within its limit.
func (v Volume) sizeFor(claim *corev1.PersistentVolumeClaim) resource.Quantity {
	if target, ok := autoTargetOf(claim); ok && v.AutoGrow != nil {
		return larger(v.Size, smaller(target.Size, v.AutoGrow.Limit))
	}
	return v.Size
}

// StartingSize is the size of a new claim, which will soon hold as much as its siblings do.
func (v Volume) StartingSize(siblings []*corev1.PersistentVolumeClaim) resource.Quantity {
	size := v.Size
	for _, sibling := range siblings {
		if v.AutoGrow != nil {
			size = larger(size, smaller(presentSize(sibling), v.AutoGrow.Limit))
		}
	}
	return size
}

// presentSize is what a claim has asked for and been given.
func presentSize(claim *corev1.PersistentVolumeClaim) resource.Quantity {
	return smaller(*claim.Spec.Resources.Requests.Storage(), *claim.Status.Capacity.Storage())
}

// Retarget is a claim and its next AutoGrowAnnotation, which is empty to remove it.
type Retarget struct {
	Claim      *corev1.PersistentVolumeClaim
	Annotation string
	// Why is for an event.
	Why string
}

// watched reports whether autoGrow looks after the claim now.
func (n need) watched() bool {
	return n.volume.AutoGrow != nil && !n.idle && n.claim.DeletionTimestamp == nil && n.claim.Status.Phase == corev1.ClaimBound
}

func (r *rollout) autoGrowSet(work *setWork) {
	// A recreate is over in seconds, unless it has stalled.
	if recreate := work.set.Recreate; r.paused() || work.obstacle != nil || (recreate != nil && !recreate.Stalled) {
		return
	}
	await := func(report *Report) {
		if report != nil {
			work.awaited = append(work.awaited, report)
		}
	}
	for _, pod := range work.pods {
		for _, n := range pod.needs {
			if !r.hasTheWay(pod, n) {
				await(r.autoGrow(n, pod.history, r.needsOwnRestart(pod, n)))
				r.overtake(n)
				r.nudgeOvertaker(n, work.set.Pods[pod.ordinal])
			}
		}
		await(r.measureCrashed(work.set.Pods[pod.ordinal], pod.needs))
		if work.isFree() {
			r.endBackOff(pod)
		}
	}
}

// autoGrow sets a claim's target, or says what keeps it from growing. A target that has not been asked for follows the use.
func (r *rollout) autoGrow(n need, past history, alone bool) *Report {
	target := n.towardsTarget(nil)
	if !n.watched() || target.underWay() || n.underWay() {
		return nil
	}
	rules, capacity, waits := n.volume.AutoGrow, *n.claim.Status.Capacity.Storage(), target.stage == unasked
	atLimit := capacity.Cmp(rules.Limit) >= 0
	samples := r.current(n.claim)
	if samples == nil {
		// The verdict stands while the operator or the pod restarts.
		if atLimit && r.lastRow(n.claim.Name).Reason == v1alpha1.ReasonLimitReached {
			return r.limitReached(n)
		}
		return nil
	}

	pace := r.paceOf(n)
	size, short := r.sizingOf(n, samples, past, pace).next()
	switch {
	case short == "" && waits:
		return r.withdraw(n, pace, "no longer needs to grow")
	case short == "":
		return nil
	case atLimit:
		return r.limitReached(n)
	case pace.wait != nil && !waits:
		r.recheckAfter(pace.allowedAt.Sub(r.Now))
		return r.holdBack(n, pace.wait)
	}
	size, noRoom := r.fit(n, smaller(size, rules.Limit))
	switch {
	case noRoom != nil && waits:
		// It would keep the pod's other claims from growing.
		return cmp.Or(r.withdraw(n, pace, "has no room to grow"), r.holdBack(n, noRoom))
	case noRoom != nil:
		return r.holdBack(n, noRoom)
	case waits && !outdated(target.size, size) && (n.alone() || !alone):
		return nil
	}
	seen := samples[len(samples)-1]
	next := targetFor(capacity, size, seen)
	next.Changes, next.Alone = pace.changes, alone || n.alone()
	return r.retarget(n, next, seen, short)
}

func (g growth) underWay() bool { return g.stage == requested || g.stage == awaitingNode }

// outdated reports whether a target that still waits should become what is wanted now. Less may fit a quota. A little
// more is not worth a write, since a forecast rises as its sample ages.
func outdated(target, wanted resource.Quantity) bool {
	return wanted.Cmp(target) < 0 || wanted.AsApproximateFloat64() > 1.25*target.AsApproximateFloat64()
}

func (r *rollout) sizingOf(n need, samples []Sample, past history, pace pace) sizing {
	s := sizing{rules: n.volume.AutoGrow, size: *n.claim.Status.Capacity.Storage(), pace: pace}
	s.bytes, s.inodes = gaugesOf(samples)
	// Some filesystems have a fixed number of inodes, and growing for them would never end.
	if target, ok := ownGrowth(n.claim); ok && s.inodes != nil && s.inodes.last().total() <= float64(target.Inodes) {
		s.inodes = nil
	}
	takes, way := onlineGrowthTime, v1alpha1.ExpansionOnline
	switch {
	case !r.Classes.expands(n.claim):
		takes, way = moveGrowthTime, v1alpha1.ExpansionOffline
	case !r.Classes.expandsOnline(n):
		takes, way = offlineGrowthTime, v1alpha1.ExpansionOffline
	}
	if last := past.outcome(way); last != nil && last.Status.Step == v1alpha1.StepSucceeded {
		// One that waited for a user says little about the next.
		takes = max(takes, min(stepTime(last).Sub(last.CreationTimestamp.Time), reach*takes))
	}
	s.delay = max(s.bytes.nextLook(), r.Now.Sub(s.bytes.last().time)) + takes
	return s
}

func (r *rollout) retarget(n need, target autoTarget, seen Sample, short string) *Report {
	used, free := seen.Used, seen.Available
	if short == "inodes" {
		used, free = seen.UsedInodes, seen.FreeInodes
	}
	why := fmt.Sprintf("Claim %s is running out of %s (%.0f%% used), so it grows from %s to %s.",
		n.claim.Name, short, 100*float64(used)/float64(used+free), n.claim.Status.Capacity.Storage(), &target.Size)
	return cmp.Or(r.annotate(n, target, why), r.holdBack(n, progressing("Claim %s is filling up.", n.claim.Name)))
}

// withdraw leaves a target of no size if there are changes to remember.
func (r *rollout) withdraw(n need, pace pace, because string) *Report {
	why := fmt.Sprintf("Claim %s %s.", n.claim.Name, because)
	if len(pace.changes) > 0 {
		return r.annotate(n, autoTarget{Changes: pace.changes}, why)
	}
	r.plan.Retarget = append(r.plan.Retarget, Retarget{Claim: n.claim, Why: why})
	return nil
}

func (r *rollout) annotate(n need, target autoTarget, why string) *Report {
	text, err := json.Marshal(target)
	if err != nil {
		return Stall(v1alpha1.ReasonInvalidSpec, "The next size of claim %s cannot be recorded: %s.", n.claim.Name, Quote(err))
	}
	r.plan.Retarget = append(r.plan.Retarget, Retarget{Claim: n.claim, Annotation: string(text), Why: why})
	return nil
}

// limitReached is no news of a claim that is declared larger than it is.
func (r *rollout) limitReached(n need) *Report {
	if !n.hasDeclared() {
		return nil
	}
	report := Stall(v1alpha1.ReasonLimitReached,
		"Claim %s is filling up, and has reached its limit of %s. Raise autoGrow.limit for volume %s, or free some space.",
		n.claim.Name, &n.volume.AutoGrow.Limit, n.volume.Name)
	if r.lastRow(n.claim.Name).Reason != report.Reason {
		r.plan.Warnings = append(r.plan.Warnings, Warning{Claim: n.claim, Report: *report})
	}
	return r.holdBack(n, report)
}

func (n need) hasDeclared() bool { return n.claim.Status.Capacity.Storage().Cmp(n.declared) >= 0 }

// holdBack notes for its row that a claim which has its size needs more.
func (r *rollout) holdBack(n need, report *Report) *Report {
	if n.hasDeclared() && (report.Stalled || !n.stalled()) {
		r.wanting[n.claim.Name] = report
	}
	return report
}
