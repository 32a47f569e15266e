package swap

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
)

// ResultLifetime is how long a fill's final pass stays valid. Its sources have no fence, so a pod may write to them later.
const ResultLifetime = time.Minute

// Placeholder is the swap of claims that have had no volume, and get the data of others. No claim is replaced: each is
// made at the start, and stays Pending until it is bound to its new volume. That keeps the pod from starting.
type Placeholder struct{ *Swap }

func NewPlaceholder(run *step.Run) Placeholder {
	s := Placeholder{newSwap(run)}
	s.occupant = s
	return s
}

// Source is a claim that a move reads.
type Source struct {
	v1alpha1.PinnedSource
	Claim *corev1.PersistentVolumeClaim
}

// Sources leaves out those that are gone.
func (s Placeholder) Sources(m Move) []Source {
	var sources []Source
	for _, source := range m.From {
		if claim := s.MoveState.Claims[s.Change.Spec.ClaimName(source.Volume)]; claim != nil && claim.UID == source.UID {
			sources = append(sources, Source{PinnedSource: source, Claim: claim})
		}
	}
	return sources
}

// Intact cancels a change one of whose sources is gone.
func (s Placeholder) Intact() step.Action {
	return s.each(func(m Move) step.Action {
		return s.CancelIf(len(s.Sources(m)) < len(m.From), "a source of PVC "+m.ClaimName+" is gone")
	})
}

// SourceUser returns a pod that may be writing to a source. One that is not scheduled waits for the filled claim.
func (s Placeholder) SourceUser() *corev1.Pod {
	for _, m := range s.Moves {
		for _, source := range s.Sources(m) {
			for _, pod := range s.users(source.Claim.Name) {
				if pod.Spec.NodeName != "" {
					return pod
				}
			}
		}
	}
	return nil
}

// TakeNames makes the placeholders.
func (s Placeholder) TakeNames() step.Action { return s.each(s.lock) }

// Probe dry-runs what the transfer makes.
func (s Placeholder) Probe() step.Action {
	switch {
	case s.Answer == nil:
		return step.Action{Verb: step.Probe, Objects: s.toCreate()}
	case s.Refusal() != nil:
		return s.Postpone(s.Refusal())
	}
	return step.Action{}
}

func (Placeholder) status(m Move) v1alpha1.MoveStatus { return v1alpha1.MoveStatus{Volume: m.Volume} }

// lock takes the claim's name, so that the set cannot make an empty volume under it. No provisioner knows the placeholder's
// data source, and no existing volume matches its selector, so it stays Pending until one is reserved for it.
func (s Placeholder) lock(m Move) step.Action {
	if m.Claim != nil {
		return step.Action{}
	}
	sources := s.Sources(m)
	claim := s.ClaimFor(m, m.ClaimName, sources[0].Claim)
	claim.Labels, claim.Annotations = filledLabels(sources), Portable(sources[0].Claim.Annotations)
	claim.Spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: &v1alpha1.GroupVersion.Group, Kind: "VolumeChange", Name: s.Change.Name}
	claim.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{v1alpha1.RoleLabel: "filled"}}
	return step.Creating(claim)
}

// filledLabels are those of the first source, but backups must not lose the others' data for its sake.
func filledLabels(sources []Source) map[string]string {
	first := maps.Clone(sources[0].Claim.Labels)
	if slices.ContainsFunc(sources, func(source Source) bool { return source.Claim.Labels[v1alpha1.NoBackupLabel] != "true" }) {
		delete(first, v1alpha1.NoBackupLabel)
	}
	return first
}

// Commit is the point of no return.
func (s Placeholder) Commit() step.Action {
	if action := s.each(s.hasVolume); action.Due() {
		return action
	}
	return s.commit(nil)
}

// swapped holds from when the new volume is reserved for the placeholder.
func (s Placeholder) swapped(m Move) bool {
	return s.Change.Status.Committed && pointsAt(m.NewVolume, m.ClaimName)
}

// maySwap is false if the workload was taken back to its old layout, and so may have used the sources meanwhile.
func (s Placeholder) maySwap(m Move) bool {
	fresh := s.Target != nil && s.Target.Has(m.Volume) && s.Now.Sub(model.StepTime(s.Change)) <= ResultLifetime
	return s.stamped(m.NewVolume) && fresh && m.Claim != nil && model.AwaitsFill(m.Claim) && s.SourceUser() == nil
}

func (s Placeholder) rebind(m Move) step.Action {
	return m.through(s.reserveNew, dropNewClaim, s.awaitBinding)
}

func (s Placeholder) reserveNew(m Move) step.Action {
	if pointsAt(m.NewVolume, m.ClaimName) {
		return step.Action{}
	}
	return s.point(m.NewVolume, m.ClaimName, m.Claim.UID)
}

// abandon cancels, as a failure would leave the pod Pending until its retry is due.
func (s Placeholder) abandon(m Move) step.Action {
	return s.Cancel("the sources of PVC " + m.ClaimName + " may have been used since they were copied")
}

// settle keeps a filled claim that is deleted or restored one day from being filled again, with what is by then old data.
func (s Placeholder) settle(m Move) step.Action {
	if !bound(m.Claim, m.NewVolume) {
		return step.Action{}
	}
	for _, source := range s.Sources(m) {
		if !model.FilledFrom(source.Claim).Has(m.Volume) {
			return step.Patching(source.Claim, func(source *corev1.PersistentVolumeClaim) { model.MarkFilled(source, m.Volume) })
		}
	}
	if m.Claim.Annotations[model.FillDoneAnnotation] != "" {
		return step.Action{}
	}
	return step.Patching(m.Claim, func(claim *corev1.PersistentVolumeClaim) {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, model.FillDoneAnnotation, "true")
	})
}

// undo leaves the placeholder of a copy that is kept.
func (s Placeholder) undo(m Move) step.Action {
	if action := s.undoNew(m); action.Due() || s.OnlyCopy(m) || !s.unwanted(m) {
		return action
	}
	return step.Deleting(m.Claim)
}

// unwanted is true only while the set is seen not to need the placeholder, or its pod would start on an empty one.
func (s Placeholder) unwanted(m Move) bool {
	asked := s.Policy != nil && s.Policy.DeletionTimestamp == nil && len(model.Override(s.Policy, m.Volume).From) > 0
	return !asked && m.Claim != nil && model.AwaitsFill(m.Claim) && m.Claim.DeletionTimestamp == nil &&
		s.Target != nil && !s.Target.Workload.Deleting && !s.Target.Has(m.Volume) && len(s.Target.Reshaped) == 0
}

// LostSource reports whether a source is gone or going.
func (s Placeholder) LostSource(m Move) bool {
	sources := s.Sources(m)
	return len(sources) < len(m.From) || slices.ContainsFunc(sources, func(source Source) bool { return source.Claim.DeletionTimestamp != nil })
}

// OnlyCopy reports whether a new volume may have all that is left of a source's data.
func (s Placeholder) OnlyCopy(m Move) bool {
	return m.Status.NewVolume != "" && !s.CopyStatus().Inspecting && s.LostSource(m)
}

// giveVolume has nothing to do, as the pod has no old volume to return to.
func (Placeholder) giveVolume(Move) (step.Action, *report.Report) { return step.Action{}, nil }
