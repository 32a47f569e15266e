package plan

import (
	"cmp"
	"slices"
	"strings"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/vault/manifest"
	"stowage.dev/stowage/internal/workload"
)

// Decide returns the next steps. Of all that there is to say, the status gets the first stall, or else the first thing
// that is under way.
func Decide(st State) Plan {
	steps, said := st.next()
	reports := slices.DeleteFunc(slices.Concat([]*report.Report{st.Blocked, st.Refused, st.etcdTrouble()}, said, st.troubles()), func(r *report.Report) bool { return r == nil })
	next := Plan{Steps: steps}
	if stall := pick.First(reports, func(r *report.Report) bool { return r.Stalled }); stall != nil {
		next.Report = *stall
	} else {
		next.Report = *cmp.Or(append(reports, st.etcdReport(), &report.Report{Reason: v1alpha1.ReasonSatisfied, Message: "Every node is unsealed, and one is active."})...)
	}
	next.Nodes, next.Summary = st.status()
	return next
}

// next does nothing else while a pod has the only copy of the keys, or while one has what etcd no longer does.
func (st State) next() ([]Step, []*report.Report) {
	for _, urgent := range []func() ([]Step, *report.Report){st.collect, st.dropCaches} {
		if steps, said := urgent(); said != nil {
			return steps, []*report.Report{said}
		}
	}
	scaling, scaleSaid := st.scale()
	rolling, rollSaid := st.roll()
	opening, openSaid := st.initAndUnseal(rolling)
	return slices.Concat(scaling, rolling, opening), []*report.Report{openSaid, scaleSaid, rollSaid}
}

// dropCaches restarts the nodes that have read from another etcd cluster than the present one, as after a restore.
// Vault caches what it reads, and would mix the two.
func (st State) dropCaches() ([]Step, *report.Report) {
	stale := pick.Where(st.Nodes, func(n *Node) bool {
		return n.stays() && st.Store() != "" && cmp.Or(n.Pod.Annotations[v1alpha1.StoreAnnotation], st.Store()) != st.Store()
	})
	if len(stale) == 0 {
		return nil, nil
	}
	return each(Delete, stale), report.Progressing("Restarting %s, as etcd's data has been replaced.", list(stale))
}

// Store is the ID of the etcd cluster, once it has one.
func (st State) Store() string {
	if st.Etcd == nil {
		return ""
	}
	return st.Etcd.Status.ClusterID
}

func (st State) scale() ([]Step, *report.Report) {
	nodes := st.Vault.Spec.Nodes
	leaving := pick.Where(st.surplus(), func(n *Node) bool { return n.Pod != nil })
	switch {
	case st.Replicas == nodes && len(leaving) == 0:
		return nil, nil
	case st.Replicas == nodes:
		return nil, report.Progressing("Waiting for %s to stop.", list(leaving))
	case st.Replicas > nodes && !slices.ContainsFunc(st.declared(), (*Node).serves) && slices.ContainsFunc(leaving, func(n *Node) bool { return !n.idle() }):
		return nil, report.Progressing("No node is removed until one that stays is unsealed.")
	}
	return []Step{{Action: Scale}}, report.Progressing("Scaling to %d nodes.", nodes)
}

// etcdTrouble leaves out a blocked autoGrow, which etcd reports only while it is well.
func (st State) etcdTrouble() *report.Report {
	if said := st.etcdReport(); said != nil && said.Reason != v1alpha1.ReasonAutoGrowBlocked {
		return said
	}
	return nil
}

func (st State) etcdReport() *report.Report {
	name := manifest.EtcdName(st.Vault.Name)
	if st.Etcd == nil || st.Etcd.Status.ObservedGeneration != st.Etcd.Generation || st.Etcd.DeletionTimestamp != nil {
		return report.Progressing("Waiting for EtcdCluster %s.", name)
	}
	said := report.Of(st.Etcd.Status.Conditions)
	if said.Reason == v1alpha1.ReasonSatisfied {
		return nil
	}
	said.Reason, said.Message = cmp.Or(said.Reason, v1alpha1.ReasonProgressing), "EtcdCluster "+name+": "+said.Message
	if said.Stalled {
		said.Message += " Make any change of its spec in this VaultService's spec.etcd."
	}
	return &said
}

// troubles are what keeps the nodes from being Ready, and calls for no step.
func (st State) troubles() []*report.Report {
	var all []*report.Report
	for _, n := range st.declared() {
		all = append(all, st.troubleOf(n))
	}
	if !st.hasActive() {
		all = append(all, report.Progressing("Waiting for a node to become active."))
	}
	return all
}

func (st State) troubleOf(n *Node) *report.Report {
	if n.Pod == nil {
		return report.Progressing("Waiting for pod %s.", n.Name)
	}
	if trouble := cmp.Or(workload.PodTrouble(n.Pod, st.Now), st.cannotTakeOver(n)); trouble != nil {
		return trouble
	}
	var fault string
	switch {
	case n.Agent == nil && n.ProbeError != nil:
		fault = "its agent does not answer on port 8202 (" + report.Quote(n.ProbeError) + ")"
	case n.Agent == nil || !n.Agent.Started:
		fault = "Vault has not started"
	case !n.answers():
		fault = "Vault does not answer (" + report.Clip(n.Agent.Problem, report.MaxQuote) + ")"
	case n.sealed():
		fault = "Vault is sealed"
	case !n.serves():
		fault = "it is not Ready"
	case n.Agent.Applied != st.Files:
		return report.Progressing("Waiting for pod %s to load its changed files.", n.Name)
	default:
		return nil
	}
	if st.overdue(n) {
		return report.Stall(v1alpha1.ReasonServerDown, "Pod %s is down: %s. `kubectl logs %[1]s` says why, unless a NetworkPolicy keeps the operator out.", n.Name, fault)
	}
	return report.Progressing("Waiting for pod %s: %s.", n.Name, fault)
}

// overdue holds only while etcd is Ready. With that away there is nothing wrong with the node.
func (st State) overdue(n *Node) bool {
	running := workload.ServerRunning(n.Pod)
	return running != nil && st.etcdTrouble() == nil &&
		st.Now.Sub(workload.ReadyCondition(n.Pod).LastTransitionTime.Time) > workload.StallAfter && st.Now.Sub(running.StartedAt.Time) > workload.StallAfter
}

func list(nodes []*Node) string { return strings.Join(names(nodes), ", ") }
