package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/preview"
)

func restartLast(pod, value string) edit {
	return editPod(pod, func(p *corev1.Pod) {
		metav1.SetMetaDataAnnotation(&p.ObjectMeta, v1alpha1.RestartLastAnnotation, value)
	})
}

func primary(pod string) edit { return restartLast(pod, "true") }

// servers replaces db with one-pod sets kv-0, kv-1 and so on, each with a volume data of one class.
func servers(count int, class string) edit {
	return func(c *cluster) {
		c.sets = nil
		for i := range count {
			c.then(addSet(fmt.Sprint("kv-", i), 1))
			c.sets[i].Spec.UpdateStrategy.Type = "OnDelete"
			c.setVolume(c.sets[i], "data", class)
		}
		c.then(selecting("shop"), templateSync(v1alpha1.TemplateSyncKeep), overrideSize("2Gi"))
	}
}

func TestWhichPodsRestartLast(t *testing.T) {
	const (
		top, middle = "db-2-1 Offline data=2Gi", "db-1-1 Offline data=2Gi"
		waits       = ""
	)
	roomy := maxUnavailable(3)
	pair := all(servers(2, offline), roomy, primary("kv-0-0"))
	withWal := all(onClass("data", offline), onClass("wal", online), grow, resize("wal", "2Gi"), roomy)
	onlyTop := grownTo("2Gi", "data-db-0", "data-db-1")
	runPolicyCases(t, map[string]policyCase{
		"the others go first":         {given{growOffline, primary("db-2")}, middle, progressing, ""},
		"only true counts":            {given{growOffline, restartLast("db-2", "false")}, top, progressing, ""},
		"its turn comes":              {given{growOffline, primary("db-2"), onlyTop}, top, progressing, ""},
		"unready, it goes first":      {given{growOffline, primary("db-0"), fillsDisk("db-0")}, "db-0-1 Offline data=2Gi", progressing, ""},
		"across sets, even with room": {given{pair}, "kv-1-0-1 Offline data=2Gi", progressing, ""},
		"until the other is back":     {given{pair, planned}, waits, progressing, ""},
		"the other is still starting": {given{pair, stillStarting("kv-1-0")}, waits, progressing, "kv-0-0 restarts after pod kv-1-0"},
		"the other is missing":        {given{pair, podGone("kv-1-0")}, waits, progressing, "kv-0-0 restarts after pod kv-1-0"},
		"the others await a canary":   {given{withWal, primary("db-2"), grownTo("2Gi", "wal-db-2")}, "db-1-1 Online wal=2Gi", progressing, ""},
		"the other may yet fall back": {
			given{servers(2, boaster), roomy, primary("kv-0-0"), asked("data-kv-0-0", "2Gi"), driverSaid("data-kv-0-0", "in use")},
			"kv-1-0-1 Online data=2Gi", progressing, "",
		},
		"it is not made the canary": {given{grow, primary("db-2")}, "db-1-1 Online data=2Gi", progressing, ""},

		"it does not wait for one that needs the user": {
			given{pair, func(c *cluster) { c.sets[1].Status.UpdateRevision += "+" }}, "kv-0-0-1 Offline data=2Gi", "DisruptionBlocked", "",
		},
		"nor for a stalled change": {given{pair, budgetBlocks(true), planned, func(c *cluster) { c.reconcileChange("kv-1-0-1") }}, "kv-0-0-1 Offline data=2Gi", "DisruptionBlocked", ""},
		"nor for a pod of another owner": {
			given{pair, editPod("kv-1-0", func(p *corev1.Pod) { p.OwnerReferences = nil })}, "kv-0-0-1 Offline data=2Gi", progressing, "",
		},
		"nor for those whose canary it is": {
			given{withWal, primary("db-2"), asked("wal-db-2", "2Gi"), driverSaid("wal-db-2", "in use")}, top + " wal=2Gi", progressing, "",
		},
		"nor for higher ordinals that lack a volume": {given{templateAdded("wal", online), primary("db-0")}, "db-0-1 Replace", progressing, ""},
		"nor for those that await its retry": {
			given{growOffline, driverFails(true), reached("db-2-1", "Failed"), settled, primary("db-2"), after(time.Hour)},
			"db-2-2 Offline data=2Gi retry 1", progressing, "",
		},
		"its rollback goes ahead of moves": {
			given{replaced, rollbackTo(keptName, true), toOffline, primary("db-0")}, "db-0-1 Rollback data=4Gi/offline<" + keptName, progressing, "",
		},
	})
}

func TestSixSetsOfOnePod(t *testing.T) {
	primaries := all(primary("kv-0-0"), primary("kv-2-0"), primary("kv-4-0"))
	order := []string{"kv-1-0", "kv-3-0", "kv-5-0", "kv-0-0", "kv-2-0", "kv-4-0"}
	// The model fails any eviction beyond maxUnavailable.
	for class, want := range map[string][]string{online: nil, offline: order, boaster: order} {
		t.Run(class, func(t *testing.T) {
			c := newCluster(t, servers(6, class), primaries)
			if started := len(c.forPolicy().Create); class == online && started != 6 {
				t.Errorf("%d grow at once, want all", started)
			}
			expectReport(t, c.then(settled).forPolicy().Report, satisfied, "6 of 6")
			if !slices.Equal(c.evicted, want) {
				t.Errorf("evicted %v, want %v", c.evicted, want)
			}
		})
	}
}

func TestPreviewHasTheSameOrder(t *testing.T) {
	for name, c := range map[string]struct {
		given given
		steps string
	}{
		"across sets":     {given{servers(3, offline), primary("kv-0-0"), maxUnavailable(3)}, "1 kv-1-0, 1 kv-2-0, 2 kv-0-0"},
		"after its start": {given{servers(2, offline), stillStarting("kv-0-0"), primary("kv-0-0")}, "1 kv-1-0, 2 kv-0-0"},
	} {
		t.Run(name, func(t *testing.T) {
			steps, _ := describePreview(previewed(t, preview.Input{State: newCluster(t, c.given...).policyState()}))
			if got := strings.ReplaceAll(steps, "Restart data-", ""); got != c.steps {
				t.Errorf("foresees %q, want %q", got, c.steps)
			}
		})
	}
}
