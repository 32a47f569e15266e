package report_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/report"
)

func TestAReportSetsAtMostOneCondition(t *testing.T) {
	// One list goes through all the reports, so that a condition left over from the last would show.
	var conditions []metav1.Condition
	for _, c := range []struct {
		said report.Report
		want string
	}{
		{report.Report{Reason: "Progressing", Message: "Growing."}, "Reconciling"},
		{*report.Stall("QuotaExceeded", "Raise it."), "Stalled"},
		{report.Report{Reason: "Paused", Message: "Resume it."}, ""},
		{report.Report{Reason: "Satisfied", Message: "Done."}, "Ready"},
	} {
		c.said.SetConditions(&conditions, 7, time.Unix(1, 0))
		var holding []string
		for _, condition := range conditions {
			if condition.Status == metav1.ConditionTrue && condition.ObservedGeneration == 7 {
				holding = append(holding, condition.Type)
			}
		}
		if got := strings.Join(holding, " "); got != c.want || report.Of(conditions) != c.said {
			t.Errorf("%+v makes %q true and reads back as %+v, want %q", c.said, got, report.Of(conditions), c.want)
		}

		before := slices.Clone(conditions)
		c.said.SetConditions(&conditions, 7, time.Unix(2, 0))
		if !slices.Equal(before, conditions) {
			t.Errorf("saying %+v again changes the status", c.said)
		}
	}
}

func TestALongMessageIsCutBetweenCharacters(t *testing.T) {
	said := report.Stall("ExpansionFailed", "%s", strings.Repeat("€", 20000))
	var conditions []metav1.Condition
	said.SetConditions(&conditions, 1, time.Unix(1, 0))
	// The limits are those of an event's note and of a condition's message.
	for limit, text := range map[int]string{1024: said.Note(), 32768: report.Of(conditions).Message} {
		if len(text) > limit || len(text) < 1000 || !utf8.ValidString(text) {
			t.Errorf("%d bytes for a limit of %d, valid: %t", len(text), limit, utf8.ValidString(text))
		}
	}
}

// A status that quotes the error would be written again for each new port, and its workload polled at the quickest pace.
func TestAQuoteHasNoLocalPort(t *testing.T) {
	for text, want := range map[string]string{
		"read tcp 10.0.0.1:41234->10.0.0.2:6379: i/o timeout":         "read tcp 10.0.0.2:6379: i/o timeout",
		`desc = "write tcp [fd00::1]:41234->[fd00::2]:2379: broken"`:  `desc = "write tcp [fd00::2]:2379: broken"`,
		"lookup db: read udp 10.0.0.1:41234->10.96.0.10:53: refused.": "lookup db: read udp 10.96.0.10:53: refused",
		"dial tcp 10.0.0.2:6379: refused, a->b":                       "dial tcp 10.0.0.2:6379: refused, a->b",
	} {
		if got := report.Quote(errors.New(text)); got != want {
			t.Errorf("Got %q, want %q.", got, want)
		}
	}
}
