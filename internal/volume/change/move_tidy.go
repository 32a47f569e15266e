package change

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
)

// wrapUp lets a change that has ended, or is being deleted, go once its volumes are in order.
func (m *moving) wrapUp() Action {
	action, busy := m.tidy()
	switch {
	case !slices.Contains(m.Change.Finalizers, v1alpha1.MoveFinalizer):
		return Action{Verb: Wait}
	case !busy:
		return withoutFinalizer(m.Change, v1alpha1.MoveFinalizer)
	case m.Answer != nil && m.Answer.NamespaceGoing:
		return m.giveUpVolumes()
	case m.refusal() != nil:
		return m.record(m.Change.Status.Step, m.refusal()).recheckAfter(model.PollInterval)
	}
	return action
}

// giveUpVolumes leaves the volumes of a deleted namespace to their own reclaim policies, as if each had had its claim.
// The fenced ones go last, since it is the refusal of their kept claims that shows the deletion.
func (m *moving) giveUpVolumes() Action {
	var volumes, fenced []*corev1.PersistentVolume
	for _, t := range m.transfers {
		if volumes = append(volumes, t.newVolume); m.fenced(t) {
			fenced = append(fenced, t.oldVolume)
		} else {
			volumes = append(volumes, t.oldVolume)
		}
	}
	volumes = append(volumes, fenced...)
	i := slices.IndexFunc(volumes, func(volume *corev1.PersistentVolume) bool { return m.mayWrite(volume) && !borrowed(volume) })
	if i < 0 {
		return withoutFinalizer(m.Change, v1alpha1.MoveFinalizer)
	}
	action := unstamp(volumes[i], "")
	// Kubernetes reclaims only a volume that names a claim by UID.
	ref := action.Object.(*corev1.PersistentVolume).Spec.ClaimRef
	ref.UID = cmp.Or(ref.UID, m.Change.UID)
	return action
}

// tidy finishes what each swap has left, and undoes each transfer that has had none.
func (m *moving) tidy() (Action, bool) {
	// The pod is waiting for these.
	for _, t := range m.transfers {
		if action, busy := m.unfence(t); busy && !m.swapped(t) {
			return action, true
		}
	}
	if action, busy := m.removeMover(); busy {
		return action, true
	}
	for _, t := range m.transfers {
		step := m.undo
		if m.swapped(t) {
			step = m.settle
		}
		if action, busy := step(t); busy {
			return action, true
		}
	}
	return Action{}, false
}

func (m *moving) undo(t transfer) (Action, bool) {
	if action, busy := m.handBack(t); busy {
		return action, true
	}
	name := model.NewClaimName(m.Change, t.ClaimMove)
	switch {
	case m.stamped(t.oldVolume) && t.intact() && t.claim.Status.Phase == corev1.ClaimLost:
		return Action{Verb: Wait, RecheckAfter: m.bindingRecheck()}, true
	case m.stamped(t.oldVolume):
		return unstamp(t.oldVolume, ""), true
	case m.stamped(t.newVolume) && !pointsAt(t.newVolume, name):
		return m.point(t.newVolume, name, t.status.NewClaimUID), true
	case (t.status.HoldsData || m.sharesStorage(t)) && m.stamped(t.newVolume):
		return unstamp(t.newVolume, corev1.PersistentVolumeReclaimRetain), true
	case m.onlyCopy(t) && m.stamped(t.newVolume):
		return unstamp(t.newVolume, ""), true
	case m.onlyCopy(t):
		return backUp(t.newClaim)
	case m.stamped(t.newVolume) && m.copies() && t.newVolume.Annotations[provisionedBy] != "" &&
		!t.newVolume.CreationTimestamp.Before(&m.Change.CreationTimestamp):
		// It was made for this copy, and would be left behind by every try on a class that retains.
		return unstamp(t.newVolume, corev1.PersistentVolumeReclaimDelete), true
	case m.stamped(t.newVolume):
		return unstamp(t.newVolume, ""), true
	case m.copies() && t.Restore == nil && t.newClaim != nil && t.newClaim.DeletionTimestamp == nil && m.ownsNewClaim(t):
		return remove(t.newClaim), true
	case m.isFill() && m.placeholderUnwanted(t):
		return remove(t.claim), true
	}
	return Action{}, false
}

