package plan_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"stowage.dev/stowage/internal/volume/autosize"
	"stowage.dev/stowage/internal/volume/model"
)

func TestWhichClaimsAreMeasured(t *testing.T) {
	pending := editPod("db-1", func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodPending })
	for name, c := range map[string]struct {
		given given
		want  string
	}{
		"all that are mounted": {nil, "012"},
		"a pod is gone":        {given{podGone("db-1")}, "02"},
		"a pod is going":       {given{podDeleted("db-1")}, "02"},
		"a pod has not begun":  {given{pending}, "02"},
		"an init container runs": {given{pending, editPod("db-1", func(pod *corev1.Pod) {
			pod.Status.InitContainerStatuses = pod.Status.ContainerStatuses
		})}, "012"},
		"no container mounts it": {given{editPod("db-1", func(pod *corev1.Pod) { pod.Spec.Containers = nil })}, "02"},
		"a block device":         {given{blockMode}, "12"},
		"selected claims":        {given{selectingClaims("data-db-1", "data-db-2"), podGone("db-2")}, "1"},
	} {
		t.Run(name, func(t *testing.T) {
			var got string
			for _, mount := range autosize.Mounts(newCluster(t, c.given...).policyState().Targets()) {
				got += strings.TrimPrefix(mount.Claim, "data-db-")
			}
			if got != c.want {
				t.Errorf("measures the ordinals %s, want %s", got, c.want)
			}
		})
	}
}

var blockMode = editClaim(filling, func(claim *corev1.PersistentVolumeClaim) { claim.Spec.VolumeMode = new(corev1.PersistentVolumeBlock) })

func TestStatusLeavesOutInodesThatAreOnlyACountOfFiles(t *testing.T) {
	usage := decided(t, given{uses(1, inodes(52, 0)), after(time.Minute), uses(1, inodes(53, 0))}).Claims[0].Usage
	if usage.UsedInodes != 0 {
		t.Errorf("shows %+v", usage)
	}
}

func TestUseInTheStatus(t *testing.T) {
	const minute = time.Minute
	for name, c := range map[string]struct {
		given given
		want  string
	}{
		"none yet":                       {nil, ""},
		"the first sample":               {given{uses(100)}, "100 of 1024"},
		"a slight change":                {given{uses(100), statusSaved, series(minute, 110)}, "100 of 1024"},
		"a material one":                 {given{uses(100), statusSaved, series(minute, 89)}, "89 of 1024"},
		"one of inodes":                  {given{uses(100, inodes(500, 524)), statusSaved, after(minute), uses(101)}, "101 of 1024"},
		"it is filling":                  {given{series(minute, 24, 124)}, "124 of 1024, full in 9m0s"},
		"it is filling slowly":           {given{series(time.Hour, 12, 16, 20, 24)}, "24 of 1024, full in 250h0m0s"},
		"its inodes are running out":     {given{uses(1), after(minute), uses(1, inodes(512, 512))}, "1 of 1024, full in 1m0s"},
		"it has stopped filling":         {given{series(minute, 24, 124), statusSaved, series(minute, 124)}, "124 of 1024"},
		"it has nearly stopped":          {given{series(minute, 24, 124, 125)}, "125 of 1024"},
		"a load between quick samples":   {given{series(10*time.Second, 24, 24, 24, 24, 324)}, "324 of 1024"},
		"a load that ends in a trickle":  {given{series(5*time.Second, 24, 174, 324, 336)}, "336 of 1024"},
		"a load, and then light traffic": {given{series(10*time.Second, 40, 280, 310, 340)}, "340 of 1024"},
		"a rise through quick samples":   {given{series(10*time.Second, 24, 44, 64, 84)}, "84 of 1024, full in 8m0s"},
		"no sample says that it goes on": {given{series(minute, 24, 124), statusSaved, operatorRestarted}, "124 of 1024"},
		"the operator restarts":          {given{uses(100), statusSaved, operatorRestarted}, "100 of 1024"},
		"the pod is gone":                {given{series(minute, 24, 124), statusSaved, func(c *cluster) { clear(c.usage) }}, "124 of 1024"},
		"it has just grown":              {given{series(minute, 24, 124), statusSaved, grewByHand}, "124 of 2048"},
		"there is a lasting gap":         {given{uses(100), statusSaved, after(5 * minute)}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, got := newCluster(t, c.given...), ""
			if usage := cluster.forPolicy().Claims[0].Usage; usage != nil {
				got = fmt.Sprintf("%d of %d", usage.UsedBytes/mi, (usage.UsedBytes+usage.AvailableBytes)/mi)
				if usage.FullAt != nil {
					got += ", full in " + usage.FullAt.Sub(cluster.now).Round(time.Minute).String()
				}
			}
			if got != c.want {
				t.Errorf("shows %q, want %q", got, c.want)
			}
		})
	}
}

