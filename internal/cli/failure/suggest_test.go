package failure

import (
	"strings"
	"testing"
)

func TestSuggest(t *testing.T) {
	names := []string{"postgres", "postgres-replica", "db", "kafka", "db"}
	for _, c := range []struct {
		wrong string
		names []string
		want  string
	}{
		{"postgers", names, "Did you mean postgres?"},
		{"postgres-rep", names, "Did you mean postgres or postgres-replica?"},
		{"DB", names, "Did you mean db?"},
		{"db-0", names, "Did you mean db?"},
		{"redis", names, "There are db, kafka, postgres, postgres-replica."},
		{"wal", []string{"data"}, "There is only data."},
		{"zzz", strings.Fields("a b c d e f g"), "There are a, b, c, d, e and 2 more."},
		{"db", nil, ""},
	} {
		if got := Suggest(c.wrong, c.names); got != c.want {
			t.Errorf("for %s: %q, want %q", c.wrong, got, c.want)
		}
	}
}
