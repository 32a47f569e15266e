package plan_test

import (
	"strings"
	"testing"
	"time"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template"
)

func TestWhatAFinalRecreateWaitsFor(t *testing.T) {
	moving := editSet(func(s *statefulset.Set) {
		s.Changes = []v1alpha1.VolumeChange{{
			Spec: v1alpha1.VolumeChangeSpec{Expansion: v1alpha1.ExpansionOffline}, Status: v1alpha1.VolumeChangeStatus{Step: v1alpha1.StepCopying},
		}}
	})
	for name, c := range map[string]struct {
		given         given
		lostFor, calm time.Duration
		says          string
	}{
		"nothing, though no claim has grown": {nil, time.Minute, time.Minute, ""},
		"a policy that has only just gone":   {nil, time.Second, time.Minute, "unchanged for 1m"},
		"a pod that has just restarted":      {given{podReplaced("db-1"), kubeletActs("db-1")}, time.Hour, time.Minute, "been unchanged"},
		"neither, in an uninstall":           {given{podReplaced("db-1"), kubeletActs("db-1")}, 0, 0, ""},
		"a pod that is not Ready":            {given{crashLoops("db-1")}, time.Hour, 0, "pod db-1"},
		"for good, unless a user opts out":   {given{crashLoops("db-1")}, time.Hour, 0, "annotate statefulset db stowage.dev/wish-"},
		"a move that has yet to end":         {given{moving}, time.Hour, 0, "VolumeChanges"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := newCluster(t, grow).then(c.given...)
			report := template.FinalRecreate(*cluster.db(), cluster.now.Add(-c.lostFor), cluster.now, c.calm)
			if (report == nil) != (c.says == "") || (report != nil && !strings.Contains(report.Message, c.says)) {
				t.Errorf("got %+v, want %q", report, c.says)
			}
		})
	}
}
