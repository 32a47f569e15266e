package recreate

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
)

// state is all that a recreate's next step depends on.
type state struct {
	now     time.Time
	journal *Journal
	// live is the set that has the name now, if one does.
	live   *appsv1.StatefulSet
	pods   map[int]*corev1.Pod
	claims map[string]*corev1.PersistentVolumeClaim
	// policy is the one that began the recreate, if it still exists.
	policy     *v1alpha1.VolumePolicy
	hasService bool
	// draining means that Stowage is being uninstalled.
	draining bool
	// finalIsDue means that the set has no policy, or that an uninstall waits for it. It is set only for a final recreate.
	finalIsDue bool
	// losesData means that the successor would start a pod without its data.
	losesData bool
}

type verb string

const (
	wait          verb = "wait"
	markSet       verb = "mark the set"
	protectClaims verb = "protect the claims"
	unpinClaims   verb = "unpin the claims"
	deleteSet     verb = "delete the set"
	noteDeleted   verb = "note that it is deleted"
	relabelPods   verb = "relabel the pods"
	createSet     verb = "create the set"
	restoreSet    verb = "create the set as it was"
	unmarkSet     verb = "unmark the set"
	noteStanding  verb = "note that there is a set"
	noteStuck     verb = "note that it is stuck"
	doubt         verb = "note the doubt"
	abandon       verb = "abandon"
	forget        verb = "forget"
)

func decide(w state) verb {
	next := w.forSet()
	unpins := next == forget && len(w.claimsWhere(pinned)) > 0
	switch {
	case (next == createSet || (w.standing() && (next == unmarkSet || next == forget))) && len(w.relabellings()) > 0:
		return relabelPods
	case (unpins || next == unmarkSet) && w.standing() && w.journal.Step != stepPreparing:
		return noteStanding
	case !unpins:
		return next
	case w.standing() && w.live.Status.ObservedGeneration == 0:
		return wait // Until it has seen the new set, the StatefulSet controller may give the claims to the old one.
	default:
		return unpinClaims
	}
}

func (w state) standing() bool { return w.live != nil && w.live.DeletionTimestamp == nil }

func (w state) forSet() verb {
	old := w.journal.Set
	switch {
	case w.live == nil:
		return w.whileSetIsGone()
	case w.live.UID == old.UID && w.live.DeletionTimestamp != nil:
		return w.terminating()
	case w.live.UID == old.UID && w.objection() == "":
		return w.prepare()
	case marked(w.live, old):
		return unmarkSet // The successor, or the old set after a change of mind.
	default:
		return forget // Done, or its owner has made the set again.
	}
}

func (w state) prepare() verb {
	switch {
	case !marked(w.live, w.journal.Set):
		return markSet
	case len(w.unprotected()) > 0:
		return protectClaims
	default:
		return deleteSet
	}
}

func (w state) terminating() verb {
	// The admission policy cannot see writes to the scale subresource, so the journal follows them.
	rescaled := ptr.Deref(w.live.Spec.Replicas, 1) != ptr.Deref(w.journal.Set.Spec.Replicas, 1)
	switch {
	case w.journal.Step == stepDeleted && !w.journal.Stuck && w.now.Sub(w.live.DeletionTimestamp.Time) > time.Minute:
		return noteStuck
	case w.journal.Step == stepDeleted && !rescaled:
		return wait
	case w.journal.Step == stepDeleted, w.journal.Step == stepDeleting && slices.Contains(w.live.Finalizers, metav1.FinalizerOrphanDependents):
		return noteDeleted
	default:
		return forget // Someone else is deleting it.
	}
}

func (w state) whileSetIsGone() verb {
	orphans := 0
	for _, pod := range w.pods {
		if pod.DeletionTimestamp == nil && metav1.GetControllerOf(pod) == nil {
			orphans++
		}
	}
	// Deleting what is not there leaves no trace, so an uninstall shows only in what else it removes. Helm removes a
	// Service before a StatefulSet.
	uninstalled := (w.journal.HadService && !w.hasService) || (w.journal.Policy.SameRelease && w.policy == nil)
	switch step := w.journal.Step; {
	case step == stepPreparing, step == stepAbandoned && orphans == 0, step == stepInDoubt && w.policy == nil && !w.journal.Final:
		return forget
	case step == stepAbandoned, step == stepInDoubt:
		return wait
	case step == stepDeleting && orphans == 0 && ptr.Deref(w.journal.Set.Spec.Replicas, 1) > 0:
		return doubt // A user's delete takes the pods along, but so does a drain while the operator is down.
	case uninstalled:
		return abandon
	case step == stepDeleting:
		return noteDeleted
	case w.losesData:
		return restoreSet
	default:
		return createSet
	}
}
