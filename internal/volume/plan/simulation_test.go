package plan_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/kube"
	"stowage.dev/stowage/test/must"
)

// TestMain makes the simulation repeatable. RAPID_SEED and RAPID_CHECKS search further.
func TestMain(m *testing.M) {
	if os.Getenv("RAPID_SEED") == "" {
		must.Do(flag.Set("rapid.seed", "1"))
	}
	debug.SetGCPercent(400) // The heap is tiny, and decisions make much garbage.
	os.Exit(m.Run())
}

func TestRandomHistoriesKeepTheInvariantsAndConverge(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := anyCluster(t)
		for range rapid.IntRange(4, 24).Draw(t, "events") {
			c.guardInputs = false
			event := rapid.SampledFrom(eventNames).Draw(t, "event")
			c.wrote("-- %s", event)
			events[event](t, c)
			runAnyhow(t, c)
		}
		if rapid.Bool().Draw(t, "the faults last") {
			settleWithFaults(t, c)
		}

		c.wrote("-- all faults clear")
		c.faults = faults{}
		if c.policy.Spec.Paused || c.policy.Spec.Allow != v1alpha1.AllowRestart {
			c.then(paused(false), allow(v1alpha1.AllowRestart)) // Only then, as any edit also cuts a retry's delay short.
		}
		recoverUnaided(c)
		if report := c.forPolicy().Report; report.Reason != v1alpha1.ReasonSatisfied || len(c.tooSmall())+len(c.heldPods()) > 0 {
			t.Fatalf("the cluster did not converge\n%s", c)
		}

		writes := len(c.writes)
		c.then(after(48*time.Hour), settled)
		if len(c.writes) > writes || len(c.busyChanges()) > 0 {
			t.Fatalf("a settled cluster is still at work\n%s", c)
		}
	})
}

func anyCluster(t *rapid.T) *cluster {
	anyClass := rapid.SampledFrom([]string{offline, online, boaster})
	c := newCluster(t, onClass("data", anyClass.Draw(t, "data class")), onClass("wal", anyClass.Draw(t, "wal class")))
	if rapid.Bool().Draw(t, "parallel") {
		c.then(parallel)
	}
	if rapid.Bool().Draw(t, "second set") {
		c.then(addSet("cache", 1), selecting("shop"))
		c.setVolume(c.sets[1], "data", offline)
	}
	if name := anyPod(t); c.pod(name) != nil {
		c.then(primary(name))
	}
	return c.then(resize("data", "2Gi"))
}

// runAnyhow takes some fair rounds, in which actors miss turns, and checks the invariants after every step.
func runAnyhow(t *rapid.T, c *cluster) {
	for round := range rapid.IntRange(0, 12).Draw(t, "rounds") {
		c.guardInputs = round == 0
		slow := rapid.Uint32().Draw(t, "actors that miss a turn")
		for i, step := range c.actors() {
			if slow&(1<<i) == 0 {
				step()
				c.checkHolds()
			}
		}
		c.then(after(time.Second))
	}
	c.guardInputs = false
}

var onceMore = regexp.MustCompile(`To restart it once more, delete VolumeChange (\S+)\.`)

// recoverUnaided lets time pass only as far as the policy asks to be woken. Its one act is the remedy for a failed
// fallback, which is never retried.
func recoverUnaided(c *cluster) {
	for range 20 {
		next := c.then(settled).forPolicy()
		if remedy := onceMore.FindStringSubmatch(next.Report.Message); remedy != nil {
			c.then(changeDeleted(remedy[1]))
		} else if next.Report.Reason == v1alpha1.ReasonSatisfied || (next.RecheckAfter == 0 && len(next.Create) == 0) { // A retry may have just fallen due.
			return
		}
		c.then(after(next.RecheckAfter))
	}
}

// settleWithFaults checks that no fault makes the operator loop, or wait without saying why. A stopped resizer looks
// like a slow one, and a pod that is down is given time.
func settleWithFaults(t *rapid.T, c *cluster) {
	c.then(settled)
	patient := c.resizerStopped || c.crashing.Len()+c.fullDisk.Len() > 0
	if !patient && c.forPolicy().Report.Reason == v1alpha1.ReasonProgressing {
		t.Fatalf("nothing moves, and nothing is stalled\n%s", c)
	}
}

