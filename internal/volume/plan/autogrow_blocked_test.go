package plan_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/autosize"
	"stowage.dev/stowage/internal/volume/preview"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

const blocked = "AutoGrowBlocked"

func runningFor(d time.Duration) edit {
	return func(c *cluster) {
		c.pod("db-0").Status.ContainerStatuses[0].State.Running.StartedAt.Time = c.now.Add(-d)
	}
}

func editReadings(change func(*cluster, *autosize.Readings)) edit {
	return func(c *cluster) {
		readings := c.usage[filling]
		change(c, &readings)
		c.usage[filling] = readings
	}
}

var (
	sourceAnswers = editReadings(func(c *cluster, r *autosize.Readings) { r.Answered = c.now })
	sourceFails   = editReadings(func(c *cluster, r *autosize.Readings) { r.Problem, r.ProblemSince = "Cannot reach it.", c.now })
	selfSigned    = editReadings(func(_ *cluster, r *autosize.Readings) { r.Problem = "Set selfSigned." })
)

// nodeDown does as the node controller, which changes only the condition Ready.
func nodeDown(c *cluster) {
	c.pod("db-0").Status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: c.time()},
		{Type: corev1.ContainersReady, Status: corev1.ConditionTrue},
	}
}

func TestAutoGrowThatCouldNotActStallsAtOnce(t *testing.T) {
	onlyOnline, onFixed, onOffline := allow(v1alpha1.AllowOnline), onClass("data", fixed), onClass("data", offline)
	selected, old, fresh := selectingClaims(filling), runningFor(time.Hour), runningFor(time.Minute)
	omitted := all(operatorRestarted, after(10*time.Second), sourceAnswers)
	noClass := editClaim(filling, func(claim *corev1.PersistentVolumeClaim) { claim.Spec.StorageClassName = nil })
	noClassDeclared := editSet(func(s *statefulset.Set) { s.Spec.VolumeClaimTemplates[0].Spec.StorageClassName = nil })
	neverGrows := func(c *cluster) { c.class(offline).Provisioner = "rancher.io/local-path" }
	saidToGrow := func(c *cluster) {
		c.class(offline).Annotations = map[string]string{v1alpha1.ExpansionAnnotation: "Online"}
	}
	localPath := all(onClass("data", fixed), func(c *cluster) { c.class(fixed).Provisioner = "rancher.io/local-path" })
	gated := func(c *cluster) { c.pod("db-0").Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "lb"}} }
	for name, c := range map[string]struct {
		given        given
		reason, says string
	}{
		"it could act":                    {given{grows, uses(1)}, satisfied, ""},
		"a class that cannot expand":      {given{onFixed, grows, uses(1)}, blocked, "allowVolumeExpansion: true on it if its driver can expand, or set spec.allow to Move"},
		"unless a move is allowed":        {given{onFixed, grows, mayMove}, satisfied, ""},
		"or there is no autoGrow":         {given{onFixed}, satisfied, ""},
		"or the claim is at its limit":    {given{onFixed, autoGrow("1Gi")}, satisfied, ""},
		"or the set is scaled to zero":    {given{onFixed, grows, scaledDown(0)}, satisfied, ""},
		"or the policy is paused":         {given{onFixed, grows, paused(true)}, satisfied, ""},
		"no class":                        {given{noClass, noClassDeclared, grows}, blocked, "no StorageClass. Set spec.allow to Move"},
		"a class that is gone":            {given{classGone(online), grows, mayMove}, blocked, "Create the StorageClass again"},
		"a driver that never grows":       {given{onOffline, neverGrows, grows}, blocked, "allowVolumeExpansion: false"},
		"unless its class says otherwise": {given{onOffline, neverGrows, saidToGrow, grows}, satisfied, ""},
		"the default class of kind":       {given{localPath, grows}, blocked, "cannot expand volumes. Set spec.allow to Move"},
		"a selected claim of that class":  {given{localPath, selected, grows}, blocked, "cannot expand volumes. Take the PVC out of spec.target"},
		"a class that grows offline":      {given{onOffline, grows, onlyOnline}, blocked, "Set spec.allow to Restart"},
		"unless a restart is allowed":     {given{onOffline, grows}, satisfied, ""},
		"a selected claim, offline":       {given{onOffline, selected, grows}, blocked, "claimSelector never stops a pod"},
		"a selected claim, fixed":         {given{onFixed, selected, grows, mayMove}, blocked, "if its driver can expand, or take the PVC out of spec.target. Or remove autoGrow"},
		"a block device":                  {given{blockMode, grows}, blocked, "block device"},
		"a full claim has its own reason": {given{onOffline, grows, onlyOnline, uses(900), settled}, "RestartNotAllowed", ""},

		"an untrusted certificate":         {given{grows, operatorRestarted, selfSigned}, blocked, "Set selfSigned."},
		"which only autoGrow needs":        {given{operatorRestarted, selfSigned}, satisfied, ""},
		"a source that has yet to answer":  {given{grows, operatorRestarted}, progressing, "first statistics for PVC data-db-0"},
		"or has just failed":               {given{grows, operatorRestarted, sourceFails, after(20 * time.Second)}, progressing, "first statistics"},
		"and goes on failing":              {given{grows, operatorRestarted, sourceFails, after(30 * time.Second)}, blocked, "Cannot reach it."},
		"a short outage":                   {given{grows, uses(1), sourceFails, after(20 * time.Second)}, satisfied, ""},
		"a restart of the source":          {given{grows, uses(1), sourceFails, after(4 * time.Minute), statusSaved}, satisfied, ""},
		"that outlasts the last sample":    {given{grows, uses(1), sourceFails, after(5 * time.Minute)}, blocked, "Cannot reach it."},
		"a certificate that has changed":   {given{grows, uses(1), selfSigned}, blocked, "Set selfSigned."},
		"a node that is down":              {given{grows, old, uses(1), sourceFails, nodeDown, after(time.Hour)}, satisfied, ""},
		"and took Stowage with it":         {given{grows, old, operatorRestarted, sourceFails, nodeDown, after(time.Minute)}, satisfied, ""},
		"and is gone from Prometheus":      {given{grows, old, uses(1), nodeDown, after(time.Hour), sourceAnswers}, satisfied, ""},
		"a pod that waits for a gate":      {given{grows, old, uses(1), sourceFails, gated, nodeDown, after(time.Hour)}, blocked, "Cannot reach it."},
		"a driver with no statistics":      {given{grows, old, omitted}, blocked, "NodeGetVolumeStats"},
		"an answer from before the claim":  {given{grows, old, operatorRestarted, sourceAnswers}, progressing, "first statistics"},
		"a pod that has just started":      {given{grows, fresh, omitted}, satisfied, ""},
		"and is never reported":            {given{grows, fresh, omitted, after(2 * time.Minute), sourceAnswers}, blocked, "NodeGetVolumeStats"},
		"Stowage has just restarted":       {given{grows, old, uses(1), statusSaved, operatorRestarted}, satisfied, ""},
		"and so has the kubelet":           {given{grows, old, uses(1), statusSaved, omitted}, satisfied, ""},
		"a restart ends no stall":          {given{grows, old, omitted, statusSaved, operatorRestarted}, blocked, "NodeGetVolumeStats"},
		"a new pod inherits no other gap":  {given{grows, old, omitted, statusSaved, fresh, omitted}, satisfied, ""},
		"the first sample ends the stall":  {given{grows, old, omitted, statusSaved, uses(1)}, satisfied, ""},
		"other work is reported before it": {given{grows, old, omitted, grow}, progressing, ""},
	} {
		t.Run(name, func(t *testing.T) {
			next := decided(t, c.given)
			expectReport(t, next.Report, c.reason, c.says)
			if c.reason == blocked && next.Claims[0].State != v1alpha1.ClaimSatisfied {
				t.Errorf("the claim has its size, and its row is %+v", next.Claims[0])
			}
		})
	}
}

