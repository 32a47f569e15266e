//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

type vaultSpec = v1alpha1.VaultServiceSpec

func applyVaultExample(n *cluster.Namespace, example, name string) *cluster.Vault {
	n.T.Helper()
	v := n.Vault(name)
	cluster.Run(n.T, "kubectl", "-n", n.Name, "apply", "-f", cluster.Root+"/examples/vault-"+example+".yaml")
	return v
}

// openVault waits for one that Stowage unseals, and stores the first secrets.
func openVault(v *cluster.Vault) {
	v.T.Helper()
	v.AwaitHealthy()
	v.Token = string(cluster.Get[corev1.Secret](v.Namespace, v.Service+"-keys").Data["root-token"])
	must.Succeed(v.T, v.ClientOf(v.Service+"-active").Mount())
	v.Lossless(func() {})
}

func vaultDisks(size string) func(*vaultSpec) {
	return func(s *vaultSpec) { s.Etcd.Storage.Size = new(resource.MustParse(size)) }
}

// stoppedDuring names the pods, of Vault or of etcd, that an operation stops, in order.
func stoppedDuring(v *cluster.Vault, pods func(int) string, do func()) []string {
	before := len(v.Stops())
	do()
	var stopped []string
	for _, stop := range v.Stops()[before:] {
		if stop.Pod[:len(stop.Pod)-1]+"0" == pods(0) {
			stopped = append(stopped, stop.Pod)
		}
	}
	return stopped
}

// rollVault has a function see the roll through, and requires that the active node went last.
func rollVault(v *cluster.Vault, roll func()) {
	v.T.Helper()
	before := v.Object().Status
	if got, want := stoppedDuring(v, v.Node, func() { v.Lossless(roll) }), slices.Concat(before.Standby, []string{before.Active}); !slices.Equal(got, want) {
		v.T.Fatalf("the nodes stopped are %v, want %v", got, want)
	}
}

func killActiveVault(v *cluster.Vault, meanwhile func()) {
	v.T.Helper()
	v.Lossless(func() {
		killed := v.Object().Status.Active
		v.KillServer(killed)
		meanwhile()
		cluster.Eventually(v.T, func() error {
			if active := v.Object().Status.Active; active == killed || active == "" {
				return fmt.Errorf("the active node is %q", active)
			}
			return nil
		})
	})
}

// restoreVault destroys every claim of etcd under the running nodes.
func restoreVault(v *cluster.Vault, claim v1alpha1.ClaimName, meanwhile func()) {
	v.T.Helper()
	v.Edit(func(s *vaultSpec) { s.Etcd.Backup = &v1alpha1.EtcdBackup{Schedule: "@every 5s", ClaimName: claim} })
	v.Store.AwaitSnapshot()
	v.Edit(func(s *vaultSpec) { s.Etcd.Backup = nil })
	v.AwaitHealthy()
	// The active node has this in its cache, and must not serve it from there afterwards.
	client := v.ClientOf(v.Service)
	cluster.Eventually(v.T, func() error {
		if jobs, err := v.Kubectl("", "get", "cronjobs,jobs", "-o", "name"); err != nil || jobs != "" {
			return fmt.Errorf("backups go on: %s%w", jobs, err)
		}
		_, err := client.Call(http.MethodPut, "kept/later", `{"value": "later"}`)
		return err
	})

	v.Store.Destroy(v.Store.Member(0), v.Store.Member(1), v.Store.Member(2))
	v.AwaitStall(v1alpha1.ReasonQuorumLost, "EtcdCluster "+v.Store.Cluster)
	v.Edit(func(s *vaultSpec) { s.Etcd.Restore = &v1alpha1.EtcdRestore{ClaimName: claim} })
	meanwhile()
	v.AwaitHealthy()
	v.Lossless(func() {})
	if answer, _ := client.Call(http.MethodGet, "kept/later", ""); !strings.HasPrefix(answer, `{"errors":[]}`) {
		v.T.Fatalf("a secret that the snapshot lacks reads as %s", answer)
	}
}

func expectVaultConfined(t *testing.T, v *cluster.Vault) {
	for _, pod := range v.Pods() {
		expectUser(t, &pod, 1001)
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			expectConfined(t, container)
		}
	}
}
