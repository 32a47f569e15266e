package workload

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"stowage.dev/stowage/api/v1alpha1"
	etcdmanifest "stowage.dev/stowage/internal/etcd/manifest"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/vault/config"
	"stowage.dev/stowage/internal/vault/contract"
	"stowage.dev/stowage/internal/vault/controller"
	"stowage.dev/stowage/internal/vault/manifest"
	"stowage.dev/stowage/internal/workload"
	"stowage.dev/stowage/test/crash/fault"
)

var vaultKeys = contract.Keys{Unseal: []string{"a", "b", "c"}, RootToken: "root"}

// vault simulates the agents of a VaultService, and the controller of its etcd.
type vault struct {
	*site
	nodes  []*vaultNode
	active *vaultNode
	// initialized is in etcd, whose claims outlive the VaultService. served means that a node has been active.
	initialized, served bool
	// published is the last generation of the VaultService that the EtcdCluster and the pods' Secret were seen to follow.
	published int64
}

type vaultNode struct {
	name                string
	pod                 types.UID
	unsealed, holdsKeys bool
	// config is the digest of what it started with, and applied that of the file that it has now.
	config, applied string
}

func (v *vault) reconciler(operator workload.Operator) reconcile.Reconciler {
	return controller.Kind.Reconciler(operator)
}

func (v *vault) declared() *v1alpha1.VaultService {
	return fault.One[*v1alpha1.VaultService](v.mirror, v.namespace, clusterName)
}

func (v *vault) cluster() (client.Object, []metav1.Condition) {
	if service := v.declared(); service != nil {
		return service, currentConditions(service, service.Status.Conditions)
	}
	return nil, nil
}

func (v *vault) in(pod *corev1.Pod) *vaultNode {
	return first(v.nodes, func(n *vaultNode) bool { return n.pod == pod.UID })
}

func (v *vault) file() []byte { return v.mounted(manifest.NodesName(clusterName), contract.SharedFile) }

func (v *vault) shared() (shared contract.Shared, exists bool) {
	err := json.Unmarshal(v.file(), &shared)
	return shared, err == nil
}

func (v *vault) start(pod *corev1.Pod) string {
	shared, exists := v.shared()
	if !exists {
		return "" // The Secret has gone with its VaultService, and the pod is next.
	}
	security, err := contract.MutualTLS(shared.Identity)
	v.must(err)
	n := &vaultNode{name: pod.Name, pod: pod.UID, config: contract.Digest([]byte(shared.Config)), applied: contract.Digest(v.file())}
	v.nodes = append(v.nodes, n)
	ip, listeners := v.listen(contract.AgentPort)
	v.serveHTTP(tls.NewListener(listeners[0], security), func(w http.ResponseWriter, r *http.Request) {
		if !slices.Contains(v.nodes, n) {
			hangUp()
		}
		v.serveAgent(n, w, r)
	})
	return ip
}

func (v *vault) serveAgent(n *vaultNode, w http.ResponseWriter, r *http.Request) {
	switch path := strings.TrimPrefix(r.URL.Path, "/"+string(n.pod)); {
	case path == contract.GetState.Path:
		sendJSON(w, contract.State{
			Started: true, Active: n == v.active, HoldsKeys: n.holdsKeys, Config: n.config, Applied: n.applied,
			Seal: &contract.Seal{Initialized: v.initialized, Sealed: !n.unsealed, Threshold: len(vaultKeys.Unseal), Version: "2.0.2"},
		})
	case r.Method == http.MethodGet && n.holdsKeys:
		sendJSON(w, vaultKeys)
	default:
		v.serveOrder(w, n.name+": "+r.Method+" "+path, func() error { return v.obey(n, r.Method+path) })
	}
}

func (v *vault) obey(n *vaultNode, order string) error {
	switch order {
	case http.MethodPost + contract.PostInit.Path:
		if v.initialized {
			v.breaks("Vault is initialised once")
		}
		v.initialized, n.holdsKeys = true, true
	case http.MethodDelete + contract.DeleteKeys.Path:
		n.holdsKeys = false
	case http.MethodPost + contract.PostUnseal.Path:
		if n.unsealed = true; !v.stored() {
			v.breaks("Vault takes data only once its keys are stored")
		}
	default:
		return errors.New("there are no keys")
	}
	return nil
}

