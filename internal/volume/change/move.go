package change

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/mover"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/moverpod"
)

// MoveState is what a change with moves depends on besides. It is read whether or not the policy and the set exist.
type MoveState struct {
	// Pod is the one that has the name of the change's pod.
	Pod *corev1.Pod
	// Claims are those of MoveClaimNames that exist.
	Claims map[string]*corev1.PersistentVolumeClaim
	// Volumes are those that the status names and, while ReadsAllVolumes holds, all that are bound to the claims.
	Volumes map[string]*corev1.PersistentVolume
	Mover   *corev1.Pod
	// FailedMounts are the mover's events of that reason. They are needed only while ReadsMoverEvents holds.
	FailedMounts []corev1.Event
	// Progress is the mover's last word, if it could be read.
	Progress *mover.Progress
	// Usage has the latest measurement of the claims that have one.
	Usage map[string]model.Sample
	// Neighbours are all the namespace's pods. They are needed only while ReadsNeighbours holds.
	Neighbours []corev1.Pod
	// Image is Stowage's own.
	Image string
}

// MoveClaimNames lists the claims that a change's moves may read or write.
func MoveClaimNames(change *v1alpha1.VolumeChange) []string {
	var names []string
	for _, move := range change.Spec.Moves {
		names = append(names, change.Spec.ClaimName(move.Volume), model.NewClaimName(change, move), model.KeptClaimName(change, move))
		for _, source := range move.From {
			names = append(names, change.Spec.ClaimName(source.Volume))
		}
	}
	return names
}

// ReadsNeighbours reports whether a change's next step depends on which pods use its claims.
func ReadsNeighbours(change *v1alpha1.VolumeChange) bool {
	switch change.Status.Step {
	case v1alpha1.StepPending, v1alpha1.StepFinishing, v1alpha1.StepSwapping:
		return true
	case v1alpha1.StepCopying:
		return change.Spec.Operation == v1alpha1.OperationMove && ptr.Deref(change.Status.Copy, v1alpha1.CopyStatus{}).CaughtUp
	default:
		return false
	}
}

// ReadsProgress reports whether a change shows its mover's progress, or predicts its pod's downtime from that.
func ReadsProgress(change *v1alpha1.VolumeChange) bool {
	copying := change.Status.Copy
	return copying != nil && !copying.Inspecting && (!copying.CaughtUp || change.Status.Step == v1alpha1.StepCopying)
}

// moving is a change whose claims get other volumes.
type moving struct {
	*changing
	transfers []transfer
}

// transfer is one move matched with its objects, any of which may be missing.
type transfer struct {
	v1alpha1.ClaimMove
	status v1alpha1.MoveStatus
	// name is the claim's, before and after. claim has that name now.
	name                  string
	claim, newClaim, kept *corev1.PersistentVolumeClaim
	oldVolume, newVolume  *corev1.PersistentVolume
}

func movingOf(c *changing) *moving {
	m := &moving{changing: c}
	c.pod = c.Move.Pod
	for _, move := range c.Change.Spec.Moves {
		t := transfer{ClaimMove: move, name: c.Change.Spec.ClaimName(move.Volume)}
		if i := slices.IndexFunc(c.Change.Status.Moves, func(s v1alpha1.MoveStatus) bool { return s.Volume == move.Volume }); i >= 0 {
			t.status = c.Change.Status.Moves[i]
		}
		t.claim, t.newClaim, t.kept = c.Move.Claims[t.name], c.Move.Claims[model.NewClaimName(c.Change, move)], c.Move.Claims[model.KeptClaimName(c.Change, move)]
		t.oldVolume, t.newVolume = c.Move.Volumes[t.status.OldVolume], c.Move.Volumes[t.status.NewVolume]
		m.transfers = append(m.transfers, t)
	}
	return m
}

func (m *moving) isFill() bool { return m.Change.Spec.Operation == v1alpha1.OperationFill }

func (m *moving) copies() bool { return copies(m.Change) }

func (m *moving) progress() v1alpha1.CopyStatus {
	return ptr.Deref(m.Change.Status.Copy, v1alpha1.CopyStatus{})
}

// intact reports whether the claim that is to be replaced is still in place.
func (t transfer) intact() bool {
	return t.claim != nil && t.claim.UID == t.UID && t.claim.DeletionTimestamp == nil
}

