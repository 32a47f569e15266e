// Package plan owns the decisions for a Valkey cluster. Every function is pure, and each pass starts from what was
// observed, so that the operator may die at any instant.
package plan

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/server"
)

// State is all that a decision is made from.
type State struct {
	Now     time.Time
	Cluster *v1alpha1.ValkeyCluster
	// Members are in the order of their names.
	Members []*Member
	// Departing are pods that no longer run a member, such as a retired server's, or one that a Deployment has replaced.
	Departing []*Member
	// Claims are all that have the cluster's labels, in use or not, by name.
	Claims map[string]*corev1.PersistentVolumeClaim
	// Policy is nil if there is none. Changes are those of its VolumeChanges that stop a pod and are not finished.
	Policy  *v1alpha1.VolumePolicy
	Changes []v1alpha1.VolumeChange
	// Blocked says why the spec cannot be carried out. Repairs go on.
	Blocked *report.Report
	// Asked is when each server was last told to take over, by ID. It only spaces steps, and may be lost.
	Asked map[string]time.Time
	// Syncs are those of the last plan. Losing them only delays a stall.
	Syncs Syncs
}

// Member is one server.
type Member struct {
	Name string
	// Node is nil for a departing pod.
	Node *v1alpha1.ValkeyNode
	Pod  *corev1.Pod
	// Revised means that a new pod would have the node's revision. Refused says why there can be no pod.
	Revised bool
	Refused *report.Report
	// Files is the digest of what the pod should have mounted.
	Files string

	// Agent and Server are nil if they do not answer. ProbeError then says why.
	Agent      *contract.State
	Server     *server.Facts
	ProbeError error
	// Migrations are the atomic ones that it has started.
	Migrations []server.Migration
	// KeysBySlot is known only for a primary whose shard is to go, and not while it migrates.
	KeysBySlot map[int]int64
}

// ID is empty while the server does not answer.
func (m *Member) ID() string { return m.me().ID }

// IP is empty until the pod has one.
func (m *Member) IP() string {
	if m.Pod == nil {
		return ""
	}
	return m.Pod.Status.PodIP
}

func (m *Member) me() server.Node {
	if m.Server == nil {
		return server.Node{}
	}
	return m.Server.Me()
}

// Serves reports whether the server says that it is a primary with slots.
func (m *Member) Serves() bool { return m.me().Serves() }

// shardSlots are those that the server believes itself, or its primary, to have.
func (m *Member) shardSlots() server.Slots {
	primary, _ := m.Server.View.Find(cmp.Or(m.me().PrimaryID, m.ID()))
	return primary.Slots
}

// Action is a kind of Step.
type Action string

// Actions on Kubernetes.
const (
	// Create and Update write Step.Node.
	Create Action = "Create"
	Update Action = "Update"
	// Evict stops a pod within its budget. Delete is for one that is not Ready, and has nothing to lose.
	Evict  Action = "Evict"
	Delete Action = "Delete"
	// Retire marks a server's claims, and then deletes its node. Reclaim takes such marks off, and the node's startEmpty.
	Retire  Action = "Retire"
	Reclaim Action = "Reclaim"
)

// Actions on servers.
const (
	Configure     Action = "Configure"
	Meet          Action = "Meet"
	Follow        Action = "Follow"
	Promote       Action = "Promote"
	Forget        Action = "Forget"
	Reset         Action = "Reset"
	Assign        Action = "Assign"
	Migrate       Action = "Migrate"
	MoveKeys      Action = "MoveKeys"
	CloseSlots    Action = "CloseSlots"
	Repoint       Action = "Repoint"
	Unfence       Action = "Unfence"
	CopyFunctions Action = "CopyFunctions"
)

// Step is one thing to do to a member. The other fields are those that its action needs.
type Step struct {
	Action Action
	On     *Member
	// Peer is whom to meet, to follow, or to give slots to.
	Peer  *Member
	Node  *v1alpha1.ValkeyNode
	Slots server.Slots
	// ID is the one to forget.
	ID  string
	Way server.Failover
	// Functions, unless nil, first gives its libraries to the Peer, or else to the member itself.
	Functions *Member
	// KeepFunctions leaves the libraries that the receiver has as they are.
	KeepFunctions bool
	// Fence are the replicas that are first kept from being elected.
	Fence []*Member
	// Migrating has the destination of each slot to open in a takeover.
	Migrating map[int]string
	// Epoch, unless 0, is set before slots are assigned.
	Epoch int
	// Warning, if any, is worth an event once the step is done.
	Warning *report.Report
}

func (s Step) String() string {
	words := []string{string(s.Action), s.On.Name}
	if s.Peer != nil {
		words = append(words, s.Peer.Name)
	}
	if len(s.Slots) > 0 {
		words = append(words, fmt.Sprintf("%d slots from %d", s.Slots.Count(), s.Slots[0].First))
	}
	return strings.Join(strings.Fields(strings.Join(append(words, s.ID, string(s.Way)), " ")), " ")
}

// Plan is what to do now, and what to say. No step depends on the success of another.
type Plan struct {
	Steps   []Step
	Report  report.Report
	Summary v1alpha1.ValkeySummary
	Formed  bool
	Syncs   Syncs
	// Nodes has the status of each member, by name.
	Nodes map[string]v1alpha1.ValkeyNodeStatus
}

// Decide repairs first. Only a cluster that needs no repair is changed, in one way at a time.
func Decide(state State) Plan {
	state.Blocked = cmp.Or(state.Blocked, checkMemory(state.Cluster.Spec.Config, &state.Cluster.Spec.ValkeyServer))
	c := survey(state)
	if c.checkOneCluster() {
		for _, repair := range []func(){c.createMissingNodes, c.reclaim, c.assign, c.introduce, c.rescue, c.promoteSlotless, c.follow, c.repoint, c.forget} {
			repair()
		}
		changes := []func() (busy bool){c.finishAndConfigure, c.updateDownServers, c.awaitMoves, c.retire, c.checkRestarts, c.addStandIns, c.rollOrReplace, c.rebalance, c.spread}
		if c.Blocked != nil {
			changes = []func() bool{c.finishMigrations}
		}
		for _, change := range changes {
			if len(c.steps) > 0 || change() {
				break
			}
		}
		c.unfence()
	}
	return Plan{Steps: c.steps, Report: c.conclude(), Summary: c.summary(), Formed: c.formed, Syncs: c.syncs(), Nodes: c.nodeStatuses()}
}
