package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// syncTemplates picks the sets to recreate. The condition speaks of the first set that is out of step, and of one
// that keeps its template only if there is no other.
func (r *rollout) syncTemplates(works []*setWork) {
	r.plan.Templates = Report{Reason: v1alpha1.ReasonSynced, Message: "The stored claim templates are those that were asked for."}
	for _, work := range works {
		r.forgetFormerClasses(work)
		report, so := r.syncTemplate(work), r.plan.Templates.Reason
		if reshaping(work.set.StatefulSet) && report != nil {
			work.awaited = append([]*Report{r.reshapeReport(work.set, report)}, work.awaited...)
		}
		if report != nil && (so == v1alpha1.ReasonSynced || so == v1alpha1.ReasonTemplateKept) {
			r.plan.Templates = *report
		}
	}
}

// reshaping reports whether a template is to be added or removed. The pod template's change waits for that.
func reshaping(set *appsv1.StatefulSet) bool { return len(reshaped(set)) > 0 }

// reshaped lists the templates that are to be added or removed.
func reshaped(set *appsv1.StatefulSet) []string {
	added, names := pending.Reshape(set)
	for _, template := range added {
		names = append(names, template.Name)
	}
	return names
}

func (r *rollout) reshapeReport(set Set, templates *Report) *Report {
	switch volumes := reshaped(set.StatefulSet); {
	case !mayRestart(r.Policy, volumes...):
		return Stall(v1alpha1.ReasonRestartNotAllowed,
			"StatefulSet %s is to gain or lose a claim template, which restarts its pods. Set %s, or take the edit back.",
			set.Name, AllowRemedy(r.Policy, v1alpha1.AllowRestart, volumes...))
	case !Recreates(r.Policy, set.StatefulSet):
		return Stall(v1alpha1.ReasonRecreateFailed,
			"StatefulSet %s can gain or lose a claim template only by a recreate. Set spec.templateSync to Auto, or take the edit back.", set.Name)
	}
	return progressing("%s", templates.Message)
}

func (r *rollout) syncTemplate(work *setWork) *Report {
	set := work.set
	if set.Recreate != nil && set.Recreate.Stalled {
		return set.Recreate
	}
	if set.Recreate != nil {
		return cmp.Or(set.CalledOff, set.Recreate)
	}
	if _, pending, err := pending.Templates(set.StatefulSet); err == nil && !pending {
		if r.mayStart(work) && metav1.HasAnnotation(set.ObjectMeta, v1alpha1.WishAnnotation) {
			r.plan.Lapsed = append(r.plan.Lapsed, set.StatefulSet)
		}
		return nil
	}
	if !Recreates(r.Policy, set.StatefulSet) {
		return &Report{Reason: v1alpha1.ReasonTemplateKept, Message: fmt.Sprintf(
			"StatefulSet %s keeps its old claim templates. Its claims, new ones too, get what was asked for.", set.Name)}
	}
	until := Unsettled(set)
	quietIn := lastActivity(set).Add(r.QuietPeriod).Sub(r.Now)
	switch {
	case r.Policy.Spec.Paused:
		until = "the policy is resumed"
	case r.Draining:
		until = "Stowage is installed again"
	case work.busy():
		until = "its claims are done"
	case until == "" && quietIn > 0:
		until = fmt.Sprintf("it has been left alone for %s", r.QuietPeriod)
		r.recheckAfter(quietIn)
		return cmp.Or(set.CalledOff, RecreatePending(set.Name, until))
	case until == "":
		r.plan.Recreate = append(r.plan.Recreate, set.StatefulSet)
		return cmp.Or(set.CalledOff, Recreating(set.Name))
	}
	return RecreatePending(set.Name, until)
}

