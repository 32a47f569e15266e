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
func (c layoutChange) dropped(member *target.Member, moved []remount) []loss {
	var losses []loss
	pod, running := member.Name, member.Pod
	for _, old := range c.from.Spec.VolumeClaimTemplates {
		was := c.from.Backing(old.Name, pod)
		if !c.removed(old.Name) || !was.HasData || (running != nil && !model.UsesClaim(running, was.Claim)) || c.dataGoesOn(old.Name, pod) {
			continue
		}
		paths := pick.Where(moved, func(m remount) bool { return m.from.volume == old.Name })
		bared := slices.ContainsFunc(paths, func(m remount) bool {
			return m.to.volume == "" || (m.from.dir == "" && c.to.Backing(m.to.volume, pod).Configuration)
		})
		if bared || len(paths)+len(c.to.Spec.VolumeClaimTemplates) == 0 {
			losses = append(losses, loss{volume: old.Name, where: "and lose PVC " + was.Claim, remedy: "To keep the data, keep that claim template. "})
		}
	}
	return losses
}

// dataGoesOn reports whether a removed template's data stays with the pod, or another volume has to answer for it.
func (c layoutChange) dataGoesOn(volume, pod string) bool {
	keepsClaim := slices.ContainsFunc(c.to.Spec.Template.Spec.Volumes, func(v corev1.Volume) bool {
		return c.to.Backing(v.Name, pod).Claim == statefulset.ClaimName(volume, pod)
	})
	return keepsClaim || c.taken(volume) || slices.ContainsFunc(c.to.Spec.VolumeClaimTemplates, func(other corev1.PersistentVolumeClaim) bool {
		renamed := c.added(other.Name) && !c.willFill(other.Name, pod)
		goesBack := slices.Contains(need.SupersededBy(c.policy, c.after.Member(pod), other.Name), volume)
		hasCopy := slices.Contains(need.NewerVolumes(c.policy, c.before.Member(pod), volume), other.Name) &&
			slices.ContainsFunc(model.Override(c.policy, other.Name).From, func(s v1alpha1.Source) bool { return s.Volume == volume && model.Rooted(s.SubPath) == "/" })
		return renamed || goesBack || hasCopy
	})
}
