package plan_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/test/kube"
)

// movesTo declares another class for data, and keeps its autoGrow.
func movesTo(class string) edit {
	return editPolicy(func(p *v1alpha1.VolumePolicySpec) { p.Volumes[0].StorageClassName = &class })
}

func walGrowsToo(p *v1alpha1.VolumePolicySpec) {
	p.Volumes = append(p.Volumes, v1alpha1.Volume{Name: "wal", AutoGrow: p.Volumes[0].AutoGrow})
}

func TestWhatAFullDiskEndsWith(t *testing.T) {
	full, bigStep := uses(1000), autoGrow("9Gi", growBy("1Gi"))
	for name, c := range map[string]struct {
		given        given
		size, reason string
	}{
		"the quota has less than a step":    {given{quota("3472Mi"), bigStep, full}, "1424Mi", satisfied},
		"it has, for a restart":             {given{onClass("data", offline), quota("3472Mi"), bigStep, full}, "1424Mi", satisfied},
		"it has too little to take up":      {given{quota("3100Mi"), bigStep, full}, "1Gi", "QuotaExceeded"},
		"it is raised later":                {given{quota("3Gi"), bigStep, full, settled, quota("4Gi")}, "2Gi", satisfied},
		"a LimitRange has less than a step": {given{largestClaim("1500Mi"), bigStep, full}, "1500Mi", satisfied},
		"it has nothing":                    {given{largestClaim("1Gi"), bigStep, full}, "1Gi", "RequestRefused"},

		"a declared size waits for the first claim": {given{grows, grow, stuckAsCanary, full}, "1280Mi", "ExpansionFailed"},
		"a declared size is over the quota":         {given{quota("4Gi"), grows, resize("data", "5Gi"), settled, full}, "1280Mi", "QuotaExceeded"},
		"so is that of a selected claim": {
			given{quota("4Gi"), selectingClaims(filling), overrideSize("5Gi"), grows, settled, full}, "1280Mi", "QuotaExceeded",
		},
		"a move is not allowed":          {given{grows, movesTo(offline), full}, "1280Mi", "MoveNotAllowed"},
		"nor is it, and it takes a stop": {given{onClass("data", offline), grows, movesTo(online), full}, "1280Mi", "MoveNotAllowed"},
		"another volume's restart waits for a budget": {
			given{onClass("wal", offline), budgetBlocks(true), scaledDown(1), grows, resize("wal", "2Gi"), settled, full}, "1280Mi", "DisruptionBlocked",
		},
		"another volume needs the user": {
			given{onClass("data", offline), onClass("wal", fixed), grows, resize("wal", "2Gi"), settled, full}, "1280Mi", "ClassNotExpandable",
		},
		"a declared size is over the quota, and it takes a stop": {
			given{onClass("data", offline), scaledDown(1), quota("4Gi"), grows, resize("data", "5Gi"), settled, full}, "1280Mi", "QuotaExceeded",
		},
		"so is that of another volume in the same restart": {
			given{onClass("data", offline), onClass("wal", offline), scaledDown(1), quota("7Gi"), grows, resize("wal", "5Gi"), settled, full},
			"1280Mi", "QuotaExceeded",
		},
		"a recreate has stalled": {given{grows, recreateStalled, full}, "1280Mi", "RecreateFailed"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := newCluster(t, c.given...).then(settled)
			size := cluster.claim(filling).Status.Capacity.Storage()
			cluster.require(size.String() == c.size, "the claim has %s, want %s", size, c.size)
			expectReport(t, cluster.forPolicy().Report, c.reason, "")
		})
	}
}

// stuckAsCanary has the first claim's driver call the declared size impossible.
var stuckAsCanary = all(largestDisk("1500Mi"), settled)

func recreateStalled(c *cluster) {
	c.db().Recreate = report.Stall(v1alpha1.ReasonRecreateFailed, "The set cannot be made again.")
}

func TestBulkLoadAtMostDoublesADisk(t *testing.T) {
	for name, load := range map[string]edit{
		"within a minute":          series(time.Minute, 0, 0, 820),
		"within two":               series(2*time.Minute, 0, 0, 1000),
		"through quick samples":    series(5*time.Second, 0, 270, 540, 820),
		"that goes on as it grows": all(series(10*time.Second, 0, 250, 500), settled, series(10*time.Second, 820)),
		"under a cooldown":         all(providerLimits, series(time.Minute, 0, 410, 820)),
		"under a daily budget":     all(fourADay, series(time.Minute, 0, 410, 820)),
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, grows, load, settled)
			samples := c.usage[filling].Samples
			for range 5 {
				c.then(series(10*time.Second, samples[len(samples)-1].Used/mi), settled)
			}
			size := c.claim(filling).Status.Capacity.Storage()
			c.require(size.Value() > 1<<30 && size.Value() <= 2<<30, "the claim has %s", size)
		})
	}
}

