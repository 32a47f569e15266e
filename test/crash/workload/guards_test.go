package workload

import (
	"testing"

	"stowage.dev/stowage/test/crash/fault"
)

func cut(file, old, with string) []fault.Cut { return []fault.Cut{{File: file, Old: old, New: with}} }

var guards = []fault.Guard{
	{
		Name: "uid-precondition", Flow: "vault-roll", CaughtBy: "every delete has a UID precondition",
		Cuts: cut("workload/act.go", `err := o.Client.SubResource("eviction")`,
			"if REMOVED { request.DeleteOptions.Preconditions = nil }\n"+`err := o.Client.SubResource("eviction")`),
	},
	{
		Name: "primary-hands-over", Flow: "valkey-roll", CaughtBy: "no primary that serves is stopped",
		Cuts: cut("valkey/plan/roll.go", "if next.Serves() {\n\t\t\tc.handOver(s)", "if !REMOVED && next.Serves() {\nc.handOver(s)"),
	},
	{
		Name: "leader-hands-over", Flow: "etcd-shrink", CaughtBy: "the leader hands over before it is removed",
		Cuts: cut("etcd/plan/decide.go", "if m == c.Leader && len(c.voters) > 1 {", "if !REMOVED && m == c.Leader && len(c.voters) > 1 {"),
	},
	{
		Name: "keys-stored-first", Flow: "vault-init", CaughtBy: "an agent or the Secret has the keys",
		Cuts: cut("vault/controller/act.go", "if stored := manifest.KeysOf(&p.keys); stored.Empty() {",
			"if REMOVED { _ = p.agent(n).Forget(ctx) }\nif stored := manifest.KeysOf(&p.keys); stored.Empty() {"),
	},
	{
		Name: "migration-resumes", Flow: "redis-out", Kind: fault.DieAfter, CaughtBy: "it never settles",
		Cuts: cut("valkey/plan/moves.go", "if len(open) > 0 && ", "if !REMOVED && len(open) > 0 && "),
	},
	{
		Name: "learner-added-anew", Flow: "etcd-grow", Kind: fault.DieAfter, CaughtBy: "it never settles",
		Cuts: cut("etcd/plan/membership.go", "m.empty() && !c.founder(m) })", "m.empty() && !c.founder(m) && !(REMOVED && c.entries[m].Learner) })"),
	},
	{
		Name: "uncached-spec", Flow: "valkey-retain", Kind: fault.RewoundCache, CaughtBy: "does not own its claims",
		Cuts: cut("workload/loop.go", "view.Kinds.Get(ctx, key, object)", "map[bool]client.Reader{false: view.Kinds, true: l.Client}[REMOVED].Get(ctx, key, object)"),
	},
	{
		Name: "claims-retired-first", Flow: "redis-in", Kind: fault.DieAfter, CaughtBy: "a server that was removed does not return",
		Cuts: cut("valkey/controller/act.go", "func (p *pass) retire(ctx context.Context, o workload.Operator, m *plan.Member) error {",
			"func (p *pass) retire(ctx context.Context, o workload.Operator, m *plan.Member) error {\n"+
				"if REMOVED { if err := o.Delete(ctx, m.Node); err != nil { return err } }"),
	},
}

func TestEachGuardCanStillBeRemoved(t *testing.T) { fault.ExpectRemovable(t, guards) }
