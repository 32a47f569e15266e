package rollout

import (
	"slices"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/model"
)

// History is a member's changes, oldest first. They are named <member>-<n>, so that a stale cache cannot make two at once:
// the second would take a name that exists.
type History []*v1alpha1.VolumeChange

func (h History) nextName(member string) string {
	if len(h) == 0 {
		return model.Numbered(member, 1)
	}
	return model.Numbered(member, model.Sequence(h[len(h)-1])+1)
}

func (h History) active() *v1alpha1.VolumeChange { return pick.First(h, model.Busy) }

// Outcome returns the last change of a kind that succeeded or failed.
func (h History) Outcome(way v1alpha1.Expansion) *v1alpha1.VolumeChange {
	for _, change := range slices.Backward(h) {
		if step := change.Status.Step; change.Spec.Expansion == way && (step == v1alpha1.StepSucceeded || step == v1alpha1.StepFailed) {
			return change
		}
	}
	return nil
}

// obsolete lists the finished changes that no decision reads any more.
func (h History) obsolete() []*v1alpha1.VolumeChange {
	var obsolete []*v1alpha1.VolumeChange
	for i, change := range h {
		if !model.Busy(change) && i < len(h)-1 && change != h.Outcome(change.Spec.Expansion) {
			obsolete = append(obsolete, change)
		}
	}
	return obsolete
}

// historiesOf sorts changes by their member.
func historiesOf(changes []v1alpha1.VolumeChange) map[string]History {
	histories := map[string]History{}
	for i := range changes {
		member := model.MemberOfChange(changes[i].Name)
		histories[member] = append(histories[member], &changes[i])
	}
	for _, h := range histories {
		slices.SortFunc(h, func(a, b *v1alpha1.VolumeChange) int { return model.Sequence(a) - model.Sequence(b) })
	}
	return histories
}
