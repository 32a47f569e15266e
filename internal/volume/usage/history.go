package usage

import (
	"slices"
	"time"

	"stowage.dev/stowage/internal/volume/model"
)

const (
	maxSamples = 32
	// wholeSamples is how many of the newest are never thinned.
	wholeSamples = 8
	// horizon leaves about six hours, as the oldest samples are far apart.
	horizon = 7 * time.Hour
)

// history is one claim's measurements, strictly ascending in time.
type history []measurement

// add reports whether the measurement was news.
func (h *history) add(next measurement) bool {
	if !h.lacks(next) {
		return false
	}
	if len(*h) == cap(*h) {
		// Left to append, a full history would take twice the room that it needs.
		*h = append(make(history, 0, min(2*len(*h), maxSamples)+1), *h...)
	}
	*h = slices.DeleteFunc(append(*h, next), func(old measurement) bool { return next.Time.Sub(old.Time) > horizon })
	if len(*h) > maxSamples {
		crowded := h.mostCrowded()
		*h = slices.Delete(*h, crowded, crowded+1)
	}
	return true
}

func (h history) lacks(next measurement) bool {
	if len(h) == 0 {
		return true
	}
	last := h[len(h)-1]
	seen := slices.ContainsFunc(h, func(old measurement) bool { return old.stamp.Equal(next.stamp) })
	// Within the lag, equal figures may be one measurement that was scraped twice.
	cached := figures(last.Sample) == figures(next.Sample) && next.Time.Sub(last.Time) < next.Lag
	return next.Time.After(last.Time) && !seen && !cached
}

func figures(sample model.Sample) model.Sample {
	sample.Time = time.Time{}
	return sample
}

// mostCrowded is the sample whose loss leaves the smallest gap for its age, so that gaps grow in step with age.
func (h history) mostCrowded() int {
	newest := h[len(h)-1].Time
	gap := func(i int) float64 {
		return h[i+1].Time.Sub(h[i-1].Time).Seconds() / newest.Sub(h[i+1].Time).Seconds()
	}
	crowded := 1
	for i := 2; i < len(h)-wholeSamples; i++ {
		if gap(i) < gap(crowded) {
			crowded = i
		}
	}
	return crowded
}

func (h history) samples() []model.Sample {
	samples := slices.Grow([]model.Sample(nil), len(h))
	for _, kept := range h {
		samples = append(samples, kept.Sample)
	}
	return samples
}
