//go:build e2e && soak

package e2e

import (
	"encoding/json"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

func TestSoakValkeyEphemeralExample(t *testing.T) {
	v := applyValkeyExample(parallel(t), "ephemeral", "scratch")
	killPrimary(v)
	deleteAllPods(v)
	rollImage(v)
	changeLayout(v, "persistent")
	v.Step("storage that was added later is guarded too", func(*testing.T) {
		expectRefused(v, func(s *valkeySpec) { s.Storage = cluster.Disk("300Mi", "") }, "allow: Shrink")
		expectRefused(v, func(s *valkeySpec) { s.Storage = cluster.Disk(small, "late") }, "allow: Move")
	})
}

func TestSoakValkeyTwoVolumesExample(t *testing.T) {
	v := applyValkeyExample(parallel(t), "two-volumes", "split")
	v.Step("one claim grows without the other", func(t *testing.T) {
		v.Undisturbed(func() { v.Change(func(s *valkeySpec) { s.NodeConfStorage = cluster.Disk(medium, "") }) })
		for _, pod := range v.Pods() {
			must.Succeed(t, v.CheckCapacity("2Gi", "data-"+pod.Name))
		}
	})
	killPrimary(v)
	deleteAllPods(v)
	changeLayout(v, "ephemeral")
}

// Nothing unseals this Vault but the test, so each step also shows that no node was sealed.
func TestSoakVaultManualExample(t *testing.T) {
	v := applyVaultExample(parallel(t), "manual", "vault")
	v.Step("the user initialises and unseals it, as the status says", func(t *testing.T) {
		v.AwaitStall(v1alpha1.ReasonNotInitialized, "vault operator init")
		cluster.Eventually(t, func() error {
			if sealed := v.Object().Status.Sealed; len(sealed) < 3 {
				return fmt.Errorf("only %v have started", sealed)
			}
			return nil
		})
		var printed struct {
			Keys  []string `json:"unseal_keys_b64"`
			Token string   `json:"root_token"`
		}
		must.Succeed(t, json.Unmarshal([]byte(v.Exec("vault-0", "operator", "init", "-format=json")), &printed))
		v.AwaitStall(v1alpha1.ReasonSealed, "vault-0, vault-1, vault-2", "3 of the keys")
		for _, pod := range v.Pods() {
			must.Succeed(t, v.ClientAt(pod.Status.PodIP).Unseal(printed.Keys[:3]...))
		}
		v.AwaitHealthy()
		v.Token = printed.Token
		must.Succeed(t, v.ClientOf("vault-active").Mount())
		expectWords(t, v.Exec(v.Object().Status.Standby[0], "status"), "standby")
		if account := cluster.Get[corev1.Pod](v.Namespace, "vault-0").Spec.ServiceAccountName; account != "vault" {
			t.Fatalf("the pod's account is %s", account)
		}
	})
	v.Undisturbed(func() {
		v.Step("etcd's disks grow", func(*testing.T) { v.Change(vaultDisks("2Gi")) })
		v.Step("every pod of etcd is deleted", func(*testing.T) { v.Lossless(v.Store.DeletePods) })
	})
}
