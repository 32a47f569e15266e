package plan

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/eviction"
	"stowage.dev/stowage/internal/kit/pick"
)

// need is what one claim takes to become what is declared.
type need struct {
	growth
	claim *corev1.PersistentVolumeClaim
	// volume has this claim's own size, which autoGrow may have raised above declared.
	volume   Volume
	declared resource.Quantity
	// idle means that no pod is meant to mount the claim.
	idle bool
	// runningSince is how long its pod has given a kubelet to measure it.
	runningSince time.Time
	nodeDown     bool

	// way is how a change can grow the claim. If it is empty, then report says why none can, or the claim is satisfied.
	way    v1alpha1.Expansion
	report *Report
	// fallback means that a restart is to get around an error, and is not the usual way for the class.
	fallback bool
	// move is set if the claim needs another volume. Its way is then Offline.
	move *v1alpha1.ClaimMove
	// modify means that the claim has to be asked for its attributes class, and modifying that it has been.
	modify, modifying bool
}

func needOf(claim *corev1.PersistentVolumeClaim, volume Volume, pod *corev1.Pod) need {
	declared := volume.Size
	volume.Size = volume.sizeFor(claim)
	return need{growth: growthOf(claim, volume.Size, pod), claim: claim, volume: volume, declared: declared, runningSince: runningSince(pod), nodeDown: nodeDown(pod)}
}

// automatic reports whether the claim has what is declared, and not yet what autoGrow has chosen.
func (n need) automatic() bool {
	return n.stage != grown && n.hasDeclared()
}

func (n need) satisfied() bool { return n.way == "" && n.report == nil }

func (n need) stalled() bool { return n.report != nil && n.report.Stalled }

// assessor finds the needs of one set's claims.
type assessor struct {
	policy  *v1alpha1.VolumePolicy
	classes Classes
	set     Set
	volumes []Volume
}

// needs has an entry for each of a pod's claims that exists.
func (a assessor) needs(ordinal int) []need {
	var needs []need
	for _, volume := range a.volumes {
		claim := a.set.Claims[ClaimName(volume.Name, a.set.podName(ordinal))]
		if claim == nil {
			continue
		}
		n := needOf(claim, volume, a.set.Pods[ordinal])
		n.idle = !a.set.wants(ordinal) || !a.set.mounts(volume.Name, ordinal)
		if n.report = a.unfit(n, a.set.Pods[ordinal]); n.report == nil {
			a.choose(&n, ordinal)
		}
		needs = append(needs, n)
	}
	return needs
}

// unfit says why a claim's size is not the matter yet.
func (a assessor) unfit(n need, pod *corev1.Pod) *Report {
	switch {
	case n.claim.DeletionTimestamp != nil && !n.idle && onNode(pod) && usesClaim(pod, n.claim.Name) && begun(pod):
		return eviction.ClaimDeleted(pod, n.claim)
	case n.claim.DeletionTimestamp != nil:
		return progressing("Claim %s is being deleted.", n.claim.Name)
	case awaitsFill(n.claim) && len(Override(a.policy, n.volume.Name).From) == 0:
		return Stall(v1alpha1.ReasonInvalidSpec, "Claim %s waits to be filled, but volume %s has no from. "+
			"Put that back in spec.volumes, or delete the claim to start on an empty volume.", n.claim.Name, n.volume.Name)
	case n.claim.Status.Phase != corev1.ClaimBound:
		return progressing("Waiting for claim %s to be bound.", n.claim.Name)
	}
	return nil
}

// choose finds the one thing that a bound claim needs next.
func (a assessor) choose(n *need, ordinal int) {
	switch kept := a.rollbackFor(n.claim); {
	case kept != nil:
		a.chooseRollback(n, kept)
	case a.mustMove(*n):
		a.chooseMove(n)
		if n.stalled() || n.alone() {
			a.restartInstead(n, ordinal)
		}
	case n.stage != grown:
		if a.chooseWay(n, ordinal); n.alone() {
			a.restartInstead(n, ordinal)
		}
	default:
		chooseAttributes(n)
	}
}

func (a assessor) chooseWay(n *need, ordinal int) {
	pod := a.set.Pods[ordinal]
	switch {
	case !a.set.wants(ordinal) && pod != nil:
		n.report = progressing("Waiting for pod %s to go.", pod.Name)
	case n.stage == awaitingNode && (n.idle || !onNode(pod)):
		n.report = progressing("The filesystem of claim %s grows when pod %s mounts it.", n.claim.Name, a.set.podName(ordinal))
	case n.infeasible:
		n.report = n.impossible()
	case n.stage == awaitingNode:
		a.onlineUnlessFailed(n)
	default:
		a.chooseByClass(n)
	}
}

