//go:build e2e

package e2e

import (
	"net/http"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

func withAuditFolder(s *vaultSpec) {
	s.PodTemplate = &runtime.RawExtension{Raw: []byte(`{"spec": {"volumes": [{"name": "audit", "emptyDir": {}}],
		"containers": [{"name": "server", "volumeMounts": [{"name": "audit", "mountPath": "/audit"}]}]}}`)}
}

// loseAuditFolder enables the file audit device and edits its folder away. It returns once the roll has stopped.
func loseAuditFolder(v *cluster.Vault) {
	v.T.Helper()
	_, err := v.ClientOf(v.Service+"-active").Call(http.MethodPut, "sys/audit/file", `{"type": "file", "options": {"file_path": "/audit/vault.log"}}`)
	must.Succeed(v.T, err)
	v.Edit(func(s *vaultSpec) { s.PodTemplate = nil })
	v.AwaitStall(v1alpha1.ReasonServerDown, "cannot write the audit file /audit/vault.log")
}

func undoBadVaultEdits(v *cluster.Vault) {
	v.Step("an edit that takes the audit folder away stops at the first node, and is taken back", func(t *testing.T) {
		first := v.Object().Status.Standby[0]
		stopped := stoppedDuring(v, v.Node, func() {
			v.Lossless(func() {
				loseAuditFolder(v)
				v.Edit(withAuditFolder)
			})
		})
		if !slices.Equal(stopped, []string{first, first}) {
			t.Fatalf("the nodes stopped are %v, want only %s, twice", stopped, first)
		}
	})
	v.Step("a downgrade is refused", func(*testing.T) {
		image := v.Object().Spec.Image
		v.Undisturbed(func() {
			v.Edit(func(s *vaultSpec) { s.Image = "hashicorp/vault:1.21.4" })
			v.AwaitStall(v1alpha1.ReasonUnsupportedVersion, "vault 1.21", "2.0 or later")
			v.Edit(func(s *vaultSpec) { s.Image = image })
			v.AwaitHealthy()
		})
	})
}
