package usage

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/internal/volume/model"
)

// skewTolerance is how far a source's clock may be from the operator's before its times are corrected.
const skewTolerance = 2 * time.Second

// reader is a source of statistics.
type reader interface {
	// endpoint names what to ask about the claims at a place. Each endpoint is polled on its own.
	endpoint(at place) place
	// read returns at least the claims of these namespaces.
	read(ctx context.Context, endpoint place, namespaces []string) (measurements, error)
	// explain gives the cause of an error and its remedy, in words that stay the same while the cause does.
	explain(endpoint place, err error) string
}

// place is a node.
type place struct {
	node, hostIP string
}

// measurement is a sample with the time that its source gave it, which identifies it however the clocks drift.
type measurement struct {
	model.Sample
	stamp time.Time
}

// measurements hold the newest of each claim.
type measurements map[types.NamespacedName]measurement

func (m measurements) offer(claim types.NamespacedName, next measurement) {
	// A block volume has a capacity, and zero for the rest.
	ofFilesystem := next.Capacity > 0 && (next.Used > 0 || next.Available > 0)
	if known, found := m[claim]; ofFilesystem && (!found || next.stamp.After(known.stamp)) {
		m[claim] = next
	}
}

// exchange is one request, during which the source told its time.
type exchange struct {
	sent, answered time.Time
	// theirs is zero if the source did not tell.
	theirs time.Time
}

// ours turns a time of the source into one of the operator. A slow answer is not taken for a skew.
func (e exchange) ours(stamp time.Time) time.Time {
	skewed := e.theirs.Before(e.sent.Add(-skewTolerance)) || e.theirs.After(e.answered.Add(skewTolerance))
	if skewed && !e.theirs.IsZero() {
		stamp = stamp.Add(e.answered.Sub(e.theirs))
	}
	if stamp.After(e.answered) {
		return e.answered.Round(0)
	}
	return stamp
}
