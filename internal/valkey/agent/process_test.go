package agent

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"stowage.dev/stowage/test/must"
)

func TestCheckEngine(t *testing.T) {
	for name, c := range map[string]struct{ engine, link, target, refusal string }{
		"Valkey":                 {"Valkey", "valkey-server", valkey9, ""},
		"Redis 8":                {"Redis", "redis-server", redis8, ""},
		"Redis 7":                {"Redis", "redis-server", redis7, ""},
		"Valkey's redis-server":  {"Redis", "redis-server", valkey9, "says: Valkey"},
		"Redis as valkey-server": {"Valkey", "valkey-server", redis8, "says: Redis"},
		"an image of Redis":      {"Valkey", "redis-server", redis8, "no valkey-server"},
	} {
		t.Run(name, func(t *testing.T) {
			image := t.TempDir()
			must.Succeed(t, os.Symlink(asset(t, c.target), filepath.Join(image, c.link)))
			t.Setenv("PATH", image)
			if err := checkEngine(t.Context(), c.engine); (err == nil) != (c.refusal == "") || (err != nil && !strings.Contains(err.Error(), c.refusal)) {
				t.Errorf("Got %v, want %q.", err, c.refusal)
			}
		})
	}
}
