package change

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/moverpod"
	"stowage.dev/stowage/internal/volume/need"
)

// finishHeld takes a move or a rollback from the eviction to the commit.
func (m *moving) finishHeld() Action {
	name, limit := m.Change.Spec.Pod, model.MaxDowntime(m.Policy)
	left := m.Change.Status.Hold.Since.Add(limit).Sub(m.Now)
	switch hopeless := cmp.Or(m.moverShutOut(), m.overruns(left)); {
	case !m.held():
		return m.fail(report.Stall(v1alpha1.ReasonDowntimeExceeded, "Something else released pod %s, which stays on its old volumes.", name))
	case left <= 0:
		return m.fail(m.timedOut())
	case hopeless != nil:
		return m.fail(hopeless)
	case m.keepsSiblingAway():
		return m.fail(report.Stall(v1alpha1.ReasonDisruptionBlocked,
			"Pod %s was released on its old volumes, because under OrderedReady it kept a higher pod from being made again.", name))
	// A pod that never had a node stays Pending for a while, and for such a pod the set makes any claim that is missing.
	// A mover that shares the pod's mounts need not wait for them to be undone.
	case !model.Terminal(m.pod) || (!model.Stopped(m.pod) && (!m.copies() || m.progress().Cold)):
		return Action{Verb: Wait, RecheckAfter: min(left, model.PollInterval)}
	}
	return m.finishStopped(left).recheckAfter(min(left, model.PollInterval))
}

// moverShutOut finds a held pod that needs a new mover on a node which takes none, as after a drain.
func (m *moving) moverShutOut() *report.Report {
	pod := m.Move.Mover
	working := pod != nil && !m.lost(pod) && (m.finalPassOrdered() || model.OnNode(pod))
	if working || !m.copies() {
		return nil
	}
	return closedToMover(m.Comeback, m.pod, "was released on its old volumes")
}

// keepsSiblingAway reports whether the hold has come to cost a second pod. A short one is over sooner if it is finished.
func (m *moving) keepsSiblingAway() bool {
	hold := m.Change.Status.Hold
	if !hold.WasReady || m.Now.Sub(hold.Since.Time) < model.StartupPatience {
		return false
	}
	for follower := range m.Target.Order().Followers(m.member.Member) {
		if !slices.ContainsFunc(m.Move.Neighbours, func(pod corev1.Pod) bool { return pod.Name == follower }) {
			return true
		}
	}
	return false
}

// finishStopped proves that nothing writes to the old volumes after the last pass begins: the fence keeps new pods from
// mounting them, and the pods that exist are looked at after it is up.
func (m *moving) finishStopped(left time.Duration) Action {
	if action, busy := m.setUp(); busy {
		return action
	}
	if m.copies() && !m.finalPassOrdered() {
		if action, busy := m.catchUp(); busy {
			return action
		}
	}
	for _, t := range m.transfers {
		switch {
		case m.fenced(t):
		case m.finalPassOrdered():
			return m.loseMover("the old volume was made usable during its last pass")
		default:
			return m.point(t.oldVolume, model.KeptClaimName(m.Change, t.ClaimMove), "")
		}
	}
	if obstacle := m.inUse(); obstacle != nil {
		return m.fail(obstacle)
	}
	if m.copies() {
		if action, busy := m.finalPass(left, model.EndedAt(m.pod)); busy {
			return action
		}
	}
	return m.commit()
}

func (m *moving) finalPassOrdered() bool {
	pod := m.Move.Mover
	return pod != nil && slices.Contains(pod.Finalizers, v1alpha1.MoveFinalizer) && !m.lost(pod)
}

