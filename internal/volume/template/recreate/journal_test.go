package recreate

import (
	_ "embed"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/diff"

	"stowage.dev/stowage/api/v1alpha1"
)

// version1 may be the only copy of a user's StatefulSet when Stowage is upgraded. Never edit it: every later release
// has to read it.
//
//go:embed testdata/journal-v1.json
var version1 string

// secretWith spells the label and the key out, as they are part of the format.
func secretWith(text string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "recreate-old", Labels: map[string]string{"stowage.dev/role": "recreate-journal"}},
		Data:       map[string][]byte{"journal.json": []byte(text)},
	}
}

func mustRead(t *testing.T, secret *corev1.Secret) *Journal {
	t.Helper()
	journal, err := Read(secret)
	if journal == nil {
		t.Fatalf("no journal was read: %v", err)
	}
	return journal
}

func TestVersion1IsRead(t *testing.T) {
	journal := mustRead(t, secretWith(version1))
	want := Journal{
		Version: 1, Step: stepDeleted, Set: journal.Set, HadService: true, Refusal: "exceeded quota",
		Policy: policyRecord{Name: "db", UID: "7c1d2f34-0e6b-4a18-8f55-2b9d6a3c4e22", Generation: 4, SameRelease: true},
	}
	if *journal != want {
		t.Errorf("read %+v, want %+v", *journal, want)
	}
	if old := journal.Set; old.Spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted != "Delete" || old.ManagedFields[0].Manager != "helm" {
		t.Errorf("what has to be restored is lost from %v", old)
	}
	set, err := successor(journal.Set)
	if err != nil {
		t.Fatal(err)
	}
	if size := set.Spec.VolumeClaimTemplates[0].Spec.Resources.Requests.Storage(); size.String() != "2Gi" || *set.Spec.Replicas != 3 {
		t.Errorf("the successor has %d replicas of %s, want 3 of 2Gi", *set.Spec.Replicas, size)
	}
}

func TestEveryStepOfVersion1IsRead(t *testing.T) {
	for text, want := range map[string]step{
		"Preparing": stepPreparing, "Deleting": stepDeleting, "Deleted": stepDeleted, "Abandoned": stepAbandoned,
	} {
		if got := mustRead(t, secretWith(strings.Replace(version1, `"Deleted"`, `"`+text+`"`, 1))).Step; got != want {
			t.Errorf("step %s is read as %s, want %s", text, got, want)
		}
	}
}

func TestAJournalSurvivesItsSecret(t *testing.T) {
	journal, secret := journalled(t).journal, secretWith("")
	if err := journal.writeTo(secret); err != nil {
		t.Fatal(err)
	}
	read := mustRead(t, secret)
	if !equality.Semantic.DeepEqual(read, journal) {
		t.Errorf("the journal differs:\n%s", diff.Diff(journal, read))
	}
	// Equal quantities are not enough: the pending edit counts only under its spelling.
	if !untouched(read.Set, journal.Set) {
		t.Errorf("the pending edit is lost from %v", read.Set)
	}
}

func TestAnUnusableJournalIsAnError(t *testing.T) {
	for name, text := range map[string]string{
		"empty":           "",
		"cut short":       version1[:200],
		"a later version": strings.Replace(version1, `"version": 1`, `"version": 3`, 1),
		"no set":          `{"version":1,"step":"Deleted"}`,
	} {
		t.Run(name, func(t *testing.T) {
			if journal, err := Read(secretWith(text)); journal != nil || err == nil || !strings.Contains(err.Error(), "recreate-old") {
				t.Errorf("got %v, %v; want an error that names the Secret", journal, err)
			}
		})
	}
}

func TestAnotherSecretIsNoJournal(t *testing.T) {
	secret := secretWith(version1)
	secret.Labels = nil
	if journal, err := Read(secret); journal != nil || err != nil {
		t.Errorf("got %v, %v; want nothing", journal, err)
	}
}

func TestAJournalsReport(t *testing.T) {
	for name, c := range map[string]struct {
		step                  step
		refusal, reason, says string
	}{
		"under way":             {stepDeleted, "", v1alpha1.ReasonRecreating, "while its pods run"},
		"the delete is refused": {stepDeleting, "protected", v1alpha1.ReasonRecreateFailed, "cannot be recreated: protected"},
		"the create is refused": {stepDeleted, "exceeded quota", v1alpha1.ReasonRecreateFailed, "cannot be created again: exceeded quota"},
		"abandoned":             {stepAbandoned, "", v1alpha1.ReasonRecreateFailed, "uninstalled"},
	} {
		t.Run(name, func(t *testing.T) {
			got := (&Journal{Step: c.step, Refusal: c.refusal, Set: editedSet(t)}).Report()
			if got.Reason != c.reason || got.Stalled != (c.reason == v1alpha1.ReasonRecreateFailed) || !strings.Contains(got.Message, c.says) {
				t.Errorf("got %+v, want %s with %q", got, c.reason, c.says)
			}
		})
	}
}
