package plan

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
)

const mostNodes = 3

// stage is how far a pod has come.
type stage int

const (
	noPod stage = iota
	isPending
	isSealed
	isUnsealed
	isReady
)

// The revisions of bad edits. Under the first a node cannot become active, which it finds out only by trying. Under the
// second its agent knows that beforehand, and under the third its pod is never Ready.
const failsToTakeOver, lacksAuditFolder, neverReady = "fails", "lacks", "unready"

func (p place) canLead() bool {
	return p.stage >= isUnsealed && p.revision != failsToTakeOver && p.revision != lacksAuditFolder
}

func (p place) isBad() bool {
	return slices.Contains([]string{failsToTakeOver, lacksAuditFolder, neverReady}, p.revision)
}

type place struct {
	stage
	revision            string
	holdsKeys, isSilent bool
}

// history is a model of Kubernetes, the agents and Vault, with spec.unseal set. It ends the test at any step that
// breaks an invariant.
type history struct {
	t               *rapid.T
	nodes, replicas int32
	revision        string
	places          [mostNodes]place
	// leader is the ordinal of the active node, if that is unsealed.
	leader   int
	etcdBusy bool
	// overdue means that nothing has moved for long.
	overdue bool
	// initialized is in etcd, and stored in the Secret. keysLost means that their only holder has died.
	initialized, stored, keysLost bool
}

func (h *history) require(holds bool, rule string) {
	if !holds {
		h.t.Fatalf("This breaks the rule that %s: %+v.", rule, h.places)
	}
}

func (h *history) observe() State {
	st := state()
	st.Vault.Spec.Nodes, st.Replicas, st.Revision = h.nodes, h.replicas, h.revision
	if !h.stored {
		noKeys(&st)
	}
	if h.etcdBusy {
		etcdBusy(&st)
	}
	if h.overdue {
		later(&st)
	}
	leader := h.places[h.leader]
	for ordinal, n := range st.Nodes {
		p := h.places[ordinal]
		if p.stage >= isUnsealed && !p.canLead() && !leader.canLead() {
			failing(n)
		}
		if p.revision == lacksAuditFolder && leader.canLead() && !leader.isSilent {
			noAudit(n)
		}
		n.Pod.Annotations[v1alpha1.RevisionAnnotation] = p.revision
		n.Agent.Active, n.Agent.HoldsKeys, n.Agent.Seal.Initialized = ordinal == h.leader && p.canLead(), p.holdsKeys, h.initialized
		[]func(*Node){noPod: absent, isPending: pending, isSealed: sealed, isUnsealed: unready, isReady: func(*Node) {}}[p.stage](n)
		if p.isSilent && n.Agent != nil {
			silent(n)
		}
	}
	for len(st.Nodes) > int(h.nodes) && st.Nodes[len(st.Nodes)-1].Pod == nil {
		st.Nodes = st.Nodes[:len(st.Nodes)-1]
	}
	return st
}

// kubernetes brings a pod one step on its way.
func (h *history) kubernetes(ordinal int) {
	switch p := &h.places[ordinal]; {
	case ordinal >= int(h.replicas):
		h.lose(ordinal)
	case p.stage == noPod:
		*p = place{stage: isPending, revision: h.revision}
	case p.stage == isPending || (p.stage == isUnsealed && p.revision != neverReady):
		p.stage++
	case p.canLead() && !h.places[h.leader].canLead():
		h.leader = ordinal
	}
}

func (h *history) lose(ordinal int) {
	h.keysLost = h.keysLost || (h.places[ordinal].holdsKeys && !h.stored)
	h.places[ordinal] = place{}
}

// pass is one of the operator's, which may die in its first step.
func (h *history) pass(dying bool) report.Report {
	st := h.observe()
	next := Decide(st)
	for _, step := range next.Steps {
		h.t.Logf("%s, dying: %t", step, dying)
		h.take(step, slices.Index(st.Nodes, step.On), dying)
		if dying {
			break
		}
	}
	return next.Report
}

