// Package plan owns every decision about an etcd cluster. It is pure: from what has been observed to the next step and
// the status.
package plan

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/etcd/server"
	"stowage.dev/stowage/internal/report"
)

// MaxMembers is the most that the API allows.
const MaxMembers = 7

// State is all that a decision rests on.
type State struct {
	Now     time.Time
	Cluster *v1alpha1.EtcdCluster
	// Members has one for each ordinal up to MaxMembers, whether there is such a pod or not.
	Members []*Member
	// Leader has a quorum, and Roster is what it listed after every agent had answered. Both are nil without.
	Leader *Member
	Roster []server.Entry
	// Replicas is the StatefulSet's, and Revision that of its template, once its controller has seen that.
	Replicas int
	Revision string
	// Files is the digest of what the pods are given.
	Files string
	// MinAvailable is the budget's, as it was before the pods were read.
	MinAvailable int
	Policy       *v1alpha1.VolumePolicy
	Changes      []v1alpha1.VolumeChange
	// Restore is nil while there is no such Job.
	Restore *Job
	// Blocked is why a part of the spec is not applied.
	Blocked *report.Report
	// Waited is how long the cluster has been reported as waiting for the same thing.
	Waited time.Duration
}

// Member is one ordinal. Each pointer is nil if there is no such thing, or no answer.
type Member struct {
	Ordinal int
	Name    string
	Pod     *corev1.Pod
	Claim   *corev1.PersistentVolumeClaim
	Agent   *contract.State
	Server  *server.Facts
	// RestsUntil is the earliest for its next defragmentation, if the operator remembers the last.
	RestsUntil time.Time
}

// Job is the one that restores.
type Job struct {
	Revision              string
	Done, Failed, Leaving bool
	// Said is its last words: the snapshot's name, or why it failed. Trouble is why its pod does not run.
	Said    string
	Trouble *report.Report
}

// Plan is what to do and to say.
type Plan struct {
	Steps  []Step
	Report report.Report
	// Status lacks the conditions and the backup.
	Status v1alpha1.EtcdClusterStatus
	// MinAvailable is written to the budget before any step.
	MinAvailable int
}

// Step is one change.
type Step struct {
	Action Action
	On     *Member
	// ID is that of the member that is removed, promoted or handed over to.
	ID    server.ID
	Order contract.Order
	// Replicas is for Shrink.
	Replicas int
	// Event is told once the step is done.
	Event string
}

func (s Step) String() string {
	name := string(s.Action)
	if s.Action == Tell {
		name = string(s.Order.Action)
	}
	if s.On == nil {
		return name
	}
	return fmt.Sprint(name, " ", s.On.Name)
}

// Action is a kind of Step.
type Action string

// The actions.
const (
	// Tell gives an agent an order.
	Tell Action = "Tell"
	// Join adds a learner, and orders its agent to start as that.
	Join       Action = "Join"
	Promote    Action = "Promote"
	Remove     Action = "Remove"
	HandOver   Action = "HandOver"
	Defragment Action = "Defragment"
	Disarm     Action = "Disarm"
	Evict      Action = "Evict"
	// Retire marks the claim of a member that has left, and Reclaim undoes that.
	Retire      Action = "Retire"
	Reclaim     Action = "Reclaim"
	DeleteClaim Action = "DeleteClaim"
	// Shrink lowers the StatefulSet's replicas.
	Shrink        Action = "Shrink"
	CreateRestore Action = "CreateRestore"
	DeleteRestore Action = "DeleteRestore"
)
