package server

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"stowage.dev/stowage/test/must"
)

func TestCopyFunctions(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r release) {
		from, to := r.start(t), r.start(t)
		load := func(i *instance, library, function, comment string) string {
			code := fmt.Sprintf("#!lua name=%s\nredis.register_function('%s', function() return 1 end) -- %s", library, function, comment)
			must.Succeed(t, i.do(t.Context(), "FUNCTION", "LOAD", code))
			return code
		}
		want := map[string]string{"missing": load(from, "missing", "a", ""), "both": load(to, "both", "b", "its own"), "extra": load(to, "extra", "c", "")}
		newer := load(from, "both", "b", "the source's")
		for _, replace := range []bool{false, true} {
			must.Succeed(t, CopyFunctions(t.Context(), from.Conn, to.Conn, replace))
			if got, err := to.libraries(t.Context()); err != nil || !maps.Equal(got, want) || !to.facts().HasFunctions {
				t.Errorf("With replace %t, got %q and %v.", replace, got, err)
			}
			want["both"] = newer
		}

		wantRefusal := func(words string) {
			if err := CopyFunctions(t.Context(), from.Conn, to.Conn, true); !errors.As(err, new(*Refusal)) || !strings.Contains(err.Error(), words) {
				t.Errorf("Got %v, want a refusal with %q.", err, words)
			}
		}
		load(from, "rival", "c", "")
		wantRefusal("already exists")
		load(from, "large", "d", strings.Repeat("x", maxReplies/2))
		load(from, "larger", "e", strings.Repeat("x", maxReplies/2))
		wantRefusal("8 MiB")
	})
}

func TestAFenceShows(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r release) {
		i := r.start(t)
		for _, fenced := range []bool{true, false} {
			must.Succeed(t, i.Fence(t.Context(), fenced))
			i.awaitFacts("the fence to change", func(f *Facts) bool { return f.Me().Fenced == fenced && f.SharesOpenSlots() == r.valkey })
		}
	})
}
