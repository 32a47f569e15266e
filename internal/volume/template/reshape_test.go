package template

import (
	"slices"
	"strings"
	"testing"

	"stowage.dev/stowage/api/v1alpha1"
)

func TestWhichPoliciesMayReshape(t *testing.T) {
	for name, c := range map[string]struct {
		allow  v1alpha1.Allow
		sync   v1alpha1.TemplateSync
		remedy string
	}{
		"Restart and Auto":    {allow: v1alpha1.AllowRestart, sync: v1alpha1.TemplateSyncAuto},
		"Shrink and Recreate": {allow: v1alpha1.AllowShrink, sync: v1alpha1.TemplateSyncRecreate},
		"Online":              {v1alpha1.AllowOnline, v1alpha1.TemplateSyncAuto, "set spec.allow to Restart, and"},
		"Keep":                {v1alpha1.AllowMove, v1alpha1.TemplateSyncKeep, "set spec.templateSync to Auto, and"},
		"Online and Keep":     {v1alpha1.AllowOnline, v1alpha1.TemplateSyncKeep, "set spec.allow to Restart and spec.templateSync to Auto"},
	} {
		t.Run(name, func(t *testing.T) {
			policy := &v1alpha1.VolumePolicy{Spec: v1alpha1.VolumePolicySpec{Allow: c.allow, TemplateSync: c.sync}}
			err := (Reshape{added: []string{"logs"}, restarts: true}).Check(policy)
			if (err == nil) != (c.remedy == "") || (err != nil && !strings.Contains(err.Error(), c.remedy)) {
				t.Errorf("error = %v, want the remedy %q", err, c.remedy)
			}
		})
	}
}

func TestAVolumeHeldToOnlineIsNotAddedOrRemoved(t *testing.T) {
	policy := &v1alpha1.VolumePolicy{Spec: v1alpha1.VolumePolicySpec{
		Allow: v1alpha1.AllowRestart, Volumes: []v1alpha1.Volume{{Name: "data", Allow: v1alpha1.AllowOnline}},
	}}
	for _, shape := range []Reshape{{added: []string{"data"}, restarts: true}, {removed: []string{"data"}, restarts: true}} {
		if err := shape.Check(policy); err == nil || !strings.Contains(err.Error(), "the allow of volume data") {
			t.Errorf("an edit that %s gets %v", shape, err)
		}
	}
	if err := (Reshape{added: []string{"logs"}, restarts: true}).Check(policy); err != nil {
		t.Errorf("another volume is refused: %v", err)
	}
}

func TestReshapeWarnings(t *testing.T) {
	adds, renames := Reshape{added: []string{"logs"}}, Reshape{added: []string{"logs"}, removed: []string{"data"}}
	for name, c := range map[string]struct {
		before, after Reshape
		says          []string
	}{
		"no reshape":  {},
		"an addition": {after: adds, says: []string{"adds claim template logs; "}},
		"a rename":    {after: renames, says: []string{"logs and removes claim template data", `"data" are kept`}},
		"a repeat":    {before: adds, after: adds},
		"a revert":    {before: adds, says: []string{"withdraws the pending edit that adds claim template logs"}},
	} {
		t.Run(name, func(t *testing.T) {
			if got := c.after.Effects(c.before, "soon"); !slices.EqualFunc(got, c.says, strings.Contains) {
				t.Errorf("got %q, want %q", got, c.says)
			}
		})
	}
}
