package rollout

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
)

// canaries lets one claim of each volume grow first, since a disk cannot be made smaller again. Each set holds names
// of volumes.
type canaries struct {
	// proven have a claim that grew online to the declared size.
	proven sets.Set[string]
	// trying have a claim that is on its way.
	trying sets.Set[string]
	// unfinished have a claim in use that is not yet satisfied.
	unfinished sets.Set[string]
}

func canariesOf(work *TargetWork) canaries {
	c := canaries{proven: sets.New[string](), trying: sets.New[string](), unfinished: sets.New[string]()}
	for _, pod := range work.Pods {
		last := pod.History.Outcome(v1alpha1.ExpansionOnline)
		for _, n := range pod.Needs {
			if n.Idle {
				continue
			}
			name := n.Volume.Name
			// A change also ends when its pod goes. The filesystem may then have yet to grow under a pod of another name.
			if last != nil && last.Status.Step == v1alpha1.StepSucceeded && reaches(last, n) && (last.Spec.Pod == pod.PodName || n.HasDeclared()) {
				c.proven.Insert(name)
			}
			if pod.changes(n) || n.Stage == model.Requested || (n.Failure != "" && n.Way != v1alpha1.ExpansionOnline) || (n.Stage == model.AwaitingNode && n.Way != "") {
				c.trying.Insert(name)
			}
			if n.Way != "" || (!n.Satisfied() && !work.IdleCounts) {
				c.unfinished.Insert(name)
			}
		}
	}
	return c
}

func reaches(change *v1alpha1.VolumeChange, n need.Need) bool {
	return slices.ContainsFunc(change.Spec.Claims, func(c v1alpha1.ClaimChange) bool {
		return c.UID == n.Claim.UID && c.Size.Cmp(n.Volume.Size) >= 0
	})
}

// admit reports whether a claim may grow now, and makes it the canary if its volume has none.
func (c canaries) admit(n need.Need) bool {
	name := n.Volume.Name
	switch {
	// A claim that is filling up cannot wait for another.
	case n.Stage != model.Unasked || n.Volume.Size.Cmp(n.Declared) > 0:
		return true
	case n.Idle:
		// Idle claims go last, so that they do not fix a size which the user can still take back.
		return !c.unfinished.Has(name)
	case c.proven.Has(name):
		return true
	case c.trying.Has(name):
		return false
	}
	c.trying.Insert(name)
	return true
}
