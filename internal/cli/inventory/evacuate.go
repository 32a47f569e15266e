package inventory

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/cluster"
	"stowage.dev/stowage/internal/cli/view"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/preview"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// Evacuation is what it takes to empty a node or a zone.
type Evacuation struct {
	view.Evacuation
	// Leaving are the claims that the plans move, in their order. The operator begins with the first that is told to leave.
	Leaving []Leaving
}

// Leaving is a claim that can move, with what moves it.
type Leaving struct {
	Claim               *corev1.PersistentVolumeClaim
	Policy, Pod, Volume string
	// Told means that it has been told to leave the place, or a wider one.
	Told bool
}

// PlanEvacuation goes through the cluster's namespace, or through all that have a volume in the place. It writes nothing.
func PlanEvacuation(ctx context.Context, c cluster.Cluster, place placement.Place) (*Evacuation, error) {
	placed, err := c.Placement(ctx)
	if err != nil {
		return nil, err
	}
	e, topology := &Evacuation{}, placement.Topology{Nodes: placed.Nodes}
	e.Place = place.String()
	bound := map[string][]*corev1.PersistentVolume{}
	for _, name := range slices.Sorted(maps.Keys(placed.Volumes)) {
		switch volume := placed.Volumes[name]; {
		case volume.Spec.ClaimRef == nil || !topology.Confines(volume, nil, place):
		case c.Namespace == "" || c.Namespace == volume.Spec.ClaimRef.Namespace:
			bound[volume.Spec.ClaimRef.Namespace] = append(bound[volume.Spec.ClaimRef.Namespace], volume)
		case volume.Annotations[v1alpha1.StampAnnotation] != "" || (volume.Status.Phase == corev1.VolumeBound && !isKept(ctx, c, volume.Spec.ClaimRef)):
			e.Elsewhere++
		}
	}
	for _, c.Namespace = range slices.Sorted(maps.Keys(bound)) {
		s, err := ReadForPlan(ctx, c)
		if err == nil {
			err = s.evacuate(ctx, e, place, bound[c.Namespace])
		}
		if err != nil {
			return nil, err
		}
	}
	return e, nil
}

// isKept is false for a claim that cannot be read.
func isKept(ctx context.Context, c cluster.Cluster, claim *corev1.ObjectReference) bool {
	if !strings.Contains(claim.Name, model.KeptClaimStem("")) {
		return false
	}
	found, _ := observe.Find[corev1.PersistentVolumeClaim](ctx, c, claim.Namespace, claim.Name)
	return found != nil && model.KeptIn(found) != ""
}

