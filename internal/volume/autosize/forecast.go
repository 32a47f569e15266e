package autosize

import (
	"slices"
	"time"

	"stowage.dev/stowage/internal/volume/model"
)

const (
	// loneInterval is the shortest interval whose rate counts by itself. Where samples come faster, there is time to see
	// whether a rise goes on.
	loneInterval = 30 * time.Second
	// reach is how many times its own length a trend is carried forward, so that a burst is not taken to last for hours.
	reach = 4
	// fading is how many times slower than its trend a writer may have become before it is taken to be stopping.
	fading = 4
	// kubeletPeriod is the longest that a kubelet with default settings takes to measure again.
	kubeletPeriod = 2 * time.Minute
)

// level is how much of a filesystem's bytes or inodes was taken at one time.
type level struct {
	time       time.Time
	used, free float64
}

func (l level) total() float64 { return l.used + l.free }

// gauge is a history of levels, oldest first.
type gauge []level

// gaugesOf returns no inodes for a filesystem that does not count them.
func gaugesOf(samples []model.Sample) (bytes, inodes gauge) {
	for _, s := range samples {
		bytes = append(bytes, level{s.Time, float64(s.Used), float64(s.Available)})
		inodes = append(inodes, level{s.Time, float64(s.UsedInodes), float64(s.FreeInodes)})
	}
	if inodes.last().total() == 0 || countsOnlyFiles(samples) {
		inodes = nil
	}
	return bytes, inodes
}

// countsOnlyFiles finds a filesystem that gives its files as its total of inodes, and so always looks full.
func countsOnlyFiles(samples []model.Sample) bool {
	varies := false
	for i, s := range samples {
		if s.FreeInodes > 0 {
			return false
		}
		varies = varies || (i > 0 && s.Capacity == samples[i-1].Capacity && s.UsedInodes != samples[i-1].UsedInodes)
	}
	return varies
}

func (g gauge) last() level { return g[len(g)-1] }

// recentTotal is the size from before the growths of the last minutes.
func (g gauge) recentTotal() float64 {
	least := g.last().total()
	for _, l := range g {
		if g.last().time.Sub(l.time) <= model.SampleLifetime {
			least = min(least, l.total())
		}
	}
	return least
}

func perSecond(from, to level) float64 {
	return (to.used - from.used) / to.time.Sub(from.time).Seconds()
}

// rise is how much more may be used within a horizon after the last level.
func (g gauge) rise(horizon time.Duration) float64 {
	return max(g.trend(horizon, 0), g.riseFromOnset(horizon))
}

// trend follows the steepest rate that has held for some span, and fades with the writer's last interval.
func (g gauge) trend(horizon, leastSpan time.Duration) float64 {
	most := 0.0
	for i, first := range g[:len(g)-1] {
		if span := g.last().time.Sub(first.time); span >= leastSpan {
			rate := min(g[i:].heldRate(), fading*perSecond(g[len(g)-2], g.last()))
			most = max(most, rate*min(horizon, reach*span).Seconds())
		}
	}
	return most
}

// heldRate is the rate that held through both halves of the gauge.
func (g gauge) heldRate() float64 {
	first, last := g[0], g.last()
	span := last.time.Sub(first.time)
	switch {
	case len(g) > 2:
		middle := g[1 : len(g)-1].nearest(first.time.Add(span / 2))
		return min(perSecond(first, middle), perSecond(middle, last))
	case span < loneInterval:
		return 0
	}
	return perSecond(first, last)
}

// riseFromOnset allows for a writer that began within a long last interval, whose average then understates it. What the
// interval gained on the one before is taken to have come in its second half, or in its last minute if that is longer.
func (g gauge) riseFromOnset(horizon time.Duration) float64 {
	if len(g) < 2 {
		return 0
	}
	from, rateBefore := g[len(g)-2], 0.0
	span := g.last().time.Sub(from.time)
	late := max(span, kubeletPeriod) / 2
	if span <= late {
		return 0
	}
	if len(g) > 2 {
		rateBefore = max(perSecond(g[len(g)-3], from), 0)
	}
	gained := g.last().used - from.used - rateBefore*span.Seconds()
	return (rateBefore + gained/late.Seconds()) * min(horizon, reach*late).Seconds()
}

func (g gauge) nearest(to time.Time) level {
	return slices.MinFunc(g, func(a, b level) int { return int(a.time.Sub(to).Abs() - b.time.Sub(to).Abs()) })
}

// nextLook is how long after the last level another can be counted on. A kubelet waits one to two periods at random.
func (g gauge) nextLook() time.Duration {
	if len(g) < 2 {
		return kubeletPeriod
	}
	gap := g.last().time.Sub(g[len(g)-2].time)
	return min(max(gap, min(2*gap, kubeletPeriod)), model.SampleLifetime)
}

// fullAt extends the shortest span with a material rise, unless that rise was a burst or has died down.
func (g gauge) fullAt() (time.Time, bool) {
	if len(g) < 2 {
		return time.Time{}, false
	}
	last, earlier := g.last(), g[:len(g)-1]
	for i, first := range slices.Backward(earlier) {
		span := last.time.Sub(first.time)
		if last.used-first.used < materialShare*last.total() || span < loneInterval {
			continue
		}
		rate, recent := perSecond(first, last), earlier.nearest(last.time.Add(-span/4))
		held := g[i:].heldRate() >= rate/2 && perSecond(recent, last) >= rate/fading
		return last.time.Add(time.Duration(last.free / rate * float64(time.Second))), rate > 0 && held
	}
	return time.Time{}, false
}
