package recreate

import (
	"errors"
	"flag"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/argocd"
	"stowage.dev/stowage/test/kube"
)

// history is one recreate, with Kubernetes played around it. It ends the test at any step that breaks an invariant.
type history struct {
	state
	t    *rapid.T
	api  *kube.Memory
	kube *kube.Cluster
	// seen is the set as the StatefulSet controller last saw it. It goes on acting on that until it looks again.
	seen *appsv1.StatefulSet
	// deleted means that a user has deleted the set, and disturbed that one has done anything at all.
	deleted, disturbed, uninstalled bool
	// wantsRetain means that a user has changed the retention.
	wantsRetain bool
}

func newHistory(t *rapid.T, start state) *history {
	h := &history{state: start, t: t}
	now := func() time.Time { return h.now }
	h.api = kube.NewMemory(now, func(err error) { t.Fatal(err) }, kube.Single(&h.live), kube.ByOrdinal(&h.pods), kube.ByName(&h.claims))
	h.kube = kube.New(h.api, h.live.Namespace, now)
	h.kube.MissesClaims = true
	h.kube.Collects = func(object client.Object) {
		h.require(h.deleted, object.GetName()+" goes only with a set that a user has deleted")
	}
	return h
}

func (h *history) require(holds bool, rule string) {
	if !holds {
		h.t.Fatalf("This breaks the rule that %s.", rule)
	}
}

func (h *history) running() bool { return h.live != nil && h.live.DeletionTimestamp == nil }

// pass is one of the operator's, which dies after some writes.
func (h *history) pass(writes int) {
	if h.journal == nil {
		return
	}
	next := decide(h.state)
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
		return []func(){func() { justMarked(&h.state) }}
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
	h.api.Delete(h.live, client.PropagationPolicy(metav1.DeletePropagationOrphan))
}

func (h *history) create() {
	h.require(!h.deleted && !h.uninstalled, "a set that a user has removed stays away")
	set, err := successor(h.journal.Set)
	h.require(err == nil, "the pending edit can be carried out")
	set.UID, set.Generation, set.Status = "new", 1, appsv1.StatefulSetStatus{CurrentRevision: "r1", UpdateRevision: "r1"}
	h.live = set
}

func (h *history) look() {
	if h.running() {
		h.kube.ObserveSet(h.live, "r1", true)
		h.seen = h.live.DeepCopy()
	}
}

// sync makes no pod, so that drained ones stay away. Its cache may still show them as the set's own.
func (h *history) sync() {
	h.kube.AdoptPods(h.seen)
	for _, pod := range h.pods {
		h.kube.OwnClaims(h.seen, pod)
	}
}

func (h *history) collect() {
	h.kube.CollectGarbage()
	h.checkPruning()
}

// remove leaves out a successor whose creation the journal has yet to note: it would be created once more.
func (h *history) remove(how metav1.DeletionPropagation) {
	if !h.running() || (h.journal != nil && h.journal.Step == stepDeleted) {
		return
	}
	h.deleted = true
	h.api.Delete(h.live, client.PropagationPolicy(how))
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
				podUnready(&h.state)
			}
		},
		"delete the policy":        func() { policyGone(&h.state) },
		"drain the pods":           func() { podsGone(&h.state) },
		"delete the set":           func() { h.remove(metav1.DeletePropagationBackground) },
		"delete it, in foreground": func() { h.remove(metav1.DeletePropagationForeground) },
		"uninstall":                func() { h.uninstalled, h.hasService = true, false; h.remove(metav1.DeletePropagationBackground) },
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
		h := newHistory(random, journalled(t, tracked))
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
