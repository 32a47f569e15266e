package passes

import (
	"slices"
	"testing"
	"time"

	"stowage.dev/stowage/internal/mover"
)

func TestAnInspectionWritesNothingAndFindsWhatIsThere(t *testing.T) {
	for name, c := range map[string]struct {
		build    string
		expected int64
		failure  mover.Failure
		says     string
	}{
		"nothing":                  {build: `true`},
		"an empty lost+found":      {build: `mkdir $dst/lost+found`},
		"one with something in it": {build: `mkdir $dst/lost+found; touch $dst/lost+found/7`, failure: mover.NotEmpty, says: `"lost+found"`},
		"a file":                   {build: `touch $dst/ledger`, failure: mover.NotEmpty, says: `it has "ledger"`},
		"a hidden one":             {build: `touch $dst/.ledger`, failure: mover.NotEmpty, says: `".ledger"`},
		"room for the data":        {build: `true`, expected: 3 << 20},
		"too little":               {build: `true`, expected: 4 << 20, failure: mover.DoesNotFit, says: "takes 4.0 MiB"},
		"a file, and too little":   {build: `touch $dst/ledger`, expected: 4 << 20, failure: mover.NotEmpty, says: "ledger"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := fixtureOn(t, newDirectory(ext4), mountTmpfs(t, "size=4M"))
			s.sh(`touch own; ` + c.build)
			before := s.find(s.dst, "-printf", `%p %C@\0`)
			s.job.Inspect, s.volume().ExpectedBytes, s.volume().MinFreePercent = true, c.expected, 5

			result := Run(t.Context(), s.job, Options{})

			if c.failure == "" {
				s.wantSuccess(result)
			} else {
				s.wantFailure(result, c.failure, c.says)
			}
			if (c.failure == mover.NotEmpty) != slices.Equal(result.Occupied, []int{0}) || !slices.Equal(before, s.find(s.dst, "-printf", `%p %C@\0`)) {
				t.Errorf("The destination has changed, or the volumes that are occupied are %v.", result.Occupied)
			}
		})
	}
}

func TestHowLongAPassWouldTakeAsTheFinalOne(t *testing.T) {
	const read = 600 << 20
	for name, c := range map[string]struct {
		took      time.Duration
		bandwidth float64
		want      time.Duration
	}{
		"with no limit":               {time.Minute, 0, time.Minute},
		"the limit held it back":      {62 * time.Second, 10 << 20, 12 * time.Second},
		"something else did":          {5 * time.Minute, 10 << 20, 5 * time.Minute},
		"the limit is a fast disk's":  {3 * time.Second, 200 << 20, 3 * time.Second},
		"it has yet to be waited for": {30 * time.Second, 10 << 20, 10 * time.Second},
	} {
		if got := withoutLimit(c.took, read, c.bandwidth); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
