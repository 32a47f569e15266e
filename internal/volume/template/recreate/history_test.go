package recreate

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/test/argocd"
)

// history is a model of Kubernetes around one recreate. It ends the test at any step that breaks an invariant.
type history struct {
	world
	t *rapid.T
	// seen is the set as the StatefulSet controller last saw it. It goes on acting on that until it looks again.
	seen *appsv1.StatefulSet
	// deleted means that a user has deleted the set, and disturbed that one has done anything at all.
	deleted, disturbed, uninstalled bool
	// wantsRetain means that a user has changed the retention.
	wantsRetain bool
}

func (h *history) require(holds bool, rule string) {
	if !holds {
		h.t.Fatalf("This breaks the rule that %s.", rule)
	}
}

func (h *history) running() bool { return h.live != nil && h.live.DeletionTimestamp == nil }

func ownerOf(set *appsv1.StatefulSet) []metav1.OwnerReference {
	return []metav1.OwnerReference{{Kind: "StatefulSet", Name: set.Name, UID: set.UID, Controller: new(true)}}
}

// pass is one of the operator's, which dies after some writes.
func (h *history) pass(writes int) {
	if h.journal == nil {
		return
	}
	next := decide(h.world)
	h.t.Logf("At %s it decides to %s, with %d writes left.", h.journal.Step, next, writes)
	all := h.writesOf(next)
	for _, write := range all[:min(writes, len(all))] {
		write()
		h.checkPruning()
	}
}

func (h *history) checkPruning() {
	var sets []appsv1.StatefulSet
	if h.live != nil {
		sets = append(sets, *h.live)
	}
	for _, claim := range h.claims {
		h.require(h.deleted || len(argocd.Pruned(sets, []corev1.PersistentVolumeClaim{*claim})) == 0, "Argo CD prunes no claim")
	}
}

func (h *history) eachOf(claims []*corev1.PersistentVolumeClaim, edit func(*corev1.PersistentVolumeClaim)) []func() {
	var writes []func()
	for _, claim := range claims {
		writes = append(writes, func() { edit(claim) })
	}
	return writes
}

func (h *history) writesOf(next verb) []func() {
	advance := func(to step) func() { return func() { h.journal.Step = to } }
	drop := func() { h.journal = nil }
	switch next {
	case markSet:
		return []func(){func() { justMarked(&h.world) }}
	case protectClaims:
		return h.eachOf(h.unprotected(), func(claim *corev1.PersistentVolumeClaim) { h.protect(claim, "namespace") })
	case unpinClaims:
		return h.eachOf(h.claimsWhere(pinned), h.unpin)
	case noteStanding:
		return []func(){advance(stepPreparing)}
	case deleteSet:
		return []func(){advance(stepDeleting), h.orphan, advance(stepDeleted)}
	case noteDeleted:
		return []func(){advance(stepDeleted)}
	case createSet:
		return []func(){h.create, advance(stepPreparing)}
	case unmarkSet:
		return []func(){func() { delete(h.live.Annotations, v1alpha1.RecreatingAnnotation) }}
	case noteStuck:
		return []func(){func() { h.journal.Stuck = true }}
	case doubt:
		return []func(){advance(stepInDoubt)}
	case abandon:
		return []func(){advance(stepAbandoned)}
	case forget:
		return []func(){drop}
	}
	return nil
}

func (h *history) orphan() {
	h.require(h.live.UID == h.journal.Set.UID, "only the journalled set is deleted")
	h.require(len(h.live.Labels) == len(h.journal.Set.Labels), "no edit is lost")
	terminatingWith(metav1.FinalizerOrphanDependents)(&h.world)
}

func (h *history) create() {
	h.require(!h.deleted && !h.uninstalled, "a set that a user has removed stays away")
	set, err := successor(h.journal.Set)
	h.require(err == nil, "the wish can be fulfilled")
	set.UID, set.Generation, set.Status = "new", 1, appsv1.StatefulSetStatus{CurrentRevision: "r1", UpdateRevision: "r1"}
	h.live = set
}

func (h *history) look() {
	if h.running() {
		h.live.Status.ObservedGeneration = h.live.Generation
		h.seen = h.live.DeepCopy()
	}
}

// sync is the StatefulSet controller's. It sees to the claims of its pods, unless another set of its name owns them.
func (h *history) sync() {
	for _, pod := range h.pods {
		if len(pod.OwnerReferences) == 0 && h.running() && h.seen.UID == h.live.UID {
			pod.OwnerReferences = ownerOf(h.live)
		}
	}
	for ordinal := range h.pods {
		claim := h.claims[fmt.Sprint("data-db-", ordinal)]
		switch {
		case claim == nil:
		case !deletesClaims(h.seen):
			claim.OwnerReferences = slices.DeleteFunc(claim.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == h.seen.UID })
		case metav1.GetControllerOf(claim) == nil:
			claim.OwnerReferences = append(claim.OwnerReferences, ownerOf(h.seen)...)
		}
	}
}

