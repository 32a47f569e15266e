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
func (w World) collect() ([]Step, *report.Report) {
	holder := pick.First(w.Nodes, (*Node).holdsKeys)
	switch {
	case holder == nil:
		return nil, nil
	case !w.managed():
		return nil, report.Stall(v1alpha1.ReasonKeysMissing,
			"Vault was initialised just as spec.unseal was removed, and only pod %s has its keys. Put spec.unseal back to have them stored.", holder.Name)
	}
	return []Step{{Collect, holder}}, report.Progressing("Storing the keys in Secret %s.", manifest.KeysName(w.Vault))
}

// open initialises and unseals, or says what the user has to do. It passes over the nodes that are about to restart,
// and those that must not take over.
func (w World) open(restarts []Step) ([]Step, *report.Report) {
	nodes := pick.Where(w.declared(), func(n *Node) bool {
		return n.stays() && n.answers() && w.unsuited(n) == nil && !slices.ContainsFunc(restarts, func(s Step) bool { return s.On == n })
	})
	switch {
	case len(nodes) == 0:
		return nil, nil
	case !slices.ContainsFunc(w.Nodes, (*Node).initialized):
		return w.initialize(nodes[0])
	case w.managed() && !w.Keys.Some:
		return nil, w.keysMissing()
	}
	if n := pick.First(nodes, func(n *Node) bool { return n.sealed() && n.Agent.Seal.Migration }); n != nil {
		return nil, report.Stall(v1alpha1.ReasonSealed, "Node %s awaits a migration of its seal. Run `%s unseal -migrate` with %d of the keys.",
			n.Name, w.command(n), n.Agent.Seal.Threshold)
	}
	sealed := pick.Where(nodes, (*Node).awaitsKeys)
	switch {
	case len(sealed) == 0:
		return nil, nil
	case !w.managed():
		return nil, report.Stall(v1alpha1.ReasonSealed, "Sealed: %s. Run `%s unseal` with %d of the keys, and so for each.",
			list(sealed), w.command(sealed[0]), sealed[0].Agent.Seal.Threshold)
	case w.Keys.Unseal < sealed[0].Agent.Seal.Threshold:
		return nil, report.Stall(v1alpha1.ReasonKeysMissing, "Unsealing takes %d keys, and Secret %s has %d. Add the others, as %s1 and so on, or remove spec.unseal.",
			sealed[0].Agent.Seal.Threshold, manifest.KeysName(w.Vault), w.Keys.Unseal, manifest.UnsealKeyPrefix)
	}
	return each(Unseal, sealed), report.Progressing("Unsealing %s.", list(sealed))
}

// initialize uses the first node only, as Vault does not keep two nodes from initialising at once.
func (w World) initialize(n *Node) ([]Step, *report.Report) {
	switch {
	case w.etcdTrouble() != nil && !w.etcdJustFounded():
		return nil, nil
	case w.Keys.Some:
		return nil, report.Stall(v1alpha1.ReasonDataMissing, "Secret %s has the keys of a Vault, but etcd is empty, so no new one is initialised. "+
			"Name a snapshot in spec.etcd.restore, and then delete the claims and pods of %s, as a restore takes empty ones. "+
			"To start afresh instead, name another Secret in spec.unseal.secretName.", manifest.KeysName(w.Vault), manifest.EtcdName(w.Vault.Name))
	case !w.managed():
		return nil, report.Stall(v1alpha1.ReasonNotInitialized, "Vault is not initialised. Run `%s init`, and keep the keys that it prints. Or set spec.unseal.", w.command(n))
	case n != w.Nodes[0] || w.Blocked != nil || w.outdated(n):
		return nil, nil
	}
	return []Step{{Initialize, n}}, report.Progressing("Initialising Vault.")
}

// etcdJustFounded spares a new Vault the wait for etcd's probes. With its ID recorded etcd is never founded again, and
// with no edit it has no roll to cut an initialisation short.
func (w World) etcdJustFounded() bool {
	return w.Store() != "" && w.Etcd.Generation == 1 && w.Etcd.Spec.Restore == nil && w.Etcd.DeletionTimestamp == nil &&
		!report.Of(w.Etcd.Status.Conditions).Stalled && w.Now.Sub(w.Etcd.CreationTimestamp.Time) < workload.Patience
}

func (w World) keysMissing() *report.Report {
	if n := w.Nodes[0]; n.Agent == nil && !n.idle() {
		return report.Progressing("Waiting for pod %s, which may have the keys.", n.Name)
	}
	otherwise := "Only if the keys were lost as Vault was initialised, so that it has never been unsealed, does it hold nothing. " +
		"Then delete this VaultService and the claims of " + manifest.EtcdName(w.Vault.Name) + ", and create it again."
	if slices.ContainsFunc(w.Nodes, (*Node).unsealed) {
		otherwise = "If they are lost, copy the secrets out now, as a node that restarts stays sealed."
	}
	return report.Stall(v1alpha1.ReasonKeysMissing, "Vault is initialised, but Secret %s has no keys. Put them there, as %s1 and so on, or remove spec.unseal. %s",
		manifest.KeysName(w.Vault), manifest.UnsealKeyPrefix, otherwise)
}

// lacksKeys reports whether Stowage could not unseal a node again. If none answers, one may hold the only keys.
func (w World) lacksKeys() bool {
	n := pick.First(w.Nodes, (*Node).answers)
	if n == nil {
		return w.managed() && !w.Keys.Some
	}
	return w.managed() && !n.Agent.Seal.Automatic && w.Keys.Unseal < n.Agent.Seal.Threshold
}

func (w World) command(n *Node) string {
	return "kubectl exec -it -n " + w.Vault.Namespace + " " + n.Name + " -- vault operator"
}
