// Package change owns the steps of a VolumeChange.
package change

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/eviction"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
	"stowage.dev/stowage/internal/volume/target"
)

// State is all that a change's next step depends on.
type State struct {
	Now    time.Time
	Change *v1alpha1.VolumeChange
	// Policy is the change's owner. It is nil if that is gone.
	Policy *v1alpha1.VolumePolicy
	// Target has at least the change's pod and that pod's claims. It is nil if it is gone.
	Target *target.Target
	// Fleet is every target of the policy with all its pods. It is needed only while MayEvict holds.
	Fleet   []*target.Target
	Classes model.Classes
	// Attached names the pod's claims whose volumes are attached to a node.
	Attached sets.Set[string]
	// Events are those of the change's claims. They are needed only while ReadsEvents holds.
	Events []corev1.Event
	// Rival names another change of the pod that has work left. It is needed only while the step is Pending.
	Rival string
	// Draining means that Stowage is being uninstalled. It is needed only while Drains holds.
	Draining bool
	// Comeback is what the pod's return depends on. It is needed only while ReadsComeback holds.
	Comeback eviction.State
	// Move is what a change with moves needs besides.
	Move MoveState
	// Answer is the API server's to a Probe, or to a write that it refused, made on this observation.
	Answer *Answer
}

// Answer is how the API server took a request.
type Answer struct {
	// Refusal is nil if it would accept.
	Refusal *report.Report
	// NamespaceGoing means that nothing can be created any more.
	NamespaceGoing bool
}

// Verb is the one thing that a change does next.
type Verb string

const (
	// Wait does nothing.
	Wait Verb = "Wait"
	// Record writes Status.
	Record Verb = "Record"
	// Probe dry-runs the Requests, the creation of Objects, the deletion of Deletes and, if there is a Pod, its hold, eviction and replacement.
	Probe Verb = "Probe"
	// Request asks the claims in Requests for their sizes.
	Request Verb = "Request"
	// Nudge annotates Pod with Token, so that its kubelet grows filesystems now and not at its next sync, a minute away.
	Nudge Verb = "Nudge"
	// Hold puts the finalizer on Pod.
	Hold Verb = "Hold"
	// Evict evicts Pod.
	Evict Verb = "Evict"
	// Wake writes Status, and makes the resizer retry the claims in Requests ahead of its back-off.
	Wake Verb = "Wake"
	// Create creates Object.
	Create Verb = "Create"
	// Patch turns the very version Base into Object.
	Patch Verb = "Patch"
	// Delete deletes the very version Object, with Grace if it is a pod.
	Delete Verb = "Delete"
)

// Object is anything that the API server stores.
type Object interface {
	metav1.Object
	runtime.Object
}

// Action is a change's next step.
type Action struct {
	Verb             Verb
	Status           v1alpha1.VolumeChangeStatus
	Requests         []model.SizeRequest
	Pod              *corev1.Pod
	Token            string
	Object, Base     Object
	Objects, Deletes []Object
	Grace            time.Duration
	// RecheckAfter is when the action may change with no object changing. Zero means never.
	RecheckAfter time.Duration
}

// Holds reports whether a change, which may be gone, still needs its hold on a pod. Any other hold in its name is
// released, so that every way for a change to end frees the pod.
func Holds(change *v1alpha1.VolumeChange, pod *corev1.Pod) bool {
	if change == nil || change.Status.Hold == nil || change.Status.Hold.PodUID != pod.UID {
		return false
	}
	// A fill's pod is kept from starting by its Pending claim, and has no old volume to return to.
	swaps := len(change.Spec.Moves) > 0 && change.Spec.Operation != v1alpha1.OperationFill
	switch change.Status.Step {
	case v1alpha1.StepSwapping:
		return swaps // Even while the change is being deleted: without its claim the pod would get an empty one.
	case v1alpha1.StepFinishing:
		// A fill's pod is held while it may write, or a forced delete would take it out of sight.
		return (swaps || (pod.Spec.NodeName != "" && !model.Terminal(pod))) && change.DeletionTimestamp == nil
	case v1alpha1.StepEvicting, v1alpha1.StepDetaching, v1alpha1.StepGrowing:
		return change.DeletionTimestamp == nil
	default:
		return false
	}
}

// MayEvict reports whether a change's next steps could stop a pod.
func MayEvict(change *v1alpha1.VolumeChange) bool {
	step := change.Status.Step
	return change.Spec.Expansion == v1alpha1.ExpansionOffline &&
		(step == v1alpha1.StepPending || step == v1alpha1.StepCopying || step == v1alpha1.StepEvicting)
}

