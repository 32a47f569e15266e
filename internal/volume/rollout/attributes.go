package rollout

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"stowage.dev/stowage/internal/volume/need"
)

// AttributesRequest is a claim and the attributes class to ask it for.
type AttributesRequest struct {
	Claim *corev1.PersistentVolumeClaim
	Class string
}

// modify asks claims for their attributes class, which needs no pod. As in growth, one claim of each volume goes first.
func (r *Rollout) modify(work *TargetWork) {
	if !r.MayStart(work) {
		return
	}
	proven, trying := sets.New[string](), sets.New[string]()
	var waiting []need.Need
	for _, pod := range work.Pods {
		for _, n := range pod.Needs {
			switch {
			case n.Modify && pod.Change == nil:
				waiting = append(waiting, n)
			case n.Modifying:
				trying.Insert(n.Volume.Name)
			case n.Satisfied():
				proven.Insert(n.Volume.Name)
			}
		}
	}
	for _, n := range waiting {
		if proven.Has(n.Volume.Name) || !trying.Has(n.Volume.Name) {
			trying.Insert(n.Volume.Name)
			r.steps.Modify = append(r.steps.Modify, AttributesRequest{Claim: n.Claim, Class: *n.Volume.AttributesClass})
		}
	}
}
