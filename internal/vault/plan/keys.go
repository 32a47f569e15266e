package plan

import (
	"slices"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/vault/manifest"
	"stowage.dev/stowage/internal/workload"
)

// collect comes before any unsealing, so a Vault whose keys are lost on their way to the Secret has never held data.
func (st State) collect() ([]Step, *report.Report) {
	holder := pick.First(st.Nodes, (*Node).holdsKeys)
	switch {
	case holder == nil:
		return nil, nil
	case !st.managed():
		return nil, report.Stall(v1alpha1.ReasonKeysMissing,
			"Vault was initialised just as spec.unseal was removed, and only pod %s has its keys. Put spec.unseal back to have them stored.", holder.Name)
	}
	return []Step{{Collect, holder}}, report.Progressing("Storing the keys in Secret %s.", manifest.KeysName(st.Vault))
}

// initAndUnseal initialises and unseals, or says what the user has to do. It passes over the nodes that are about to restart,
// and those that must not take over.
func (st State) initAndUnseal(restarts []Step) ([]Step, *report.Report) {
	nodes := pick.Where(st.declared(), func(n *Node) bool {
		return n.stays() && n.answers() && st.unsuited(n) == nil && !slices.ContainsFunc(restarts, func(s Step) bool { return s.On == n })
	})
	switch {
	case len(nodes) == 0:
		return nil, nil
	case !slices.ContainsFunc(st.Nodes, (*Node).initialized):
		return st.initialize(nodes[0])
	case st.managed() && !st.Keys.Some:
		return nil, st.keysMissing()
	}
	if n := pick.First(nodes, func(n *Node) bool { return n.sealed() && n.Agent.Seal.Migration }); n != nil {
		return nil, report.Stall(v1alpha1.ReasonSealed, "Node %s awaits a migration of its seal. Run `%s unseal -migrate` with %d of the keys.",
			n.Name, st.command(n), n.Agent.Seal.Threshold)
	}
	sealed := pick.Where(nodes, (*Node).awaitsKeys)
	switch {
	case len(sealed) == 0:
		return nil, nil
	case !st.managed():
		return nil, report.Stall(v1alpha1.ReasonSealed, "Sealed: %s. Run `%s unseal` with %d of the keys, and do the same for each sealed pod.",
			list(sealed), st.command(sealed[0]), sealed[0].Agent.Seal.Threshold)
	case st.Keys.Unseal < sealed[0].Agent.Seal.Threshold:
		return nil, report.Stall(v1alpha1.ReasonKeysMissing, "Unsealing takes %d keys, and Secret %s has %d. Add the others, as %s1 and so on, or remove spec.unseal.",
			sealed[0].Agent.Seal.Threshold, manifest.KeysName(st.Vault), st.Keys.Unseal, manifest.UnsealKeyPrefix)
	}
	return each(Unseal, sealed), report.Progressing("Unsealing %s.", list(sealed))
}

// initialize uses the first node only, as Vault does not keep two nodes from initialising at once.
func (st State) initialize(n *Node) ([]Step, *report.Report) {
	switch {
	case st.etcdTrouble() != nil && !st.etcdJustFounded():
		return nil, nil
	case st.Keys.Some:
		return nil, report.Stall(v1alpha1.ReasonDataMissing, "Secret %s has the keys of a Vault, but etcd is empty, so no new one is initialised. "+
			"Name a snapshot in spec.etcd.restore, and then delete the PVCs and pods of %s, as a restore needs empty volumes. "+
			"To start afresh instead, name another Secret in spec.unseal.secretName.", manifest.KeysName(st.Vault), manifest.EtcdName(st.Vault.Name))
	case !st.managed():
		return nil, report.Stall(v1alpha1.ReasonNotInitialized, "Vault is not initialised. Run `%s init`, and keep the keys that it prints. Or set spec.unseal.", st.command(n))
	case n != st.Nodes[0] || st.Blocked != nil || st.outdated(n):
		return nil, nil
	}
	return []Step{{Initialize, n}}, report.Progressing("Initialising Vault.")
}

// etcdJustFounded spares a new Vault the wait for etcd's probes. With its ID recorded etcd is never founded again, and
// with no edit it has no roll to cut an initialisation short.
func (st State) etcdJustFounded() bool {
	return st.Store() != "" && st.Etcd.Generation == 1 && st.Etcd.Spec.Restore == nil && st.Etcd.DeletionTimestamp == nil &&
		!report.Of(st.Etcd.Status.Conditions).Stalled && st.Now.Sub(st.Etcd.CreationTimestamp.Time) < workload.StallAfter
}

func (st State) keysMissing() *report.Report {
	if n := st.Nodes[0]; n.Agent == nil && !n.idle() {
		return report.Progressing("Waiting for pod %s, which may have the keys.", n.Name)
	}
	otherwise := "If the keys were lost during initialisation and Vault has never been unsealed, it " +
		"holds no data. Only in that case, delete this VaultService and the PVCs of " + manifest.EtcdName(st.Vault.Name) + ", and create it again."
	if slices.ContainsFunc(st.Nodes, (*Node).unsealed) {
		otherwise = "If they are lost, copy the secrets out now, as a node that restarts stays sealed."
	}
	return report.Stall(v1alpha1.ReasonKeysMissing, "Vault is initialised, but Secret %s has no keys. Put them there, as %s1 and so on, or remove spec.unseal. %s",
		manifest.KeysName(st.Vault), manifest.UnsealKeyPrefix, otherwise)
}

// lacksKeys reports whether Stowage could not unseal a node again. If none answers, one may hold the only keys.
func (st State) lacksKeys() bool {
	n := pick.First(st.Nodes, (*Node).answers)
	if n == nil {
		return st.managed() && !st.Keys.Some
	}
	return st.managed() && !n.Agent.Seal.Automatic && st.Keys.Unseal < n.Agent.Seal.Threshold
}

func (st State) command(n *Node) string {
	return "kubectl exec -it -n " + st.Vault.Namespace + " " + n.Name + " -- vault operator"
}
