package view

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/change/transfer"
	"stowage.dev/stowage/internal/volume/preview"
)

var (
	now      = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	pipe     = Screen{}
	terminal = Screen{Width: 80, Height: 24}
)

func expectText(t *testing.T, got, want string) {
	t.Helper()
	if want = strings.TrimPrefix(want, "\n"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func quantity(text string) *resource.Quantity { return new(resource.MustParse(text)) }

func stalledStatus(set string) Status {
	policy := v1alpha1.VolumePolicy{ObjectMeta: metav1.ObjectMeta{Name: "db", Namespace: "shop", UID: "policy"}}
	report.Stall("QuotaExceeded", "PVC data-db-1 cannot grow to 2Gi: it is over the quota. Raise the quota, or declare less.").
		SetConditions(&policy.Status.Conditions, 0, now)
	report.Report{Reason: v1alpha1.ReasonStatisticsMissing, Message: "Node b does not answer."}.
		SetCondition(&policy.Status.Conditions, v1alpha1.ConditionUsageKnown, false, 0, now)
	policy.Status.Claims = []v1alpha1.ClaimStatus{
		{
			Name: "data-" + set + "-0", Declared: *quantity("2Gi"), Capacity: quantity("2Gi"), Target: quantity("3Gi"), State: v1alpha1.ClaimGrowing,
			Usage: &v1alpha1.Usage{UsedBytes: 811, AvailableBytes: 189, FullAt: new(metav1.NewTime(now.Add(3 * time.Hour)))},
		},
		{
			Name: "data-" + set + "-1", Declared: *quantity("2147483648"), Capacity: quantity("1Gi"), State: v1alpha1.ClaimStalled,
			Usage: &v1alpha1.Usage{UsedBytes: 1, AvailableBytes: 99, UsedInodes: 9, FreeInodes: 1},
		},
		{Name: "data-" + set + "-2", Declared: *quantity("2Gi"), State: v1alpha1.ClaimUnbound, Idle: true},
	}
	return Status{Now: now, Policies: []v1alpha1.VolumePolicy{policy}}
}

func TestStatusOnATerminal(t *testing.T) {
	expectText(t, terminal.Status(stalledStatus("db")), `
db: Stalled (QuotaExceeded). PVC data-db-1 cannot grow to 2Gi: it is over the
  quota. Raise the quota, or declare less.
CLAIM      USED                    DECLARED  CAPACITY  FULL IN  STATE
data-db-0  ████████░░  82%         2Gi       2Gi       3h       Growing (to 3Gi)
data-db-1  █████████░  90% inodes  2Gi       1Gi       -        Stalled
data-db-2  -                       2Gi       -         -        Unbound (idle)
Usage unknown: Node b does not answer.
`)
}

func TestLongNamesAreCutOnlyOnATerminal(t *testing.T) {
	const set = "prometheus-kube-prometheus-stack-prometheus"
	for line := range strings.SplitSeq(terminal.Status(stalledStatus(set)), "\n") {
		if length(line) > terminal.Width || (strings.HasPrefix(line, "data-") && !strings.Contains(line, "etheus-")) {
			t.Errorf("the line %q is too long, or has lost the end of its name", line)
		}
	}
	if got := pipe.Status(stalledStatus(set)); !strings.Contains(got, "data-"+set+"-0  82% ") || !strings.Contains(got, "over the quota. Raise") {
		t.Errorf("a pipe gets\n%s", got)
	}
}

func TestColourChangesNothingElse(t *testing.T) {
	coloured := Screen{Width: 80, Colour: true}.Status(stalledStatus("db"))
	if !strings.Contains(coloured, "\x1b[31mStalled\x1b[0m") {
		t.Errorf("a stall is not red in %q", coloured)
	}
	expectText(t, colourCodes.ReplaceAllString(coloured, ""), terminal.Status(stalledStatus("db")))
}

func TestAStatusCannotSteerTheTerminal(t *testing.T) {
	status := stalledStatus("\x1b[2J\n")
	status.Policies[0].Status.Conditions[0].Message = "\x1b]0;title\a"
	if got := terminal.Status(status); strings.ContainsAny(got, "\x1b\a") {
		t.Errorf("got %q", got)
	}
}

func TestAStaleStatusSaysSo(t *testing.T) {
	policy := &stalledStatus("db").Policies[0]
	policy.Generation++
	expectText(t, pipe.Headline("db", policy), "db: Out of date. The operator has not seen the last edit of this policy yet.\n")
}

func TestCopyProgress(t *testing.T) {
	change := &v1alpha1.VolumeChange{Spec: v1alpha1.VolumeChangeSpec{Pod: "db-0"}, Status: v1alpha1.VolumeChangeStatus{
		Step: v1alpha1.StepCopying, Copy: &v1alpha1.CopyStatus{Pass: 1, Bytes: 384 << 20, TotalBytes: 1536 << 20, BytesPerSecond: 12 << 20, SecondsLeft: 96},
	}}
	expectText(t, terminal.Copy(change), "db-0 ████░░░░░░░░░░░░ 25%  384Mi of 1.5Gi  12Mi/s  96s left\n")
	expectText(t, pipe.Copy(change), "db-0: 25%  384Mi of 1.5Gi  12Mi/s  96s left\n")
	change.Status.Copy.Pass = 2
	expectText(t, pipe.Copy(change), "db-0: 25%  384Mi of 1.5Gi  96s left  pass 2\n")
	change.Status.Copy.CaughtUp = true
	expectText(t, terminal.Copy(change), "")
}

func TestPlan(t *testing.T) {
	move := func(round int, pod string, amount transfer.Amount) preview.Step {
		return preview.Step{
			Round: round, Way: preview.WayMove, Pod: pod, Volume: "data", Claim: "data-" + pod,
			From: quantity("2Gi"), To: quantity("1Gi"), StorageClassName: "fast", Copy: &amount,
		}
	}
	expectText(t, terminal.Plan(Plan{Namespace: "shop", Policy: "db", Allow: v1alpha1.AllowOnline, Preview: preview.Preview{
		Steps:      []preview.Step{move(1, "db-1", transfer.Amount{Bytes: 512 << 20}), move(2, "db-0", transfer.Amount{Bytes: 2 << 30, AtMost: true})},
		Blockers:   []preview.Blocker{{Reason: "MoveNotAllowed", Message: "Set spec.allow to Move."}},
		NeedsAllow: v1alpha1.AllowMove,
	}}, false), `
Plan for db in namespace shop, with allow: Online
STEP  POD   VOLUME  HOW   CHANGE                  COPY
1     db-1  data    move  2Gi to 1Gi, class fast  512Mi
2     db-0  data    move  2Gi to 1Gi, class fast  at most 2Gi
2 pods restart, 1 at a time. Data to copy: at most 2.5Gi. The old volumes are
  kept.
Blocked (MoveNotAllowed): Set spec.allow to Move.
The steps above are those of `+"`--allow Move`.\n")
}

func TestWhatIsRedrawnFitsTheScreen(t *testing.T) {
	small := Screen{Width: 10, Height: 5}
	expectText(t, small.clip("1234567890\n12345678901\nc\n"), "1234567890\n12345678901\nc\n")
	expectText(t, small.clip("1234567890\n12345678901\nc\nd\n"), "1234567890\n12345678901\n… and 2 more lines\n")
}
