package plan_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/change"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/test/kube"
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
	firstAsked := all(declared, planned, changed)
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

		"one claim goes first":      {given{declared}, "data-db-0=2Gi", progressing, "0 of 2"},
		"the other waits":           {given{firstAsked}, "", progressing, "Growing data-db-0 to 2Gi"},
		"its pod is nudged":         {given{firstAsked, diskGrew(filling), changed}, "nudged db-0", progressing, ""},
		"the other follows":         {given{firstAsked, grownTo("2Gi", filling), changed}, "data-db-1=2Gi", progressing, "1 of 2"},
		"both are done":             {given{declared, settled}, "nudged db-0, nudged db-1", satisfied, "2 of 2"},
		"an unused claim is last":   {given{declared, podGone("db-0")}, "data-db-1=2Gi", progressing, "0 of 1"},
		"being uninstalled":         {given{declared, draining}, "", "Paused", ""},
		"paused":                    {given{declared, paused(true)}, "", "Paused", ""},
		"another policy has them":   {given{declared, uses(1000), grows, func(c *cluster) { c.rivals = []string{"rival"} }}, "", "PolicyConflict", "rival"},
		"one is not bound":          {given{declared, unbound(filling)}, "data-db-1=2Gi", progressing, "0 of 2"},
		"the only one is not bound": {given{selectingClaims(filling), unbound(filling)}, "", progressing, "not bound"},
		"the driver fails":          {given{firstAsked, driverSaid(filling, "no room"), changed}, "", "ExpansionFailed", "no room"},
		"the size is impossible":    {given{firstAsked, driverCalledImpossible(filling), changed}, "", "ExpansionFailed", "infeasible"},
		"and is taken back":         {given{firstAsked, driverCalledImpossible(filling), changed, overrideSize("1500Mi")}, "data-db-0=1500Mi", progressing, ""},
		"the driver is silent":      {given{firstAsked, after(15 * time.Minute), changed}, "", "ExpansionFailed", "not answered"},
		"the kubelet is silent":     {given{firstAsked, diskGrew(filling), changed, after(15 * time.Minute), changed}, "nudged db-0", "ExpansionFailed", "delete pod db-0"},
		"the class cannot expand":   {given{onClass("data", fixed), declared}, "", "ClassNotExpandable", fixed},
		"the class is gone":         {given{declared, classGone(online)}, "", "ClassNotFound", online},
		"the class grows detached":  {given{onClass("data", offline), declared}, "", "RestartNotAllowed", "never stops a pod"},
		"its pods were stopped":     {given{onClass("data", offline), declared, podGone("db-0")}, "data-db-0=2Gi", "RestartNotAllowed", other},

		"one is filling":     {given{selected, grows, uses(850), planned}, "data-db-0=1280Mi", progressing, "2 of 2"},
		"it has grown":       {given{selected, grows, uses(850), settled}, "nudged db-0", satisfied, ""},
		"it is at its limit": {given{selected, autoGrow("1Gi"), uses(850)}, "", "LimitReached", filling},
		"that hides no other stall": {
			given{selected, autoGrow("2Gi"), grownTo("2Gi", filling), uses(2000), measured(other, 900), planned, planned, changed, driverSaid(other, "no room"), changed},
			"", "ExpansionFailed", "no room",
		},
		"a pod that was replaced proves no filesystem": {
			given{firstAsked, podRenamed("db-0", "web"), diskGrew(filling), changed}, "data-db-0=2Gi", progressing, "0 of 2",
		},
		"a larger size follows one that the driver fails at": {
			given{firstAsked, driverSaid(filling, "no multiple of 10Gi"), changed, overrideSize("10Gi")}, "data-db-0=10Gi", progressing, "",
		},
		"an unused one cannot grow": {given{onClass("data", fixed), declared, podGone("db-0"), podGone("db-1")}, "", "ClassNotExpandable", "out of spec.target"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := newCluster(t, c.given...)
			cluster.guardInputs = true
			next := cluster.forPolicy()
			var does []string
			for _, change := range next.Create {
				does = append(does, change.Spec.SelectedClaim+"="+change.Spec.Claims[0].Size.String())
			}
			for _, pod := range sortedValues(cluster.db().Pods) {
				if pod.Annotations[v1alpha1.NudgeAnnotation] != "" {
					does = append(does, "nudged "+pod.Name)
				}
			}
			if got := strings.Join(does, ", "); got != c.does || len(next.Request) > 0 {
				t.Errorf("does %q and makes %d requests with no change, want %q", got, len(next.Request), c.does)
			}
			expectReport(t, next.Report, c.reason, c.says)
		})
	}
}

