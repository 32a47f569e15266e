package plan_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/kube"
)

var (
	strayEntry  = withVolume(v1alpha1.Volume{Name: "wall", Allow: v1alpha1.AllowOnline})
	offlineData = all(onClass("data", offline), onePod, grows)
	toAll       = carried("all", into("data", ""))
)

func TestAFullDiskGrowsPastAFaultyEntryOrAStalledFill(t *testing.T) {
	besideWal := func(class string) edit {
		return all(onClass("data", offline), onClass("wal", class), onePod, grows, resize("wal", "2Gi"), strayEntry)
	}
	for name, c := range map[string]struct {
		given  given
		reason string
	}{
		"a mistyped class":                 {given{grows, mayMove, movesTo("fats")}, "ClassNotFound"},
		"the same, and it takes a stop":    {given{offlineData, mayMove, movesTo("fats")}, "ClassNotFound"},
		"a mistyped name":                  {given{grows, strayEntry}, "UnknownVolume"},
		"it holds up a growth of the pod":  {given{besideWal(online)}, "UnknownVolume"},
		"it holds up a restart of the pod": {given{besideWal(offline)}, "UnknownVolume"},
		"a mistyped source":                {given{offlineData, carried("all", into("dtaa", ""))}, "UnknownVolume"},
		"paths that overlap":               {given{offlineData, carried("all", into("data", ""), into("data", "a"))}, "InvalidSpec"},
		"a fill's source is not retained":  {given{offlineData, toAll, ownedBySet(filling)}, "SourceNotRetained"},
		"a fill is not allowed":            {given{offlineData, toAll, allow(v1alpha1.AllowRestart)}, "MoveNotAllowed"},
		"a fill's destination exists":      {given{offlineData, toAll, strangerAtDestination}, "DestinationNotEmpty"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := newCluster(t, c.given...).then(settled, uses(1000), settled)
			size := cluster.claim(filling).Status.Capacity.Storage()
			cluster.require(size.String() == "1280Mi", "the claim has %s", size)
			if wal := cluster.claim("wal-db-0"); wal != nil {
				cluster.require(kube.Request(wal).String() == "1Gi", "wal asks for %s", kube.Request(wal))
			}
			expectReport(t, cluster.forPolicy().Report, c.reason, "")
		})
	}
}

func strangerAtDestination(c *cluster) {
	claim := c.claim(filling).DeepCopy()
	claim.ObjectMeta = c.meta("all-db-0")
	c.db().Claims[claim.Name] = claim
}

func TestWhatAStalledFillKeepsFromRestarting(t *testing.T) {
	stalled, full := all(offlineData, toAll, allow(v1alpha1.AllowRestart)), all(uses(1000), planned)
	runPolicyCases(t, map[string]policyCase{
		"not a full disk":                {given{stalled, full}, "db-0-1 Offline data=1280Mi", "MoveNotAllowed", ""},
		"a declared size":                {given{stalled, grow}, "", "MoveNotAllowed", ""},
		"a pod that lacks the volume":    {given{stalled, templateAdded("all", online), full}, "", "MoveNotAllowed", ""},
		"a pod that lacks another":       {given{stalled, templateAdded("wal", online), full}, "", "MoveNotAllowed", ""},
		"a pod that runs on it unfilled": {given{stalled, upgradedFirst, full}, "", "DestinationNotEmpty", ""},
	})
}

func TestWhatAFaultyEntryHoldsUp(t *testing.T) {
	mistyped := editFill(func(v *v1alpha1.Volume) { v.StorageClassName = new("fats") })
	sizedData := withVolume(v1alpha1.Volume{Name: "data", Size: new(resource.MustParse("2Gi"))})
	runPolicyCases(t, map[string]policyCase{
		"a fill to a missing class":         {given{merge, mistyped}, "", "ClassNotFound", "fats"},
		"a pod that would get such a claim": {given{override(v1alpha1.Volume{Name: "wal"}), mistyped, templateAdded("wal", online)}, "", "ClassNotFound", "fats"},
		"a volume that it may be meant for": {given{growOffline, strayEntry}, "", "UnknownVolume", "wall"},
		"not one with an entry of its own":  {given{onePod, sizedData, strayEntry}, "db-0-1 Online data=2Gi", "UnknownVolume", "wall"},
	})
	for name, faulty := range map[string]edit{"class": all(merge, mistyped), "path": all(merge, filledFrom(into("data", "a"), into("wal", "a")))} {
		next := decided(t, given{faulty, templatePending("all", online)})
		if len(next.Recreate) > 0 || next.Prepared.Reason != next.Report.Reason || !next.Report.Stalled {
			t.Errorf("with a mistyped %s, it recreates %d sets and reports %+v and %+v", name, len(next.Recreate), next.Report, next.Prepared)
		}
	}
}

func TestARenamedVolumeLeavesItsEntryBehind(t *testing.T) {
	const notice = "Volume disk does not get the autoGrow of volume data"
	follows, renamed := all(onData, grows, carried("disk", into("data", ""))), all(editedTo("disk:/data"), recreated)
	done := all(follows, laidOut("disk:/data"), fillDone("disk-db-0"), annotationsMade)
	runPolicyCases(t, map[string]policyCase{
		"its fill starts":    {given{follows, renamed}, "db-0-1 Fill disk=1Gi/online<data", progressing, notice},
		"its fill is done":   {given{done}, "", satisfied, notice},
		"it may start empty": {given{onData, grows, mayStartOn("disk", v1alpha1.VolumeEmpty), renamed}, "db-0-1 Replace", "UnknownVolume", "Its autoGrow applies to no volume"},
	})
	copied := editPolicy(func(p *v1alpha1.VolumePolicySpec) { p.Volumes[1].AutoGrow = p.Volumes[0].AutoGrow })
	for _, quiet := range []given{{follows}, {done, copied}} {
		if report := decided(t, quiet).Report; strings.Contains(report.Message, "autoGrow") {
			t.Errorf("nothing has lost its autoGrow, and it reports %+v", report)
		}
	}
}
