package template

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
	"stowage.dev/stowage/internal/volume/target"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// dropped finds the removed templates that nothing takes the place of, so that a pod would go on in its image's directory.
// Logs cannot be told from a database, so any data counts.
func (r relayout) dropped(member *target.Member, moved []remount) []gap {
	var gaps []gap
	pod, running := member.Name, member.Pod
	for _, old := range r.from.Spec.VolumeClaimTemplates {
		was := r.from.Backing(old.Name, pod)
		if !r.removed(old.Name) || !was.HasData || (running != nil && !model.UsesClaim(running, was.Claim)) || r.hasHeir(old.Name, pod) {
			continue
		}
		paths := pick.Where(moved, func(m remount) bool { return m.from.volume == old.Name })
		bared := slices.ContainsFunc(paths, func(m remount) bool {
			return m.to.volume == "" || (m.from.dir == "" && r.to.Backing(m.to.volume, pod).Configuration)
		})
		if bared || len(paths)+len(r.to.Spec.VolumeClaimTemplates) == 0 {
			gaps = append(gaps, gap{volume: old.Name, where: "and lose claim " + was.Claim, remedy: "To keep the data, keep that claim template. "})
		}
	}
	return gaps
}

// hasHeir reports whether a removed template's data stays with the pod, or another volume has to answer for it.
func (r relayout) hasHeir(volume, pod string) bool {
	keepsClaim := slices.ContainsFunc(r.to.Spec.Template.Spec.Volumes, func(v corev1.Volume) bool {
		return r.to.Backing(v.Name, pod).Claim == statefulset.ClaimName(volume, pod)
	})
	return keepsClaim || r.taken(volume) || slices.ContainsFunc(r.to.Spec.VolumeClaimTemplates, func(other corev1.PersistentVolumeClaim) bool {
		renamed := r.added(other.Name) && !r.willFill(other.Name, pod)
		goesBack := slices.Contains(need.SupersededBy(r.policy, r.after.Member(pod), other.Name), volume)
		hasCopy := slices.Contains(need.NewerVolumes(r.policy, r.before.Member(pod), volume), other.Name) &&
			slices.ContainsFunc(model.Override(r.policy, other.Name).From, func(s v1alpha1.Source) bool { return s.Volume == volume && model.Rooted(s.SubPath) == "/" })
		return renamed || goesBack || hasCopy
	})
}