func (s *Inventory) evacuate(ctx context.Context, e *Evacuation, place placement.Place, volumes []*corev1.PersistentVolume) error {
	byPolicy := map[string][]Leaving{}
	// Not by claimRef, which names the kept claim from the fence on, while the volume still has the only whole copy.
	byVolume := pick.GroupBy(s.Claims.Items, func(claim *corev1.PersistentVolumeClaim) []string { return []string{claim.Spec.VolumeName} })
	for _, volume := range volumes {
		if len(byVolume[volume.Name]) == 0 {
			e.Old = append(e.Old, "PV "+volume.Name)
		}
		for _, claim := range byVolume[volume.Name] {
			if model.KeptIn(claim) != "" {
				e.Old = append(e.Old, "kept PVC "+s.Namespace+"/"+claim.Name)
			} else if leaving, why := s.mayLeave(ctx, claim); why != "" {
				e.stays(why, leaving)
			} else {
				byPolicy[leaving.Policy] = append(byPolicy[leaving.Policy], leaving)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byPolicy)) {
		if err := s.evacuatePolicy(ctx, e, place, byPolicy[name]); err != nil {
			return err
		}
	}
	return nil
}

// Stay gives up the plans, and has their claims stay for a reason.
func (e *Evacuation) Stay(why string) {
	e.stays(why, e.Leaving...)
	e.Plans, e.Leaving = nil, nil
}

func (e *Evacuation) stays(why string, claims ...Leaving) {
	for _, l := range claims {
		e.Staying = append(e.Staying, view.Staying{Namespace: l.Claim.Namespace, Claim: l.Claim.Name, Why: why})
	}
}

// mayLeave finds the policy of a claim, or says why none would move it.
func (s *Inventory) mayLeave(ctx context.Context, claim *corev1.PersistentVolumeClaim) (_ Leaving, whyNot string) {
	l, index := Leaving{Claim: claim}, s.index()
	origins := pick.Where(statefulset.Origins(claim.Name), func(origin statefulset.Origin) bool {
		set := index.sets[origin.StatefulSet]
		return set != nil && statefulset.NewSet(set).HasTemplate(origin.Volume)
	})
	switch {
	case claim.DeletionTimestamp != nil:
		return l, "It is being deleted."
	case len(origins) == 0 && claim.Annotations[v1alpha1.ChangeAnnotation] != "":
		return l, fmt.Sprintf("VolumeChange %s is copying data to it. Run this again once that has ended.", claim.Annotations[v1alpha1.ChangeAnnotation])
	case len(origins) == 0:
		return l, "It is not from a StatefulSet's claim template, and Stowage evacuates no other PVC."
	}
	origin := origins[0]
	policies := index.policies[origin.StatefulSet]
	if len(policies) == 0 {
		return l, fmt.Sprintf("StatefulSet %s has no VolumePolicy. Give it one with allow: Move.", origin.StatefulSet)
	}
	policy := pick.Named(s.Policies, policies[0])
	l.Policy, l.Volume, l.Pod = policy.Name, origin.Volume, claim.Name[len(origin.Volume)+1:]
	if model.MayMove(policy, l.Volume) {
		return l, ""
	}
	if owner := s.Declarer(ctx, policy); owner.Kind != "" {
		return l, fmt.Sprintf("%s allows no move. Set its %s to Move.", owner, owner.Field(l.Volume, ".allow"))
	}
	return l, fmt.Sprintf("VolumePolicy %s allows no move. Set %s.", policy.Name, model.AllowRemedy(policy, v1alpha1.AllowMove, l.Volume))
}

// evacuatePolicy leaves out the pods that are blocked by themselves, so that the others can go.
func (s *Inventory) evacuatePolicy(ctx context.Context, e *Evacuation, place placement.Place, all []Leaving) error {
	p, why, err := s.planLeaving(ctx, place, all)
	if err == nil && why != "" {
		var free []Leaving
		for len(all) > 0 && err == nil {
			pod := all[0].Pod
			ofPod := pick.Where(all, func(l Leaving) bool { return l.Pod == pod })
			all = slices.DeleteFunc(all, func(l Leaving) bool { return l.Pod == pod })
			if _, why, err = s.planLeaving(ctx, place, ofPod); why != "" {
				e.stays(why, ofPod...)
			} else {
				free = append(free, ofPod...)
			}
		}
		if all = free; len(all) == 0 || err != nil {
			return err
		}
		p, why, err = s.planLeaving(ctx, place, all)
	}
	if why != "" {
		e.stays(why, all...)
	} else {
		slices.SortFunc(all, func(a, b Leaving) int { return moveOf(p, a) - moveOf(p, b) })
		e.Plans, e.Leaving = append(e.Plans, p), append(e.Leaving, all...)
	}
	return err
}

// planLeaving plans as if some claims of one policy were told to leave, and says why not all of them would. It notes which have been told.
func (s *Inventory) planLeaving(ctx context.Context, place placement.Place, claims []Leaving) (_ view.Plan, whyNot string, _ error) {
	placed, err := s.Placement(ctx)
	if err != nil {
		return view.Plan{}, "", err
	}
	for i, l := range claims {
		had, _ := model.LeaveOf(l.Claim)
		claims[i].Told = had != nil && !had.Drain && (had.Place == place || (place.Node != "" && had.Has(placed.Nodes[place.Node])))
		if before := maps.Clone(l.Claim.Annotations); !claims[i].Told {
			metav1.SetMetaDataAnnotation(&l.Claim.ObjectMeta, v1alpha1.LeaveAnnotation, model.Leave{Place: place}.Annotation())
			defer func() { l.Claim.Annotations = before }()
		}
	}
	p, err := s.Plan(ctx, EditOf(cluster.Target{Policy: pick.Named(s.Policies, claims[0].Policy)}))
	p.Blockers = slices.DeleteFunc(p.Blockers, func(b preview.Blocker) bool { return b.Reason == v1alpha1.ReasonAutoGrowBlocked })
	if len(p.Blockers) > 0 {
		return p, p.Blockers[0].Message, err
	}
	if slices.ContainsFunc(claims, func(l Leaving) bool { return moveOf(p, l) < 0 }) {
		return p, cmp.Or(p.Waits, "It moves only with its pod. Scale the StatefulSet up, or delete the PVC if its data is not needed."), err
	}
	return p, "", err
}

// moveOf is the place of a claim's move among a plan's steps, or -1.
func moveOf(p view.Plan, l Leaving) int {
	return slices.IndexFunc(p.Steps, func(step preview.Step) bool { return step.Claim == l.Claim.Name && step.Way == preview.WayMove })
}