func (v *vault) stored() bool {
	secret := fault.One[*corev1.Secret](v.mirror, v.namespace, manifest.KeysName(v.declared()))
	return secret != nil && len(secret.OwnerReferences) == 0 && slices.Equal(manifest.KeysOf(secret).Shares(), vaultKeys.Shares())
}

func (v *vault) stop(pod *corev1.Pod) {
	n := v.in(pod)
	if v.nodes = slices.DeleteFunc(v.nodes, func(other *vaultNode) bool { return other == n }); v.active == n {
		v.active = nil
	}
}

func (v *vault) ready(pod *corev1.Pod) bool {
	n := v.in(pod)
	return n != nil && n.unsealed
}

func (v *vault) unsealed() *vaultNode {
	return first(v.nodes, func(n *vaultNode) bool { return n.unsealed })
}

func (v *vault) tick() {
	for _, n := range v.nodes {
		n.applied = contract.Digest(v.file())
	}
	v.active = cmp.Or(v.active, v.unsealed())
	v.served = v.served || v.active != nil
	v.playEtcd()
}

func (v *vault) etcd() *v1alpha1.EtcdCluster {
	return fault.One[*v1alpha1.EtcdCluster](v.mirror, v.namespace, manifest.EtcdName(clusterName))
}

func (v *vault) playEtcd() {
	etcd := v.etcd().DeepCopy()
	if etcd == nil || etcd.Status.ObservedGeneration == etcd.Generation {
		return
	}
	if name := etcdmanifest.ClientSecretName(etcd.Name); fault.One[*corev1.Secret](v.mirror, v.namespace, name) == nil {
		v.must(v.world.Create(v.t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: v.namespace, Name: name, Labels: etcdmanifest.Labels(etcd.Name)}}))
	}
	etcd.Status.ObservedGeneration, etcd.Status.ClusterID = etcd.Generation, "c1"
	report.Report{Reason: v1alpha1.ReasonSatisfied}.SetConditions(&etcd.Status.Conditions, etcd.Generation, v.now)
	v.must(v.world.Status().Update(v.t.Context(), etcd))
}

func (v *vault) check() {
	if v.deleted {
		return
	}
	if v.initialized && !v.stored() && first(v.nodes, func(n *vaultNode) bool { return n.holdsKeys }) == nil {
		v.breaks("an agent or the Secret has the keys")
	}
	if v.served && v.unsealed() == nil {
		v.breaks("a node is unsealed")
	}
	shared, exists := v.shared()
	switch service, etcd := v.declared(), v.etcd(); {
	case exists && shared.Config == config.Clean(service.Spec.Config) && etcd != nil && equality.Semantic.DeepEqual(etcd.Spec, service.Spec.Etcd):
		v.published = service.Generation
	case v.published == service.Generation:
		v.breaks("neither the config nor etcd's spec goes back")
	}
}

func (v *vault) checkStop(pod *corev1.Pod) {
	n := v.in(pod)
	if n == nil || !n.unsealed || v.deleted {
		return
	}
	for ordinal := range int(v.declared().Spec.Nodes) {
		name := manifest.NodeName(clusterName, ordinal)
		other := first(v.nodes, func(other *vaultNode) bool { return other.name == name && other.unsealed })
		if other == nil {
			v.breaks("an unsealed node stops only while all others are unsealed, and %s is not", name)
		} else if n == v.active && other != n && !v.current(other) && !v.edited {
			v.breaks("the active node stops last, and not before %s", name)
		}
	}
}

func (v *vault) current(n *vaultNode) bool {
	return n.config == contract.Digest([]byte(config.Clean(v.declared().Spec.Config)))
}

func (v *vault) checkDeclared() {
	unfit := first(v.nodes, func(n *vaultNode) bool { return !n.unsealed || n.holdsKeys || !v.current(n) })
	if unfit != nil || len(v.nodes) != int(v.declared().Spec.Nodes) || v.active == nil {
		v.breaks("a VaultService that is Ready is as declared, and has not %d nodes with %+v", len(v.nodes), unfit)
	}
}
