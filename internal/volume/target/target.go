// Package target owns the seam between the engine and whatever has the claims. A target says which claims belong together,
// which pod uses them, and when that pod may stop. Each kind has an adapter in a folder below this one.
package target

import (
	"iter"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
)

// Target is a group of claims that one policy manages, as the adapter of its kind describes it.
type Target struct {
	Adapter
	Kind, Name string
	// Targeted means that the policy is in force for it.
	Targeted bool
	// Obstacle says why it must be left alone.
	Obstacle *report.Report
	// Recreate is set while its object is being replaced.
	Recreate *report.Report

	// Members are those that have a pod or a claim, in the order in which they are shown. Replicas is how many it should have.
	Members  []*Member
	Replicas int
	// Claims are those of the members, by name. Kept are the claims that hold their replaced volumes.
	Claims map[string]*corev1.PersistentVolumeClaim
	Kept   []*corev1.PersistentVolumeClaim
	// Changes are those of any policy for the members.
	Changes []v1alpha1.VolumeChange

	// Volumes are what is declared for each member.
	Volumes []model.Volume
	// Templates are the claims that each new pod gets now. A pending edit is to add Added.
	Templates, Added []corev1.PersistentVolumeClaim
	// Reshaped are the volumes that it is to add or remove.
	Reshaped []string
	// IdleCounts means that a claim which no pod mounts is wanted as much as the others, as a user may stop its pods to let it grow.
	IdleCounts bool

	Workload Workload
	// Topology is nil if nobody has looked where the volumes are. None then has to follow its pod.
	Topology *placement.Topology
}

// Workload is what makes a target's pods. It is empty if that is not known.
type Workload struct {
	Pod      *corev1.PodTemplateSpec
	Selector *metav1.LabelSelector
	// MinReady is how long a pod has to be Ready to count as available.
	MinReady time.Duration
	// OneByOne means that no pod is made while another is down.
	OneByOne bool
	Deleting bool
	// Operated means that something else owns it, such as another operator.
	Operated bool
	// Own means that it belongs to one of Stowage's workloads, which wants each of its pods to get the newest template.
	Own bool
	// SharesClaims means that all its pods have the same claims, and that one may come on any node at any time.
	SharesClaims bool
	// DeletesSurplus means that the claims of a member go when that is scaled away.
	DeletesSurplus bool
}

// Adapter is what each kind of target does in its own way.
type Adapter interface {
	// Member returns the member of a name, which may have neither a pod nor a claim. It is nil if there can be none.
	Member(name string) *Member
	// ClaimName is the claim in which a member has a volume, or would have it.
	ClaimName(member *Member, volume string) string
	// ChangeFor begins the spec of a member's change, with the fields that name the target.
	ChangeFor(member *Member) v1alpha1.VolumeChangeSpec
	// Cannot is empty if a policy may allow a level here. Otherwise it tells the user what to do instead, in lower case.
	Cannot(level v1alpha1.Allow) string
	// Succeed edits the claim that is about to take an old one's name, on a new volume or on a restored one.
	Succeed(old, successor *corev1.PersistentVolumeClaim, restored bool)
	// Order is asked for only if the pods can be restarted.
	Order() Order
}

// Order is what a workload's own controller adds to the rules for stopping a pod. It is of the moment when it was made.
type Order interface {
	// Obstacle says why a pod that its workload runs may not be evicted now, or is nil if it may.
	Obstacle(member *Member, purpose Purpose, budget *Budget) *report.Report
	// AwaitsRollout reports whether a pod may not be stopped until the controller has replaced others.
	AwaitsRollout(member *Member, purpose Purpose) bool
	// WouldReturn reports whether a pod would be made again, with the pods that are down now.
	WouldReturn(member *Member, budget *Budget) bool
	// BehindAnother reports whether the controller gets no further than another member.
	BehindAnother(member *Member) bool
	// ReturnsAfter reports whether the pod of a name is made again only once a member is back.
	ReturnsAfter(pod string, member *Member) bool
	// Followers names the pods that the controller does not make while a member is down.
	Followers(member *Member) iter.Seq[string]
	// ChangesWithRestarts reports whether the restart of one pod may alter these answers.
	ChangesWithRestarts() bool
}

// Purpose is why a pod is to be stopped, as far as that bears on when it may be.
type Purpose int

const (
	// ToChange is a restart where the pod is. It waits for any rollout, and never brings one about.
	ToChange Purpose = iota
	// ToRelocate takes the place of the controller's own update of the pod, which would leave it Pending.
	ToRelocate
	// ToRelocateNow is ToRelocate for a pod that is meant to go even if the controller would not update it.
	ToRelocateNow
)

// Member is one pod's worth of a target: the claims that change together, and the pod that uses them.
type Member struct {
	Target *Target `json:"-"`
	// Name outlasts the pod, and begins the names of the member's changes. The change controller finds a held pod by it.
	Name string
	// Turn puts members that are otherwise alike in order. The lowest goes first.
	Turn int
	// Obstacle says why this member alone must be left as it is.
	Obstacle *report.Report

	// Pod is nil if there is none. PodName is empty only if nobody knows what it will be.
	Pod     *corev1.Pod
	PodName string
	// Companions are the workload's other pods on the same claims. They stop together with Pod.
	Companions []*corev1.Pod
	// Next is the pod that would replace it. It is set only if the target has a Topology.
	Next *corev1.Pod
	// Wanted means that it is not scaled away.
	Wanted bool
	// Owned means that the workload controls the pod, and Current that a new pod would be of the same revision.
	Owned, Current bool
	// Mounted are the volumes that a container uses. A kubelet never mounts, and so never grows, any other.
	Mounted []string
	// Lacks are the templates that are newer than the pod. Former are the pod's volumes from templates that are gone.
	Lacks, Former []string
	// Outdated means that the pod has to be replaced, because its volumes are not those of the templates.
	Outdated bool
	// Misnamed means that the pod has its DNS name under a Service that its workload has left. Only a new pod gets another.
	Misnamed bool
}

func (t *Target) String() string { return t.Kind + " " + t.Name }

// Has reports whether new pods get a volume.
func (t *Target) Has(volume string) bool {
	return slices.ContainsFunc(t.Templates, func(template corev1.PersistentVolumeClaim) bool { return template.Name == volume })
}

// ClaimName is the claim in which the member has a volume, or would have it.
func (m *Member) ClaimName(volume string) string { return m.Target.ClaimName(m, volume) }

// Claim is nil if the member has none for a volume.
func (m *Member) Claim(volume string) *corev1.PersistentVolumeClaim {
	return m.Target.Claims[m.ClaimName(volume)]
}
