package change

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
)

// Tenants can write a change's status, and so name any PersistentVolume in it. A volume is therefore written only
// under a stamp, which they cannot write, and is stamped only while it is bound to a claim in the change's namespace.

const (
	provisionedBy = "pv.kubernetes.io/provisioned-by"

	// atOnce follows a write that may raise no event which the controller sees.
	atOnce = time.Millisecond
	// bindingPoll paces the waits for a volume, as those are not watched.
	bindingPoll = 200 * time.Millisecond
)

func create(object Object) Action { return Action{Verb: Create, Object: object, RecheckAfter: atOnce} }

func remove(object Object) Action { return Action{Verb: Delete, Object: object, RecheckAfter: atOnce} }

func patch[T Object](base T, edit func(T)) Action {
	edited := base.DeepCopyObject().(T)
	edit(edited)
	return Action{Verb: Patch, Base: base, Object: edited, RecheckAfter: atOnce}
}

func bound(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) bool {
	if claim == nil || volume == nil || volume.Spec.ClaimRef == nil {
		return false
	}
	ref := volume.Spec.ClaimRef
	return claim.Status.Phase == corev1.ClaimBound && claim.Spec.VolumeName == volume.Name &&
		ref.Namespace == claim.Namespace && ref.Name == claim.Name && ref.UID == claim.UID
}

// stamped is false once an administrator has passed a volume on to another namespace, as a tenant can keep a stamp on it.
func (m *moving) stamped(volume *corev1.PersistentVolume) bool {
	return volume != nil && volume.Annotations[v1alpha1.StampAnnotation] == string(m.Change.UID) &&
		(volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.Namespace == m.Change.Namespace)
}

// stamp also makes the volume outlive its claim.
func (m *moving) stamp(volume *corev1.PersistentVolume) Action {
	return patch(volume, func(volume *corev1.PersistentVolume) {
		own := cmp.Or(volume.Annotations[v1alpha1.ReclaimPolicyAnnotation], string(volume.Spec.PersistentVolumeReclaimPolicy))
		metav1.SetMetaDataAnnotation(&volume.ObjectMeta, v1alpha1.ReclaimPolicyAnnotation, own)
		metav1.SetMetaDataAnnotation(&volume.ObjectMeta, v1alpha1.StampAnnotation, string(m.Change.UID))
		volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	})
}

// unstamp gives a volume a reclaim policy, or its own if that is empty.
func unstamp(volume *corev1.PersistentVolume, policy corev1.PersistentVolumeReclaimPolicy) Action {
	return patch(volume, func(volume *corev1.PersistentVolume) {
		own := corev1.PersistentVolumeReclaimPolicy(volume.Annotations[v1alpha1.ReclaimPolicyAnnotation])
		volume.Spec.PersistentVolumeReclaimPolicy = cmp.Or(policy, own, corev1.PersistentVolumeReclaimRetain)
		delete(volume.Annotations, v1alpha1.ReclaimPolicyAnnotation)
		delete(volume.Annotations, v1alpha1.StampAnnotation)
		delete(volume.Annotations, v1alpha1.BorrowedAnnotation)
	})
}

// point reserves a stamped volume for a claim. With no reference, any tenant could claim it.
func (m *moving) point(volume *corev1.PersistentVolume, claim string, uid types.UID) Action {
	return reserve(volume, m.Change.Namespace, claim, uid)
}

func reserve(volume *corev1.PersistentVolume, namespace, claim string, uid types.UID) Action {
	return patch(volume, func(volume *corev1.PersistentVolume) {
		volume.Spec.ClaimRef = &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: namespace, Name: claim, UID: uid}
	})
}

func pointsAt(volume *corev1.PersistentVolume, claim string) bool {
	return volume != nil && volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.Name == claim
}

// outlived reports whether a volume was bound to an earlier claim of this one's name. No later one can bind to it.
func outlived(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	uid := volume.Spec.ClaimRef.UID
	return uid != "" && (claim == nil || claim.UID != uid)
}

// fenced reports whether the old volume is reserved for its kept claim, which stops any new pod from mounting it.
func (m *moving) fenced(t transfer) bool {
	return m.stamped(t.oldVolume) && pointsAt(t.oldVolume, model.KeptClaimName(m.Change, t.ClaimMove))
}

// unfence gives the old volume back to its claim.
func (m *moving) unfence(t transfer) (Action, bool) {
	if m.stamped(t.oldVolume) && !pointsAt(t.oldVolume, t.name) {
		return m.point(t.oldVolume, t.name, t.UID), true
	}
	if t.intact() && m.stamped(t.oldVolume) {
		return m.remind(t.claim, t.oldVolume)
	}
	return Action{}, false
}

