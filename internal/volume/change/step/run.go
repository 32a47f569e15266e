package step

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
	"stowage.dev/stowage/internal/volume/target"
)

// Run lasts for one decision. It is a change's state, matched with its pod and claims, and all the phases share it.
type Run struct {
	State
	Pod *corev1.Pod
	// Member has the needs of all the pod's claims, towards what is declared now. Match sets it.
	Member need.Assessment
	// Pinned are the change's own claims, with their growth towards the change's sizes. Pin sets them.
	Pinned []need.Need

	// MayEvict and Holds are what the operation's table says of the present step.
	MayEvict bool
	Holds    func(*corev1.Pod) bool
	// Recheck is set by a phase that passes for now, and bounds the wait of those after it.
	Recheck time.Duration
}

// Load matches the spec with the cluster, and cancels a change that is no longer wanted. Users can write changes, so
// one is carried out only as far as its policy asks for the same.
func (r *Run) Load() Action { return First(r.Match, r.NotDraining, r.Pin) }

// Match finds the change's member.
func (r *Run) Match() Action {
	spec := &r.Change.Spec
	switch {
	case model.MemberOfChange(r.Change.Name) != model.MemberIn(spec):
		return r.Cancel("its name is not its pod's name followed by a number")
	case r.Rival != "":
		return r.Cancel("VolumeChange " + r.Rival + " is for the same pod")
	case r.Policy == nil:
		return r.Cancel("its policy is gone")
	case r.Policy.Spec.Paused:
		return r.Cancel("its policy is paused")
	}
	member, what := r.FindMember(), "its StatefulSet"
	if spec.SelectedClaim != "" {
		what = "its PVC"
	} else if spec.Deployment != "" {
		what = "its Deployment"
	}
	switch {
	case member == nil || !r.Target.Targeted:
		return r.Cancel(what + " is gone, or no longer targeted")
	case r.Target.Obstacle != nil || member.Obstacle != nil:
		return r.Cancel(what + " may not be changed now")
	case model.Gates(spec) && r.Change.Labels[v1alpha1.GateLabel] != "true":
		return r.Cancel("it has lost the label that keeps new pods off its PVCs")
	case misnames(spec, member):
		return r.Cancel("it names a PVC that is not its pod's")
	}
	r.Member, r.Pod = need.Assess(r.Policy, r.Classes, member), member.Pod
	return Action{}
}

// misnames reports whether a move looks for any volume in another claim than the member's.
func misnames(spec *v1alpha1.VolumeChangeSpec, member *target.Member) bool {
	wrong := func(volume string) bool { return spec.ClaimName(volume) != member.ClaimName(volume) }
	return slices.ContainsFunc(spec.Moves, func(move v1alpha1.ClaimMove) bool {
		return wrong(move.Volume) || slices.ContainsFunc(move.From, func(source v1alpha1.PinnedSource) bool { return wrong(source.Volume) })
	})
}

func (r *Run) NotDraining() Action { return r.CancelIf(r.Draining, "Stowage is being uninstalled") }

// Pin finds the claims that are to grow.
func (r *Run) Pin() Action {
	spec := &r.Change.Spec
	for _, pin := range spec.Claims {
		i := slices.IndexFunc(r.Member.Needs, func(n need.Need) bool {
			return n.Volume.Name == pin.Volume && n.Claim.Name == spec.ClaimName(pin.Volume) && n.Claim.UID == pin.UID
		})
		if i < 0 || r.Member.Needs[i].Claim.DeletionTimestamp != nil {
			return r.Cancel("PVC " + r.Member.ClaimName(pin.Volume) + " is gone")
		}
		declared, pinned := r.Member.Needs[i], r.Member.Needs[i]
		pinned.Growth = model.GrowthOf(pinned.Claim, pin.Size, r.Pod)
		if pinned.Stage == model.Unasked && !r.mayAsk(declared, pin.Size) {
			return r.Cancel("what is declared for PVC " + pinned.Claim.Name + " has changed")
		}
		r.Pinned = append(r.Pinned, pinned)
	}
	return Action{}
}

// mayAsk reports whether a claim may still be asked for a size. Once the pod is down, a raised size does not call the
// growth off: the next change takes it further.
func (r *Run) mayAsk(declared need.Need, size resource.Quantity) bool {
	if declared.Move != nil {
		return false
	}
	if r.Change.Spec.Expansion == v1alpha1.ExpansionOffline && !r.MayEvict {
		return declared.Way != "" && declared.Size.Cmp(size) >= 0
	}
	return declared.Way == r.Change.Spec.Expansion && declared.Size.Cmp(size) == 0
}

// Allowed cancels a change that its policy no longer allows.
func (r *Run) Allowed() Action {
	why := model.Disallowed(r.Policy, r.Change)
	return r.CancelIf(why != "", why)
}

func (r *Run) NotScaledAway() Action {
	return r.CancelIf(!r.Member.Wanted, "its "+r.Target.Kind+" was scaled down")
}

// At returns the pinned claims whose growth is at a stage.
func (r *Run) At(wanted model.Stage) []need.Need {
	return pick.Where(r.Pinned, func(n need.Need) bool { return n.Stage == wanted })
}

// Refusal is nil unless the API server has just refused something.
func (r *Run) Refusal() *report.Report {
	if r.Answer == nil {
		return nil
	}
	return r.Answer.Refusal
}

// CopyStatus is empty if the status has none.
func (r *Run) CopyStatus() v1alpha1.CopyStatus {
	return ptr.Deref(r.Change.Status.Copy, v1alpha1.CopyStatus{})
}

// Held reports whether the pod that the status names is held by this change.
func (r *Run) Held() bool {
	hold := r.Change.Status.Hold
	return hold != nil && model.HeldBy(r.Pod) == r.Change.Name && r.Pod.UID == hold.PodUID
}

// Companions are the pods that stop together with the change's own.
func (r *Run) Companions() []*corev1.Pod {
	if r.Member.Member == nil || !model.Gates(&r.Change.Spec) {
		return nil
	}
	return r.Member.Companions
}

// Stopping reports whether the eviction has gone through, though the step does not say so yet.
func (r *Run) Stopping() bool {
	return r.Change.Status.Step == v1alpha1.StepEvicting && r.Held() && r.Pod.DeletionTimestamp != nil
}

// TimeLeft is what remains of maxDowntime, once the pod has been evicted.
func (r *Run) TimeLeft() time.Duration {
	return r.Change.Status.Hold.Since.Add(model.MaxDowntime(r.Policy)).Sub(r.Now)
}

// NudgeKubelet has an action if a filesystem waits and the pod has not been told of it yet.
func (r *Run) NudgeKubelet() Action {
	if !model.OnNode(r.Pod) {
		return Action{}
	}
	token, due := need.NudgeToken(r.Pod, pick.Where(r.At(model.AwaitingNode), func(n need.Need) bool { return !n.Idle }))
	if !due {
		return Action{}
	}
	return Action{Verb: Nudge, Pod: r.Pod, Token: token}
}

func RequestsFor(needs []need.Need) []model.SizeRequest {
	var requests []model.SizeRequest
	for _, n := range needs {
		requests = append(requests, model.SizeRequest{Claim: n.Claim, Size: n.Size})
	}
	return requests
}
