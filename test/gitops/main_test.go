// Package gitops tests what docs/guides/gitops.md gives to Helm, Argo CD and Flux, on a real API server.
//
// Objects are unstructured here, as they are to those tools.
package gitops

import (
	"os/exec"
	"path/filepath"
	"testing"

	"stowage.dev/stowage/test/crash/fault"
	"stowage.dev/stowage/test/must"
)

const root = "../.."

var server *fault.Server

func TestMain(m *testing.M) {
	fault.MainWithCRDs(m, func(started *fault.Server) error { server = started; return nil }, root+"/charts/stowage/generated")
}

func newNamespace(t *testing.T) string {
	namespace, err := server.Namespace(t.Context())
	must.Succeed(t, err)
	return namespace
}

// run runs one of the lab's programs against the server.
func run(t *testing.T, program string, args ...string) (string, error) {
	folder := t.TempDir()
	must.Succeed(t, server.WriteKubeconfig(filepath.Join(folder, "config"), ""))
	command := exec.CommandContext(t.Context(), fault.Program(program), args...)
	command.Env = []string{"KUBECONFIG=" + filepath.Join(folder, "config"), "HOME=" + folder}
	output, err := command.CombinedOutput()
	return string(output), err
}
