package recreate

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/volume/model"
)

func final(w *state) {
	w.journal.Final, w.journal.Policy, w.policy, w.finalIsDue = true, policyRecord{}, nil, true
}

func TestWhyARecreateIsCalledOff(t *testing.T) {
	type given = []event
	applied := func(w *state) {
		w.live.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: model.FieldManager}, {Manager: "kube", Subresource: "status"}, {Manager: "argocd"}}
	}
	for says, events := range map[string]given{
		"Stowage is being uninstalled":        {func(w *state) { w.draining = true }},
		"VolumePolicy db has been deleted":    {policyGone},
		"VolumePolicy db was edited":          {func(w *state) { w.policy.Generation++ }},
		"VolumePolicy db no longer targets":   {func(w *state) { w.policy.Spec.Target.StatefulSet = "other" }},
		"a pod would not find its data":       {losesData},
		"wait until pod db-1 is Ready":        {podUnready},
		"someone edited its spec":             {scaledUp},
		"someone edited its claim templates":  {func(w *state) { setSize(w.live, "1Gi") }},
		`"argocd" edited its labels`:          {applied, func(w *state) { w.live.Labels["v"] = "2" }},
		`"argocd" edited its persistentVolum`: {applied, func(w *state) { w.live.Spec.PersistentVolumeClaimRetentionPolicy = nil }},
		"someone else has deleted it":         {terminatingWith(metav1.FinalizerDeleteDependents)},
		"else has deleted":                    {orphaned},
		"a VolumePolicy targets it again":     {final, func(w *state) { w.finalIsDue = false }},
	} {
		for _, before := range []given{nil, {justMarked}} {
			w := journalled(t, append(before, events...)...)
			if got := w.calledOff(decide(w)); !strings.Contains(got, says) {
				t.Errorf("the step is to %s because %q, want %q", decide(w), got, says)
			}
		}
	}
	for name, c := range map[string]struct {
		given given
		want  verb
	}{
		"it goes on":                    {given{justMarked, claimsPinned}, deleteSet},
		"it is done":                    {given{justMarked, madeAgain}, unmarkSet},
		"its owner made the set":        {given{at(stepDeleted), madeAgain}, forget},
		"a final one in an uninstall":   {given{final, justMarked, claimsPinned, func(w *state) { w.draining = true }}, deleteSet},
		"a final one is past its end":   {given{final, at(stepDeleted), orphaned, func(w *state) { w.finalIsDue = false }}, createSet},
		"a final one has the last copy": {given{final, at(stepInDoubt), setGone, podsGone}, wait},
	} {
		w := journalled(t, c.given...)
		if next := decide(w); next != c.want || w.calledOff(next) != "" {
			t.Errorf("%s: the step is to %s because %q", name, next, w.calledOff(next))
		}
	}
}

func TestACallOffIsNewsOnceAndRepeatsWithinAnHour(t *testing.T) {
	var memory CallOffs
	set, now := editedSet(t), time.Unix(0, 0)
	if !memory.note(set.UID, "first", "a", now) || memory.note(set.UID, "first", "a", now) || memory.Repeated(set, now) != nil {
		t.Error("the steps that undo one recreate count as several")
	}
	if memory.note(set.UID, "second", "of b", now); !strings.Contains(memory.Repeated(set, now).Message, "because of b") {
		t.Errorf("got %+v", memory.Repeated(set, now))
	}
	now = now.Add(2 * callOffMemory)
	if memory.Repeated(set, now) != nil || !memory.note(set.UID, "third", "c", now) || memory.Repeated(set, now) != nil {
		t.Error("one of long ago still counts")
	}
}