// ReadsEvents reports whether a change has waited on a claim's driver for long enough to look for errors in events. To
// find them, the API server reads all those of the namespace.
func ReadsEvents(change *v1alpha1.VolumeChange, claim *corev1.PersistentVolumeClaim, now time.Time) bool {
	return change.Status.Step == v1alpha1.StepGrowing && now.Sub(model.StepTime(change)) >= model.PollInterval &&
		slices.ContainsFunc(change.Spec.Claims, func(pin v1alpha1.ClaimChange) bool {
			return pin.UID == claim.UID && model.GrowthOf(claim, pin.Size, nil).Stage == model.Requested
		})
}

// Next returns a change's next step.
func Next(world State) Action {
	c := &changing{State: world}
	if len(world.Change.Spec.Moves) > 0 {
		return movingOf(c).next()
	}
	if world.Change.Status.Step.Finished() || world.Change.DeletionTimestamp != nil {
		return Action{Verb: Wait}
	}
	return c.grow()
}

func (c *changing) grow() Action {
	if why := c.load(); why != "" {
		return c.cancel(why)
	}
	if c.Change.Spec.Expansion == v1alpha1.ExpansionOffline {
		return c.offline()
	}
	return c.online()
}

// changing is a change matched with its pod and claims.
type changing struct {
	State
	pod *corev1.Pod
	// member has the needs of all the pod's claims, towards what is declared now.
	member need.Assessment
	// pinned are the change's own claims, with their growth towards the change's sizes.
	pinned []need.Need
}

// load matches the spec with the world, or says why the change is no longer wanted. Users can write changes, so
// one is carried out only as far as its policy asks for the same.
func (c *changing) load() string {
	spec := &c.Change.Spec
	switch {
	case model.MemberOfChange(c.Change.Name) != model.MemberIn(spec):
		return "its name is not its pod's followed by a number"
	case c.Rival != "":
		return "VolumeChange " + c.Rival + " is for the same pod"
	case c.Policy == nil:
		return "its policy is gone"
	case c.Policy.Spec.Paused:
		return "its policy is paused"
	}
	member, what := c.Member(), "its StatefulSet"
	if spec.SelectedClaim != "" {
		what = "its claim"
	}
	switch {
	case member == nil || !c.Target.Targeted:
		return what + " is gone, or no longer targeted"
	case c.Target.Obstacle != nil || member.Obstacle != nil:
		return what + " may not be changed now"
	case misnames(spec, member):
		return "it names a claim that is not its pod's"
	}
	c.member, c.pod = need.Assess(c.Policy, c.Classes, member), member.Pod
	// Once the set names a filled volume there is no way back: its pods cannot start without it.
	if c.Draining && (spec.Operation != v1alpha1.OperationFill || !c.member.Fills.Named) {
		return "Stowage is being uninstalled"
	}
	for _, pin := range spec.Claims {
		i := slices.IndexFunc(c.member.Needs, func(n need.Need) bool {
			return n.Volume.Name == pin.Volume && n.Claim.Name == spec.ClaimName(pin.Volume) && n.Claim.UID == pin.UID
		})
		if i < 0 || c.member.Needs[i].Claim.DeletionTimestamp != nil {
			return "claim " + member.ClaimName(pin.Volume) + " is gone"
		}
		declared, pinned := c.member.Needs[i], c.member.Needs[i]
		pinned.Growth = model.GrowthOf(pinned.Claim, pin.Size, c.pod)
		if pinned.Stage == model.Unasked && !c.mayAsk(declared, pin.Size) {
			return "what is declared for claim " + pinned.Claim.Name + " has changed"
		}
		c.pinned = append(c.pinned, pinned)
	}
	return ""
}

// Member is the one that the change is for. It is nil if its target is gone, or can have none of that name.
func (s State) Member() *target.Member {
	if s.Target == nil {
		return nil
	}
	return s.Target.Member(model.MemberIn(&s.Change.Spec))
}

// misnames reports whether a move looks for any volume in another claim than the member's.
func misnames(spec *v1alpha1.VolumeChangeSpec, member *target.Member) bool {
	wrong := func(volume string) bool { return spec.ClaimName(volume) != member.ClaimName(volume) }
	return slices.ContainsFunc(spec.Moves, func(move v1alpha1.ClaimMove) bool {
		return wrong(move.Volume) || slices.ContainsFunc(move.From, func(source v1alpha1.PinnedSource) bool { return wrong(source.Volume) })
	})
}

