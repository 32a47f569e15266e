package plan_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"stowage.dev/stowage/test/kube"
)

// act is a turn of events, and how the model cluster comes to rest after it.
type act struct {
	happens      given
	reason, says string
	// evicted lists every eviction so far, in any order.
	evicted string
}

func play(t *testing.T, acts ...act) {
	t.Helper()
	c := newCluster(t)
	for _, a := range acts {
		c.then(a.happens...).then(settled)
		expectReport(t, c.forPolicy().Report, a.reason, a.says)
		if want := strings.Fields(a.evicted); !slices.Equal(slices.Sorted(slices.Values(c.evicted)), slices.Sorted(slices.Values(want))) {
			t.Errorf("evicted %v, want %v", c.evicted, want)
		}
		if a.reason == satisfied && len(c.tooSmall()) > 0 {
			t.Errorf("%v are too small", c.tooSmall())
		}
		if a.reason != progressing && len(c.heldPods()) > 0 {
			t.Errorf("pod %s is still held", c.heldPods()[0].Name)
		}
		if t.Failed() {
			t.Fatal(c)
		}
	}
}

func TestGrowthFromStartToEnd(t *testing.T) {
	const eachOnce = "db-2 db-1 db-0"
	both := func(data, wal string) edit {
		return all(onClass("data", data), onClass("wal", wal), grow, resize("wal", "3Gi"))
	}
	for name, acts := range map[string][]act{
		"online":                                 {{given{grow}, satisfied, "3 of 3", ""}},
		"offline":                                {{given{growOffline}, satisfied, "3 of 3", eachOnce}},
		"two offline volumes":                    {{given{both(offline, offline)}, satisfied, "6 of 6", eachOnce}},
		"an offline and an online volume":        {{given{both(offline, online)}, satisfied, "6 of 6", eachOnce}},
		"an offline volume and one falling back": {{given{both(offline, boaster)}, satisfied, "6 of 6", eachOnce}},
		"two that fall back":                     {{given{both(boaster, boaster)}, satisfied, "6 of 6", eachOnce}},
		"with a new image":                       {{given{growOffline, newImage}, satisfied, "", eachOnce}},
		"with a replica more":                    {{given{growOffline, scale(4)}, satisfied, "4 of 4", "db-3 " + eachOnce}},
		"with a replica less":                    {{given{growOffline, scale(2)}, satisfied, "2 of 2", "db-1 db-0"}},
		"a second edit during online growth":     {{given{onlineAsked, diskGrew("data-db-2"), resize("data", "3Gi")}, satisfied, "", ""}},
		"a second edit before the eviction":      {{given{held, resize("data", "3Gi")}, satisfied, "", eachOnce}},
		"a second edit during the hold":          {{given{heldAsked, resize("data", "3Gi")}, satisfied, "", "db-2 " + eachOnce}},
		"an earlier request goes through first":  {{given{overtaken}, satisfied, "", "db-2 " + eachOnce}},
		"and the rest is refused as in use":      {{given{overtaken, restRefused}, satisfied, "", "db-2 " + eachOnce}},
		"an earlier request overtakes a fallback": {
			{given{onClass("data", boaster), grow, asked("data-db-2", "1536Mi"), driverSaid("data-db-2", "the volume is in use"),
				reached(first, "Growing"), diskGrew("data-db-2"), reached(first, "Resuming"), restRefused}, satisfied, "", "db-2 " + eachOnce},
		},
		"a full disk": {{given{growOffline, fillsDisk("db-0")}, satisfied, "", eachOnce}},
		"every disk is full": {
			{given{growOffline, fillsDisk("db-0"), fillsDisk("db-1"), fillsDisk("db-2")}, satisfied, "", eachOnce},
		},
		"a driver refuses online growth": {
			{given{onClass("data", boaster), grow, allow("Online")}, "ExpansionFailed", "the volume is in use", ""},
			{given{allow("Restart")}, satisfied, "", eachOnce},
		},
		"the class cannot expand": {
			{given{onClass("data", fixed), grow}, "ClassNotExpandable", "", ""},
			{given{resize("data", "1Gi")}, satisfied, "", ""},
		},
		"the quota admits some claims": {
			{given{grow, quota("5Gi")}, "QuotaExceeded", "ResourceQuota disks", ""},
			{given{quota("6Gi")}, satisfied, "", ""},
		},
		"the quota admits one pod's and half of the next's": {
			{given{both(offline, offline), quota("11Gi")}, "QuotaExceeded", "wal-db-1", "db-2"},
			{given{quota("15Gi")}, satisfied, "", eachOnce},
		},
		"the driver fails": {
			{given{growOffline, driverFails(true)}, "ExpansionFailed", "the array is on fire", "db-2"},
			{given{driverFails(false), after(time.Minute)}, satisfied, "", "db-2 " + eachOnce},
		},
		"the size is impossible": {
			{given{largestDisk("3Gi"), resize("data", "200Gi")}, "ExpansionFailed", "too large", ""},
			{given{grow}, satisfied, "", ""},
		},
		"a budget blocks the eviction": {
			{given{growOffline, budgetBlocks(true)}, "DisruptionBlocked", "budget", ""},
			{given{budgetBlocks(false)}, satisfied, "", eachOnce},
		},
		"a pod is down for another reason": {
			{given{growOffline, crashLoops("db-0")}, "DisruptionBlocked", "db-0", "db-0"},
			{given{func(c *cluster) { c.crashing.Clear() }}, satisfied, "", eachOnce},
		},
		"maxDowntime passes with the resizer stopped": {
			{given{growOffline, resizerStopped(true)}, progressing, "while pod db-2 is held", "db-2"},
			{given{after(15 * time.Minute)}, "DowntimeExceeded", "next try", "db-2"},
			{given{resizerStopped(false), after(time.Minute)}, satisfied, "", "db-2 " + eachOnce},
		},
		"maxDowntime passes mid-expansion": {
			{given{heldAsked, resizerStopped(true), driverAsked("data-db-2"), after(15 * time.Minute)}, "DowntimeExceeded", "", "db-2"},
			{given{diskGrew("data-db-2"), resizerStopped(false)}, satisfied, "", eachOnce},
		},
	} {
		t.Run(name, func(t *testing.T) { play(t, acts...) })
	}
}

