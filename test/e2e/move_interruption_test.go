//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

// midSwap is the point at which the old claim is gone and the new one is not yet made.
const midSwap = "swap"

// movePoints are where a move can be parked, and whether it has committed by then.
var movePoints = map[string]bool{
	"Pending": false, "Copying": false, "Evicting": false, "Finishing": false, midSwap: true, "Swapping": true, "Resuming": true,
}

// parkedMove is a shrink of db-0 that stops at a point.
type parkedMove struct {
	*cluster.Namespace
	point, oldVolume string
}

// parkMove only creates, so that a test can start many at once.
func parkMove(n *cluster.Namespace, point string, set *appsv1.StatefulSet) *parkedMove {
	n.T.Helper()
	park(n, point)
	n.Add(set)
	n.Add(cluster.Policy("db", v1alpha1.AllowShrink))
	return &parkedMove{Namespace: n, point: point}
}

func (m *parkedMove) begin() {
	m.T.Helper()
	m.Seed("db-0")
	m.oldVolume = m.VolumeOf("data-db-0")
	editPolicy(m.Namespace, declare(small, ""))
}

// await waits until the move has done all that it can at its point.
func (m *parkedMove) await() {
	m.T.Helper()
	if m.point != midSwap {
		m.AwaitStep("db-0", v1alpha1.Step(m.point))
	}
	cluster.Eventually(m.T, func() error {
		claim, err := cluster.Find[corev1.PersistentVolumeClaim](m.Namespace, "data-db-0")
		movers := m.Movers()
		switch {
		case m.point == midSwap && !apierrors.IsNotFound(err):
			return errors.New("the claim is still there")
		case m.point == "Copying" && (len(movers) == 0 || m.CheckReady(movers[0].Name) != nil):
			return errors.New("the mover has not caught up")
		case m.point == "Finishing" && (len(movers) == 0 || movers[0].Status.Phase != corev1.PodSucceeded):
			return errors.New("the mover has not finished")
		case m.point == "Swapping" && (err != nil || claim.Spec.VolumeName == m.oldVolume):
			return errors.New("the claim has not been replaced")
		}
		return nil
	})
}

// goOnIfCommitted leaves any other move parked, since one that was let go could commit before it saw why it should not.
func (m *parkedMove) goOnIfCommitted() {
	m.T.Helper()
	if movePoints[m.point] {
		park(m.Namespace, "")
	}
}

func parkAtEveryPoint(t *testing.T, node string) []*parkedMove {
	t.Helper()
	var moves []*parkedMove
	for point := range movePoints {
		set := roomy(1, "online")
		set.Spec.Template.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node}
		moves = append(moves, parkMove(cluster.NewNamespace(t), point, set))
	}
	for _, move := range moves {
		move.begin()
	}
	for _, move := range moves {
		move.await()
	}
	return moves
}

func expectMovesFinish(moves []*parkedMove) {
	for _, move := range moves {
		park(move.Namespace, "")
	}
	for _, move := range moves {
		move.AwaitGrown("db", small)
		move.AwaitTidy(2)
	}
}

func TestOperatorKilledAtEachStepOfAMove(t *testing.T) {
	moves := parkAtEveryPoint(t, "node1")

	cluster.CrashOperator(t)

	expectMovesFinish(moves)
	for _, move := range moves {
		move.ExpectStops("db-0")
	}
	cluster.AwaitOperator(t)
}

func TestMoverKilledDuringTheWarmCopy(t *testing.T) {
	n := parallel(t)
	manage(n, roomy(1, "online"), v1alpha1.AllowShrink)
	slowCopy(n, 10)
	bulk := n.Shell("db-0", "sha256sum /mnt/data/bulk")
	editPolicy(n, declare(small, ""))
	awaitProgress(n)

	cluster.Run(t, cluster.Lab, "crash", n.Name, n.Movers()[0].Name)

	n.AwaitGrown("db", small)
	n.ExpectStops("db-0")
	if lost := n.Changes()[0].Status.Copy.LostMovers; len(lost) != 1 || n.Shell("db-0", "sha256sum /mnt/data/bulk") != bulk {
		t.Errorf("the lost movers are %v, or the file differs", lost)
	}
}

func TestMoverKilledWhileThePodIsHeld(t *testing.T) {
	move := parkMove(parallel(t), "Evicting", roomy(1, "online"))
	move.begin()
	move.await()
	cluster.Eventually(t, func() error { return checkStopped(move.Namespace, "db-0") })

	cluster.Run(t, cluster.Lab, "crash", move.Name, move.Movers()[0].Name)

	expectMovesFinish([]*parkedMove{move})
	move.ExpectStops("db-0")
}

func checkStopped(n *cluster.Namespace, pod string) error {
	if phase := cluster.Get[corev1.Pod](n, pod).Status.Phase; phase != corev1.PodSucceeded {
		return fmt.Errorf("pod %s is %s", pod, phase)
	}
	return nil
}

func TestPolicyDeletedAtEachStepOfAMove(t *testing.T) {
	sideBySide(t)
	for point, committed := range movePoints {
		t.Run(point, func(t *testing.T) {
			move := parkMove(parallel(t), point, roomy(1, "online"))
			move.begin()
			move.await()

			move.Remove(cluster.Get[v1alpha1.VolumePolicy](move.Namespace, "db"))
			move.goOnIfCommitted()

			if !committed {
				expectOnOldVolume(move.Namespace, move.oldVolume)
				return
			}
			move.AwaitTidy(2)
			move.ExpectData("db-0")
			must.Succeed(t, move.CheckCapacity(small, "data-db-0"))
		})
	}
}

func TestScaleDownThatDeletesClaimsMidMove(t *testing.T) {
	sideBySide(t)
	for _, point := range []string{"Copying", "Finishing", midSwap} {
		t.Run(point, func(t *testing.T) {
			set := roomy(1, "online")
			set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
				WhenScaled: appsv1.DeletePersistentVolumeClaimRetentionPolicyType,
			}
			move := parkMove(parallel(t), point, set)
			move.begin()
			move.await()

			move.Scale("db", 0)
			move.goOnIfCommitted()

			awaitPodsGone(move.Namespace, "db-0")
			move.AwaitReady("db")
			if !movePoints[point] {
				move.AwaitTidy(0) // The set has deleted its claim, as it was told to.
				return
			}
			if kept := move.VolumeOf(keptClaim(move.Namespace)); kept != move.oldVolume {
				t.Errorf("the kept claim has volume %s, want %s", kept, move.oldVolume)
			}
		})
	}
}
