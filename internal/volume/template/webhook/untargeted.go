package webhook

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"stowage.dev/stowage/internal/volume/template"
)

// untargeted keeps a set that has lost its policy editable until its final recreate: its owner may repeat the pending edit, or
// revert it. Anything new is left to Kubernetes.
func untargeted(ctx context.Context, stored, updated, recorded *appsv1.StatefulSet, asksMore bool) admission.Response {
	if !template.HasStaleTemplates(stored) || asksMore {
		return admission.Allowed("")
	}
	response := patchSet(ctx, *updated, *recorded)
	if waits := template.NeedsPolicy(recorded); waits != nil {
		return response.WithWarnings("Stowage: " + waits.Message)
	}
	return response
}
