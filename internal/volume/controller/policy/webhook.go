package policy

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/webhookcheck"
)

// noteWebhook makes no stall, as all that a policy itself declares goes on without the webhook.
func (r *Reconciler) noteWebhook(policy *v1alpha1.VolumePolicy, now time.Time) {
	known := r.Webhook.Verdict()
	if known == nil {
		return
	}
	verdict := *known
	// A new leader hears of the same outage in other words.
	if last := meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.ConditionWebhookReachable); last != nil && webhookcheck.SameCause(last.Message, verdict.Message) {
		verdict.Message = last.Message
	}
	verdict.SetCondition(&policy.Status.Conditions, v1alpha1.ConditionWebhookReachable, verdict.Reason == v1alpha1.ReasonReached, policy.Generation, now)
}

func (r *Reconciler) announceWebhook(policy *v1alpha1.VolumePolicy, last v1alpha1.VolumePolicyStatus) {
	now := meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.ConditionWebhookReachable)
	if now != nil && now.Reason == v1alpha1.ReasonWebhookUnreachable && !meta.IsStatusConditionFalse(last.Conditions, now.Type) {
		r.Events.Eventf(policy, nil, corev1.EventTypeWarning, now.Reason, "Check", "%s", report.Report{Message: now.Message}.Note())
	}
}
