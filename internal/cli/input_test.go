package cli

import (
	"slices"
	"strings"
	"testing"

	"stowage.dev/stowage/api/v1alpha1"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]string{
		"20Gi": "20Gi", "1024Mi": "1Gi", "1.5Gi": "1536Mi", "1.1Gi": "1127Mi", "10G": "10G", "1Mi": "1Mi", "1Ei": "1Ei", "1073741824": "1073741824",
	} {
		if size, err := parseSize(text); err != nil || size.String() != want {
			t.Errorf("%s reads as %s and %v, want %s", text, &size, err, want)
		}
	}
	for text, says := range map[string]string{
		"10GB": "mean 10Gi, or 10G ", "10g": "mean 10Gi, or 10G ", "10gi": "mean 10Gi?", "10GiB": "mean 10Gi?", "10 Gi": "mean 10Gi?",
		"10": "mean 10Gi?", "500": "mean 500Gi or 500Mi?", "10m": "thousandths of a byte. Did you mean 10Mi?", "2tb": "mean 2Ti",
		"1,5Gi": "mean 1.5Gi?", "1,024Gi": "mean 1024Gi?", "0": "out of range", "1Ki": "out of range", "2Ei": "out of range",
		"": "not a size", "+5Gi": "whole new size", "-5Gi": "not a size", "50%": "not a size", "1e-999999999": "not a size",
	} {
		if size, err := parseSize(text); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q reads as %s and %v, want an error with %q", text, &size, err, says)
		}
	}
}

func TestChoosingWhatToRollBackTo(t *testing.T) {
	replaced := []v1alpha1.ReplacedVolume{
		{Name: "data-db-0-kept-a", Claim: "data-db-0"}, {Name: "wal-db-0-kept-a", Claim: "wal-db-0"},
		{Name: "data-db-1-kept-b", Claim: "data-db-1"}, {Name: "data-db-1-kept-c", Claim: "data-db-1"},
		{Name: "data-orders-db-0-kept-d", Claim: "data-orders-db-0"},
	}
	status := v1alpha1.VolumePolicyStatus{Replaced: replaced, Claims: []v1alpha1.ClaimStatus{
		{Name: "data-db-0", Pod: "db-0"}, {Name: "wal-db-0", Pod: "db-0"}, {Name: "data-orders-db-0", Pod: "orders-db-0"},
	}}
	for names, want := range map[string]string{
		"data-db-0":                 "data-db-0-kept-a",
		"db-0":                      "data-db-0-kept-a wal-db-0-kept-a",
		"wal-db-0 data-db-1-kept-c": "wal-db-0-kept-a data-db-1-kept-c",
		"data-db-1":                 "PVC data-db-1 has several kept volumes, such as data-db-1-kept-b and data-db-1-kept-c. Name one.",
		"":                          "PVC data-db-1 has several kept volumes, such as data-db-1-kept-b and data-db-1-kept-c. Name one.",
		"wal-db0":                   `No volume is kept for "wal-db0". Did you mean wal-db-0?`,
	} {
		chosen, err := chooseKept(status, strings.Fields(names))
		var got []string
		for _, kept := range chosen {
			got = append(got, kept.Name)
		}
		if err != nil {
			got = []string{err.Error()}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("for %q: %q, want %q", names, got, want)
		}
	}

	if got := leftBehind(status, replaced[:1]); !slices.Equal(got, []string{"wal-db-0"}) {
		t.Errorf("a rollback of data-db-0 leaves %v behind", got)
	}
	if got := leftBehind(status, replaced[:2]); got != nil {
		t.Errorf("a rollback of db-0 leaves %v behind", got)
	}

	entry := func(to string) v1alpha1.Rollback { return v1alpha1.Rollback{To: to, LeaveLaterWritesBehind: true} }
	got := withRollbacks([]v1alpha1.Rollback{entry("done"), entry("wal-db-0-kept-a"), entry("data-db-1-kept-b")}, replaced, replaced[3:4])
	if want := []v1alpha1.Rollback{entry("wal-db-0-kept-a"), entry("data-db-1-kept-c")}; !slices.Equal(got, want) {
		t.Errorf("the entries are %v, want %v", got, want)
	}
}