func TestAnOutageIsLookedAtAgainWhenTheLastSampleExpires(t *testing.T) {
	next := decided(t, given{grows, uses(1), sourceFails, after(4 * time.Minute)})
	if next.Usage.Reason != v1alpha1.ReasonStatisticsMissing || next.RecheckAfter != time.Minute {
		t.Errorf("it is reported as %+v, and looked at again after %s", next.Usage, next.RecheckAfter)
	}
}

func TestABlockedAutoGrowHoldsUpNoOtherChange(t *testing.T) {
	c := newCluster(t, grows, operatorRestarted, selfSigned, grow, settled)
	expectReport(t, c.forPolicy().Report, blocked, "Set selfSigned.")
	if size := c.claim(filling).Status.Capacity.Storage().String(); size != "2Gi" {
		t.Errorf("the claim has %s", size)
	}
}

func TestThePreviewForeseesABlockedAutoGrow(t *testing.T) {
	gap := all(operatorRestarted, selfSigned, statusSaved)
	for name, c := range map[string]struct {
		given           given
		steps, blockers string
	}{
		"it could act":         {given{grows}, "", ""},
		"it has no way":        {given{onClass("data", fixed), grows}, "", blocked},
		"it has no statistics": {given{gap, grows}, "", blocked},
		"its node is down":     {given{onePod, gap, grows, nodeDown}, "", ""},
		"it needs none":        {given{gap}, "", ""},
		"beside a growth":      {given{onePod, gap, overrideSize("2Gi"), grows}, "1 InPlace data-db-0", blocked},
	} {
		observed := newCluster(t, c.given...).policyState()
		observed.Usage = nil
		if steps, blockers := describePreview(previewed(t, preview.Input{State: observed})); steps != c.steps || blockers != c.blockers {
			t.Errorf("%s: got %q and %q", name, steps, blockers)
		}
	}
}
