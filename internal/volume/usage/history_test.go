package usage

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"stowage.dev/stowage/internal/volume/model"
)

var epoch = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

func measured(at time.Time, used int64) measurement {
	return measurement{model.Sample{Time: at, Capacity: 1 << 30, Used: used, Available: 1<<30 - used}, at}
}

func TestWhatCountsAsANewSample(t *testing.T) {
	scraped := func(after time.Duration, used int64) measurement {
		next := measured(epoch.Add(after), used)
		next.Lag = kubeletCache
		return next
	}
	drifted := measured(epoch, 1)
	drifted.Time = epoch.Add(time.Second)
	clockSetBack := measured(epoch.Add(time.Minute), 2)
	clockSetBack.stamp = epoch.Add(-time.Hour)
	for name, test := range map[string]struct {
		last, next measurement
		news       bool
	}{
		"a later one with the same figures":      {measured(epoch, 1), measured(epoch.Add(time.Second), 1), true},
		"the same one":                           {measured(epoch, 1), measured(epoch, 1), false},
		"the same one under another skew":        {measured(epoch, 1), drifted, false},
		"an earlier one":                         {measured(epoch, 1), measured(epoch.Add(-time.Second), 2), false},
		"one after the node's clock is set back": {measured(epoch, 1), clockSetBack, true},
		"an equal scrape within the lag":         {scraped(0, 1), scraped(kubeletCache-time.Second, 1), false},
		"an equal scrape after the lag":          {scraped(0, 1), scraped(kubeletCache, 1), true},
		"another scrape within the lag":          {scraped(0, 1), scraped(time.Second, 2), true},
	} {
		t.Run(name, func(t *testing.T) {
			h := history{test.last}
			if news := h.add(test.next); news != test.news || (len(h) == 2) != test.news {
				t.Errorf("add says %v and leaves %d samples, want %v", news, len(h), test.news)
			}
		})
	}
}

func TestThinningKeepsEveryTimeScale(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		period := []time.Duration{5 * time.Second, 20 * time.Second, time.Minute}[seed%3]
		var h history
		var all []measurement
		for now := epoch; now.Before(epoch.Add(20 * time.Hour)); now = now.Add(period + time.Duration(random.Int64N(int64(period)))) {
			all = append(all, measured(now, random.Int64N(1<<30)))
			h.add(all[len(all)-1])

			whole := min(len(all), wholeSamples)
			if len(h) > maxSamples || !slices.Equal(h[len(h)-whole:], all[len(all)-whole:]) {
				t.Fatalf("seed %d: %d samples, which must be at most %d and end with the newest %d", seed, len(h), maxSamples, whole)
			}
			if cap(h) > maxSamples+1 {
				t.Fatalf("seed %d: the history takes the room of %d samples", seed, cap(h))
			}
			if span := now.Sub(h[0].Time); span > horizon || span < min(now.Sub(epoch), 4*time.Hour) {
				t.Fatalf("seed %d: after %s the samples span %s", seed, now.Sub(epoch), span)
			}
			for i := 1; i < len(h); i++ {
				if gap, age := h[i].Time.Sub(h[i-1].Time), now.Sub(h[i].Time); gap <= 0 || gap > max(age, 2*period) {
					t.Fatalf("seed %d: a gap of %s before a sample that is %s old", seed, gap, age)
				}
			}
		}
	}
}