func (h *history) take(step Step, ordinal int, dying bool) {
	unsealed := func(p place) bool { return p.stage >= isUnsealed }
	switch step.Action {
	case Initialize:
		h.require(!h.initialized, "Vault is initialised once")
		h.initialized, h.places[ordinal].holdsKeys = true, true
	case Collect:
		h.stored, h.places[ordinal].holdsKeys = true, dying
	case Unseal:
		h.require(h.stored, "Vault takes data only once its keys are stored")
		if !dying {
			h.places[ordinal].stage = isUnsealed
		}
	case Scale:
		h.require(slices.ContainsFunc(h.places[:h.nodes], unsealed) || !slices.ContainsFunc(h.places[:h.replicas], unsealed), "scaling in leaves an unsealed node")
		h.replicas = h.nodes
	case Evict:
		h.require(!h.places[ordinal].holdsKeys || h.stored, "the only copy of the keys is not evicted")
		for other, p := range h.places[:h.nodes] {
			if unsealed(h.places[ordinal]) && other != ordinal {
				stopped := h.places[ordinal]
				h.require(p.stage == isReady || (p.isBad() && stopped.isBad()), "an unsealed node stops only while all others serve, or are broken as it is")
				h.require(ordinal != h.leader || p.revision == h.revision || stopped.isBad(), "the active node stops last")
				h.require(p.revision != h.revision || p.revision == failsToTakeOver || !p.isBad() || stopped.isBad(), "a bad edit that shows stops at the first node")
			}
		}
		h.lose(ordinal)
	default:
		h.t.Fatalf("Nothing calls for the step %s.", step)
	}
}

func (h *history) disturbances() map[string]func(ordinal int) {
	return map[string]func(int){
		"lose a pod":       h.lose,
		"cut an agent off": func(ordinal int) { h.places[ordinal].isSilent = !h.places[ordinal].isSilent },
		"scale":            func(ordinal int) { h.nodes = int32(ordinal + 1) },
		"edit":             func(ordinal int) { h.revision = fmt.Sprint("r", ordinal) },
		"make a bad edit":  func(ordinal int) { h.revision = []string{failsToTakeOver, lacksAuditFolder, neverReady}[ordinal] },
		"change etcd":      func(int) { h.etcdBusy = !h.etcdBusy },
		"seal": func(ordinal int) {
			h.places[ordinal].stage = min(h.places[ordinal].stage, isSealed)
		},
	}
}

// The seed is fixed. RAPID_SEED and RAPID_CHECKS search further.
func TestAnyHistoryKeepsTheKeysAndEndsUnsealed(t *testing.T) {
	if os.Getenv("RAPID_SEED") == "" {
		if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "1000")); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		ordinals := rapid.IntRange(0, mostNodes-1)
		h := &history{t: t, nodes: int32(mostNodes - ordinals.Draw(t, "fewer nodes")), revision: "r0"}
		h.replicas = h.nodes
		round := func(late int, dying bool) report.Report {
			for ordinal := range h.places {
				if ordinal != late {
					h.kubernetes(ordinal)
				}
			}
			return h.pass(dying)
		}
		disturbances := h.disturbances()
		for range rapid.IntRange(0, 10).Draw(t, "disturbances") {
			for range rapid.IntRange(0, 8).Draw(t, "passes") {
				round(rapid.IntRange(-1, mostNodes-1).Draw(t, "late"), rapid.IntRange(0, 3).Draw(t, "death") == 3)
			}
			disturbances[rapid.SampledFrom(slices.Sorted(maps.Keys(disturbances))).Draw(t, "disturbance")](ordinals.Draw(t, "ordinal"))
		}
		h.etcdBusy = false
		for ordinal := range h.places {
			h.places[ordinal].isSilent = false
		}
		rest := func() (said report.Report) {
			for i := range 60 {
				h.overdue = i%6 == 5 && !slices.ContainsFunc(h.places[:], func(p place) bool { return p.stage == isUnsealed && p.revision != neverReady })
				said = round(-1, false)
			}
			return said
		}
		said := rest()
		if (place{revision: h.revision}).isBad() {
			h.require(said.Stalled, "a bad edit stalls, and does not say: "+said.Message)
			h.revision = "r0"
			said = rest()
		}
		if h.keysLost {
			h.require(said.Reason == v1alpha1.ReasonKeysMissing, "keys that died with their pod are reported")
			return
		}
		h.require(said.Reason == v1alpha1.ReasonSatisfied, "it ends Ready, and not with: "+said.Message)
		for ordinal, p := range h.places {
			h.require(p == place{stage: isReady, revision: h.revision} || (ordinal >= int(h.nodes) && p.stage == noPod), "every node ends as declared")
		}
	})
}