// changed takes each change as far as it gets with nothing else happening.
func changed(c *cluster) {
	for range 4 {
		for _, change := range c.db().Changes {
			c.reconcileChange(change.Name)
		}
	}
}

// podRenamed replaces a pod as a Deployment does.
func podRenamed(name, next string) edit { return func(c *cluster) { c.pod(name).Name = next } }

func TestASelectedClaimIsAskedForALargerSizeThanItsDriverHasGiven(t *testing.T) {
	for name, driver := range map[string]edit{"fails": driverSaid(filling, "no multiple of 10Gi"), "says nothing": all()} {
		c := newCluster(t, selectingClaims(filling), overrideSize("2Gi"), planned, changed, driver, changed)
		if c.then(overrideSize("10Gi"), changed, planned, changed); kube.Request(c.claim(filling)).String() != "10Gi" {
			t.Errorf("The driver %s, and the claim asks for %s:\n%s", name, kube.Request(c.claim(filling)), c)
		}
	}
}

// Nothing tells the change controller that a pod has gone, unless that is a StatefulSet's.
func TestAChangeLooksAgainForThePodOfASelectedClaim(t *testing.T) {
	c := newCluster(t, selectingClaims(filling), overrideSize("2Gi"), planned, changed, diskGrew(filling), changed, after(15*time.Minute), changed)
	if next := change.Next(c.changeState(&c.db().Changes[0])); next.Verb != step.Wait || next.RecheckAfter == 0 {
		t.Errorf("With a silent kubelet the change does %s, and looks again after %s.", next.Verb, next.RecheckAfter)
	}
}

func TestPreviewOfASelectedClaimsChangeThatNamesASet(t *testing.T) {
	c := newCluster(t, selectingClaims(filling), overrideSize("2Gi"), planned)
	observed := c.previewState()
	spec := &observed.Selection.Changes[0].Spec
	spec.SelectedClaim, spec.StatefulSet, spec.Pod = "", "other", model.ClaimMember(filling)
	if steps, _ := describePreview(previewed(t, observed)); !strings.HasPrefix(steps, "1 InPlace data-db-0") {
		t.Errorf("The steps are %q.", steps)
	}
}

func TestTheChangesOfAClaimThatIsNoLongerSelectedGo(t *testing.T) {
	c := newCluster(t, selectingClaims(filling, "data-db-1"), overrideSize("2Gi"), settled)
	c.claim(filling).Labels = nil
	if deleted := c.forPolicy().Delete; len(deleted) != 1 || deleted[0].Spec.SelectedClaim != filling {
		t.Errorf("Deletes %v, want only the change of %s.", deleted, filling)
	}
}

func TestAChangeIsCancelledOnceItsClaimIsNotSelected(t *testing.T) {
	c := newCluster(t, selectingClaims(filling), overrideSize("2Gi"), planned)
	c.claim(filling).Labels = nil
	if c.then(changed); c.db().Changes[0].Status.Step != v1alpha1.StepCancelled || kube.Request(c.claim(filling)).String() != "1Gi" {
		t.Errorf("The change is %s, and the claim asks for %s.", c.db().Changes[0].Status.Step, kube.Request(c.claim(filling)))
	}
}

func TestEverySelectedClaimHasANameForItsChanges(t *testing.T) {
	long := strings.Repeat("a", 199) + "." + strings.Repeat("b", 52)
	members := sets.New("db-0") // A pod's.
	for _, claim := range []string{"db-0", long + "1", long + "2"} {
		member := model.ClaimMember(claim)
		if faults := validation.IsDNS1123Subdomain(member + "-2147483647"); len(faults) > 0 || members.Has(member) || statefulset.SetOf(member) != "" {
			t.Errorf("Claim %s is member %s: %v", claim, member, faults)
		}
		members.Insert(member)
	}
}
