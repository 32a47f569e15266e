package change

import (
	"os"
	"slices"
	"strings"
	"testing"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/change/step"
)

// The diagram leaves out the steps that an operation takes only sometimes.
func TestTheTablesHaveTheStepsOfTheDiagram(t *testing.T) {
	page, err := os.ReadFile("../../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		table     func(*step.Run) operation
		drawnAs   string
		sometimes []v1alpha1.Step
	}{
		"growOnline":  {growOnline, "grow online", nil},
		"growOffline": {growOffline, "grow offline", nil},
		"replace":     {replace, "replace", nil},
		"move":        {move, "move", []v1alpha1.Step{v1alpha1.StepDetaching, v1alpha1.StepGrowing}},
		"rollback":    {rollback, "move", []v1alpha1.Step{v1alpha1.StepDetaching, v1alpha1.StepGrowing}},
		"fill":        {fill, "fill", []v1alpha1.Step{v1alpha1.StepEvicting}},
	} {
		op := c.table(&step.Run{State: step.State{Change: &v1alpha1.VolumeChange{}}})
		draw := func(rows []row) string {
			var steps []string
			for _, r := range rows {
				if !slices.Contains(c.sometimes, r.step) {
					steps = append(steps, string(r.step))
				}
			}
			return strings.Join(steps, " ─► ")
		}
		line := c.drawnAs + " " + draw(op.steps)
		if len(op.committed) > 0 {
			line += " ═► " + draw(op.committed)
		}
		if line += " ─► Succeeded"; !strings.Contains(strings.Join(strings.Fields(string(page)), " "), line) {
			t.Errorf("docs/architecture.md lacks the steps of %s: %s", name, line)
		}
	}
}
