package cli

import (
	"context"
	"slices"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/cluster"
	"stowage.dev/stowage/internal/cli/inventory"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/plan"
)

type verdict int

const (
	unseen verdict = iota // the status is older than what is declared
	underWay
	stuck
	reached
)

// goal judges a policy and its changes.
type goal func(context.Context, cluster.Cluster, *v1alpha1.VolumePolicy, []*v1alpha1.VolumeChange) (verdict, error)

// verdictOf goes by the status alone.
func verdictOf(policy *v1alpha1.VolumePolicy) verdict {
	switch said := report.Of(policy.Status.Conditions); {
	case policy.Status.ObservedGeneration != policy.Generation:
		return unseen
	case said.Reason == v1alpha1.ReasonSatisfied:
		return reached
	case said.Stalled || said.Reason == v1alpha1.ReasonPaused:
		return stuck
	default:
		return underWay
	}
}

// untilReady believes a last word only if the decision, made again here, bears it out. No generation shows that the
// operator has missed an edit of a StatefulSet.
func untilReady(ctx context.Context, c cluster.Cluster, policy *v1alpha1.VolumePolicy, _ []*v1alpha1.VolumeChange) (verdict, error) {
	said := verdictOf(policy)
	if said != reached && said != stuck {
		return said, nil
	}
	s, err := inventory.Read(ctx, c)
	if err != nil {
		return unseen, err
	}
	// Whether a claim is done does not depend on the classes, which not every user may list.
	for _, volume := range policy.Spec.Volumes {
		if volume.StorageClassName != nil {
			s.Classes.All = append(s.Classes.All, storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: *volume.StorageClassName}})
		}
	}
	state, err := s.State(ctx, policy)
	if err != nil {
		return unseen, err
	}
	now := plan.For(state)
	if declaresOtherwise(policy.Status.Claims, now.Claims) || (asDeclared(report.Of(policy.Status.Conditions)) && !asDeclared(now.Report)) {
		return unseen, nil
	}
	return said, nil
}

// asDeclared leaves it to the operator whether autoGrow could act, which does depend on the classes.
func asDeclared(report report.Report) bool {
	return report.Reason == v1alpha1.ReasonSatisfied || report.Reason == v1alpha1.ReasonAutoGrowBlocked
}

func declaresOtherwise(shown, now []v1alpha1.ClaimStatus) bool {
	declared := map[string]resource.Quantity{}
	for _, row := range now {
		declared[row.Name] = row.Declared
	}
	return slices.ContainsFunc(shown, func(row v1alpha1.ClaimStatus) bool {
		size, ok := declared[row.Name]
		return ok && !size.Equal(row.Declared)
	})
}

// untilRestored is reached with the stall RolledBack, which is how a rollback ends while the move is still declared.
func untilRestored(kept []string) goal {
	return func(_ context.Context, _ cluster.Cluster, policy *v1alpha1.VolumePolicy, changes []*v1alpha1.VolumeChange) (verdict, error) {
		said, reason := verdictOf(policy), report.Of(policy.Status.Conditions).Reason
		waiting := slices.ContainsFunc(policy.Status.Replaced, func(r v1alpha1.ReplacedVolume) bool { return slices.Contains(kept, r.Name) })
		// The status of a policy that cannot be used lists nothing.
		waiting = waiting || len(policy.Status.Claims) == 0
		busy, failed := false, false
		for _, change := range changes {
			if slices.ContainsFunc(change.Spec.Moves, func(m v1alpha1.ClaimMove) bool { return m.Restore != nil && slices.Contains(kept, m.Restore.Name) }) {
				busy = busy || model.Busy(change)
				failed = failed || (change.Spec.PolicyGeneration == policy.Generation && report.Of(change.Status.Conditions).Stalled)
			}
		}
		switch {
		case said == unseen:
			return unseen, nil
		case failed || (said == stuck && reason != v1alpha1.ReasonRolledBack && (waiting || busy || reason == v1alpha1.ReasonRollbackUnavailable)):
			return stuck, nil
		case waiting || busy:
			return underWay, nil
		default:
			return reached, nil
		}
	}
}
