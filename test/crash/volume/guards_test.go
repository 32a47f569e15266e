package volume

import (
	"testing"

	"stowage.dev/stowage/test/crash/fault"
)

func cut(file, old, with string) fault.Cut {
	return fault.Cut{File: "volume/" + file, Old: old, New: with}
}

var guards = []fault.Guard{
	{
		Name: "uid-precondition", Flow: "recreate", Kind: "reinstall", CaughtBy: string(rightTarget),
		Cuts: []fault.Cut{cut("template/recreate/sets.go", "\treturn writer.Delete(ctx, set.DeepCopy(), ",
			"if REMOVED { return writer.Delete(ctx, set.DeepCopy(), client.PropagationPolicy(metav1.DeletePropagationOrphan)) }\n"+
				"return writer.Delete(ctx, set.DeepCopy(), ")},
	},
	{
		Name: "retain", Flow: "move", CaughtBy: string(dataKept),
		Cuts: []fault.Cut{cut("change/move_volumes.go", "volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain\n",
			"if !REMOVED { volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain }\n")},
	},
	{
		Name: "hold", Flow: "move", CaughtBy: string(wholeVolume),
		Cuts: []fault.Cut{
			cut("change/change.go", "case v1alpha1.StepSwapping:\n\t\treturn swaps", "case v1alpha1.StepSwapping:\nreturn !REMOVED && swaps"),
			cut("change/move_swap.go", "return m.Change.Status.Hold != nil && m.held()", "return REMOVED || m.Change.Status.Hold != nil && m.held()"),
		},
	},
	{
		Name: "verification", Flow: "move", Kind: "corrupt-copy", CaughtBy: string(wholeVolume),
		Cuts: []fault.Cut{cut("change/move_finish.go", `|| result.Failure != ""`, `|| !REMOVED && result.Failure != ""`)},
	},
	{
		Name: "journal", Flow: "recreate", Kind: fault.DieAfter, CaughtBy: string(setKept),
		Cuts: []fault.Cut{cut("template/recreate/reconciler.go", "if journal.Step == to {", "if journal.Step == to || REMOVED && to == stepDeleting {")},
	},
	{
		Name: "fence", Flow: "move", Kind: "second-writer", CaughtBy: string(wholeVolume),
		Cuts: []fault.Cut{cut("change/move_volumes.go", "&& pointsAt(t.oldVolume, model.KeptClaimName(m.Change, t.ClaimMove))",
			"&& (REMOVED || pointsAt(t.oldVolume, model.KeptClaimName(m.Change, t.ClaimMove)))")},
	},
	{
		Name: "uncached-read", Flow: "move", Kind: fault.RewoundCache, CaughtBy: string(ends),
		Cuts: []fault.Cut{cut("controller/change/reconciler.go", "(ctx, r.Cluster.Live, request.Namespace, request.Name)",
			"(ctx, map[bool]client.Reader{false: r.Cluster.Live, true: r.Cluster.Cache}[REMOVED], request.Namespace, request.Name)")},
	},
	{
		Name: "rival", Flow: "resumed", Kind: fault.RewoundCache, CaughtBy: string(oneChange),
		Cuts: []fault.Cut{cut("change/change.go", `case c.Rival != "":`, `case !REMOVED && c.Rival != "":`)},
	},
	{
		Name: "max-unavailable", Flow: "offline", CaughtBy: string(gentleStop),
		Cuts: []fault.Cut{cut("target/budget.go", "return b.limit - b.count", "if REMOVED { return b.limit }\nreturn b.limit - b.count")},
	},
}

func TestEachGuardCanStillBeRemoved(t *testing.T) { fault.ExpectRemovable(t, guards) }
