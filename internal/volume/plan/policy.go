package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
)

// maxTemplates matches the limit on a VolumeChange's claims.
const maxTemplates = 64

// PolicyState is all that a policy's decision depends on.
type PolicyState struct {
	Now     time.Time
	Policy  *v1alpha1.VolumePolicy
	Sets    []Set
	Classes Classes
	// Selected are the claims that the policy's claimSelector matches, by name.
	Selected []Selected
	// Usage is by claim. A claim that no pod mounts has no entry.
	Usage map[string]Readings
	// Bounds are needed only if a plan that was made without them has ReadsBounds.
	Bounds Bounds
	// QuietPeriod is how long a set must have been left alone before it is recreated.
	QuietPeriod time.Duration
	// Draining means that Stowage is being uninstalled.
	Draining bool
}

func (w PolicyState) paused() bool { return w.Policy.Spec.Paused || w.Draining }

// PolicyPlan is what a policy does next, and what its status says.
type PolicyPlan struct {
	Create   []*v1alpha1.VolumeChange
	Delete   []*v1alpha1.VolumeChange
	Recreate []*appsv1.StatefulSet
	// Lapsed are sets with a wish that no longer counts, as it was reverted while the webhook was down.
	Lapsed []*appsv1.StatefulSet
	// FormerClasses are sets whose claims are back in their former class.
	FormerClasses []FormerClassesEdit
	// Modify are claims to ask for another attributes class.
	Modify []AttributesRequest
	// Release are kept claims whose time is up.
	Release []*corev1.PersistentVolumeClaim
	// Annotate are claims at either end of a fill.
	Annotate []ClaimEdit
	// Retarget are claims that autoGrow has chosen a size for.
	Retarget []Retarget
	// ReadsBounds means that a claim is filling up, so that the plan depends on the world's Bounds.
	ReadsBounds bool
	// Measure are containers to add to pods that have crashed.
	Measure []UsageContainer
	// Request and Nudge grow claims with no VolumeChange: those of a claimSelector, and those that cannot wait for one.
	Request []SizeRequest
	Nudge   []PodNudge

	Report    Report
	Templates Report
	Usage     Report
	// AutoGrow is nil unless a claim could not grow by itself, or that is not known yet. It holds up nothing else.
	AutoGrow *Report
	// Warnings are news of single claims, which Report may have no room for.
	Warnings []Warning
	// Prepared is nil unless a volume is filled from others.
	Prepared *Report
	Claims   []v1alpha1.ClaimStatus
	Replaced []v1alpha1.ReplacedVolume
	// RecheckAfter is when the plan may change with no object changing. Zero means never.
	RecheckAfter time.Duration
}

// Warning is a report on one claim.
type Warning struct {
	Claim *corev1.PersistentVolumeClaim
	Report
}

// ForPolicy compares what is declared with the claims themselves.
func ForPolicy(world PolicyState) PolicyPlan { return decide(world).plan }

func decide(world PolicyState) *rollout {
	r := newRollout(world)
	if fault := world.invalid(); fault != nil {
		unknown := Report{Reason: fault.Reason, Message: "The policy is stalled."}
		r.plan = PolicyPlan{Report: *fault, Templates: unknown, Usage: unknown}
		if hasFills(world.Policy) {
			r.plan.Prepared = &unknown
		}
		return r
	}
	if world.Policy.Spec.Target.ClaimSelector != nil {
		r.growSelected()
		return r
	}
	r.entries = world.checkEntries()
	var works []*setWork
	for _, set := range world.Sets {
		works = append(works, r.survey(set))
	}
	for _, work := range works {
		r.changeRunning(work)
	}
	r.restart(works)
	for _, work := range works {
		r.autoGrowSet(work)
	}
	r.syncTemplates(works)
	r.summarise(works)
	r.summariseFills(works)
	r.entries.report(&r.plan)
	r.noteKeptClass(works)
	r.works = works
	return r
}

// changeRunning does for a set all that needs no turn among the restarts.
func (r *rollout) changeRunning(work *setWork) {
	r.fill(work)
	r.growOnline(work)
	r.modify(work)
	r.keep(work)
}

// invalid finds bad input that the schema cannot see, and that leaves the policy nothing to work on.
func (w PolicyState) invalid() *Report {
	if fault := w.absurdSize(); fault != nil {
		return fault
	}
	target := w.Policy.Spec.Target
	if target.ClaimSelector != nil {
		return w.invalidSelection()
	}
	if _, err := metav1.LabelSelectorAsSelector(target.Selector); err != nil {
		return Stall(v1alpha1.ReasonInvalidSpec, "The selector cannot be read: %s. Correct spec.target.selector.", Quote(err))
	}
	if len(w.Sets) == 0 && target.Selector == nil {
		return Stall(v1alpha1.ReasonTargetNotFound,
			"There is no StatefulSet %s in this namespace. Create it, or correct spec.target.statefulSet.", target.StatefulSet)
	}
	if len(w.Sets) == 0 {
		return Stall(v1alpha1.ReasonTargetNotFound,
			"No StatefulSet in this namespace has the labels %s. Create one, or correct spec.target.selector, "+
				"which matches the labels of StatefulSets and not of pods.", clip(metav1.FormatLabelSelector(target.Selector), maxQuote))
	}
	return nil
}

