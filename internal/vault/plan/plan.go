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
func Decide(w World) Plan {
	steps, said := w.next()
	reports := slices.DeleteFunc(slices.Concat([]*report.Report{w.Blocked, w.Refused, w.etcdTrouble()}, said, w.troubles()), func(r *report.Report) bool { return r == nil })
	next := Plan{Steps: steps}
	if stall := pick.First(reports, func(r *report.Report) bool { return r.Stalled }); stall != nil {
		next.Report = *stall
	} else {
		next.Report = *cmp.Or(append(reports, w.etcdReport(), &report.Report{Reason: v1alpha1.ReasonSatisfied, Message: "Every node is unsealed, and one is active."})...)
	}
	next.Nodes, next.Summary = w.status()
	return next
}

// next does nothing else while a pod has the only copy of the keys, or while one has what etcd no longer does.
func (w World) next() ([]Step, []*report.Report) {
	for _, urgent := range []func() ([]Step, *report.Report){w.collect, w.dropCaches} {
		if steps, said := urgent(); said != nil {
			return steps, []*report.Report{said}
		}
	}
	scaling, scaleSaid := w.scale()
	rolling, rollSaid := w.roll()
	opening, openSaid := w.open(rolling)
	return slices.Concat(scaling, rolling, opening), []*report.Report{openSaid, scaleSaid, rollSaid}
}

// dropCaches restarts the nodes that have read from another etcd cluster than the present one, as after a restore.
// Vault caches what it reads, and would mix the two.
func (w World) dropCaches() ([]Step, *report.Report) {
	stale := pick.Where(w.Nodes, func(n *Node) bool {
		return n.stays() && w.Store() != "" && cmp.Or(n.Pod.Annotations[v1alpha1.StoreAnnotation], w.Store()) != w.Store()
	})
	if len(stale) == 0 {
		return nil, nil
	}
	return each(Delete, stale), report.Progressing("Restarting %s, as etcd's data has been replaced.", list(stale))
}

// Store is the ID of the etcd cluster, once it has one.
func (w World) Store() string {
	if w.Etcd == nil {
		return ""
	}
	return w.Etcd.Status.ClusterID
}

func (w World) scale() ([]Step, *report.Report) {
	nodes := w.Vault.Spec.Nodes
	leaving := pick.Where(w.surplus(), func(n *Node) bool { return n.Pod != nil })
	switch {
	case w.Replicas == nodes && len(leaving) == 0:
		return nil, nil
	case w.Replicas == nodes:
		return nil, report.Progressing("Waiting for %s to stop.", list(leaving))
	case w.Replicas > nodes && !slices.ContainsFunc(w.declared(), (*Node).serves) && slices.ContainsFunc(leaving, func(n *Node) bool { return !n.idle() }):
		return nil, report.Progressing("No node is removed until one that stays is unsealed.")
	}
	return []Step{{Action: Scale}}, report.Progressing("Scaling to %d nodes.", nodes)
}

// etcdTrouble leaves out a blocked autoGrow, which etcd reports only while it is well.
func (w World) etcdTrouble() *report.Report {
	if said := w.etcdReport(); said != nil && said.Reason != v1alpha1.ReasonAutoGrowBlocked {
		return said
	}
	return nil
}

func (w World) etcdReport() *report.Report {
	name := manifest.EtcdName(w.Vault.Name)
	if w.Etcd == nil || w.Etcd.Status.ObservedGeneration != w.Etcd.Generation || w.Etcd.DeletionTimestamp != nil {
		return report.Progressing("Waiting for EtcdCluster %s.", name)
	}
	said := report.Of(w.Etcd.Status.Conditions)
	if said.Reason == v1alpha1.ReasonSatisfied {
		return nil
	}
	said.Reason, said.Message = cmp.Or(said.Reason, v1alpha1.ReasonProgressing), "EtcdCluster "+name+": "+said.Message
	if said.Stalled {
		said.Message += " Its spec is spec.etcd here."
	}
	return &said
}

// troubles are what keeps the nodes from being Ready, and calls for no step.
func (w World) troubles() []*report.Report {
	var all []*report.Report
	for _, n := range w.declared() {
		all = append(all, w.troubleOf(n))
	}
	if !w.hasActive() {
		all = append(all, report.Progressing("Waiting for a node to become active."))
	}
	return all
}

func (w World) troubleOf(n *Node) *report.Report {
	if n.Pod == nil {
		return report.Progressing("Waiting for pod %s.", n.Name)
	}
	if trouble := cmp.Or(workload.PodTrouble(n.Pod, w.Now), w.cannotTakeOver(n)); trouble != nil {
		return trouble
	}
	var fault string
	switch {
	case n.Agent == nil && n.Silence != nil:
		fault = "its agent does not answer on port 8202 (" + report.Quote(n.Silence) + ")"
	case n.Agent == nil || !n.Agent.Started:
		fault = "Vault has not started"
	case !n.answers():
		fault = "Vault does not answer (" + report.Clip(n.Agent.Problem, report.MaxQuote) + ")"
	case n.sealed():
		fault = "Vault is sealed"
	case !n.serves():
		fault = "it is not Ready"
	case n.Agent.Applied != w.Files:
		return report.Progressing("Waiting for pod %s to load its changed files.", n.Name)
	default:
		return nil
	}
	if w.overdue(n) {
		return report.Stall(v1alpha1.ReasonServerDown, "Pod %s is down: %s. `kubectl logs %[1]s` says why, unless a NetworkPolicy keeps the operator out.", n.Name, fault)
	}
	return report.Progressing("Waiting for pod %s: %s.", n.Name, fault)
}

// overdue holds only while etcd is Ready. With that away there is nothing wrong with the node.
func (w World) overdue(n *Node) bool {
	running := workload.ServerRunning(n.Pod)
	return running != nil && w.etcdTrouble() == nil &&
		w.Now.Sub(workload.ReadyCondition(n.Pod).LastTransitionTime.Time) > workload.Patience && w.Now.Sub(running.StartedAt.Time) > workload.Patience
}

func list(nodes []*Node) string { return strings.Join(names(nodes), ", ") }
