// Package transfer owns the ways in which a new volume gets its data: a copy, which is warm or cold, a fill from other
// claims, and a previous volume. Each is a swap.Transfer, and has phases of its own for its operation's table.
package transfer

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/change/swap"
	"stowage.dev/stowage/internal/volume/model"
)

// Copy is the transfer that runs a mover.
type Copy struct {
	*swap.Swap
	origin origin
	// chosen is what ChooseRoute has found, for Begin to record.
	chosen *v1alpha1.RemoteCopy
}

// origin is whose data a copy reads: the claim's own, or that of other claims.
type origin interface {
	Sources(swap.Move) []swap.Source
	// fsGroup is the one under which the sources were written.
	fsGroup(workload *corev1.PodSpec) *int64
	// needsPod reports whether a warm mover can reach the sources only beside the pod.
	needsPod() bool
}

// mode is when a copy is made: warm, while the pod runs, or cold, while it is down.
type mode interface {
	// prepare does all that can be done before the eviction, and ready checks that it still holds.
	prepare() step.Action
	ready() step.Action
	// letGo reports whether a pod that has ended is out of the mover's way.
	letGo(*corev1.Pod) bool
	// awaitsNode reports whether a mover must not be made yet.
	awaitsNode() bool
	mayTurnCold() bool
	report() *report.Report
	// downtime is zero until it can be predicted. obstacle keeps a pod running that would be down for too long.
	downtime() time.Duration
	obstacle() *report.Report
}

func (c *Copy) mode() mode { return c.modeIn(c.CopyStatus()) }

func (c *Copy) modeIn(status v1alpha1.CopyStatus) mode {
	if status.Cold {
		return cold{c, status.WhyCold}
	}
	return warm{c}
}

// NewCopy copies each claim to its own new volume.
func NewCopy(volumes swap.Replacement) *Copy {
	c := &Copy{Swap: volumes.Swap, origin: ownClaim{}}
	c.Transfer = c
	return c
}

type ownClaim struct{}

func (ownClaim) Sources(m swap.Move) []swap.Source {
	source := swap.Source{Claim: m.Claim}
	source.Volume = m.Volume
	return []swap.Source{source}
}

func (ownClaim) fsGroup(workload *corev1.PodSpec) *int64 { return fsGroupOf(workload) }

func (ownClaim) needsPod() bool { return true }

func fsGroupOf(pod *corev1.PodSpec) *int64 {
	return ptr.Deref(pod.SecurityContext, corev1.PodSecurityContext{}).FSGroup
}

// sources are the claims that all the moves read.
func (c *Copy) sources() []*corev1.PersistentVolumeClaim {
	var claims []*corev1.PersistentVolumeClaim
	for _, m := range c.Moves {
		for _, source := range c.origin.Sources(m) {
			claims = append(claims, source.Claim)
		}
	}
	return claims
}

func (c *Copy) Workers() []step.Object { return c.routeIn(c.status()).workers(c.order()) }

// Stop begins with the source, which has the volumes that a pod may be waiting for.
func (c *Copy) Stop() step.Action {
	for _, pod := range c.pods() {
		if action := removeMover(c.Change, pod); action.Due() {
			return action
		}
	}
	return step.Action{}
}

// pods are the source and the mover, as far as they exist.
func (c *Copy) pods() []*corev1.Pod {
	return pick.Where([]*corev1.Pod{c.MoveState.Source, c.MoveState.Mover}, func(pod *corev1.Pod) bool { return pod != nil })
}

func (c *Copy) Discard(m swap.Move) step.Action { return c.route().discard(m) }

// keepCopy leaves a new volume with its claim, and lets backups have it.
func (c *Copy) keepCopy(m swap.Move) step.Action {
	if action := c.KeepNew(m); action.Due() || m.NewClaim == nil || !metav1.HasLabel(m.NewClaim.ObjectMeta, v1alpha1.NoBackupLabel) {
		return action
	}
	return step.Patching(m.NewClaim, func(claim *corev1.PersistentVolumeClaim) { delete(claim.Labels, v1alpha1.NoBackupLabel) })
}

// Begin records whether the copy starts warm or cold, and local or remote.
func (c *Copy) Begin() step.Action { return c.begin(c.firstStatus()) }

func (c *Copy) begin(status v1alpha1.CopyStatus) step.Action {
	if obstacle := ColdForbidden(c.Policy, c.Pod, status.WhyCold); obstacle != nil {
		return c.Postpone(obstacle)
	}
	return c.BeginWith(&status)
}

func (c *Copy) firstStatus() v1alpha1.CopyStatus {
	why := WhyCold(c.Policy, c.Classes, c.Comeback.Volumes, c.sources()...)
	if c.Target.Workload.SharesClaims {
		why = cmp.Or(why, WhyColdIfShared(c.sources()...))
	}
	if why == "" && c.origin.needsPod() && !model.OnNode(c.Pod) {
		why = "it was not running"
	}
	return v1alpha1.CopyStatus{Cold: why != "", WhyCold: why, Remote: c.chosen, Inspecting: true}
}

// Prepare copies what can be copied while the pod runs.
func (c *Copy) Prepare() step.Action { return c.mode().prepare() }

// Ready puts the eviction off if what Prepare achieved has been lost.
func (c *Copy) Ready() step.Action { return c.mode().ready() }

// LetGo reports whether a pod that has ended is out of the mover's way.
func (c *Copy) LetGo(pod *corev1.Pod) bool { return c.mode().letGo(pod) }

// CatchUp has a mover copy all but the latest writes, with the pod down. A final pass counts only while the fence stays up.
func (c *Copy) CatchUp() step.Action {
	switch {
	case !c.finalPassOrdered():
		return c.catchUp()
	case !c.Fenced():
		return c.loseMover("the old volume could be mounted during its final pass")
	}
	return c.route().stillReads()
}

// catchUp has nothing to do once a mover has copied all but the latest writes.
func (c *Copy) catchUp() step.Action {
	if action := c.keepMoverRunning(); action.Due() {
		return action
	}
	ready := c.moversReady() && c.NewStamped()
	if ready && c.CopyStatus().CaughtUp {
		return step.Action{}
	}
	return c.Record(c.Change.Status.Step, c.mode().report(), func(s *v1alpha1.VolumeChangeStatus) {
		s.Copy = new(c.CopyStatus())
		s.Copy.CaughtUp = ready
		if p := c.MoveState.Progress; p != nil {
			s.Copy.Pass, s.Copy.Bytes, s.Copy.TotalBytes, s.Copy.Files, s.Copy.TotalFiles = int64(p.Pass), p.Bytes, p.TotalBytes, p.Files, p.TotalFiles
			s.Copy.BytesPerSecond, s.Copy.SecondsLeft = p.BytesPerSecond, p.SecondsLeft
		}
	}).Recheck(step.ProgressPoll)
}

func (c *Copy) moversReady() bool {
	return model.IsReady(c.MoveState.Mover) && model.IsReady(c.route().reader())
}
