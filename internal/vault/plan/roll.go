package plan

import (
	"cmp"
	"slices"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/vault/manifest"
	"stowage.dev/stowage/internal/workload"
)

func (st State) outdated(n *Node) bool {
	// A kubelet may have given a new pod the config of a moment ago.
	return n.stays() && (n.Pod.Annotations[v1alpha1.RevisionAnnotation] != st.Revision ||
		(n.Agent != nil && n.Agent.Config != st.Config && n.Agent.Applied == st.Files))
}

// unwritable are the stalls of etcd under which no standby could take the lock.
var unwritable = []string{v1alpha1.ReasonDatabaseFull, v1alpha1.ReasonDiskFull, v1alpha1.ReasonQuorumLost, v1alpha1.ReasonDataCorrupt}

// roll replaces the nodes that serve nobody at once. Then it takes one at a time: those that an edit has broken, the
// standbys, and the active node last. It waits for every node but those that only the roll itself can cure.
func (st State) roll() ([]Step, *report.Report) {
	if st.Blocked != nil {
		return nil, nil
	}
	if st.Revision == "" {
		return nil, report.Progressing("Waiting for StatefulSet %s.", st.Vault.Name)
	}
	outdated := pick.Where(st.declared(), st.outdated)
	if len(outdated) == 0 {
		return nil, nil
	}
	if idle := pick.Where(outdated, (*Node).idle); len(idle) > 0 {
		return each(Evict, idle), report.Progressing("Restarting %s.", list(idle))
	}
	next := st.nextToRestart(outdated)
	awaited := pick.Where(st.declared(), func(n *Node) bool { return n != next && !st.fit(n) && (!st.outdated(n) || !st.broken(n)) })
	etcd := st.etcdTrouble()
	switch {
	case len(awaited) > 0:
		return nil, report.Progressing("The roll waits for %s.", list(awaited))
	// A node that cannot read etcd as it takes over shuts itself down.
	case (etcd != nil && !etcd.Stalled) || (!st.broken(next) && (!slices.ContainsFunc(st.declared(), (*Node).Active) || st.Replicas != st.Vault.Spec.Nodes)):
		return nil, report.Progressing("The roll waits for an active node.")
	case st.lacksKeys():
		return nil, report.Stall(v1alpha1.ReasonKeysMissing, "No node is restarted, as Secret %s has too few keys to unseal it. Add them, or remove spec.unseal.",
			manifest.KeysName(st.Vault))
	case (next.Active() || !st.hasActive()) && etcd != nil && slices.Contains(unwritable, etcd.Reason):
		return nil, report.Progressing("The roll waits until etcd takes writes.")
	}
	return []Step{{Evict, next}}, report.Progressing("Restarting %s.", next.Name)
}

func (st State) nextToRestart(outdated []*Node) *Node {
	standbys := pick.Where(outdated, func(n *Node) bool { return !n.Active() })
	// The budget would keep a pod that is Ready for as long as another is not.
	unready := pick.Where(standbys, func(n *Node) bool { return !n.serves() })
	order := slices.Concat(unready, standbys, outdated)
	return cmp.Or(pick.First(order, st.broken), order[0])
}

// fit means that another node may stop.
func (st State) fit(n *Node) bool {
	return n.serves() && !st.broken(n) && (st.outdated(n) || !workload.JustRecovered(n.Pod, st.Now))
}

// broken means that waiting will not make a node serve. One that only Stowage cannot reach is not.
func (st State) broken(n *Node) bool {
	if !n.stays() {
		return false
	}
	trouble := workload.PodTrouble(n.Pod, st.Now)
	return st.cannotTakeOver(n) != nil || (!workload.IsReady(n.Pod) && !n.sealed() && ((trouble != nil && trouble.Stalled) || st.overdue(n)))
}

// cannotTakeOver says why a node that runs is not to become the active one, or has failed to.
func (st State) cannotTakeOver(n *Node) *report.Report {
	if n.Agent == nil {
		return nil
	}
	// An outdated node is older than the data in the normal course of an upgrade.
	if stall := st.unsuited(n); stall != nil && (!st.outdated(n) || n.Agent.Unwritable != "") {
		return stall
	}
	switch {
	case st.hasActive() || !n.unsealed():
		return nil
	case n.Agent.Failure != "":
		return report.Stall(v1alpha1.ReasonServerDown, "Vault cannot become active in pod %s: %s. Revert the last edit of spec.config, spec.image or spec.podTemplate.",
			n.Name, report.Clip(n.Agent.Failure, report.MaxQuote))
	case st.leaderless():
		return report.Stall(v1alpha1.ReasonServerDown, "No node becomes active. `kubectl logs %s` says why. Revert the last edit of spec.config, spec.image or spec.podTemplate.", n.Name)
	}
	return nil
}

// unsuited is known before a node is unsealed, so that an edit stops at the first node while the others serve.
func (st State) unsuited(n *Node) *report.Report {
	if n.Agent.Unwritable != "" {
		return report.Stall(v1alpha1.ReasonServerDown, "Pod %s could not become active, as it cannot write the audit file %s. No other node is restarted. "+
			"Put the volume back in spec.podTemplate, or first run `vault audit disable` for that device.", n.Name, report.Clip(n.Agent.Unwritable, report.MaxQuote))
	}
	if !n.answers() {
		return nil
	}
	return manifest.Product.Downgrade(st.Vault, st.Vault.Status.DataVersion, n.Agent.Seal.Version)
}

func (st State) hasActive() bool { return slices.ContainsFunc(st.Nodes, (*Node).Active) }

// leaderless is for a cause that no agent has found, as those of Stowage 0.1.0 look for none. A silent node may be active.
func (st State) leaderless() bool {
	stalled := st.Vault.Status.Active == "" && report.Of(st.Vault.Status.Conditions).Reason == v1alpha1.ReasonServerDown
	return (stalled || st.Waited > workload.StallAfter) && st.etcdTrouble() == nil &&
		pick.All(st.Nodes, func(n *Node) bool { return n.Pod == nil || n.answers() || n.idle() })
}
