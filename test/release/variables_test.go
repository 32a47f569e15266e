// Package release tests make dist and make push as a stranger would use them.
package release

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"stowage.dev/stowage/test/must"
)

const root = "../.."

// The script is copied to where there is nothing to build, so a mistake that it lets through publishes nothing.
func TestMistakesAreFoundBeforeAnythingIsBuilt(t *testing.T) {
	script, err := os.ReadFile(root + "/hack/dist")
	must.Succeed(t, err)
	folder := t.TempDir()
	must.Succeed(t, os.Mkdir(folder+"/hack", 0o700))
	must.Succeed(t, os.WriteFile(folder+"/hack/dist", script, 0o600))
	for _, c := range []struct{ command, variable, says string }{
		{"push", "REGISTRY=", "make push REGISTRY="},
		{"push", "REGISTRY=team", "REGISTRY must be"},
		{"push", "REGISTRY=http://127.0.0.1:5000", "REGISTRY must be"},
		{"build", "REGISTRY=127.0.0.1:5000/Team", "REGISTRY must be"},
		{"build", "VERSION=v1.2.3", "VERSION must be"},
		{"build", "VERSION=1.2", "VERSION must be"},
		{"build", "VERSION=1.2.3+build", "VERSION must be"},
		{"build", "IMAGE_PLATFORMS=darwin/arm64", "IMAGE_PLATFORMS must be"},
		{"build", "PLUGIN_PLATFORMS=linux/amd64,linux/arm64", "PLUGIN_PLATFORMS must be"},
	} {
		command := exec.Command("bash", folder+"/hack/dist", c.command)
		command.Env = []string{"PATH=" + os.Getenv("PATH"), c.variable}
		if output, err := command.CombinedOutput(); err == nil || !strings.Contains(string(output), c.says) {
			t.Errorf("With %s it says %q (%v), want %q.", c.variable, output, err, c.says)
		}
	}
}