func (n need) impossible() *Report {
	remedy := "The driver calls the request impossible. Declare a size that it can give, above the claim's capacity."
	if n.stage != requested {
		remedy = "The node calls the request impossible. Repair the filesystem or the node's driver: `kubectl describe pvc " + n.claim.Name + "` has its errors."
	} else if n.automatic() {
		remedy = "The driver calls the request impossible. Set autoGrow.limit to a size that it can give."
	}
	return expansionFailed(n.claim.Name, n.growth, remedy)
}

func (n need) classGone(class string) *Report {
	return Stall(v1alpha1.ReasonClassNotFound,
		"Claim %s cannot grow to %s, because its StorageClass %s is gone. Create the class again, with allowVolumeExpansion: true.",
		n.claim.Name, &n.size, class)
}

func (a assessor) chooseByClass(n *need) {
	name := ptr.Deref(ClassOf(n.claim), "")
	class := a.classes.named(name)
	switch {
	case name == "":
		n.report = Stall(v1alpha1.ReasonClassNotExpandable,
			"Claim %s has no StorageClass, so Kubernetes cannot grow it to %s. Set %s, or declare its present size again.",
			n.claim.Name, &n.size, a.remedy(v1alpha1.AllowMove, n))
	case class == nil:
		n.report = n.classGone(name)
	case n.stage == unasked && !ptr.Deref(class.AllowVolumeExpansion, false):
		n.report = Stall(v1alpha1.ReasonClassNotExpandable,
			"Claim %s cannot grow to %s, because StorageClass %s does not allow expansion. "+
				"Set allowVolumeExpansion: true on the class if its driver can expand, set %s, or declare the present size again.",
			n.claim.Name, &n.size, name, a.remedy(v1alpha1.AllowMove, n))
	case n.idle || a.classes.growsOnline(n.volume, class):
		a.onlineUnlessFailed(n)
	case mayRestart(a.policy, n.volume.Name):
		n.way = v1alpha1.ExpansionOffline
	default:
		n.report = Stall(v1alpha1.ReasonRestartNotAllowed,
			"Claim %s (class %s) is taken to grow only while detached, which restarts its pod. Set %s or, "+
				"if the driver can grow an attached volume, set expansion: Online for volume %s in spec.volumes.",
			n.claim.Name, name, a.remedy(v1alpha1.AllowRestart, n), n.volume.Name)
	}
}

// onlineUnlessFailed falls back to a restart where that can help.
func (a assessor) onlineUnlessFailed(n *need) {
	switch {
	case n.failure == "":
		n.way = v1alpha1.ExpansionOnline
	case n.idle:
		n.report = expansionFailed(n.claim.Name, n.growth, "Kubernetes keeps trying. "+askDriver(n.claim.Name))
	case !n.detachingHelps():
		n.report = expansionFailed(n.claim.Name, n.growth, "Kubernetes keeps trying, and the pod is not restarted. "+askDriver(n.claim.Name)+" If the driver "+
			"cannot grow an attached volume, set expansion: Offline in spec.volumes and "+a.remedy(v1alpha1.AllowRestart, n)+".")
	case mayRestart(a.policy, n.volume.Name):
		n.way, n.fallback = v1alpha1.ExpansionOffline, true
	default:
		n.report = expansionFailed(n.claim.Name, n.growth,
			"Kubernetes keeps trying. "+askDriver(n.claim.Name)+" If the driver cannot grow an attached volume, set "+a.remedy(v1alpha1.AllowRestart, n)+".")
	}
}

func (a assessor) remedy(level v1alpha1.Allow, n *need) string {
	return AllowRemedy(a.policy, level, n.volume.Name)
}

func (n need) row(pod string) v1alpha1.ClaimStatus {
	row := v1alpha1.ClaimStatus{Name: n.claim.Name, Pod: pod, Volume: n.volume.Name, Declared: n.declared, Idle: n.idle}
	if capacity, ok := n.claim.Status.Capacity[corev1.ResourceStorage]; ok {
		row.Capacity = &capacity
	}
	if n.stage != grown && n.volume.Size.Cmp(n.declared) > 0 {
		row.Target = &n.volume.Size
	}
	switch {
	case n.stalled():
		row.State, row.Reason = v1alpha1.ClaimStalled, n.report.Reason
	case n.satisfied():
		row.State = v1alpha1.ClaimSatisfied
	case n.claim.Status.Phase != corev1.ClaimBound:
		row.State = v1alpha1.ClaimUnbound
	case n.modifying:
		row.State = v1alpha1.ClaimModifying
	case n.stage == requested:
		row.State = v1alpha1.ClaimGrowing
	case n.stage == awaitingNode:
		row.State = v1alpha1.ClaimAwaitingNode
	default:
		row.State = v1alpha1.ClaimPending
	}
	return row
}

func byWay(needs []need, way v1alpha1.Expansion) []need {
	return pick.Where(needs, func(n need) bool { return n.way == way })
}
