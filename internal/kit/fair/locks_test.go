package fair

import (
	"testing"
	"testing/synctest"
)

func TestALockKeepsOutOnlyItsOwnNamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var locks Locks
		holders := make(chan func(), 3)
		for range cap(holders) {
			go func() { holders <- locks.Lock("a") }()
		}
		for range cap(holders) {
			if synctest.Wait(); len(holders) != 1 {
				t.Fatalf("%d have the lock.", len(holders))
			}
			locks.Lock("b")()
			(<-holders)()
		}
	})
}