func anyVolume(t *rapid.T) string {
	return rapid.SampledFrom([]string{"data", "wal"}).Draw(t, "volume")
}
func anySize(t *rapid.T) string { return fmt.Sprint(rapid.IntRange(1, 6).Draw(t, "Gi"), "Gi") }
func anyPod(t *rapid.T) string  { return fmt.Sprint("db-", rapid.IntRange(0, 3).Draw(t, "ordinal")) }

func limitOrNone(limit *resource.Quantity, to string) {
	if limit.IsZero() {
		*limit = resource.MustParse(to)
	} else {
		*limit = resource.Quantity{}
	}
}

var eventNames = slices.Sorted(maps.Keys(events))

var events = map[string]func(*rapid.T, *cluster){
	"a template is edited": func(t *rapid.T, c *cluster) { c.then(resize(anyVolume(t), anySize(t))) },
	"both are edited":      func(t *rapid.T, c *cluster) { c.then(resize("data", anySize(t)), resize("wal", anySize(t))) },
	"a size is overridden": func(t *rapid.T, c *cluster) {
		c.then(override(v1alpha1.Volume{Name: anyVolume(t), Size: new(resource.MustParse(anySize(t)))}))
	},
	"a claim is enlarged by hand": func(t *rapid.T, c *cluster) {
		claim, size := c.claim(anyVolume(t)+"-"+anyPod(t)), resource.MustParse(anySize(t))
		if claim != nil && size.Cmp(*kube.Request(claim)) > 0 {
			c.then(askedByHand(claim.Name, size.String()))
		}
	},
	"a change is deleted": func(t *rapid.T, c *cluster) {
		if changes := c.db().Changes; len(changes) > 0 {
			c.then(changeDeleted(changes[rapid.IntRange(0, len(changes)-1).Draw(t, "change")].Name))
		}
	},
	"a pod is deleted": func(t *rapid.T, c *cluster) {
		if name := anyPod(t); c.pod(name) != nil {
			c.then(podDeleted(name))
		}
	},
	"a pod is to restart last": func(t *rapid.T, c *cluster) {
		if name := anyPod(t); c.pod(name) != nil {
			c.then(primary(name))
		}
	},
	"a pod fails or heals": func(t *rapid.T, c *cluster) {
		if name := anyPod(t); c.crashing.Has(name) {
			c.crashing.Delete(name)
		} else {
			c.crashing.Insert(name)
		}
	},
	"a disk fills":       func(t *rapid.T, c *cluster) { c.fullDisk.Insert(anyPod(t)) },
	"the set is scaled":  func(t *rapid.T, c *cluster) { c.then(scale(rapid.Int32Range(0, 4).Draw(t, "replicas"))) },
	"the image changes":  func(_ *rapid.T, c *cluster) { c.then(newImage) },
	"pause is toggled":   func(_ *rapid.T, c *cluster) { c.then(paused(!c.policy.Spec.Paused)) },
	"the room is set":    func(t *rapid.T, c *cluster) { c.then(maxUnavailable(rapid.Int32Range(1, 3).Draw(t, "maxUnavailable"))) },
	"the resizer flips":  func(_ *rapid.T, c *cluster) { c.resizerStopped = !c.resizerStopped },
	"the driver flips":   func(_ *rapid.T, c *cluster) { c.driverFails = !c.driverFails },
	"the node flips":     func(_ *rapid.T, c *cluster) { c.nodeFails = !c.nodeFails },
	"the budget flips":   func(_ *rapid.T, c *cluster) { c.budgetBlocks = !c.budgetBlocks },
	"the quota flips":    func(_ *rapid.T, c *cluster) { limitOrNone(&c.quota, "10Gi") },
	"the disk cap flips": func(_ *rapid.T, c *cluster) { limitOrNone(&c.largestDisk, "3Gi") },
	"allow is set": func(t *rapid.T, c *cluster) {
		c.then(allow(rapid.SampledFrom([]v1alpha1.Allow{v1alpha1.AllowRestart, v1alpha1.AllowOnline}).Draw(t, "allow")))
	},
	"time passes": func(t *rapid.T, c *cluster) {
		c.then(after(rapid.SampledFrom([]time.Duration{15 * time.Second, 20 * time.Minute, 2 * time.Hour}).Draw(t, "for")))
	},
}