// Refuse notes that a set of the plan's Recreate cannot be replaced. That is a stall if its pods wait for the new set.
func (p *PolicyPlan) Refuse(set *appsv1.StatefulSet, refusal Report) {
	p.Templates = refusal
	switch {
	case refusal.Stalled:
		p.Report, p.Templates = refusal, Report{Reason: v1alpha1.ReasonRecreateRefused, Message: refusal.Message}
	case reshaping(set):
		p.Report = *Stall(v1alpha1.ReasonRecreateFailed, "%s", refusal.Message)
	}
}

// RecreatePending reports what a recreate waits for.
func RecreatePending(set, until string) *Report {
	return &Report{Reason: v1alpha1.ReasonRecreatePending, Message: fmt.Sprintf("StatefulSet %s gets its new claim templates once %s.", set, until)}
}

// Recreating reports a recreate that is going as it should.
func Recreating(set string) *Report {
	return &Report{Reason: v1alpha1.ReasonRecreating, Message: fmt.Sprintf("StatefulSet %s is being replaced while its pods run.", set)}
}

// Recreates reports whether a policy replaces a set to update its templates. Under Auto it leaves alone one that has a
// controller, which would race to make the set again, unless there is no other way.
func Recreates(policy *v1alpha1.VolumePolicy, set *appsv1.StatefulSet) bool {
	if reshaping(set) && !mayRestart(policy, reshaped(set)...) {
		return false
	}
	switch policy.Spec.TemplateSync {
	case v1alpha1.TemplateSyncRecreate:
		return true
	case v1alpha1.TemplateSyncKeep:
		return false
	default:
		return metav1.GetControllerOf(set) == nil || reshaping(set)
	}
}

// Unsettled names what has to hold before a set can be recreated safely, or is empty if nothing is left. The garbage
// collector orphans only the dependents that it knows of, and deletes the others.
func Unsettled(set Set) string {
	if len(set.Finalizers) > 0 {
		return "it has no finalizers (" + clip(strings.Join(set.Finalizers, ", "), maxQuote) + ")"
	}
	reverting := set.reverting() && set.Status.ObservedGeneration >= set.Generation
	if (set.rolling() && !reverting) || len(set.Pods) != set.replicas() {
		return "its rollout has finished"
	}
	// A new set would take its pods' revision to be the updated one, and so end a partitioned rollout. Under OnDelete
	// the status never catches up, and the pods alone tell.
	onDelete := set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType
	if !reverting && !onDelete && set.Status.CurrentRevision != set.Status.UpdateRevision {
		return "all its pods are at one revision"
	}
	for _, ordinal := range set.podOrdinals() {
		pod := set.Pods[ordinal]
		if settled := (isReady(pod) && set.upToDate(pod)) || (reverting && pod.DeletionTimestamp == nil); !settled || !metav1.IsControlledBy(pod, set) {
			return "pod " + pod.Name + " is Ready, up to date and owned by it"
		}
	}
	for _, claim := range set.Claims {
		if claim.DeletionTimestamp != nil || slices.ContainsFunc(claim.OwnerReferences, set.isPassingOwner) {
			return "its claims' owner references have settled"
		}
	}
	return ""
}

// isPassingOwner recognises an earlier set of the same name, and a pod that a scale-down is about to delete.
func (s Set) isPassingOwner(owner metav1.OwnerReference) bool {
	return owner.Kind == "Pod" || (owner.Kind == "StatefulSet" && owner.Name == s.Name && owner.UID != s.UID)
}

// lastActivity is the latest write to the set, or change among its pods and claims, that they show.
func lastActivity(set Set) time.Time {
	times := []time.Time{set.CreationTimestamp.Time}
	for _, write := range set.ManagedFields {
		if write.Time != nil && write.Subresource != "status" {
			times = append(times, write.Time.Time)
		}
	}
	for _, pod := range set.Pods {
		since, _ := readySince(pod)
		times = append(times, pod.CreationTimestamp.Time, since)
	}
	for _, claim := range set.Claims {
		times = append(times, claim.CreationTimestamp.Time)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}
