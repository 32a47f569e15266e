package plan_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/eviction"
	"stowage.dev/stowage/internal/volume/plan"
	"stowage.dev/stowage/internal/volume/preview"
)

// fleetOf has some sets of one size under one policy, on a class that grows only offline.
func fleetOf(sets int, replicas int32) edit {
	return func(c *cluster) {
		c.sets = nil
		for i := range sets {
			name := "db"
			if i > 0 {
				name = fmt.Sprint("db", i)
			}
			c.then(addSet(name, replicas))
			c.setVolume(c.sets[i], "data", offline)
		}
		c.then(selecting("shop"))
	}
}

// inEachSet makes an edit of db in all the sets.
func inEachSet(change edit) edit {
	return func(c *cluster) {
		for i := range c.sets {
			c.sets[0], c.sets[i] = c.sets[i], c.sets[0]
			change(c)
			c.sets[0], c.sets[i] = c.sets[i], c.sets[0]
		}
	}
}

func (c *cluster) previewState() preview.Input {
	state := eviction.State{Claims: map[string]*corev1.PersistentVolumeClaim{}}
	observed := preview.Input{State: c.policyState(), Comeback: func() eviction.State { return state }}
	for _, set := range c.sets {
		maps.Copy(state.Claims, set.Claims)
		for _, pod := range sortedValues(set.Pods) {
			observed.Neighbours = append(observed.Neighbours, *pod)
		}
	}
	return observed
}

// Allocations stand for the work, as they do not depend on the machine.
func TestDecisionsAndPreviewsGrowNoFasterThanTheirPods(t *testing.T) {
	shapes := map[string]func(n int) edit{
		"many sets": func(n int) edit { return fleetOf(n, 3) },
		"one set":   func(n int) edit { return fleetOf(1, int32(3*n)) },
	}
	for shape, of := range shapes {
		for job, change := range map[string]edit{
			"restarts":       overrideSize("2Gi"),
			"two at a time":  all(overrideSize("2Gi"), maxUnavailable(2)),
			"then recreates": inEachSet(resize("data", "2Gi")),
			"moves":          all(mayMove, override(v1alpha1.Volume{Name: "data", StorageClassName: new(online)})),
		} {
			work := func(n int) (decision, previewed float64) {
				observed := newCluster(t, of(n), change).previewState()
				return testing.AllocsPerRun(1, func() { plan.For(observed.State) }), testing.AllocsPerRun(1, func() {
					if got := preview.Of(observed); len(got.Steps) < 3*n || len(got.Blockers) > 0 {
						t.Fatalf("%s, %s: %d steps, and the blockers %v", shape, job, len(got.Steps), got.Blockers)
					}
				})
			}
			decision, preview := work(8)
			if largeDecision, largePreview := work(32); largeDecision > 5*decision || largePreview > 5*preview {
				t.Errorf("%s, %s: four times the pods cost a decision %.1f times as much, and a preview %.1f.", shape, job, largeDecision/decision, largePreview/preview)
			}
		}
	}
}

func TestPreviewThatFollowsALineAgreesWithWholeDecisions(t *testing.T) {
	longer := 0
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		oneOf := func(edits ...edit) edit { return edits[random.IntN(len(edits))] }
		replicas := 2 + random.Int32N(4)
		c := newCluster(t, fleetOf(1+random.IntN(4), replicas), mayMove, maxUnavailable(1+random.Int32N(3)))
		c.then(oneOf(all(), overrideSize("2Gi"), overrideSize("512Mi"),
			override(v1alpha1.Volume{Name: "data", StorageClassName: new(online)}),
			override(v1alpha1.Volume{Name: "data", VolumeAttributesClassName: new("gold")})))
		c.then(inEachSet(func(c *cluster) {
			pod := func() string { return fmt.Sprint(c.db().Name, "-", random.Int32N(replicas)) }
			c.then(oneOf(all(), all(), all(), onClass("data", online), onClass("wal", online), onClass("wal", offline)))
			c.then(oneOf(all(), parallel), oneOf(all(), primary(pod())), oneOf(all(), resize("data", "3Gi"), resize("data", "3Gi")))
			if random.IntN(2) == 0 {
				c.then(oneOf(newImage, all(onDelete, newImage), minReady, rivalPolicy, scaledDown(replicas-1), templatePending("new", online),
					podGone(pod()), crashLoops(pod()), fillsDisk(pod()), stillStarting(pod()), block("data-"+pod())))
			}
		}))
		observed := c.previewState()

		got, want := previewed(t, observed), preview.RoundByRound(observed)

		if !reflect.DeepEqual(got, want) {
			gotSteps, _ := describePreview(got)
			wantSteps, _ := describePreview(want)
			t.Fatalf("Seed %d foresees\n%s %v\nwant\n%s %v", seed, gotSteps, got.Blockers, wantSteps, want.Blockers)
		}
		if len(got.Steps) > 5 && got.Disrupts() {
			longer++
		}
	}
	if longer < 60 {
		t.Errorf("Only %d previews had a line to follow.", longer)
	}
}

func BenchmarkPreviewOfRestarts(b *testing.B) {
	for _, shape := range [][2]int{{125, 3}, {500, 3}, {1, 375}, {1, 1500}} {
		b.Run(fmt.Sprintf("%d sets of %d", shape[0], shape[1]), func(b *testing.B) {
			observed := newCluster(b, fleetOf(shape[0], int32(shape[1])), overrideSize("2Gi")).previewState()
			for b.Loop() {
				preview.Of(observed)
			}
		})
	}
}
