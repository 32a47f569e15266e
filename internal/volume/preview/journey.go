package preview

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/need"
)

// journey is the way of a pod that a change takes to another node.
type journey struct {
	from, to string
	// obstacle is set if no node has room for it. The rehearsal then goes on as if one had.
	obstacle *report.Report
	pod      *corev1.Pod
}

// journeyOf is nil for a change that leaves its pod where it is.
func (r *rehearsal) journeyOf(change *v1alpha1.VolumeChange) *journey {
	if op := change.Spec.Operation; r.Deployment != nil || (op != v1alpha1.OperationMove && op != v1alpha1.OperationRollback) {
		return nil
	}
	set := r.set(change.Spec.StatefulSet)
	if set.Topology == nil {
		return nil
	}
	member := need.Assess(r.Policy, r.Classes, set.Only(r.Policy, change.Spec.Pod).Target(r.Policy).Member(change.Spec.Pod))
	wanted, way := member.Destination(change.Spec.Moves), &journey{pod: member.Next}
	if member.Pod != nil {
		way.from = member.Pod.Spec.NodeName
	}
	if copying := change.Status.Copy; copying != nil && copying.Remote != nil && copying.Remote.To != "" {
		way.from, way.to, way.pod.Spec.NodeName = copying.Remote.From, copying.Remote.To, copying.Remote.To
		return way
	}
	if own := set.Topology.Nodes[way.from]; member.Relocation.Why == "" && (own == nil || wanted.Within(own)) {
		return nil
	}
	if fit := r.crowdFor(member.Next).Fit(wanted); len(fit.Nodes) > 0 {
		way.to, way.pod.Spec.NodeName = fit.Nodes[0], fit.Nodes[0]
	} else {
		way.obstacle = fit.Stall(member.PodName)
	}
	return way
}

// arrive puts a pod that has been restarted on its new node, with its new volumes.
func (r *rehearsal) arrive(change *v1alpha1.VolumeChange, way *journey) {
	set, node := r.set(change.Spec.StatefulSet), way.pod.Spec.NodeName
	if pod := set.Pod(change.Spec.Pod); pod != nil && node != "" {
		pod.Spec.NodeName = node
	}
	for _, move := range change.Spec.Moves {
		if claim := set.Claims[change.Spec.ClaimName(move.Volume)]; move.Restore == nil {
			claim.Spec.VolumeName = change.Name + "/" + move.Volume // A volume that is not known ties no pod down.
		}
	}
	if way.to == "" {
		return
	}
	crowd := r.crowdFor(way.pod)
	crowd.Pods = append(slices.DeleteFunc(crowd.Pods, func(other *corev1.Pod) bool {
		return other.Namespace == way.pod.Namespace && other.Name == way.pod.Name
	}), way.pod)
}

func (r *rehearsal) crowdFor(pod *corev1.Pod) *placement.Cluster {
	if r.crowd == nil {
		r.crowd = new(r.Crowd(pod))
		r.crowd.Pods = slices.Clone(r.crowd.Pods)
	}
	return r.crowd
}
