package webhook

import (
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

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
			err := checkMayReshape(policy, reshape{added: []string{"logs"}})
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
	for _, shape := range []reshape{{added: []string{"data"}}, {removed: []string{"data"}}} {
		if err := checkMayReshape(policy, shape); err == nil || !strings.Contains(err.Error(), "the allow of volume data") {
			t.Errorf("an edit that %s gets %v", shape, err)
		}
	}
	if err := checkMayReshape(policy, reshape{added: []string{"logs"}}); err != nil {
		t.Errorf("another volume is refused: %v", err)
	}
}

func TestReshapeWarnings(t *testing.T) {
	adds, renames := reshape{added: []string{"logs"}}, reshape{added: []string{"logs"}, removed: []string{"data"}}
	for name, c := range map[string]struct {
		before, after reshape
		says          []string
	}{
		"no reshape":  {},
		"an addition": {after: adds, says: []string{"adds claim template logs; "}},
		"a rename":    {after: renames, says: []string{"logs and removes claim template data", `"data" are kept`}},
		"a repeat":    {before: adds, after: adds},
		"a revert":    {before: adds, says: []string{"withdraws the pending edit that adds claim template logs"}},
	} {
		t.Run(name, func(t *testing.T) {
			if got := reshapeWarnings(&v1alpha1.VolumePolicy{}, c.before, c.after); !slices.EqualFunc(got, c.says, strings.Contains) {
				t.Errorf("got %q, want %q", got, c.says)
			}
		})
	}
}

func TestAuthor(t *testing.T) {
	for options, want := range map[string]string{
		`{"fieldManager":"helm"}`:         "helm",
		`{"fieldManager":"kubectl-edit"}`: "",
		`{}`:                              "operator",
		``:                                "operator",
	} {
		var request admission.Request
		request.UserInfo.Username, request.Options.Raw = "operator", []byte(options)
		if got := author(request); got != want {
			t.Errorf("with the options %s the author is %q, want %q", options, got, want)
		}
	}
}
