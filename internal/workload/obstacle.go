package workload

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
)

// Obstacle is an error that belongs in a status, and not in the log.
type Obstacle struct{ *report.Report }

func (o Obstacle) Error() string { return o.Message }

// Stall is the obstacle for something that the user has to correct.
func Stall(reason, format string, args ...any) error {
	return Obstacle{report.Stall(reason, format, args...)}
}

// lostRace is how a stale observation is meant to end.
func lostRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

// ObstacleOf returns the report for an error that asking again will not cure, or nil.
func ObstacleOf(err error) *report.Report {
	if obstacle, ok := errors.AsType[Obstacle](err); ok {
		return obstacle.Report
	}
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err) {
		return report.Stall(v1alpha1.ReasonRequestRefused, "The API server refuses: %s. Correct the field that it names, as in spec.podTemplate, "+
			"raise a quota with `kubectl edit resourcequota`, or change the rule: "+report.FindRule+".", report.Quote(err))
	}
	return nil
}

// moreUrgent is the first of two reports, unless that is nil, or only a wait while the second needs the user.
func moreUrgent(first, second *report.Report) *report.Report {
	if first == nil || (second.Stalled && !first.Stalled) {
		return second
	}
	return first
}

// Block notes an obstacle, so that repairs go on in spite of it, and returns any other error.
func Block(blocked **report.Report, err error) error {
	obstacle := ObstacleOf(err)
	if obstacle == nil {
		return err
	}
	*blocked = moreUrgent(*blocked, obstacle)
	return nil
}

// PastObstacles has a pass go on after the obstacles of some parts, which it notes with Block.
func PastObstacles(blocked **report.Report, parts ...Part) (tolerant []Part) {
	for _, part := range parts {
		tolerant = append(tolerant, func(ctx context.Context, d Draft) error {
			if err := part(ctx, d); !d.Pending() {
				return Block(blocked, err)
			}
			return nil
		})
	}
	return tolerant
}
