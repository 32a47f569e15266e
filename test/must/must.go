// Package must ends a test when something fails, or does not come about in time.
package must

import (
	"errors"
	"fmt"
	"time"
)

// T is what testing.T, testing.B and rapid.T have in common.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Succeed ends the test at the first error.
func Succeed(t T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatalf("%v", err)
		}
	}
}

// Do is Succeed for a call that cannot fail unless the test itself is wrong.
func Do(err error) {
	if err != nil {
		panic(err)
	}
}

// Get is Do for a call with a result.
func Get[V any](value V, err error) V {
	Do(err)
	return value
}

// Pace is how often a wait looks, and for how long.
type Pace struct{ Every, For time.Duration }

// loopback suits servers on this machine. Its limit is far above what any step takes, as many tests share few cores.
var loopback = Pace{Every: 100 * time.Millisecond, For: 3 * time.Minute}

// Eventually waits until a check passes.
func Eventually(t T, check func() error) {
	t.Helper()
	loopback.Eventually(t, check)
}

// Await waits for what is described, and shows what it last saw if that never comes.
func Await[Seen any](t T, what string, look func() (ok bool, seen Seen)) (seen Seen) {
	t.Helper()
	Eventually(t, func() error {
		var ok bool
		if ok, seen = look(); !ok {
			return fmt.Errorf("want %s, last saw %+v", what, seen)
		}
		return nil
	})
	return seen
}

// Become waits for what is described.
func Become(t T, what string, done func() bool) {
	t.Helper()
	// Some of what servers go through passes within a tenth of a second.
	Pace{Every: 10 * time.Millisecond, For: loopback.For}.Eventually(t, func() error {
		if !done() {
			return errors.New("still waiting for " + what)
		}
		return nil
	})
}

// Eventually waits until a check passes.
func (p Pace) Eventually(t T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(p.For)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("After %s: %v", p.For, err)
		}
		time.Sleep(p.Every)
	}
}

// Consistently requires a check to keep passing.
func (p Pace) Consistently(t T, check func() error) {
	t.Helper()
	for end := time.Now().Add(p.For); time.Now().Before(end); time.Sleep(p.Every) {
		Succeed(t, check())
	}
}