func TestAnInterruptionAtAnyStepFreesThePod(t *testing.T) {
	states := map[string]edit{"held": held, "detaching": detaching, "detached": heldGrowing, "asked": heldAsked}
	for name, interruption := range map[string]edit{
		"the policy is paused":    paused(true),
		"the policy is deleted":   policyDeleting,
		"Stowage is uninstalled":  draining,
		"Restart is withdrawn":    allow("Online"),
		"the set is not targeted": selecting("blog"),
		"a second policy arrives": rivalPolicy,
		"the set is scaled down":  scale(2),
		"the set is deleted":      setDeleting,
		"the change is deleted":   changeDeleted(first),
		"the claim is deleted":    func(c *cluster) { c.claim("data-db-2").DeletionTimestamp = new(c.time()) },
	} {
		for step, state := range states {
			t.Run(name+"/"+step, func(t *testing.T) {
				c := newCluster(t, state)
				if len(c.heldPods()) != 1 {
					t.Fatalf("no pod is held to begin with\n%s", c)
				}
				evictions, asked := len(c.evicted), kube.Request(c.claim("data-db-2"))
				c.then(interruption, stepped(2))
				if len(c.heldPods()) > 0 || len(c.evicted) > evictions || !asked.Equal(*kube.Request(c.claim("data-db-2"))) {
					t.Errorf("the change went on\n%s", c)
				}
			})
		}
	}
}

// The operator comes back to a cluster that has moved on without it, within maxDowntime or long after.
func TestTheOperatorIsAwayAfterEachWrite(t *testing.T) {
	whole := newCluster(t, growOffline, reached(first, "Succeeded"))
	for writes := 1; writes <= len(whole.writes); writes++ {
		for _, away := range []time.Duration{time.Minute, time.Hour} {
			c := newCluster(t, growOffline)
			c.runUntil(func() bool { return len(c.writes) == writes })
			for range 5 {
				for _, step := range c.kubernetes() {
					step()
				}
			}
			recoverUnaided(c.then(after(away)))
			if len(c.tooSmall())+len(c.heldPods()) > 0 || (away == time.Minute && len(c.evicted) != 3) {
				t.Errorf("away for %s after write %d: evicted %v\n%s", away, writes, c.evicted, c)
			}
		}
	}
}