// mayAsk reports whether a claim may still be asked for a size. Once the pod is down, a raised size does not call the
// growth off: the next change takes it further.
func (c *changing) mayAsk(declared need.Need, size resource.Quantity) bool {
	if declared.Move != nil {
		return false
	}
	if c.Change.Spec.Expansion == v1alpha1.ExpansionOffline && !MayEvict(c.Change) {
		return declared.Way != "" && declared.Size.Cmp(size) >= 0
	}
	return declared.Way == c.Change.Spec.Expansion && declared.Size.Cmp(size) == 0
}

func (c *changing) at(wanted model.Stage) []need.Need {
	return pick.Where(c.pinned, func(n need.Need) bool { return n.Stage == wanted })
}

func (c *changing) refusal() *report.Report {
	if c.Answer == nil {
		return nil
	}
	return c.Answer.Refusal
}

func requestsFor(needs []need.Need) []model.SizeRequest {
	var requests []model.SizeRequest
	for _, n := range needs {
		requests = append(requests, model.SizeRequest{Claim: n.Claim, Size: n.Size})
	}
	return requests
}

func describe(needs []need.Need) string {
	var parts []string
	for _, n := range needs {
		parts = append(parts, fmt.Sprintf("%s to %s", n.Claim.Name, &n.Size))
	}
	return report.Clip(strings.Join(parts, ", "), report.MaxQuote)
}

// nudge returns a Nudge if a filesystem waits and the pod has not been told of it yet.
func (c *changing) nudge() (Action, bool) {
	if !model.OnNode(c.pod) {
		return Action{}, false
	}
	token, due := need.NudgeToken(c.pod, pick.Where(c.at(model.AwaitingNode), func(n need.Need) bool { return !n.Idle }))
	return Action{Verb: Nudge, Pod: c.pod, Token: token}, due
}

// record moves the change to a step, or stays in it. It is a Wait if the status says all this already.
func (c *changing) record(step v1alpha1.Step, report *report.Report, edits ...func(*v1alpha1.VolumeChangeStatus)) Action {
	status := *c.Change.Status.DeepCopy()
	if status.Step != step || status.StepTime == nil {
		status.Step, status.StepTime = step, new(metav1.NewTime(c.Now))
	}
	report.SetConditions(&status.Conditions, c.Change.Generation, c.Now)
	for _, edit := range edits {
		edit(&status)
	}
	if equality.Semantic.DeepEqual(status, c.Change.Status) {
		return Action{Verb: Wait}
	}
	return Action{Verb: Record, Status: status}
}

func (a Action) recheckAfter(delay time.Duration) Action {
	a.RecheckAfter = model.Sooner(a.RecheckAfter, delay)
	return a
}

// postpone goes back to the last step before the eviction, or stays there, for a cause that no watch reports.
func (c *changing) postpone(report *report.Report) Action {
	step := v1alpha1.StepPending
	if len(c.Change.Status.Moves) > 0 {
		step = v1alpha1.StepCopying
	}
	return c.record(step, report, func(s *v1alpha1.VolumeChangeStatus) { s.Hold = nil }).recheckAfter(model.PollInterval)
}

func (c *changing) cancel(why string) Action {
	return c.record(v1alpha1.StepCancelled, &report.Report{Reason: v1alpha1.ReasonCancelled, Message: "Cancelled, because " + why + "."})
}

// summary says what a change has done.
func (c *changing) summary() string {
	var said []string
	for _, move := range c.Change.Spec.Moves {
		claim := c.Change.Spec.ClaimName(move.Volume)
		switch {
		case move.Restore != nil:
			said = append(said, fmt.Sprintf("Rolled %s back to the volume of %s.", claim, move.Restore.Name))
		case len(move.From) > 0:
			said = append(said, fmt.Sprintf("Filled %s.", claim))
		default:
			said = append(said, fmt.Sprintf("Moved %s to %s of class %q.", claim, &move.Size, move.StorageClassName))
		}
	}
	if len(c.pinned) > 0 {
		said = append(said, "Grew "+describe(c.pinned)+".")
	}
	return cmp.Or(strings.Join(said, " "), "Replaced pod "+c.Change.Spec.Pod+".")
}

func (c *changing) succeed() Action {
	message := c.summary()
	if len(c.at(model.AwaitingNode)) > 0 {
		message += " The filesystem follows when a pod mounts it."
	}
	return c.record(v1alpha1.StepSucceeded, &report.Report{Reason: v1alpha1.ReasonSatisfied, Message: message})
}

// GoesOn reports whether a change that has begun will reach its end, if nothing fails.
func GoesOn(state State) bool {
	c, change := &changing{State: state}, state.Change
	if change.Status.Committed {
		return true
	}
	return model.Disallowed(c.Policy, change) == "" && change.DeletionTimestamp == nil && c.load() == "" && (!MayEvict(change) || c.stillDue())
}
