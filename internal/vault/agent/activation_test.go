package agent

import (
	"strings"
	"testing"
	"time"
)

func TestFailureToTakeOver(t *testing.T) {
	for name, c := range map[string]struct{ log, want string }{
		"text": {
			"12:00 [ERROR] core: failed to create audit entry: path=file/\n12:00 [INFO]  core: pre-seal teardown starting\n" +
				"12:00 [ERROR] core: post-unseal setup failed: error=\"no table\"\n",
			`post-unseal setup failed: error="no table", after: failed to create audit entry: path=file/`,
		},
		"several lines": {"12:00 [ERROR] core: post-unseal setup failed:\n  error=\n  | 1 error occurred:\n  | \t* no plugin\n", "post-unseal setup failed: 1 error occurred: * no plugin"},
		"JSON":          {`{"@level":"error","@message":"cluster setup failed","error":"no port"}` + "\n", "cluster setup failed: no port"},
		"other errors":  {"12:00 [ERROR] core: forward request error\n12:00 [INFO]  core: post-unseal setup starting\n{\n", ""},
	} {
		var watched activationLog
		for line := range strings.Lines(c.log) {
			watched.read(strings.TrimSpace(line))
		}
		if got, later := watched.recentFailure(time.Now()), watched.recentFailure(time.Now().Add(time.Hour)); got != c.want || later != "" {
			t.Errorf("%s: got %q, and later %q.", name, got, later)
		}
	}
}