// collect is the garbage collector's. It orphans the pods, and misses the claims, as it may one that was owned late.
func (h *history) collect() {
	if h.live != nil && !h.running() {
		for _, pod := range h.pods {
			if slices.Contains(h.live.Finalizers, metav1.FinalizerOrphanDependents) {
				pod.OwnerReferences = nil
			}
		}
		h.live = nil
		h.checkPruning()
		return
	}
	garbage := func(object metav1.Object) bool {
		owners := object.GetOwnerReferences()
		left := pick.Where(owners, func(owner metav1.OwnerReference) bool {
			return isNamespace(owner) || (h.live != nil && owner.UID == h.live.UID)
		})
		object.SetOwnerReferences(left)
		gone := len(owners) > 0 && len(left) == 0
		h.require(!gone || h.deleted, object.GetName()+" goes only with a set that a user has deleted")
		return gone
	}
	maps.DeleteFunc(h.pods, func(_ int, pod *corev1.Pod) bool { return garbage(pod) })
	maps.DeleteFunc(h.claims, func(_ string, claim *corev1.PersistentVolumeClaim) bool { return garbage(claim) })
}

// remove leaves out a successor whose creation the journal has yet to note: it would be created once more.
func (h *history) remove(foreground bool) {
	if !h.running() || (h.journal != nil && h.journal.Step == stepDeleted) {
		return
	}
	if h.deleted = true; foreground {
		terminatingWith(metav1.FinalizerDeleteDependents)(&h.world)
	} else {
		h.live = nil
	}
}

func (h *history) disturbances() map[string]func() {
	return map[string]func(){
		"label the set": func() {
			if h.running() {
				h.live.Labels["edited"] = "yes"
			}
		},
		"ask for Retain": func() {
			if h.running() {
				h.wantsRetain, h.live.Spec.PersistentVolumeClaimRetentionPolicy = true, nil
				h.live.Generation++
			}
		},
		"edit the policy": func() {
			if h.policy != nil {
				h.policy.Generation++
			}
		},
		"fail a pod": func() {
			if h.pods[1] != nil {
				podUnready(&h.world)
			}
		},
		"delete the policy":        func() { policyGone(&h.world) },
		"drain the pods":           func() { podsGone(&h.world) },
		"delete the set":           func() { h.remove(false) },
		"delete it, in foreground": func() { h.remove(true) },
		"uninstall":                func() { h.uninstalled, h.hasService = true, false; h.remove(false) },
	}
}

func (h *history) checkEnd() {
	switch {
	case h.journal != nil:
		h.require(h.disturbed && h.live == nil && h.journal.Report().Stalled, "a journal stays only for a set that is gone, and says why")
	case h.live == nil:
		h.require(h.deleted || h.uninstalled || (h.policy == nil && len(h.pods) == 0), "the last copy of a set is kept")
	default:
		h.require(h.live.Annotations[v1alpha1.RecreatingAnnotation] == "" && deletesClaims(h.live) != h.wantsRetain,
			"a set ends unmarked, with the retention that its user asked for")
		for _, claim := range h.claims {
			h.require(!pinned(claim) && !slices.ContainsFunc(claim.OwnerReferences, isNamespace), "no claim stays pinned")
			h.require(h.wantsRetain || ownedBy(claim, h.live.UID), "a set owns the claims that it owned, with a pod or without")
		}
		size := h.live.Spec.VolumeClaimTemplates[0].Spec.Resources.Requests.Storage().String()
		h.require(h.disturbed || (h.live.UID == "new" && size == "2Gi"), "a recreate that no user disturbs is finished")
	}
}

// The seed is fixed. RAPID_SEED and RAPID_CHECKS search further.
func TestAnyHistoryKeepsClaimsAndPods(t *testing.T) {
	if os.Getenv("RAPID_SEED") == "" {
		if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "1000")); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, func(random *rapid.T) {
		h := &history{world: journalled(t, tracked), t: random}
		h.claims["data-db-2"] = h.claims["data-db-1"].DeepCopy()
		h.claims["data-db-2"].Name = "data-db-2" // A scale-down has left it.
		h.look()
		turns := []func(){h.look, h.sync, h.collect, func() { h.now = time.Unix(120, 0) }}
		disturbances := h.disturbances()
		for range rapid.IntRange(0, 3).Draw(random, "disturbances") + 1 {
			for range rapid.IntRange(0, 12).Draw(random, "passes") {
				h.pass(3 - rapid.IntRange(0, 3).Draw(random, "writes lost"))
				for _, turn := range rapid.SliceOfN(rapid.IntRange(0, len(turns)-1), 0, 3).Draw(random, "turns") {
					turns[turn]()
				}
			}
			if rapid.Bool().Draw(random, "disturbed") {
				h.disturbed = true
				disturbances[rapid.SampledFrom(slices.Sorted(maps.Keys(disturbances))).Draw(random, "disturbance")]()
			}
		}
		for range 16 {
			h.pass(3)
			for _, turn := range turns {
				turn()
			}
		}
		h.checkEnd()
	})
}
