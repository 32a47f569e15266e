// Package template owns the decisions about a StatefulSet's own claim templates: whether an edit of them is safe, and when the set
// is recreated with it. The folders below hold the pending edit, the webhooks that record it, and the recreate.
package template

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/rollout"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// Edits are what is done next to the StatefulSets themselves.
type Edits struct {
	Recreate []*appsv1.StatefulSet
	// Lapsed are sets with a pending edit that no longer counts, as it was reverted while the webhook was down.
	Lapsed []*appsv1.StatefulSet
	// LapsedClaims are the same among a Deployment's claims.
	LapsedClaims []*corev1.PersistentVolumeClaim
	// Label are pods that lack labels of a selector that is to come.
	Label []Relabelling
	// FormerClasses are sets whose claims are back in their former class.
	FormerClasses []FormerClassesEdit
	// Templates speaks of the first set that is out of step, and of one that keeps its template only if there is no other.
	Templates report.Report
}

// Syncer brings the sets' stored claim templates into step, once a rollout is done with their claims.
type Syncer struct {
	*rollout.Rollout
	// quietPeriod is how long a set must have been left alone before it is recreated.
	quietPeriod time.Duration
	edits       *Edits
}

// NewSyncer writes its decisions into some edits.
func NewSyncer(started *rollout.Rollout, quietPeriod time.Duration, edits *Edits) *Syncer {
	edits.Templates = report.Report{Reason: v1alpha1.ReasonSynced, Message: "The stored claim templates are up to date."}
	return &Syncer{Rollout: started, quietPeriod: quietPeriod, edits: edits}
}

// Sync decides whether a set is recreated now.
func (r *Syncer) Sync(set statefulset.Set, work *rollout.TargetWork) {
	r.forgetFormerClasses(set, work)
	said, so := r.syncTemplate(set, work), r.edits.Templates.Reason
	if said != nil && statefulset.NeedsRecreate(set.StatefulSet) {
		r.labelEarly(set, work)
		work.Awaited = append([]*report.Report{r.reshapeReport(set, said)}, work.Awaited...)
	}
	if said != nil && (so == v1alpha1.ReasonSynced || so == v1alpha1.ReasonTemplateKept) {
		r.edits.Templates = *said
	}
}

// ForgetLapsed has the pending edits of some claims removed.
func (r *Syncer) ForgetLapsed(claims []*corev1.PersistentVolumeClaim) {
	if !r.Paused() {
		r.edits.LapsedClaims = claims
	}
}

func (r *Syncer) reshapeReport(set statefulset.Set, templates *report.Report) *report.Report {
	switch volumes := statefulset.Reshaped(set.StatefulSet); {
	case !MayRestartFor(r.Policy, set.StatefulSet):
		return report.Stall(v1alpha1.ReasonRestartNotAllowed,
			"StatefulSet %s is to %s, which restarts its pods. Set %s, or revert the edit.",
			set.Name, statefulset.PendingChange(set.StatefulSet), model.AllowRemedy(r.Policy, v1alpha1.AllowRestart, volumes...))
	case !Recreates(r.Policy, set.StatefulSet):
		return report.Stall(v1alpha1.ReasonRecreateFailed,
			"StatefulSet %s can %s only by a recreate. Set spec.templateSync to Auto, or revert the edit.", set.Name, statefulset.PendingChange(set.StatefulSet))
	}
	return report.Progressing("%s", templates.Message)
}

func (r *Syncer) syncTemplate(set statefulset.Set, work *rollout.TargetWork) *report.Report {
	if set.Recreate != nil && set.Recreate.Stalled {
		return set.Recreate
	}
	if set.Recreate != nil {
		return cmp.Or(set.CalledOff, set.Recreate)
	}
	if _, pending, err := pending.Templates(set.StatefulSet); err == nil && !pending {
		if r.MayStart(work) && metav1.HasAnnotation(set.ObjectMeta, v1alpha1.PendingEditAnnotation) {
			r.edits.Lapsed = append(r.edits.Lapsed, set.StatefulSet)
		}
		return nil
	}
	if !Recreates(r.Policy, set.StatefulSet) {
		return &report.Report{Reason: v1alpha1.ReasonTemplateKept, Message: fmt.Sprintf(
			"StatefulSet %s keeps its old claim templates. Its PVCs, new ones too, still follow the pending edit.", set.Name)}
	}
	until := statefulset.Unsettled(set)
	quietIn := statefulset.LastActivity(set).Add(r.quietPeriod).Sub(r.Now)
	switch {
	case r.Policy.Spec.Paused:
		until = "the policy is resumed"
	case r.Draining:
		until = "Stowage is installed again"
	case busy(set, work):
		until = "its PVCs have finished changing"
	case r.Window.Closed() && statefulset.RecreateRestarts(set.StatefulSet):
		until = "the policy's window opens, as that restarts its pods"
		r.RecheckAfter(r.Window.Opens.Sub(r.Now))
	case until == "" && quietIn > 0:
		until = fmt.Sprintf("it has been unchanged for %s", r.quietPeriod)
		r.RecheckAfter(quietIn)
		return cmp.Or(set.CalledOff, RecreatePending(set.Name, until))
	case until == "":
		r.edits.Recreate = append(r.edits.Recreate, set.StatefulSet)
		return cmp.Or(set.CalledOff, Recreating(set.Name))
	}
	return RecreatePending(set.Name, until)
}

// RecreatePending reports what a recreate waits for.
func RecreatePending(set, until string) *report.Report {
	return &report.Report{Reason: v1alpha1.ReasonRecreatePending, Message: fmt.Sprintf("StatefulSet %s gets its new claim templates once %s.", set, until)}
}

// Recreating reports a recreate that is going as it should.
func Recreating(set string) *report.Report {
	return &report.Report{Reason: v1alpha1.ReasonRecreating, Message: fmt.Sprintf("StatefulSet %s is being recreated while its pods run.", set)}
}

// Recreates reports whether a policy replaces a set to update its templates. Under Auto it leaves alone one that has a
// controller, which would race to make the set again, unless there is no other way.
func Recreates(policy *v1alpha1.VolumePolicy, set *appsv1.StatefulSet) bool {
	if !MayRestartFor(policy, set) {
		return false
	}
	switch policy.Spec.TemplateSync {
	case v1alpha1.TemplateSyncRecreate:
		return true
	case v1alpha1.TemplateSyncKeep:
		return false
	default:
		return metav1.GetControllerOf(set) == nil || statefulset.NeedsRecreate(set)
	}
}

// MayRestartFor reports whether a policy allows the restarts that a set's pending edit takes, if it takes any.
func MayRestartFor(policy *v1alpha1.VolumePolicy, set *appsv1.StatefulSet) bool {
	return !statefulset.RecreateRestarts(set) || model.MayRestart(policy, statefulset.Reshaped(set)...)
}

// busy reports whether a set's claims keep it from being recreated. A revert waits only for changes that may yet stop a
// pod or give it a volume.
func busy(set statefulset.Set, w *rollout.TargetWork) bool {
	if w.Obstacle != nil || !set.Reverting() {
		return len(w.Reports()) > 0
	}
	return slices.ContainsFunc(w.Pods, func(pod *rollout.MemberWork) bool {
		if pod.Change == nil {
			return false
		}
		operation, step := pod.Change.Spec.Operation, pod.Change.Status.Step
		waits := (operation == v1alpha1.OperationReplace && step == v1alpha1.StepResuming) || (operation == v1alpha1.OperationFill && step == v1alpha1.StepCopying)
		return !waits
	})
}
