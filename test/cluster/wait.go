package cluster

import (
	"testing"
	"time"

	"stowage.dev/stowage/test/must"
)

const (
	// patience is far above what any step takes, as many tests share few cores.
	patience     = 4 * time.Minute
	pollInterval = 300 * time.Millisecond
	// watchTime is how long something must not happen. It outlasts the operator's slowest poll.
	watchTime = 7 * time.Second
)

// Eventually waits until a check passes.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	must.Pace{Every: pollInterval, For: patience}.Eventually(t, check)
}

// AtLength is Eventually for much work, done while Kubernetes backs off from many failures.
func AtLength(t testing.TB, check func() error) {
	t.Helper()
	must.Pace{Every: 2 * time.Second, For: 3 * patience}.Eventually(t, check)
}

// Promptly is Eventually for a wait that is timed, or for a state that soon passes.
func Promptly(t testing.TB, check func() error) {
	t.Helper()
	must.Pace{Every: 50 * time.Millisecond, For: patience}.Eventually(t, check)
}

// Consistently requires a check to keep passing for a while.
func Consistently(t testing.TB, check func() error) {
	t.Helper()
	must.Pace{Every: pollInterval, For: watchTime}.Consistently(t, check)
}