// finalPass has the mover make its last pass, and has nothing to do once that has succeeded.
//
// The order is the pod's deletion. That needs no network and no token, and works behind the fence, where the kubelet
// no longer updates a pod's projected files. The finalizer keeps the result readable, and since none can be added to a
// pod that is being deleted, it also shows that the deletion came after the fence.
func (m *moving) finalPass(limit time.Duration, notBefore time.Time) (Action, bool) {
	pod := m.Move.Mover
	switch {
	case !m.finalPassOrdered():
		return patch(pod, func(pod *corev1.Pod) { pod.Finalizers = append(pod.Finalizers, v1alpha1.MoveFinalizer) }), true
	case pod.DeletionTimestamp == nil:
		action := remove(pod)
		action.Grace = max(limit, time.Second)
		return action, true
	case !model.Terminal(pod):
		return Action{Verb: Wait}, true
	}
	if result, ended := moverpod.Result(pod); ended != "" || result.Failure != "" {
		return m.moverEnded(), true
	} else if result.FinalBegan.IsZero() || result.FinalBegan.Before(notBefore) {
		return m.loseMover("its last pass began too early"), true
	}
	return Action{}, false
}

// commit records all that the swap needs, so that it can finish with the policy, the set and the old claims gone.
func (m *moving) commit() Action {
	successors := map[string]string{}
	for _, t := range m.transfers {
		if !m.stamped(t.newVolume) || !bound(t.newClaim, t.newVolume) {
			return m.cancel("claim " + t.newClaim.Name + " has no volume")
		}
		if m.isFill() {
			continue
		}
		text, err := json.Marshal(m.successor(t))
		if err != nil {
			return m.fail(report.Stall(v1alpha1.ReasonSwapFailed, "Claim %s cannot be recorded: %s.", t.name, report.Quote(err)))
		}
		successors[t.Volume] = string(text)
	}
	return m.record(v1alpha1.StepSwapping, m.swapping(), func(s *v1alpha1.VolumeChangeStatus) {
		s.Committed = true
		for i := range s.Moves {
			s.Moves[i].Successor = successors[s.Moves[i].Volume]
		}
	})
}

// claimLike has an old claim's name, labels, annotations and owners.
func claimLike(old *corev1.PersistentVolumeClaim, spec corev1.PersistentVolumeClaimSpec, set, pod string) *corev1.PersistentVolumeClaim {
	old = old.DeepCopy()
	claim := &corev1.PersistentVolumeClaim{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: old.Namespace, Name: old.Name, Labels: old.Labels, Annotations: old.Annotations, OwnerReferences: old.OwnerReferences,
		},
		Spec: spec,
	}
	maps.DeleteFunc(claim.Annotations, func(key, _ string) bool { return slices.Contains(model.BindingAnnotations, key) })
	// The set's controller puts its own references back. One that had gone stale by then would get the claim collected.
	claim.OwnerReferences = slices.DeleteFunc(claim.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return (owner.Kind == "StatefulSet" && owner.Name == set) || (owner.Kind == "Pod" && owner.Name == pod)
	})
	for i := range claim.OwnerReferences {
		claim.OwnerReferences[i].BlockOwnerDeletion = nil // Setting it takes rights on the owner.
	}
	return claim
}

// successor is the old claim on the new claim's volume.
func (m *moving) successor(t transfer) *corev1.PersistentVolumeClaim {
	old := t.claim
	claim := claimLike(old, t.newClaim.Spec, m.Change.Spec.StatefulSet, m.Change.Spec.Pod)
	// A target would undo a shrink or a rollback, and its totals are those of one class's filesystem.
	if model.Override(m.Policy, t.Volume).AutoGrow == nil || t.Restore != nil || ptr.Deref(model.ClassOf(old), "") != t.StorageClassName {
		delete(claim.Annotations, v1alpha1.AutoGrowAnnotation)
	}
	if len(model.Override(m.Policy, t.Volume).From) > 0 && m.member.Fills.Stall == nil {
		// It will be younger than its sources, and so would look like a claim that missed its fill.
		model.MarkFilled(claim, t.Volume)
	}
	if i := slices.IndexFunc(m.member.Needs, func(n need.Need) bool { return n.Volume.Name == t.Volume }); t.Restore != nil && i >= 0 {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, v1alpha1.RestoredAnnotation, t.Restore.Name)
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, v1alpha1.RolledBackAnnotation, model.Declaration(m.member.Needs[i].Declared, m.member.Needs[i].Volume.Class))
	}
	return claim
}
