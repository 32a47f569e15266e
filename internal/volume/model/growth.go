package model

import (
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
)

type Stage int

const (
	Unasked      Stage = iota // the claim's request has to change
	Requested                 // the driver has yet to grow the disk
	AwaitingNode              // the disk has grown, and the filesystem has not
	Grown
)

// Growth is how far a claim is on its way to a size.
type Growth struct {
	Stage Stage
	// Size is the next size that the claim can reach. A resizer takes up a new request only once the filesystem has
	// caught up with the last.
	Size resource.Quantity
	// Failure is the error of the present stage, if it has one.
	Failure  string
	FailedAt time.Time
	// Infeasible means that the driver called the request impossible, so that a restart would not help.
	Infeasible bool
	// AttemptedAt is when the resizer last took the claim up.
	AttemptedAt time.Time
	// NodeBusy means that a kubelet is growing the filesystem now.
	NodeBusy bool
	// NodeDueAt is since when both the disk and the pod have been there for a kubelet to grow the filesystem.
	NodeDueAt time.Time
}

// GrowthOf reads a claim's status. Conditions of earlier stages linger there, so the latest stage wins.
func GrowthOf(claim *corev1.PersistentVolumeClaim, size resource.Quantity, pod *corev1.Pod) Growth {
	capacity, request := *claim.Status.Capacity.Storage(), *claim.Spec.Resources.Requests.Storage()
	if capacity.Cmp(size) >= 0 {
		return Growth{Stage: Grown, Size: size}
	}
	allocated, tracked := claim.Status.AllocatedResources[corev1.ResourceStorage]
	if !tracked {
		allocated = request
	}
	if waitsForNode(claim) && allocated.Cmp(capacity) > 0 {
		if allocated.Cmp(size) < 0 {
			size = allocated
		}
		return nodeGrowth(claim, size, pod)
	}

	g := Growth{Stage: Requested, Size: size}
	if resizing := ClaimCondition(claim, corev1.PersistentVolumeClaimResizing); resizing != nil {
		g.AttemptedAt = resizing.LastTransitionTime.Time
	}
	// An error is about the allocated size, and says nothing of a request that has changed since.
	// Where no allocation is tracked, each retry erases the error and no request can be lowered, so only events count.
	if failed := ClaimCondition(claim, corev1.PersistentVolumeClaimControllerResizeError); failed != nil && tracked && allocated.Cmp(request) == 0 {
		g.fail(failed, resizeStatus(claim) == corev1.PersistentVolumeClaimControllerResizeInfeasible)
	}
	ownMistake := g.Failure != "" && request.Cmp(size) > 0 && claim.Annotations[v1alpha1.RequestedAnnotation] == request.String()
	switch {
	case request.Cmp(size) < 0 && !g.Infeasible:
		// The error stays, since the resizer would not repeat it for a volume that it knows to be in use.
		g.Stage = Unasked
	case request.Cmp(size) < 0 || ownMistake:
		return Growth{Stage: Unasked, Size: size}
	}
	return g
}

func nodeGrowth(claim *corev1.PersistentVolumeClaim, size resource.Quantity, pod *corev1.Pod) Growth {
	g := Growth{Stage: AwaitingNode, Size: size}
	// An error from before this pod says nothing: its kubelet tries again when it mounts the volume.
	failed := ClaimCondition(claim, corev1.PersistentVolumeClaimNodeResizeError)
	if failed != nil && pod != nil && failed.LastTransitionTime.After(pod.CreationTimestamp.Time) {
		g.fail(failed, resizeStatus(claim) == corev1.PersistentVolumeClaimNodeResizeInfeasible)
	}
	g.NodeBusy = g.Failure == "" && resizeStatus(claim) == corev1.PersistentVolumeClaimNodeResizeInProgress
	if pending := ClaimCondition(claim, corev1.PersistentVolumeClaimFileSystemResizePending); pending != nil && pod != nil {
		g.NodeDueAt = slices.MaxFunc([]time.Time{pending.LastTransitionTime.Time, pod.CreationTimestamp.Time}, time.Time.Compare)
	}
	return g
}

func (g *Growth) fail(failed *corev1.PersistentVolumeClaimCondition, infeasible bool) {
	g.Failure, g.FailedAt, g.Infeasible = report.Clip(failed.Message, report.MaxQuote), failed.LastTransitionTime.Time, infeasible
	if g.Failure == "" {
		g.Failure = string(failed.Type)
	}
}

func waitsForNode(claim *corev1.PersistentVolumeClaim) bool {
	switch resizeStatus(claim) {
	case corev1.PersistentVolumeClaimNodeResizePending, corev1.PersistentVolumeClaimNodeResizeInProgress,
		corev1.PersistentVolumeClaimNodeResizeInfeasible:
		return true
	default:
		return ClaimCondition(claim, corev1.PersistentVolumeClaimFileSystemResizePending) != nil
	}
}

func resizeStatus(claim *corev1.PersistentVolumeClaim) corev1.ClaimResourceStatus {
	return claim.Status.AllocatedResourceStatuses[corev1.ResourceStorage]
}

func ClaimCondition(claim *corev1.PersistentVolumeClaim, name corev1.PersistentVolumeClaimConditionType) *corev1.PersistentVolumeClaimCondition {
	for i, c := range claim.Status.Conditions {
		if c.Type == name && c.Status == corev1.ConditionTrue {
			return &claim.Status.Conditions[i]
		}
	}
	return nil
}

// AskDriver is the remedy for an error that is the driver's own.
func AskDriver(claim string) string {
	return "`kubectl describe pvc " + claim + "` has the driver's errors: for a full pool or a provider's quota, make room there."
}

func ExpansionFailed(claim string, g Growth, remedy string) *report.Report {
	return report.Stall(v1alpha1.ReasonExpansionFailed, "PVC %s did not grow to %s: %s. %s", claim, &g.Size, g.Failure, remedy)
}

// Drivers have no reliable code for "the volume is in use": the CSI specification asks for FailedPrecondition, and many
// answer Internal to everything. So their words count too.
var (
	saysInUse = regexp.MustCompile(`(?i)code = FailedPrecondition|\b(in[ -]?use|attached|published|mounted|online|offline|detach|deallocat)`)
	// EBS and others name a volume's state in answers that only mean "later".
	saysLater = regexp.MustCompile(`(?i)optimizing|modifying|IncorrectModificationState|throttl|rate ?(limit|exceeded)|LimitExceeded|too many requests`)
)

// DetachingHelps reports whether a restart could get around a growth's error. A node grows a filesystem anew as it mounts it.
func (g Growth) DetachingHelps() bool {
	return g.Stage == AwaitingNode || (saysInUse.MatchString(g.Failure) && !saysLater.MatchString(g.Failure))
}

func (g Growth) UnderWay() bool { return g.Stage == Requested || g.Stage == AwaitingNode }
