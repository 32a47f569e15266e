package autosize

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
)

const (
	// margin allows for a rate that rises, or that was measured over an interval in which the writing began.
	margin = 1.5
	// inodeThreshold serves where the threshold is an amount of space.
	inodeThreshold = 0.9
	// leastStep is enough for any filesystem to take up. One that ignored a step would never be grown again.
	leastStep = 32 << 20
	// leastInodeStep is a block group of ext4, which gains inodes only with a new one.
	leastInodeStep = 128 << 20
	mebibyte       = 1 << 20
	// steadySpan is how long a trend must have held to be paid for ahead of any check.
	steadySpan = 30 * time.Minute
)

// amount is a share of a whole, or a number of bytes.
type amount struct{ share, bytes float64 }

// amountOf reads what the schema has checked. The default serves a policy that the API server has not seen.
func amountOf(text, byDefault v1alpha1.Amount) amount {
	if percent, ok := strings.CutSuffix(string(cmp.Or(text, byDefault)), "%"); ok {
		if n, err := strconv.Atoi(percent); err == nil && n > 0 {
			return amount{share: float64(n) / 100}
		}
	} else if size, err := resource.ParseQuantity(percent); err == nil {
		return amount{bytes: size.AsApproximateFloat64()}
	}
	return amountOf(byDefault, byDefault)
}

// sizing chooses a claim's next size from its statistics.
type sizing struct {
	rules *v1alpha1.AutoGrow
	// size is the claim's. Its filesystem is smaller, and grows in proportion.
	size          resource.Quantity
	bytes, inodes gauge
	// delay runs from the last sample until a growth that is put off to the next one would be done.
	delay time.Duration
	pace  pace
}

// next returns the size to grow to, whatever the limit, and what is running out. That is empty if nothing is.
func (s sizing) next() (size resource.Quantity, short string) {
	threshold := amountOf(s.rules.Threshold, "80%")
	factor := s.shortfall(s.bytes, threshold)
	if factor > 0 {
		short = "bytes"
	}
	least := float64(leastStep)
	if more := s.shortfall(s.inodes, amount{share: cmp.Or(threshold.share, inodeThreshold)}); more > factor {
		factor, short, least = more, "inodes", leastInodeStep
	}
	step, present := amountOf(s.rules.Step, "25%"), s.size.AsApproximateFloat64()
	wanted := max(present*factor, present+max(step.bytes, present*step.share, least))
	const beyondAnyLimit = 1 << 61
	return *resource.NewQuantity(int64(math.Ceil(min(wanted, beyondAnyLimit)/mebibyte))*mebibyte, resource.BinarySI), short
}

// shortfall is the factor by which a filesystem has to grow, or zero if it need not.
func (s sizing) shortfall(g gauge, threshold amount) float64 {
	if len(g) == 0 || g.last().total() == 0 {
		return 0
	}
	now := g.last()
	needed := now.used + threshold.bytes
	if threshold.share > 0 {
		needed = now.used / threshold.share
	}
	// A bulk load looks like the start of a steady writer. So a forecast is paid for only up to double the use, or double the
	// size before this load, and the next sample decides on the rest.
	neededWithin := func(horizon time.Duration) float64 {
		return min(now.used+margin*g.rise(horizon), 2*max(now.used, g.recentTotal()))
	}
	lookAhead := ptr.Deref(s.rules.LookAhead, true)
	if needed < now.total() && (!lookAhead || neededWithin(s.delay) <= now.total()) {
		return 0
	}
	if lookAhead {
		needed = max(needed, neededWithin(s.delay+max(s.pace.blind, s.pace.share)))
	}
	// No sample can be acted on until another growth is allowed.
	if lookAhead && s.pace.blind > 0 {
		needed = max(needed, now.used+margin*g.trend(s.delay+s.pace.blind, steadySpan))
	}
	return needed / now.total()
}