func TestDailyBudgetOfChanges(t *testing.T) {
	c := newCluster(t, autoGrow("100Gi", noLookAhead), fourADay)
	capacity := func() int64 { return c.claim(filling).Status.Capacity.Storage().Value() }
	growsWhenFull := func() bool {
		before := capacity()
		c.then(uses(before/mi-1), settled)
		if capacity() > before {
			c.then(justResized)
		}
		return capacity() > before
	}
	began := c.now
	for i := range 4 {
		c.require(growsWhenFull(), "change %d of four is held back", i+1)
		// A target that is withdrawn must not take the count along.
		c.then(after(time.Hour), uses(capacity()/mi-1), planned, series(time.Minute, 1), settled, after(time.Minute))
	}
	c.require(!growsWhenFull(), "a fifth change is made")
	expectReport(t, c.forPolicy().Report, progressing, "4 changes in 24 hours")

	c.now = began.Add(24*time.Hour + time.Minute)
	c.require(growsWhenFull(), "the first change still counts after a day")
	c.then(after(time.Minute))
	c.require(!growsWhenFull(), "the other three no longer count")
}

func fourADay(c *cluster) { c.changesPerDay = map[string]int{"known.csi": 4} }

func largestClaim(size string) edit {
	return func(c *cluster) {
		limit := corev1.LimitRangeItem{Type: corev1.LimitTypePersistentVolumeClaim, Max: kube.Sized(size)}
		c.limitRanges = []corev1.LimitRange{{Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{limit}}}}
	}
}

func TestMoveTakesTheQuotaThatIsLeftBesideTheOldVolume(t *testing.T) {
	moves := all(onClass("data", fixed), allow(v1alpha1.AllowMove), autoGrow("9Gi", growBy("1Gi")), uses(1000))
	runPolicyCases(t, map[string]policyCase{
		"room for a larger volume": {given{moves, quota("4572Mi"), planned}, "db-0-1 Move data=1500Mi/fixed", progressing, ""},
		"room only for the step":   {given{moves, quota("4Gi"), planned}, "", "QuotaExceeded", "has only 1Gi"},
	})
}

// A writer that a budget of four could never keep up with by small steps gets larger ones.
func TestSteadyWriterLastsUnderADailyBudget(t *testing.T) {
	for _, mibPerHour := range []int64{10, 100, 1000} {
		c := newCluster(t, scaledDown(1), autoGrow("1Ti"), fourADay)
		var changes []time.Time
		for tick := range int64(3 * 24 * 15) {
			used, before := 500+mibPerHour*tick/15, c.claim(filling).Status.Capacity.Storage().Value()
			c.require(used*mi < before, "at %d MiB an hour the disk is full after %d minutes", mibPerHour, 4*tick)
			readings := c.usage[filling]
			// As the monitor does, keep the oldest and the newest.
			if len(readings.Samples) > 24 {
				readings.Samples = slices.Delete(readings.Samples, 1+int(tick%8), 2+int(tick%8))
				c.usage[filling] = readings
			}
			now := c.now
			if c.then(uses(used)); len(c.forPolicy().Retarget) > 0 {
				c.then(settled, justResized)
				changes = append(changes, now)
			}
			c.now = now.Add(4 * time.Minute)
		}
		for i := range changes[min(4, len(changes)):] {
			c.require(changes[i+4].Sub(changes[i]) >= 24*time.Hour, "five changes lie within a day: %v", changes)
		}
	}
}

func TestTwoClaimsOfAPodDoNotCountOnTheSameQuota(t *testing.T) {
	c := newCluster(t, onClass("wal", online), quota("6544Mi"), autoGrow("9Gi", growBy("1Gi")), editPolicy(walGrowsToo),
		uses(1000), measured("wal-db-0", 1000), settled)
	both := c.claim(filling).Status.Capacity.Storage().Value() + c.claim("wal-db-0").Status.Capacity.Storage().Value()
	c.require(both == (2048+400)*mi, "they have %d MiB together", both/mi)
	expectReport(t, c.forPolicy().Report, "QuotaExceeded", "disks")
}

func TestRestartForAFullDiskLeavesAStalledMoveBehind(t *testing.T) {
	moving := all(onClass("data", offline), scaledDown(1), allow(v1alpha1.AllowMove), grows, movesTo(online), planned)
	copying := func(said *report.Report) edit {
		return func(c *cluster) {
			status := &c.change("db-0-1").Status
			status.Step = v1alpha1.StepCopying
			said.SetConditions(&status.Conditions, 1, c.now)
		}
	}
	stalled := func(reason string) edit { return copying(report.Stall(reason, "It cannot go on.")) }
	thenFull := all(uses(1000), planned, changeDeleted("db-0-1"))
	runPolicyCases(t, map[string]policyCase{
		"it would take too long":  {given{moving, stalled(v1alpha1.ReasonDowntimeExceeded), thenFull}, "db-0-1 Offline data=1280Mi", progressing, ""},
		"no restart is possible":  {given{moving, stalled(v1alpha1.ReasonDisruptionBlocked), thenFull}, "db-0-1 Move data=1Gi/online", progressing, ""},
		"it is copying, and kept": {given{moving, copying(&report.Report{Reason: progressing}), thenFull}, "db-0-1 Move data=1Gi/online", progressing, ""},
	})
}
