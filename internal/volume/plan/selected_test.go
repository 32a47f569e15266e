package plan_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
)

func selectingClaims(names ...string) edit {
	labels := map[string]string{"app": "web"}
	return func(c *cluster) {
		for _, name := range names {
			c.claim(name).Labels = labels
		}
		c.policy.Spec.Allow = v1alpha1.AllowOnline
		c.policy.Spec.Target = v1alpha1.Target{ClaimSelector: &metav1.LabelSelector{MatchLabels: labels}}
	}
}

func TestSelectedClaims(t *testing.T) {
	const other = "data-db-1"
	selected := selectingClaims(filling, other)
	declared := all(selected, overrideSize("2Gi"))
	firstAsked := all(declared, planned)
	for name, c := range map[string]struct {
		given              given
		does, reason, says string
	}{
		"nothing is declared":   {given{selected}, "", satisfied, "2 of 2"},
		"nothing has the label": {given{selectingClaims()}, "", "TargetNotFound", "app=web"},
		"a kept claim has it": {given{selectingClaims(filling), editClaim(filling, func(claim *corev1.PersistentVolumeClaim) {
			claim.Labels = map[string]string{"app": "web", v1alpha1.RoleLabel: "replaced"}
		})}, "", "TargetNotFound", ""},
		"the selector is bad": {given{selected, editPolicy(func(p *v1alpha1.VolumePolicySpec) {
			p.Target.ClaimSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"a b": "c"}}
		})}, "", "InvalidSpec", "claimSelector"},
		"a lower size": {given{selected, overrideSize("512Mi")}, "", satisfied, ""},

		"one claim goes first":     {given{declared}, "data-db-0=2Gi", progressing, "0 of 2"},
		"the other waits":          {given{firstAsked}, "", progressing, "Growing data-db-0 to 2Gi"},
		"its pod is nudged":        {given{firstAsked, diskGrew(filling)}, "nudge db-0", progressing, ""},
		"only once":                {given{firstAsked, diskGrew(filling), planned}, "", progressing, ""},
		"the other follows":        {given{firstAsked, grownTo("2Gi", filling)}, "data-db-1=2Gi", progressing, "1 of 2"},
		"both are done":            {given{declared, settled}, "", satisfied, "2 of 2"},
		"an unused claim is last":  {given{declared, podGone("db-0")}, "data-db-1=2Gi", progressing, "0 of 1"},
		"being uninstalled":        {given{declared, draining}, "", "Paused", ""},
		"paused":                   {given{declared, paused(true)}, "", "Paused", ""},
		"another policy has them":  {given{declared, uses(1000), grows, func(c *cluster) { c.rivals = []string{"rival"} }}, "", "PolicyConflict", "rival"},
		"one is not bound":         {given{declared, unbound(filling)}, "data-db-1=2Gi", progressing, "not bound"},
		"the driver fails":         {given{firstAsked, driverSaid(filling, "no room")}, "", "ExpansionFailed", "no room"},
		"the size is impossible":   {given{firstAsked, driverCalledImpossible(filling)}, "", "ExpansionFailed", "impossible"},
		"and is taken back":        {given{firstAsked, driverCalledImpossible(filling), overrideSize("1500Mi")}, "data-db-0=1500Mi", progressing, ""},
		"the driver is silent":     {given{firstAsked, specWritten, after(15 * time.Minute)}, "", "ExpansionFailed", "not answered"},
		"the kubelet is silent":    {given{firstAsked, diskGrew(filling), planned, after(15 * time.Minute)}, "", "ExpansionFailed", "delete pod db-0"},
		"the class cannot expand":  {given{onClass("data", fixed), declared}, "", "ClassNotExpandable", fixed},
		"the class is gone":        {given{declared, classGone(online)}, "", "ClassNotFound", online},
		"the class grows detached": {given{onClass("data", offline), declared}, "", "RestartNotAllowed", "never stops a pod"},
		"its pods were stopped":    {given{onClass("data", offline), declared, podGone("db-0")}, "data-db-0=2Gi", "RestartNotAllowed", other},

		"one is filling":     {given{selected, grows, uses(850), planned}, "data-db-0=1280Mi", progressing, "2 of 2"},
		"it has grown":       {given{selected, grows, uses(850), settled}, "", satisfied, ""},
		"it is at its limit": {given{selected, autoGrow("1Gi"), uses(850)}, "", "LimitReached", filling},
		"that hides no other stall": {
			given{selected, autoGrow("2Gi"), grownTo("2Gi", filling), uses(2000), measured(other, 900), planned, planned, driverSaid(other, "no room")},
			"", "ExpansionFailed", "no room",
		},
		"it is emptied before": {given{selected, grows, uses(850), planned, series(time.Minute, 1)}, "", progressing, ""},
	} {
		t.Run(name, func(t *testing.T) {
			next := decided(t, c.given)
			var does []string
			for _, request := range next.Request {
				does = append(does, request.Claim.Name+"="+request.Size.String())
			}
			for _, nudge := range next.Nudge {
				does = append(does, "nudge "+nudge.Pod.Name)
			}
			if got := strings.Join(does, ", "); got != c.does || len(next.Create) > 0 {
				t.Errorf("does %q and creates %d changes, want %q", got, len(next.Create), c.does)
			}
			expectReport(t, next.Report, c.reason, c.says)
		})
	}
}

func specWritten(c *cluster) {
	c.claim(filling).ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "stowage", Time: new(c.time())}}
}