func TestGapsInTheStatistics(t *testing.T) {
	refuses := func(c *cluster) {
		readings := c.usage[filling]
		readings.Problem, readings.ProblemSince = "The kubelet refuses.", c.now
		c.usage[filling] = readings
	}
	for name, c := range map[string]struct {
		given   given
		says    string
		recheck time.Duration
	}{
		"no pod mounts it":              {},
		"the first sample is awaited":   {given{operatorRestarted, after(time.Minute)}, "", 4 * time.Minute},
		"it never comes":                {given{operatorRestarted, after(5 * time.Minute)}, "NodeGetVolumeStats", 0},
		"samples stop coming":           {given{uses(1), after(5 * time.Minute)}, filling, 0},
		"the source has just failed":    {given{uses(1), refuses, after(10 * time.Second)}, "", 20 * time.Second},
		"it keeps failing":              {given{uses(1), refuses, after(30 * time.Second)}, "The kubelet refuses.", 0},
		"a restart ends no gap":         {given{uses(1), refuses, after(time.Minute), statusSaved, operatorRestarted}, "refuses", 5 * time.Minute},
		"a sample ends it":              {given{uses(1), after(time.Hour), statusSaved, uses(1)}, "", 5 * time.Minute},
		"the filesystem did not follow": {given{grows, grewByItself, after(time.Hour), uses(1, ofOldSize)}, "do not show its last growth", 5 * time.Minute},
		"a block device":                {given{blockMode}, "", 0},
		"one that is to grow by itself": {given{blockMode, grows}, "block device", 0},
	} {
		t.Run(name, func(t *testing.T) {
			next := decided(t, c.given)
			if (next.Usage.Reason == "StatisticsMissing") != (c.says != "") || !strings.Contains(next.Usage.Message, c.says) || next.RecheckAfter != c.recheck {
				t.Errorf("reports %+v and looks again after %s, want %q and %s", next.Usage, next.RecheckAfter, c.says, c.recheck)
			}
			if len(newCluster(t, c.given...).policy.Spec.Volumes) > 0 {
				expectReport(t, next.Report, blocked, c.says)
			} else {
				expectReport(t, next.Report, satisfied, "")
			}
		})
	}
}

func TestSteadyWriterNeverMeetsAFullDisk(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		writeSteadily(t, rapid.Float64Range(0.1, fastestWriter).Draw(t, "MiB per second"), rapid.IntRange(0, 120).Draw(t, "idle seconds"),
			func() int { return rapid.IntRange(60, 120).Draw(t, "period") })
	})
}

func TestWriterMayBeginAnywhereInTheLongestInterval(t *testing.T) {
	for idle := 0; idle < 120; idle += 4 {
		t.Run(fmt.Sprintf("after %d s", idle), func(t *testing.T) {
			writeSteadily(t, fastestWriter, idle, func() int { return 120 })
		})
	}
}

// fastestWriter is the MiB a second that 1Gi lasts with the worst luck. Just too little to call for growth is then 221 MiB,
// and the rest has to last for the next interval, the next poll and the growth: 144 s.
const fastestWriter = 5.5

// writeSteadily has a kubelet that measures after each period, and is asked every ten seconds.
func writeSteadily(t failer, mibPerSecond float64, idleSeconds int, periodSeconds func() int) {
	c := newCluster(t, scaledDown(1), grows)
	start, used := c.now.Add(time.Duration(idleSeconds)*time.Second), int64(0)
	var latest model.Sample
	for due := c.now; c.now.Sub(start) < 20*time.Minute; c.then(after(2 * time.Second)) {
		size := c.claim(filling).Status.Capacity.Storage().Value()
		used = int64(max(c.now.Sub(start).Seconds(), 0) * mibPerSecond * mi)
		c.require(used < size, "the disk is full at %d MiB", size/mi)
		if !c.now.Before(due) {
			latest = model.Sample{Time: c.now, Capacity: size, Used: used, Available: size - used}
			due = c.now.Add(time.Duration(periodSeconds()) * time.Second)
		}
		if known := c.usage[filling].Samples; c.now.Second()%10 == 0 && (len(known) == 0 || known[len(known)-1] != latest) {
			c.usage[filling] = autosize.Readings{Since: start, Samples: append(known, latest)}
		}
		for _, step := range c.actors() {
			step()
		}
	}
	size := c.claim(filling).Status.Capacity.Storage().Value()
	c.require(size <= max(2*used, 1<<30), "it ends with %d MiB for %d", size/mi, used/mi)
}
