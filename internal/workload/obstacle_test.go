package workload

import (
	"context"
	"errors"
	"testing"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
)

func TestWritersGoOnPastObstacles(t *testing.T) {
	wait, later := Obstacle{report.Progressing("Wait.")}, Obstacle{report.Progressing("Later.")}
	stall, other := Obstacle{report.Stall(v1alpha1.ReasonInvalidSpec, "Stall.")}, Obstacle{report.Stall(v1alpha1.ReasonInvalidSpec, "Other.")}
	outage := errors.New("timeout")
	for name, c := range map[string]struct {
		answers []error
		ran     int
		blocked *report.Report
		err     error
	}{
		"nothing is in the way":       {[]error{nil, nil}, 2, nil, nil},
		"the first wait stands":       {[]error{wait, later, nil}, 3, wait.Report, nil},
		"the first stall stands":      {[]error{stall, other, wait}, 3, stall.Report, nil},
		"a wait does not hide stalls": {[]error{wait, stall}, 2, stall.Report, nil},
		"an error ends the pass":      {[]error{wait, outage, stall}, 2, wait.Report, outage},
	} {
		var (
			parts   []Part
			ran     int
			blocked *report.Report
			err     error
		)
		for _, answer := range c.answers {
			parts = append(parts, func(context.Context, Draft) error { ran++; return answer })
		}
		for _, part := range PastObstacles(&blocked, parts...) {
			if err = part(t.Context(), newDraft(View{})); err != nil {
				break
			}
		}
		if !errors.Is(err, c.err) || ran != c.ran || blocked != c.blocked {
			t.Errorf("%s: %d ran, and ended with %+v and %v", name, ran, blocked, err)
		}
	}
}
