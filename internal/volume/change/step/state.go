// Package step owns what every step of a VolumeChange works with: the state that it reads, the action that it returns,
// and how it records its progress.
package step

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/eviction"
	"stowage.dev/stowage/internal/mover"
	"stowage.dev/stowage/internal/mover/channel"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target"
)

// State is all that a change's next step depends on. Some parts are costly to read, and functions of the packages change,
// swap and transfer tell the controller when a step needs them.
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
	// Events are those of the change's claims. They are needed only while ReadsResizerEvents holds.
	Events []corev1.Event
	// HoldLead is how long a Ready pod goes on serving once its step is Evicting.
	HoldLead time.Duration
	// GateOpen means that the API server would still take a new pod on the claims. It is needed only while the step is Evicting.
	GateOpen bool
	// Rival names another change of the pod that has work left. It is needed only while the step is Pending.
	Rival string
	// Draining means that Stowage is being uninstalled. It is needed only while model.Drains holds.
	Draining bool
	// Comeback is what the pod's return depends on. It is needed only while ReadsComeback holds.
	Comeback eviction.State
	// MoveState is empty unless the spec has moves.
	MoveState MoveState
	// Answer is nil at first. After a Probe or a refused write, the controller sets it and decides once more on the same state.
	Answer *Answer
}

// MoveState is what a move, a fill or a rollback also depends on. It is read whether or not the policy and the target exist.
type MoveState struct {
	// Pod is the one that has the name of the change's pod.
	Pod *corev1.Pod
	// Claims are those of MoveClaimNames that exist.
	Claims map[string]*corev1.PersistentVolumeClaim
	// Volumes are those that the status names and, while ReadsAllVolumes holds, all that are bound to the claims.
	Volumes map[string]*corev1.PersistentVolume
	// Mover writes the new volumes. In a remote copy it is the sink, and Source reads the old ones for it.
	Mover, Source *corev1.Pod
	// Channel is the line to the mover.
	Channel channel.Status
	// NetworkPolicy is that of the change's pods. It is needed only while ReadsNetworkPolicy holds.
	NetworkPolicy *networkingv1.NetworkPolicy
	// Nodes are those of NodeNames that exist.
	Nodes map[string]*corev1.Node
	// Survey is nil until a phase has asked for it.
	Survey *Surroundings
	// FailedMounts are the events of that reason of the pod that SlowToMount returns.
	FailedMounts []corev1.Event
	// Progress is the mover's last word, if it could be read.
	Progress *mover.Progress
	// Usage has the latest measurement of the claims that have one.
	Usage map[string]model.Sample
	// Neighbours are all the namespace's pods. They are needed only while ReadsNeighbours holds.
	Neighbours []corev1.Pod
	// Image is Stowage's own.
	Image string
	// WriteTracker means that the nodes run one.
	WriteTracker bool
}

// Answer is how the API server took a request.
type Answer struct {
	// Refusal is nil if it would accept.
	Refusal *report.Report
	// NamespaceGoing means that nothing can be created any more.
	NamespaceGoing bool
}

// FindMember returns the member that the change is for. It is nil if its target is gone, or can have none of that name.
func (s State) FindMember() *target.Member {
	if s.Target == nil {
		return nil
	}
	return s.Target.Member(model.MemberIn(&s.Change.Spec))
}

// IsMover reports whether a pod is one that the change runs to fill its new volumes.
func (s State) IsMover(pod *corev1.Pod) bool {
	return pod.Name == model.MoverName(s.Change) || pod.Name == model.SourceName(s.Change)
}

// NodeNames lists the nodes that a copy works on. It needs the pods of the state.
func (s MoveState) NodeNames(change *v1alpha1.VolumeChange) []string {
	if change.Status.Copy == nil || change.Status.Copy.Remote == nil || change.Status.Committed {
		return nil
	}
	names := sets.New(change.Status.Copy.Remote.From)
	for _, pod := range []*corev1.Pod{s.Pod, s.Mover, s.Source} {
		if pod != nil {
			names.Insert(pod.Spec.NodeName)
		}
	}
	return sets.List(names.Delete(""))
}

// MoveClaimNames lists the claims that a change's moves may read or write.
func MoveClaimNames(change *v1alpha1.VolumeChange) []string {
	var names []string
	for _, move := range change.Spec.Moves {
		names = append(names, change.Spec.ClaimName(move.Volume), model.NewClaimName(change, move), model.KeptClaimName(change, move))
		for _, source := range move.From {
			names = append(names, change.Spec.ClaimName(source.Volume))
		}
	}
	return names
}
