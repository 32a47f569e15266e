package chaos

import (
	"errors"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

// Workload is a database in a namespace of its own.
type Workload struct {
	*cluster.Namespace
	name, policy string
	claims       int

	declare func(disk) error
	// lossless runs a function under writes, and requires all that were acknowledged as durable.
	lossless     func(func())
	checkHealthy func() error

	declared disk
	// unsent says that the API server may not have what is declared.
	unsent bool
}

// Postgres is a set of independent servers. Each edit also goes to its template, so that the set is recreated.
func Postgres(t testing.TB, replicas int32) *Workload {
	t.Helper()
	n := cluster.NewNamespace(t)
	n.InstallPostgres("persistence.size="+firstDisk.size().String(), "persistence.storageClassName="+firstDisk.class)
	n.Scale("db", replicas)
	policy := cluster.Policy("db", v1alpha1.AllowShrink)
	policy.Spec.TemplateSync, policy.Spec.KeepReplaced = v1alpha1.TemplateSyncAuto, "1m"
	n.Add(policy)
	pods := cluster.PodsOf(cluster.Get[appsv1.StatefulSet](n, "db"))
	w := &Workload{Namespace: n, name: "postgres", policy: "db", claims: len(pods), declared: firstDisk, lossless: func(do func()) { do() }}
	for _, pod := range pods {
		server, others := n.Postgres(pod), w.lossless
		w.lossless = func(do func()) { server.Lossless(func() { others(do) }) }
	}
	w.declare = func(d disk) error {
		return errors.Join(
			cluster.TryEdit(n, "db", func(policy *v1alpha1.VolumePolicy) {
				policy.Spec.Volumes = []v1alpha1.Volume{{Name: "data", Size: d.size(), StorageClassName: &d.class}}
			}),
			cluster.TryEdit(n, "db", func(set *appsv1.StatefulSet) {
				set.Spec.VolumeClaimTemplates[0] = cluster.Template("data", d.size().String(), d.class)
			}))
	}
	w.checkHealthy = func() error {
		return errors.Join(n.CheckReady(pods...), n.CheckRecreated("db", w.declared.size().String()))
	}
	return w
}

func (d disk) storage() *v1alpha1.Storage {
	return &v1alpha1.Storage{Size: d.size(), StorageClassName: &d.class, Allow: v1alpha1.AllowShrink}
}

// Valkey has three shards with a replica each. A write is durable once both servers have it in their files.
func Valkey(t testing.TB) *Workload {
	t.Helper()
	v := cluster.NewNamespace(t).Valkey("store")
	v.Declare(v1alpha1.ValkeyClusterSpec{Shards: 3, Replicas: new(int32(1)), ValkeyServer: v1alpha1.ValkeyServer{
		Storage: firstDisk.storage(), Config: map[string]v1alpha1.Setting{"appendfsync": "always"},
	}})
	v.AwaitApplied()
	v.Keep(3000, 100)
	return &Workload{
		Namespace: v.Namespace, name: "valkey", policy: v.Cluster, claims: 6, declared: firstDisk,
		lossless: func(do func()) { v.Crash(10, do) }, checkHealthy: v.CheckHealthy,
		declare: func(d disk) error {
			return cluster.TryEdit(v.Namespace, v.Cluster, func(c *v1alpha1.ValkeyCluster) { c.Spec.Storage = d.storage() })
		},
	}
}

// Vault has two nodes that Stowage unseals, on three members of etcd.
func Vault(t testing.TB) *Workload {
	t.Helper()
	v := cluster.NewNamespace(t).Vault("secrets")
	v.Declare(v1alpha1.VaultServiceSpec{Nodes: 2, Unseal: &v1alpha1.VaultUnseal{}, Etcd: v1alpha1.EtcdClusterSpec{Storage: firstDisk.storage()}})
	v.AwaitHealthy()
	v.Token = string(cluster.Get[corev1.Secret](v.Namespace, v.Service+"-keys").Data["root-token"])
	must.Succeed(t, v.ClientOf(v.Service+"-active").Mount())
	return &Workload{
		Namespace: v.Namespace, name: "vault", policy: v.Store.Cluster, claims: 3, declared: firstDisk,
		lossless: v.Lossless, checkHealthy: v.CheckHealthy,
		declare: func(d disk) error {
			return cluster.TryEdit(v.Namespace, v.Service, func(s *v1alpha1.VaultService) { s.Spec.Etcd.Storage = d.storage() })
		},
	}
}
