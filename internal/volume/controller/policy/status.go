package policy

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/autosize"
	"stowage.dev/stowage/internal/volume/plan"
)

// +kubebuilder:rbac:groups=stowage.dev,resources=volumepolicies/status,verbs=update

func (r *Reconciler) saveStatus(ctx context.Context, state plan.State, next *plan.Plan) error {
	policy := state.Policy.DeepCopy()
	status := &policy.Status
	status.ObservedGeneration, status.Claims, status.Replaced = policy.Generation, next.Claims, next.Replaced
	next.Report.SetConditions(&status.Conditions, policy.Generation, state.Now)
	set := func(name string, said report.Report, trueFor string) {
		said.SetCondition(&status.Conditions, name, said.Reason == trueFor, policy.Generation, state.Now)
	}
	set(v1alpha1.ConditionTemplatesSynced, next.Templates, v1alpha1.ReasonSynced)
	set(v1alpha1.ConditionUsageKnown, next.Usage, v1alpha1.ReasonNoGap)
	r.noteWebhook(policy, state.Now)
	if next.Prepared != nil {
		set(v1alpha1.ConditionPrepared, *next.Prepared, v1alpha1.ReasonPrepared)
	} else {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionPrepared)
	}
	if equality.Semantic.DeepEqual(*status, state.Policy.Status) {
		r.writes.upToDate(policy)
		return nil
	}
	if len(next.Warnings) == 0 && !stopsPods(state) && onlyProgress(state.Policy.Status, *status) {
		if delay := r.writes.putOff(policy, state.Now); delay > 0 {
			recheckWithin(next, delay)
			return nil
		}
	}
	if err := r.Client.Status().Update(ctx, policy); err != nil {
		return client.IgnoreNotFound(err)
	}
	r.writes.note(state.Policy, policy)
	r.announce(policy, state.Policy.Status, *next)
	return nil
}

// announce gives an event for each piece of bad news that the last status did not have.
func (r *Reconciler) announce(policy *v1alpha1.VolumePolicy, last v1alpha1.VolumePolicyStatus, next plan.Plan) {
	told := report.Of(last.Conditions).Reason == next.Report.Reason
	for _, warning := range next.Warnings {
		r.Events.Eventf(policy, warning.Claim, corev1.EventTypeWarning, warning.Reason, "Reconcile", "%s", warning.Note())
		told = told || warning.Reason == next.Report.Reason
	}
	if next.Report.Stalled && !told {
		r.Events.Eventf(policy, nil, corev1.EventTypeWarning, next.Report.Reason, "Reconcile", "%s", next.Report.Note())
	}
	r.announceWebhook(policy, last)
	if _, known := autosize.LastGap(last); next.Usage.Reason == v1alpha1.ReasonStatisticsMissing && !known {
		r.Events.Eventf(policy, nil, corev1.EventTypeWarning, next.Usage.Reason, "Measure", "%s", next.Usage.Note())
	}
}
