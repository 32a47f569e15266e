package cluster

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

// The lab's two names for its image of Vault. The first is the operator's default.
const (
	VaultImage     = "hashicorp/vault:2.0.4"
	NextVaultImage = "lab.test/vault:2"
)

var loadVaultImage = sync.OnceValue(func() error {
	_, err := Command("", Lab, "vault-image")
	return err
})

// LoadVaultImage puts it on the nodes, once in a run.
func LoadVaultImage(t testing.TB) {
	t.Helper()
	must.Succeed(t, loadVaultImage())
}

type vaultWorkload = workload[v1alpha1.VaultService, *v1alpha1.VaultService, v1alpha1.VaultServiceSpec]

// Vault is a VaultService as its user sees it.
type Vault struct {
	vaultWorkload
	Service string
	Store   *Etcd
	// Token is the root token.
	Token string

	// kept are the secrets that it has to hold.
	kept []string
}

// Vault stands for the VaultService of a name, which need not exist yet.
func (n *Namespace) Vault(name string) *Vault {
	n.T.Helper()
	LoadVaultImage(n.T)
	parts := func(o *v1alpha1.VaultService) (*v1alpha1.VaultServiceSpec, []metav1.Condition) {
		return &o.Spec, o.Status.Conditions
	}
	return &Vault{vaultWorkload: vaultWorkload{n, name, parts}, Service: name, Store: n.Etcd(name + "-etcd")}
}

// CheckHealthy requires that it is Ready, that its nodes have the roles that the status says, that the active Service
// leads to the active one, and that etcd's members agree.
func (v *Vault) CheckHealthy() error {
	if err := v.CheckSatisfied(); err != nil {
		return err
	}
	object, pods := v.Object(), v.Pods()
	if len(pods) != int(object.Spec.Nodes) || len(object.Status.Standby) != len(pods)-1 {
		return fmt.Errorf("there are %d pods and the standbys %v, want %d nodes", len(pods), object.Status.Standby, object.Spec.Nodes)
	}
	errs := []error{v.ClientOf(v.Service + "-active").CheckActive()}
	for i, pod := range pods {
		errs = append(errs, checkReady(&pods[i]))
		if err := v.ClientAt(pod.Status.PodIP).CheckActive(); (err == nil) != (pod.Name == object.Status.Active) {
			errs = append(errs, err, fmt.Errorf("pod %s does not bear out that %s is active", pod.Name, object.Status.Active))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return v.Store.CheckHealthy()
}

// AwaitHealthy waits until CheckHealthy passes.
func (v *Vault) AwaitHealthy() {
	v.T.Helper()
	Eventually(v.T, v.CheckHealthy)
}

// Node is the name of a pod.
func (v *Vault) Node(ordinal int) string { return v.Service + "-" + strconv.Itoa(ordinal) }

// Pods lists Vault's own, by ordinal.
func (v *Vault) Pods() []corev1.Pod {
	v.T.Helper()
	var pods corev1.PodList
	must.Succeed(v.T, v.List(v.T.Context(), &pods, client.MatchingLabels{v1alpha1.ClusterLabel: v.Service}))
	return pods.Items
}

// Exec runs the vault command in a pod.
func (v *Vault) Exec(pod string, args ...string) string {
	v.T.Helper()
	return Run(v.T, "kubectl", append([]string{"exec", "-n", v.Name, pod, "--", "vault"}, args...)...)
}

// Undisturbed requires that no Vault restarts during an operation.
func (v *Vault) Undisturbed(do func()) {
	v.T.Helper()
	processes := func() map[string]string {
		all := map[string]string{}
		for _, pod := range v.Pods() {
			all[pod.Name] = fmt.Sprint(pod.UID, " restarted ", Restarts(&pod))
		}
		return all
	}
	before := processes()
	if do(); !maps.Equal(processes(), before) {
		v.T.Fatalf("the nodes are %v, and were %v", processes(), before)
	}
}
