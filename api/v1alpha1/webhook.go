package v1alpha1

// ConditionWebhookReachable is false while the API server cannot call Stowage's webhook, and so refuses edits of PVC
// templates. It is the same on every policy, and no part of Ready.
const ConditionWebhookReachable = "WebhookReachable"

// Its reasons.
const (
	ReasonReached            = "Reached"
	ReasonWebhookUnreachable = "WebhookUnreachable"
)