// onlyCopy reports whether a fill has lost a source, so that its copy may be all that is left of that data.
func (m *moving) onlyCopy(t transfer) bool {
	return m.isFill() && t.status.NewVolume != "" && !m.progress().Inspecting && m.lostSource(t)
}

// settle gives a volume its own reclaim policy back only once a claim holds it.
func (m *moving) settle(t transfer) (Action, bool) {
	switch {
	case m.stamped(t.newVolume) && pointsAt(t.newVolume, t.name) &&
		t.newClaim != nil && t.newClaim.UID == t.status.NewClaimUID && t.newClaim.DeletionTimestamp == nil:
		return remove(t.newClaim), true
	case m.stamped(t.newVolume) && bound(t.claim, t.newVolume):
		return unstamp(t.newVolume, ""), true
	case m.isFill():
		return m.markFill(t)
	case !m.fenced(t):
		return Action{}, false
	case outlived(t.oldVolume, t.kept):
		return m.point(t.oldVolume, model.KeptClaimName(m.Change, t.ClaimMove), ""), true
	case t.kept == nil:
		return create(m.keptClaim(t)), true
	case bound(t.kept, t.oldVolume):
		return unstamp(t.oldVolume, ""), true
	case t.kept.Spec.VolumeName == t.oldVolume.Name && t.kept.DeletionTimestamp == nil:
		if action, due := m.remind(t.kept, t.oldVolume); due {
			return action, true
		}
		return Action{Verb: Wait, RecheckAfter: m.bindingRecheck()}, true
	}
	return Action{}, false
}

// keptClaim has no owner and is not selected with the workload's claims, so that only its expiry removes it.
func (m *moving) keptClaim(t transfer) *corev1.PersistentVolumeClaim {
	volume := t.oldVolume.Spec
	size := *volume.Capacity.Storage()
	if asked := t.status.OldRequest; asked != nil && asked.Cmp(size) < 0 {
		size = *asked
	}
	kept := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: m.Change.Namespace, Name: model.KeptClaimName(m.Change, t.ClaimMove),
			Labels: map[string]string{v1alpha1.RoleLabel: "replaced"},
			Annotations: map[string]string{
				v1alpha1.ChangeAnnotation: m.Change.Name, v1alpha1.ReplacedAnnotation: t.name, v1alpha1.ReplacedInAnnotation: m.Change.Spec.StatefulSet,
			},
		},
		Spec: corev1.PersistentVolumeClaimSpec{
			VolumeName: t.oldVolume.Name, AccessModes: volume.AccessModes, VolumeMode: volume.VolumeMode,
			StorageClassName: &volume.StorageClassName, VolumeAttributesClassName: volume.VolumeAttributesClassName,
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: size}},
		},
	}
	m.inherit(kept, t.claim, true)
	return kept
}

// markFill keeps a filled claim that is deleted or restored one day from being filled again, with what is by then old data.
func (m *moving) markFill(t transfer) (Action, bool) {
	if !bound(t.claim, t.newVolume) {
		return Action{}, false
	}
	for _, source := range m.sources(t) {
		if !model.FilledFrom(source).Has(t.Volume) {
			return patch(source, func(source *corev1.PersistentVolumeClaim) { model.MarkFilled(source, t.Volume) }), true
		}
	}
	if t.claim.Annotations[model.FillDoneAnnotation] != "" {
		return Action{}, false
	}
	return patch(t.claim, func(claim *corev1.PersistentVolumeClaim) {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, model.FillDoneAnnotation, "true")
	}), true
}
