package template

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
	"stowage.dev/stowage/internal/volume/target"
)

// unfilled finds the volumes that have a from, and whose claim the set would make by itself, and empty.
func (c layoutChange) unfilled(pod string) []loss {
	var losses []loss
	for _, volume := range c.policy.Spec.Volumes {
		if !c.to.HasTemplate(volume.Name) || c.claim(volume.Name, pod) != nil || c.willFill(volume.Name, pod) {
			continue
		}
		if c.added(volume.Name) && need.Mistyped(volume, []*target.Target{c.before}) {
			losses = append(losses, loss{volume: volume.Name, where: "as no source of volume " + volume.Name + " exists", remedy: "Correct its `from`. "})
		}
		for _, source := range volume.From {
			// A set with no replicas is the way to prepare a fill once the old set is gone.
			claim := c.claim(source.Volume, pod)
			if claim != nil && claim.Status.Phase != corev1.ClaimPending && !model.FilledFrom(claim).Has(volume.Name) && c.to.Replicas() > 0 {
				losses = append(losses, loss{
					volume: volume.Name, where: fmt.Sprintf("as the fill of volume %s from PVC %s has not begun", volume.Name, claim.Name),
					remedy: "To copy the data, give the StatefulSet its earlier claim templates or 0 replicas, and wait for the condition Prepared. ",
				})
			}
		}
	}
	return losses
}
