package gitops

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/test/must"
)

func TestHealthWhileTheWebhookIsNotReached(t *testing.T) {
	const unreachable = `[{"op": "add", "path": "/status/conditions/-", "value": {"type": "WebhookReachable", "status": "False",
		"reason": "WebhookUnreachable", "message": "Open the port.", "lastTransitionTime": "2026-01-01T00:00:00Z"}}]`
	argo := patchedArgo(t)
	for name, c := range map[string]struct {
		target       string
		said         *report.Report
		status       status.Status
		health, says string
	}{
		"ready":       {`{}`, satisfied, status.CurrentStatus, "Degraded", "WebhookUnreachable: Open the port."},
		"at work":     {`{}`, working, status.InProgressStatus, "Progressing", working.Message},
		"with no set": {`{"statefulSet": null, "claimSelector": {"matchLabels": {"a": "b"}}}`, satisfied, status.CurrentStatus, "Healthy", satisfied.Message},
	} {
		policy := create(t, "VolumePolicy")
		must.Succeed(t, server.Admin.Patch(t.Context(), policy, client.RawPatch(types.MergePatchType, []byte(`{"spec": {"target": `+c.target+`}}`))))
		say(t, policy, c.said)
		must.Succeed(t, server.Admin.Status().Patch(t.Context(), policy, client.RawPatch(types.JSONPatchType, []byte(unreachable))))
		if health, message := argo.health(t, policy); health != c.health || !strings.Contains(message, c.says) || kstatus(t, policy) != c.status {
			t.Errorf("%s: Argo CD says %s (%s), and kstatus %s.", name, health, message, kstatus(t, policy))
		}
	}
}