// remind touches a claim, at most once a second, whose volume is bound to it while it is still Pending or Lost. After a
// conflict, or a change of the volume alone, Kubernetes would look at it again only in 15 s.
func (m *moving) remind(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) (Action, bool) {
	token := m.Now.UTC().Format(time.RFC3339)
	if claim.Status.Phase == corev1.ClaimBound || volume.Status.Phase != corev1.VolumeBound || !pointsAt(volume, claim.Name) ||
		claim.Annotations[v1alpha1.NudgeAnnotation] == token {
		return Action{}, false
	}
	return patch(claim, func(claim *corev1.PersistentVolumeClaim) {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, v1alpha1.NudgeAnnotation, token)
	}), true
}

// setUp makes the new claims, and stamps both volumes of each transfer as soon as they are bound.
func (m *moving) setUp() (Action, bool) {
	for _, t := range m.transfers {
		if action, busy := m.setUpOne(t); busy {
			return action, true
		}
	}
	return Action{}, false
}

func (m *moving) setUpOne(t transfer) (Action, bool) {
	name := model.NewClaimName(m.Change, t.ClaimMove)
	switch {
	case m.isFill() && t.claim == nil:
		return create(m.placeholder(t)), true
	case !m.isFill() && !m.stamped(t.oldVolume) && !bound(t.claim, t.oldVolume):
		return m.cancel("claim " + t.name + " is not bound to the volume that it had"), true
	case !m.isFill() && !m.stamped(t.oldVolume):
		return m.stamp(t.oldVolume), true
	case t.newClaim == nil && t.status.NewClaimUID == "" && m.copies():
		return create(m.newClaim(t)), true
	case t.newClaim == nil || t.newClaim.DeletionTimestamp != nil || !m.ownsNewClaim(t):
		return m.cancel("claim " + name + " is gone"), true
	case t.newClaim.Status.Phase != corev1.ClaimBound:
		return Action{}, false // It may be waiting for the mover to be scheduled.
	case t.status.NewVolume == "":
		return m.noteNewVolume(t, t.newClaim.Spec.VolumeName), true
	case !bound(t.newClaim, t.newVolume):
		return m.cancel("claim " + name + " is not bound to the volume that it had"), true
	case !m.stamped(t.newVolume):
		return m.stampNew(t.newVolume), true
	case m.sharesStorage(t):
		return m.fail(t.sharedStorage()), true
	}
	return m.unguard(t)
}

func (m *moving) noteNewVolume(t transfer, volume string) Action {
	return m.amend(editMove(t, func(move *v1alpha1.MoveStatus) { move.NewVolume, move.NewClaimUID = volume, t.newClaim.UID }))
}

func editMove(t transfer, edit func(*v1alpha1.MoveStatus)) func(*v1alpha1.VolumeChangeStatus) {
	return func(s *v1alpha1.VolumeChangeStatus) {
		for i := range s.Moves {
			if s.Moves[i].Volume == t.Volume {
				edit(&s.Moves[i])
			}
		}
	}
}

func (m *moving) ownsNewClaim(t transfer) bool {
	if t.Restore != nil {
		return t.newClaim.UID == t.Restore.UID
	}
	return t.newClaim.Annotations[v1alpha1.ChangeAnnotation] == m.Change.Name
}

// amend edits the status, and leaves its step and report as they are.
func (m *moving) amend(edit func(*v1alpha1.VolumeChangeStatus)) Action {
	return m.record(m.Change.Status.Step, new(report.Of(m.Change.Status.Conditions)), edit)
}

// claimFor is a claim of a transfer's size and class, which can be mounted as its first source can.
func (m *moving) claimFor(t transfer, name string) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: m.Change.Namespace, Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes:      m.sources(t)[0].Spec.AccessModes,
			StorageClassName: &t.StorageClassName,
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: t.Size}},
		},
	}
	if t.VolumeAttributesClassName != "" {
		claim.Spec.VolumeAttributesClassName = &t.VolumeAttributesClassName
	}
	return claim
}

func (m *moving) newClaim(t transfer) *corev1.PersistentVolumeClaim {
	claim := m.claimFor(t, model.NewClaimName(m.Change, t.ClaimMove))
	claim.Annotations, claim.Spec.Selector = map[string]string{v1alpha1.ChangeAnnotation: m.Change.Name}, m.selectorFor(t)
	claim.Labels, claim.Finalizers = map[string]string{v1alpha1.RoleLabel: "new", v1alpha1.NoBackupLabel: "true"}, []string{v1alpha1.MoveFinalizer}
	m.inherit(claim, m.sources(t)[0], m.runByOperator())
	m.ownDirectory(claim, m.sources(t)[0])
	// A class that binds at once would pick any zone. The provisioner honours the scheduler's annotation for it too.
	if class := m.Classes.Find(t.StorageClassName); class != nil && len(class.AllowedTopologies) == 0 && m.node() != "" &&
		ptr.Deref(class.VolumeBindingMode, "") != "WaitForFirstConsumer" {
		claim.Annotations[model.SelectedNode] = m.node()
	}
	return claim
}

// bindingRecheck slows down once a binding is overdue.
func (m *moving) bindingRecheck() time.Duration {
	if m.Now.Sub(model.StepTime(m.Change)) > time.Minute {
		return model.PollInterval
	}
	return bindingPoll
}