func (m *moving) next() Action {
	status := m.Change.Status
	switch {
	case status.Step == v1alpha1.StepSwapping && status.Committed:
		return m.retryAfterCommit(m.swap())
	case status.Step.Finished() || m.Change.DeletionTimestamp != nil:
		return m.wrapUp()
	case status.Committed:
		// The pod may be held to grow other claims, and nothing that is left here is as urgent.
		if action, busy := m.tidy(); busy && status.Step == v1alpha1.StepResuming {
			return m.retryAfterCommit(action)
		}
		return m.grow()
	}
	action := m.beforeCommit()
	if m.refusal() != nil && action.Object != nil {
		return m.fail(m.refusal())
	}
	return action
}

// retryAfterCommit reports a refusal that comes too late to turn back. A quota takes a moment to see a claim go.
func (m *moving) retryAfterCommit(action Action) Action {
	step := m.Change.Status.Step
	switch refusal := m.refusal(); {
	case refusal == nil:
		return action
	case step == v1alpha1.StepSwapping && !slices.ContainsFunc(m.transfers, m.swapped):
		return m.fail(refusal) // No claim has gone yet.
	case m.Answer.NamespaceGoing:
		return m.cancel("its namespace is being deleted")
	case m.Now.Sub(model.StepTime(m.Change)) < model.PollInterval:
		return Action{Verb: Wait, RecheckAfter: 100 * time.Millisecond}
	default:
		return m.record(step, refusal).recheckAfter(model.PollInterval)
	}
}

func (m *moving) fail(report *report.Report) Action { return m.record(v1alpha1.StepFailed, report) }

func (m *moving) beforeCommit() Action {
	if m.isFill() && m.betweenSets() {
		return Action{Verb: Wait, RecheckAfter: model.PollInterval}
	}
	if why := m.unwanted(); why != "" {
		return m.cancel(why)
	}
	status := m.Change.Status
	switch {
	case status.Step == v1alpha1.StepPending:
		return m.begin()
	case len(status.Moves) != len(m.transfers):
		return m.cancel("its status does not match its moves")
	case status.Step == v1alpha1.StepCopying:
		return m.copyWarm()
	case status.Step == v1alpha1.StepFinishing && m.isFill():
		return m.finishFill()
	case status.Hold == nil:
		return m.cancel("its status names no held pod")
	case status.Step == v1alpha1.StepEvicting:
		return m.evictIfCaughtUp()
	case status.Step == v1alpha1.StepFinishing && status.Hold.Since != nil:
		return m.finishHeld()
	default:
		return m.cancel("its status is not that of a move")
	}
}

// unwanted says why the change must not reach its commit. Once the pod is down, a new size no longer calls a move off.
func (m *moving) unwanted() string {
	if why := m.load(); why != "" {
		return why
	}
	switch why := model.Disallowed(m.Policy, m.Change); {
	case !slices.Contains(m.Change.Finalizers, v1alpha1.MoveFinalizer) || m.Change.Spec.Expansion != v1alpha1.ExpansionOffline:
		return "no policy would make such a change"
	case why != "":
		return why
	case !m.isFill() && !m.member.Wanted:
		return "its StatefulSet was scaled down"
	case (m.isFill() || MayEvict(m.Change)) && !m.stillDue():
		return "the pod's claims need something else now"
	}
	for _, t := range m.transfers {
		if !m.isFill() && !t.intact() {
			return "claim " + t.name + " is gone"
		}
		if len(m.sources(t)) < len(t.From) {
			return "a source of claim " + t.name + " is gone"
		}
	}
	return ""
}

// begin checks all that can be checked before anything is made.
func (m *moving) begin() Action {
	if m.isFill() {
		return m.beginFill()
	}
	if action, stop := m.beforeEviction(); stop {
		return action
	}
	if obstacle := m.inUse(); obstacle != nil {
		return m.postpone(obstacle)
	}
	if m.Answer == nil {
		probe := Action{Verb: Probe, Requests: requestsFor(m.at(model.Unasked)), Objects: m.toCreate(), Pod: m.pod}
		// The swap deletes each claim and makes it again, when it is too late to be refused.
		for _, t := range m.transfers {
			if probe.Deletes = append(probe.Deletes, t.claim); m.copies() {
				t.newClaim = m.newClaim(t)
				probe.Objects = append(probe.Objects, m.successor(t))
			}
		}
		return probe
	}
	return m.recordCopying()
}

func (m *moving) toCreate() []Object {
	if !m.copies() {
		return nil
	}
	var objects []Object
	for _, t := range m.transfers {
		objects = append(objects, m.newClaim(t))
	}
	return append(objects, moverpod.Build(m.order()))
}