func (w PolicyState) invalidSelection() *Report {
	selector := w.Policy.Spec.Target.ClaimSelector
	if _, err := metav1.LabelSelectorAsSelector(selector); err != nil {
		return Stall(v1alpha1.ReasonInvalidSpec, "The selector cannot be read: %s. Correct spec.target.claimSelector.", Quote(err))
	}
	if slices.ContainsFunc(w.Policy.Spec.Volumes, func(volume v1alpha1.Volume) bool { return len(volume.MayStart) > 0 }) {
		return Stall(v1alpha1.ReasonInvalidSpec, "A claimSelector has no claim templates for mayStart to apply to. Remove it from spec.volumes.")
	}
	if len(w.Selected) == 0 {
		return Stall(v1alpha1.ReasonTargetNotFound,
			"No claim in this namespace has the labels %s. Label the claims, or correct spec.target.claimSelector.",
			clip(metav1.FormatLabelSelector(selector), maxQuote))
	}
	return nil
}

// assess prepares to find a set's needs, or says why the set must be left alone.
func assess(policy *v1alpha1.VolumePolicy, classes Classes, set Set) (assessor, *Report) {
	volumes, err := Declared(policy, set.StatefulSet)
	a := assessor{policy: policy, classes: classes, set: set, volumes: volumes}
	switch {
	case len(set.Rivals) > 0:
		return a, Stall(v1alpha1.ReasonPolicyConflict,
			"StatefulSet %s is also targeted by VolumePolicy %s, so neither changes it. Delete one, or narrow its target.",
			set.Name, clip(strings.Join(set.Rivals, ", "), maxQuote))
	case err != nil:
		return a, Stall(v1alpha1.ReasonInvalidWish,
			"The annotation %s of StatefulSet %s cannot be used: %s. Remove it, and apply the StatefulSet's manifest again.",
			v1alpha1.WishAnnotation, set.Name, Quote(err))
	case len(volumes) > maxTemplates:
		return a, Stall(v1alpha1.ReasonInvalidSpec,
			"StatefulSet %s has %d claim templates, and the limit is %d. Take it out of spec.target.", set.Name, len(volumes), maxTemplates)
	case set.DeletionTimestamp != nil:
		return a, progressing("StatefulSet %s is being deleted.", set.Name)
	}
	return a, nil
}

func (r *rollout) summarise(works []*setWork) {
	var reports []*Report
	for _, work := range works {
		reports = append(append(reports, work.reports()...), work.awaited...)
		for _, pod := range work.pods {
			r.addRows(pod)
		}
	}
	slices.SortFunc(r.plan.Claims, compareRows)
	r.report(append(r.rollbackReports(works), reports...))
}

// report picks the one that a user needs most.
func (r *rollout) report(reports []*Report) {
	// Work under way goes first, as a stall would end the waits of tools and workloads for it.
	if len(reports) == 0 && r.plan.AutoGrow != nil && !r.paused() {
		reports = append(reports, r.plan.AutoGrow)
	}
	stalls := slices.DeleteFunc(slices.Clone(reports), func(report *Report) bool { return !report.Stalled })
	done, inUse := 0, 0
	for _, row := range r.plan.Claims {
		if !row.Idle {
			inUse++
			growsByItself := r.wanting[row.Name] != nil || (row.Target != nil && row.Capacity != nil && row.Capacity.Cmp(row.Declared) >= 0)
			if row.State == v1alpha1.ClaimSatisfied || growsByItself {
				done++
			}
		}
	}
	tally := fmt.Sprintf("%d of %d claims have their declared size.", done, inUse)
	switch {
	case len(reports) == 0:
		r.plan.Report = Report{Reason: v1alpha1.ReasonSatisfied, Message: tally}
	case r.Policy.Spec.Paused:
		r.plan.Report = Report{Reason: v1alpha1.ReasonPaused, Message: tally + " Set spec.paused to false to go on."}
	case r.Draining:
		r.plan.Report = Report{Reason: v1alpha1.ReasonPaused, Message: tally + " Stowage is being uninstalled, and goes on if it is installed again."}
	case len(stalls) > 0:
		// LimitReached comes last, as it has an event of its own and may stand for long.
		r.plan.Report = *stalls[max(0, slices.IndexFunc(stalls, func(stall *Report) bool { return stall.Reason != v1alpha1.ReasonLimitReached }))]
	default:
		r.plan.Report = *progressing("%s %s", tally, reports[0].Message)
	}
}

func compareRows(a, b v1alpha1.ClaimStatus) int {
	aSet, aOrdinal, _ := SplitOrdinal(a.Pod)
	bSet, bOrdinal, _ := SplitOrdinal(b.Pod)
	if aSet != bSet {
		return strings.Compare(aSet, bSet)
	}
	if aOrdinal != bOrdinal {
		return aOrdinal - bOrdinal
	}
	return strings.Compare(a.Volume, b.Volume)
}

func (r *rollout) recheckAfter(delay time.Duration) {
	r.plan.RecheckAfter = sooner(r.plan.RecheckAfter, delay)
}

// urgency orders pods: those that are down first, as a full disk is the usual reason, then those that can show a
// filesystem growing, then the rest.
func urgency(pod *corev1.Pod) int {
	switch {
	case isReady(pod):
		return 1
	case onNode(pod):
		return 0
	default:
		return 2
	}
}
