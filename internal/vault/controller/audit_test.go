package controller

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

// The pods share this machine's files, so a folder that is taken away is gone for all of them.
func TestAnAuditDeviceLosesItsFolder(t *testing.T) {
	s := newSite(t, spec{Nodes: 2, Unseal: &v1alpha1.VaultUnseal{}})
	logs, audit := s.folder(), s.folder()
	s.edit(func(v *spec) { v.Config = fmt.Sprintf("log_file = %q", filepath.Join(logs, "vault.log")) })
	s.awaitReady()
	token, file := s.keys().RootToken, filepath.Join(audit, "audit.log")
	s.keepSecret(token)
	_, err := s.active().call(token, http.MethodPut, "sys/audit/file", fmt.Sprintf(`{"type": "file", "options": {"file_path": %q}}`, file))
	must.Succeed(s, err)
	// A file in its place keeps even root from making it again.
	takeAway := func(folder string) {
		must.Succeed(s, errors.Join(os.RemoveAll(folder), os.WriteFile(folder, nil, 0o600)))
	}
	before := s.vault().Status

	s.stage("the roll stops at the first node, and not for the server's own log", func() {
		takeAway(audit)
		s.edit(func(v *spec) { v.Config = "" })
		s.until(func() error { return s.wantSealed(before.Standby...) })
		takeAway(logs)
		s.await(v1alpha1.ReasonServerDown, before.Standby[0], file, "not a directory")
		s.settle()
		s.wantStopped(before.Standby...)
		s.keepSecret(token)
	})
	s.stage("with no active node left, the status has Vault's words", func() {
		s.pods[before.Active].stop()
		s.await(v1alpha1.ReasonServerDown, "cannot become active", "failed to setup audit table", audit)
	})
	s.stage("the next edit rolls all the same", func() {
		s.edit(func(v *spec) { v.Config = "ui = true" })
		s.until(func() error {
			if len(s.stopped) == 0 {
				return errors.New("no node is restarted")
			}
			return nil
		})
		must.Succeed(s, os.Remove(audit))
		s.awaitReady()
		s.wantSecret(token)
	})
}
