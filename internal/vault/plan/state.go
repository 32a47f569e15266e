// Package plan owns every decision about a VaultService. It is pure: Decide maps what was seen to the next steps, and
// to what the status says.
package plan

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/vault/contract"
	"stowage.dev/stowage/internal/workload"
)

// State is all that was seen. It has no key.
type State struct {
	Now   time.Time
	Vault *v1alpha1.VaultService
	// Etcd is nil if it could not be written.
	Etcd *v1alpha1.EtcdCluster
	// Blocked is why the spec is not applied.
	Blocked *report.Report
	// Refused is why the API server does not take a pod that is missing.
	Refused *report.Report
	// Replicas are those of the StatefulSet, or those that it will have.
	Replicas int32
	// Revision is the one that a new pod would have. It is empty until the StatefulSet's controller has seen it.
	Revision string
	// Files and Config are the digests of what the pods are given.
	Files, Config string
	// Nodes are by ordinal. There is one for each that is declared, and for each that has a pod.
	Nodes []*Node
	Keys  Keys
	// Waited is how long the same work has been reported.
	Waited time.Duration
}

// Keys describes the Secret of spec.unseal.
type Keys struct {
	// Some means a key of any kind, or a root token.
	Some   bool
	Unseal int
}

// Node is one Vault server.
type Node struct {
	Name string
	Pod  *corev1.Pod
	// Agent is nil if it does not answer. ProbeError then says why, if it was asked.
	Agent      *contract.State
	ProbeError error
}

// Action is a kind of step.
type Action string

// The actions.
const (
	Initialize Action = "Initialize"
	// Collect moves the keys from an agent to the Secret.
	Collect Action = "Collect"
	Unseal  Action = "Unseal"
	Evict   Action = "Evict"
	// Delete does not wait for the disruption budget.
	Delete Action = "Delete"
	// Scale gives the StatefulSet the declared number of nodes.
	Scale Action = "Scale"
)

// Step is one thing to do.
type Step struct {
	Action Action
	// On is nil for Scale.
	On *Node
}

func (s Step) String() string {
	if s.On == nil {
		return string(s.Action)
	}
	return string(s.Action) + " " + s.On.Name
}

// Plan is what to do and what to say.
type Plan struct {
	Steps   []Step
	Report  report.Report
	Nodes   v1alpha1.VaultNodes
	Summary v1alpha1.VaultSummary
}

// Active reports whether the node says that it is.
func (n *Node) Active() bool { return n.unsealed() && n.Agent.Active }

func (n *Node) answers() bool  { return n.Agent != nil && n.Agent.Seal != nil }
func (n *Node) sealed() bool   { return n.answers() && n.Agent.Seal.Sealed }
func (n *Node) unsealed() bool { return n.answers() && !n.Agent.Seal.Sealed }
func (n *Node) stays() bool    { return n.Pod != nil && n.Pod.DeletionTimestamp == nil }

func (n *Node) initialized() bool { return n.answers() && n.Agent.Seal.Initialized }
func (n *Node) holdsKeys() bool   { return n.Agent != nil && n.Agent.HoldsKeys }

// serves means that clients are sent to the node, and that it could take over.
func (n *Node) serves() bool { return n.unsealed() && workload.IsReady(n.Pod) }

// idle means known to serve nobody. A node that is merely silent may be unsealed, and may even be active.
func (n *Node) idle() bool {
	if n.Agent == nil {
		return workload.ServerRunning(n.Pod) == nil
	}
	return !n.Agent.Started || n.sealed()
}

// awaitsKeys means that nothing but unseal keys will unseal it.
func (n *Node) awaitsKeys() bool {
	return n.stays() && n.sealed() && n.initialized() && !n.Agent.Seal.Automatic && !n.Agent.Seal.Migration
}

func (st State) declared() []*Node { return st.Nodes[:st.Vault.Spec.Nodes] }
func (st State) surplus() []*Node  { return st.Nodes[st.Vault.Spec.Nodes:] }
func (st State) managed() bool     { return st.Vault.Spec.Unseal != nil }

func names(nodes []*Node) []string {
	var all []string
	for _, n := range nodes {
		all = append(all, n.Name)
	}
	return all
}

func each(action Action, nodes []*Node) []Step {
	var steps []Step
	for _, n := range nodes {
		steps = append(steps, Step{action, n})
	}
	return steps
}
