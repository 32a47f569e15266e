package need

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target"
)

// AbsentSources lists the sources of a volume that no pod has a claim for.
func AbsentSources(volume v1alpha1.Volume, targets []*target.Target) []string {
	var absent []string
	for _, source := range volume.From {
		if !slices.ContainsFunc(targets, func(t *target.Target) bool {
			return slices.ContainsFunc(t.Members, func(m *target.Member) bool { return m.Claim(source.Volume) != nil })
		}) {
			absent = append(absent, source.Volume)
		}
	}
	return absent
}

// Mistyped reports whether a volume has a from, and no target has a template or a claim of any source.
func Mistyped(volume v1alpha1.Volume, targets []*target.Target) bool {
	return len(volume.From) > 0 && len(AbsentSources(volume, targets)) == len(volume.From) && !slices.ContainsFunc(targets, func(t *target.Target) bool {
		return slices.ContainsFunc(volume.From, func(source v1alpha1.Source) bool { return t.Has(source.Volume) })
	})
}

// Gains reports whether some pod has yet to get a volume that its target has, or is about to have.
func Gains(t *target.Target, volume string) bool {
	if !t.Has(volume) {
		return slices.Contains(t.Reshaped, volume)
	}
	return slices.ContainsFunc(t.Members, func(m *target.Member) bool { return slices.Contains(m.Lacks, volume) && m.Claim(volume) == nil })
}

// NewerVolumes lists the volumes in which a pod's data has gone on from this one, whose claim may be gone.
func NewerVolumes(policy *v1alpha1.VolumePolicy, m *target.Member, volume string) []string {
	newer := sets.New[string]()
	if claim := m.Claim(volume); claim != nil {
		newer = model.FilledFrom(claim).Delete(volume)
	}
	for _, other := range policy.Spec.Volumes {
		claim := m.Claim(other.Name)
		if model.HasSource(other, volume) && model.WasFilled(claim, other.Name) && model.FilledFrom(claim).Delete(other.Name).Len() == 0 &&
			!filledBack(policy, m, volume, other.Name) {
			newer.Insert(other.Name)
		}
	}
	return sets.List(newer)
}

// filledBack reports whether a source is the younger end of two fills that go opposite ways. Its own are marked a moment later.
func filledBack(policy *v1alpha1.VolumePolicy, m *target.Member, source, filled string) bool {
	claim := m.Claim(source)
	return model.HasSource(model.Override(policy, source), filled) && model.WasFilled(claim, source) &&
		m.Claim(filled).CreationTimestamp.Before(&claim.CreationTimestamp)
}

// SupersededBy leaves out a directory that was split off, for as long as the set has both volumes.
func SupersededBy(policy *v1alpha1.VolumePolicy, m *target.Member, volume string) []string {
	return pick.Where(NewerVolumes(policy, m, volume), func(other string) bool {
		return !m.Target.Has(other) || model.HasSource(model.Override(policy, volume), other)
	})
}
