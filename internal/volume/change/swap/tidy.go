package swap

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
)

const provisionedBy = "pv.kubernetes.io/provisioned-by"

// Tidy puts the volumes in order after the commit, while the pod starts.
func (s *Swap) Tidy() step.Action {
	action := s.tidy()
	if action.Due() && s.Refusal() != nil {
		return s.retryRefused()
	}
	return action
}

// WrapUp lets a change that has ended, or is being deleted, go once its volumes are in order.
func (s *Swap) WrapUp() step.Action {
	action := s.tidy()
	switch {
	case !slices.Contains(s.Change.Finalizers, v1alpha1.MoveFinalizer):
		return step.Waiting(0)
	case !action.Due():
		return step.WithoutFinalizer(s.Change, v1alpha1.MoveFinalizer)
	case s.Answer != nil && s.Answer.NamespaceGoing:
		return s.giveUpVolumes()
	case s.Refusal() != nil:
		return s.Record(s.Change.Status.Step, s.Refusal()).Recheck(model.PollInterval)
	}
	return action
}

// giveUpVolumes leaves the volumes of a deleted namespace to their own reclaim policies, as if each had had its claim.
// The fenced ones go last, since it is the refusal of their kept claims that shows the deletion.
func (s *Swap) giveUpVolumes() step.Action {
	var volumes, fenced []*corev1.PersistentVolume
	for _, m := range s.Moves {
		if volumes = append(volumes, m.NewVolume); s.fenced(m) {
			fenced = append(fenced, m.OldVolume)
		} else {
			volumes = append(volumes, m.OldVolume)
		}
	}
	volumes = append(volumes, fenced...)
	i := slices.IndexFunc(volumes, func(volume *corev1.PersistentVolume) bool { return s.mayWrite(volume) && !Borrowed(volume) })
	if i < 0 {
		return step.WithoutFinalizer(s.Change, v1alpha1.MoveFinalizer)
	}
	action := unstamp(volumes[i], "")
	// Kubernetes reclaims only a volume that names a claim by UID.
	ref := action.Object.(*corev1.PersistentVolume).Spec.ClaimRef
	ref.UID = cmp.Or(ref.UID, s.Change.UID)
	return action
}

// tidy finishes what each swap has left, and undoes each move that has had none.
func (s *Swap) tidy() step.Action {
	// The pod is waiting for these.
	for _, m := range s.Moves {
		if action := s.unfence(m); action.Due() && !s.occupant.swapped(m) {
			return action
		}
	}
	if action := s.Transfer.Stop(); action.Due() {
		return action
	}
	action := s.each(func(m Move) step.Action {
		if s.occupant.swapped(m) {
			return m.through(s.settleNew, s.occupant.settle)
		}
		return m.through(s.handBack, s.occupant.undo)
	})
	// The keys go with their NetworkPolicy, also while a volume has yet to bind.
	policy := s.MoveState.NetworkPolicy
	if action.Object == nil && policy != nil && policy.DeletionTimestamp == nil && policy.Annotations[v1alpha1.ChangeAnnotation] == s.Change.Name {
		return step.Deleting(policy)
	}
	return action
}

// ReadsNetworkPolicy reports whether a change has come to its tidying.
func ReadsNetworkPolicy(change *v1alpha1.VolumeChange) bool {
	at := change.Status.Step
	return at == v1alpha1.StepResuming || at.Finished() || change.DeletionTimestamp != nil
}

// settleNew gives the new volume its own reclaim policy back only once a claim holds it.
func (s *Swap) settleNew(m Move) step.Action {
	switch {
	case s.stamped(m.NewVolume) && pointsAt(m.NewVolume, m.ClaimName) && m.hasNewClaim():
		return step.Deleting(m.NewClaim)
	case s.stamped(m.NewVolume) && bound(m.Claim, m.NewVolume):
		if action := restoreWriters(m); action.Due() {
			return action
		}
		return unstamp(m.NewVolume, "")
	}
	return step.Action{}
}

// undoNew gives the new volume back to its own claim, and then leaves it to the transfer unless it has others' data.
func (s *Swap) undoNew(m Move) step.Action {
	name := model.NewClaimName(s.Change, m.ClaimMove)
	switch {
	case s.stamped(m.NewVolume) && !pointsAt(m.NewVolume, name):
		return s.point(m.NewVolume, name, m.Status.NewClaimUID)
	case s.stamped(m.NewVolume) && (m.Status.HoldsData || m.sharesStorage()):
		return unstamp(m.NewVolume, corev1.PersistentVolumeReclaimRetain)
	}
	return s.Transfer.Discard(m)
}

// KeepNew leaves an unused new volume with its claim, under its own reclaim policy.
func (s *Swap) KeepNew(m Move) step.Action {
	if !s.stamped(m.NewVolume) {
		return step.Action{}
	}
	return unstamp(m.NewVolume, "")
}

// Provisioned reports whether a volume was made since the change began.
func (s *Swap) Provisioned(volume *corev1.PersistentVolume) bool {
	return volume.Annotations[provisionedBy] != "" && !volume.CreationTimestamp.Before(&s.Change.CreationTimestamp)
}

// DeleteNew deletes the claim that the change made for an unused new volume.
func (s *Swap) DeleteNew(m Move) step.Action {
	switch {
	case s.stamped(m.NewVolume) && s.Provisioned(m.NewVolume):
		// It was made for this change, and would be left behind by every try on a class that retains.
		return unstamp(m.NewVolume, corev1.PersistentVolumeReclaimDelete)
	case s.stamped(m.NewVolume):
		return unstamp(m.NewVolume, "")
	case m.Restore == nil && m.NewClaim != nil && m.NewClaim.DeletionTimestamp == nil && s.ownsNewClaim(m):
		return step.Deleting(m.NewClaim)
	}
	return step.Action{}
}