func (m *moving) recordCopying() Action {
	why := m.whyCold()
	if obstacle := MustStayWarm(m.Policy, m.pod, why); obstacle != nil && m.copies() {
		return m.postpone(obstacle)
	}
	var moves []v1alpha1.MoveStatus
	for _, t := range m.transfers {
		move := v1alpha1.MoveStatus{Volume: t.Volume}
		if !m.isFill() {
			move.OldVolume, move.OldRequest = t.claim.Spec.VolumeName, t.claim.Spec.Resources.Requests.Storage()
		}
		moves = append(moves, move)
	}
	return m.record(v1alpha1.StepCopying, report.Progressing("Preparing the new volumes of pod %s.", m.Change.Spec.Pod), func(s *v1alpha1.VolumeChangeStatus) {
		if s.Moves = moves; m.copies() {
			s.Copy = &v1alpha1.CopyStatus{Cold: why != "", WhyCold: why, Inspecting: true}
		}
		if m.isFill() && m.pod != nil && !model.UsesClaim(m.pod, m.transfers[0].name) {
			s.Copy.SourceFSGroup = fsGroupOf(&m.pod.Spec)
		}
	})
}

// sources are the claims that a transfer reads.
func (m *moving) sources(t transfer) []*corev1.PersistentVolumeClaim {
	if !m.isFill() {
		return []*corev1.PersistentVolumeClaim{t.claim}
	}
	var claims []*corev1.PersistentVolumeClaim
	for _, source := range t.From {
		if claim := m.Move.Claims[m.Change.Spec.ClaimName(source.Volume)]; claim != nil && claim.UID == source.UID {
			claims = append(claims, claim)
		}
	}
	return claims
}

func (m *moving) copyWarm() Action {
	if m.lacksInspection() {
		return m.amend(func(s *v1alpha1.VolumeChangeStatus) { s.Copy.Inspecting = true })
	}
	if action, busy := m.setUp(); busy {
		return action
	}
	if m.progress().Inspecting {
		return m.inspect()
	}
	if action, due := m.followCopyMode(); due {
		return action
	}
	if pod := m.Move.Mover; pod != nil && (moverpod.Inspects(pod) || m.progress().Cold) {
		if action, busy := m.removeMover(); busy {
			return action
		}
		// A warm mover that was refused keeps trying, and would get the volume as soon as the pod lets go of it.
		if !model.Terminal(pod) && metav1.IsControlledBy(pod, m.Change) {
			return Action{Verb: Wait, RecheckAfter: progressPoll}
		}
	}
	if m.copies() && !m.progress().Cold {
		if action, busy := m.catchUp(); busy {
			return action
		}
	}
	if m.isFill() {
		return m.awaitUpgrade()
	}
	if action, due := m.showDowntime(); due {
		return action
	}
	if obstacle := m.inUse(); obstacle != nil {
		return m.postpone(obstacle)
	}
	return m.prepare()
}

func (m *moving) evictIfCaughtUp() Action {
	evicted := m.pod != nil && m.pod.DeletionTimestamp != nil
	if !evicted && m.copies() && !m.progress().Cold && !model.IsReady(m.Move.Mover) {
		return m.postpone(report.Progressing("Waiting for the mover of pod %s.", m.Change.Spec.Pod))
	}
	return m.evict()
}

// users are the pods, other than the mover, that may read or write a claim now or later.
func (m *moving) users(claim string) []*corev1.Pod {
	var pods []*corev1.Pod
	for i := range m.Move.Neighbours {
		if pod := &m.Move.Neighbours[i]; pod.Name != model.MoverName(m.Change) && !model.Terminal(pod) && model.UsesClaim(pod, claim) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// inUse finds anything but the change's own pod that would lose its volume in the swap, or keep its claim from going.
func (m *moving) inUse() *report.Report {
	for _, t := range m.transfers {
		for _, claim := range []string{t.name, model.NewClaimName(m.Change, t.ClaimMove)} {
			for _, pod := range m.users(claim) {
				if m.pod == nil || pod.UID != m.pod.UID {
					return report.Stall(v1alpha1.ReasonVolumeInUse,
						"Pod %s also uses claim %s, and its writes would be left behind. Stop that pod.", pod.Name, claim)
				}
			}
		}
		if i := slices.IndexFunc(t.claim.Finalizers, func(name string) bool { return name != model.ClaimProtection }); i >= 0 {
			return report.Stall(v1alpha1.ReasonVolumeInUse,
				"Claim %s cannot be replaced while it has the finalizer %s. Let its owner finish, or remove it.", t.name, t.claim.Finalizers[i])
		}
	}
	return nil
}

// InUse finds anything among some pods that would keep a change from replacing its claims.
func InUse(change *v1alpha1.VolumeChange, claims map[string]*corev1.PersistentVolumeClaim, pods []corev1.Pod) *report.Report {
	return movingOf(&changing{State: State{Change: change, Move: MoveState{Claims: claims, Neighbours: pods}}}).inUse()
}
