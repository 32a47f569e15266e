package change

import (
	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
)

// These report whether the policy would make this very change now. Each table in operations.go names one.

func restartDue(run *step.Run) bool {
	due := need.RestartsOf(run.Member.Needs)
	return !run.Member.HeldByFill && len(due) > 0 && covers(run.Change, due)
}

func replacementDue(run *step.Run) bool {
	member := run.Member
	return member.BacksOff(run.Now) || member.Misplaced() ||
		(!member.HeldByFill && len(need.RestartsOf(member.Needs)) == 0 && (member.Outdated || member.Misnamed) && model.MayRestart(run.Policy, member.Lacks...))
}

func fillDue(run *step.Run) bool { return covers(run.Change, run.Member.Fills.Due(run.Member.Needs)) }

func covers(change *v1alpha1.VolumeChange, due []need.Need) bool {
	moves := pick.Where(due, func(n need.Need) bool { return n.Move != nil })
	sameKind := model.Grows(change) || need.OperationOf(due) == change.Spec.Operation
	return sameKind && len(moves) == len(change.Spec.Moves) && need.CoversAll(change, due)
}
