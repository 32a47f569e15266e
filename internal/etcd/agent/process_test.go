package agent_test

import (
	"os"
	"path/filepath"
	"testing"

	"stowage.dev/stowage/internal/etcd/agent"
	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/etcd/etcdtest"
	"stowage.dev/stowage/test/must"
)

// An image's etcd may be a script.
func TestAnEndIsNoticedAndExplained(t *testing.T) {
	for name, script := range map[string]string{
		"a child keeps the log open": "sleep 100 >/dev/null & echo 'panic: no luck' >&2",
		"the last line has no end":   "printf 'panic: no luck' >&2",
	} {
		program := filepath.Join(t.TempDir(), "etcd")
		must.Succeed(t, os.WriteFile(program, []byte("#!/bin/sh\n[ $1 = --version ] && exec echo etcd Version: 3.7.0\n"+script), 0o700))
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := etcdtest.New(t, "a", func(o *agent.Options) {
				o.Program = program
				must.Succeed(t, os.CopyFS(o.Volume, os.DirFS("testdata/volume-1")))
			})
			m.Await("the cause", func(s contract.State) bool { return s.Failure == "panic: no luck" })
		})
	}
}
