package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"stowage.dev/stowage/internal/vault/contract"
	"stowage.dev/stowage/test/must"
)

// withScript has a script in the place of Vault. The tests of the controller run the real one.
func withScript(t *testing.T, script string) (Options, contract.Agent) {
	ip, identity := fmt.Sprintf("127.96.%d.%d", rand.IntN(256), 1+rand.IntN(254)), must.Get(contract.NewIdentity(time.Now()))
	o := Options{Program: filepath.Join(t.TempDir(), "vault"), SharedDir: t.TempDir(), RunDir: t.TempDir(), Pod: "uid", Bind: ip, Output: io.Discard}
	must.Succeed(t, os.WriteFile(o.Program, []byte("#!/bin/sh\n"+script), 0o700),
		os.WriteFile(filepath.Join(o.SharedDir, contract.SharedFile), must.Get(json.Marshal(contract.Shared{Identity: identity})), 0o600))
	return o, contract.Agent{IP: ip, Pod: o.Pod, TLS: must.Get(contract.MutualTLS(identity))}
}

func TestAPluginThatStaysIsNoFailure(t *testing.T) {
	o, _ := withScript(t, "sleep 10 &")
	must.Succeed(t, Run(t.Context(), o, slog.New(slog.DiscardHandler)))
}

type fullLog struct{}

func (fullLog) Write([]byte) (int, error) { return 0, errors.New("no room") }

func TestVaultOutlivesALogThatFails(t *testing.T) {
	o, _ := withScript(t, "exec head -c 1000000 /dev/zero")
	o.Output = fullLog{}
	must.Succeed(t, Run(t.Context(), o, slog.New(slog.DiscardHandler)))
}

func TestAHugeRequestIsNotRead(t *testing.T) {
	o, agent := withScript(t, "exec sleep 100")
	ended := make(chan error)
	go func() { ended <- Run(t.Context(), o, slog.New(slog.DiscardHandler)) }()
	t.Cleanup(func() { <-ended })
	must.Eventually(t, func() error { return agent.Forget(t.Context()) })
	// One that is read goes on to Vault's socket.
	for size, wantRead := range map[int]bool{1 << 10: true, 2 << 20: false} {
		if err := agent.Unseal(t.Context(), []string{strings.Repeat("k", size)}); err == nil || strings.Contains(err.Error(), contract.SocketFile) != wantRead {
			t.Errorf("For %d bytes, got %v.", size, err)
		}
	}
}
