//go:build e2e && soak

package e2e

import (
	"testing"

	"stowage.dev/stowage/test/cluster"
)

func TestSoakNodeDiesAtEachStepOfAMove(t *testing.T) {
	moves := parkAtEveryPoint(t, "node3")

	cluster.Run(t, cluster.Lab, "stop", "node3")
	cluster.Run(t, cluster.Lab, "start", "node3")

	awaitVolumesOn(t, "node3")
	expectMovesFinish(moves)
	cluster.AwaitOperator(t)
}

func TestSoakChangeDeletedAtEachStepOfAMove(t *testing.T) {
	sideBySide(t)
	for point := range movePoints {
		t.Run(point, func(t *testing.T) {
			move := parkMove(parallel(t), point, roomy(1, "online"))
			move.begin()
			move.await()

			move.Remove(&move.Changes()[0])

			expectMovesFinish([]*parkedMove{move})
		})
	}
}
