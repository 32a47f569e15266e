//go:build bench

package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

const (
	vaultRounds = 3
	// vaultWritePace bounds the error of a pause.
	vaultWritePace = 20 * time.Millisecond
)

// BenchmarkVault times the creation of three nodes on three members, until all are unsealed and Ready. It then rolls the
// nodes, and takes the longest time in which no write through the Service was acknowledged, which includes all time
// with no active node. The floor is static manifests without TLS, and a script.
func BenchmarkVault(b *testing.B) {
	figures := map[string][]float64{}
	for range vaultRounds {
		n := cluster.NewNamespace(b)
		ours, floor := n.Vault("ours"), &staticVault{Vault: n.Vault("floor")}
		note := func(name string, figure float64) { figures[name] = append(figures[name], figure) }
		roll := func(name string, client cluster.VaultClient, do func()) {
			cluster.Eventually(b, client.Mount) // A standby redirects until it has connected to the active node.
			writes := ours.Write(client, vaultWritePace, do)
			note("s/roll-pause"+name, writes.LongestPause.Seconds())
			note("failed-writes/roll"+name, float64(writes.Failed))
		}

		note("s/create", timed(func() {
			ours.Declare(v1alpha1.VaultServiceSpec{Unseal: &v1alpha1.VaultUnseal{}, Etcd: v1alpha1.EtcdClusterSpec{Storage: cluster.Disk(sizeAt(0), "online")}})
			cluster.Promptly(b, ours.CheckSatisfied)
		}))
		ours.Token = string(cluster.Get[corev1.Secret](n, "ours-keys").Data["root-token"])
		roll("", ours.ClientOf("ours"), func() {
			ours.Edit(func(s *v1alpha1.VaultServiceSpec) { s.Image = cluster.NextVaultImage })
			cluster.Eventually(b, ours.CheckSatisfied)
		})
		pods := slices.Concat(ours.Pods(), ours.Store.Pods())
		n.Remove(ours.Object())
		n.AwaitGone(pods...)

		note("s/create-floor", timed(floor.create))
		roll("-floor", cluster.VaultClient{IP: cluster.Get[corev1.Service](n, "floor").Spec.ClusterIP, Token: floor.Token}, floor.roll)
		floor.remove()
	}
	medians := map[string]float64{}
	for unit, runs := range figures {
		medians[unit] = report(b, unit, runs)
	}
	b.ReportMetric(medians["s/create"]/medians["s/create-floor"], "create/floor")
	b.ReportMetric(slices.Max(figures["s/roll-pause"]), "s/worst-roll-pause")
}

// staticVault is the floor.
type staticVault struct {
	*cluster.Vault
	keys []string
}

const staticVaultConfig = `
disable_mlock = true
listener "tcp" {
  address     = "0.0.0.0:8200"
  tls_disable = true
}
storage "etcd" {
  address    = "http://floor-etcd-0.floor-etcd:2379,http://floor-etcd-1.floor-etcd:2379,http://floor-etcd-2.floor-etcd:2379"
  ha_enabled = "true"
  sync       = "false"
}`

var staticVaultNodes = []string{"floor-0", "floor-1", "floor-2"}

func staticServer(set *appsv1.StatefulSet, image, command, readyPath string, port int) *corev1.Container {
	field := func(name, path string) corev1.EnvVar {
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
	}
	set.Spec.ServiceName = set.Name
	server := &set.Spec.Template.Spec.Containers[0]
	server.Image, server.Command, server.Env = image, strings.Fields(command), []corev1.EnvVar{field("POD", "metadata.name"), field("IP", "status.podIP")}
	server.ReadinessProbe = &corev1.Probe{PeriodSeconds: 1, ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: readyPath, Port: intstr.FromInt(port)}}}
	return server
}

func (s *staticVault) create() {
	etcd := cluster.Set("floor-etcd", 3, cluster.Template("data", sizeAt(0), "online"))
	staticServer(etcd, cluster.EtcdImage, `etcd --name=$(POD) --data-dir=/mnt/data/etcd
		--listen-client-urls=http://0.0.0.0:2379 --advertise-client-urls=http://$(POD).floor-etcd:2379
		--listen-peer-urls=http://0.0.0.0:2380 --initial-advertise-peer-urls=http://$(POD).floor-etcd:2380
		--initial-cluster=floor-etcd-0=http://floor-etcd-0.floor-etcd:2380,floor-etcd-1=http://floor-etcd-1.floor-etcd:2380,floor-etcd-2=http://floor-etcd-2.floor-etcd:2380`,
		"/readyz", 2379)
	vault := cluster.Set("floor", 3)
	server := staticServer(vault, cluster.VaultImage, "vault server -config=/config/vault.hcl", "/v1/sys/health?standbyok=true", 8200)
	server.Env = append(server.Env, corev1.EnvVar{Name: "VAULT_API_ADDR", Value: "http://$(IP):8200"}, corev1.EnvVar{Name: "HOME", Value: "/"})
	server.VolumeMounts = []corev1.VolumeMount{{Name: "config", MountPath: "/config"}}
	vault.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "floor"}},
	}}}
	s.Add(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "floor"}, Data: map[string]string{"vault.hcl": staticVaultConfig}})
	s.Add(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: etcd.Name}, Spec: corev1.ServiceSpec{
		Selector: etcd.Spec.Selector.MatchLabels, ClusterIP: corev1.ClusterIPNone, PublishNotReadyAddresses: true,
	}})
	s.Add(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: vault.Name}, Spec: corev1.ServiceSpec{
		Selector: vault.Spec.Selector.MatchLabels, Ports: []corev1.ServicePort{{Port: 8200}},
	}})
	s.Add(etcd)
	s.Add(vault)

	answer, err := s.started("floor-0").Call(http.MethodPut, "sys/init", `{"secret_shares": 5, "secret_threshold": 3}`)
	var keys struct {
		Keys  []string
		Token string `json:"root_token"`
	}
	must.Succeed(s.T, errors.Join(err, json.Unmarshal([]byte(answer), &keys)))
	s.keys, s.Token = keys.Keys[:3], keys.Token
	s.unseal(staticVaultNodes...)
	cluster.Promptly(s.T, func() error { return s.CheckReady(cluster.PodsOf(etcd)...) })
}

// started waits until a node can read etcd.
func (s *staticVault) started(node string) (client cluster.VaultClient) {
	cluster.Promptly(s.T, func() error {
		pod, err := cluster.Find[corev1.Pod](s.Namespace, node)
		if client.IP = pod.Status.PodIP; err != nil || client.IP == "" {
			return errors.Join(err, fmt.Errorf("pod %s has no address", node))
		}
		_, err = client.Call(http.MethodGet, "sys/seal-status", "")
		return err
	})
	return client
}

func (s *staticVault) unseal(nodes ...string) {
	for _, node := range nodes {
		must.Succeed(s.T, s.started(node).Unseal(s.keys...))
	}
	cluster.Promptly(s.T, func() error { return s.CheckReady(nodes...) })
}

// roll ends with the first node, which was unsealed first, and so is active.
func (s *staticVault) roll() {
	must.Succeed(s.T, s.started("floor-0").CheckActive())
	for _, node := range slices.Backward(staticVaultNodes) {
		pod := cluster.Get[corev1.Pod](s.Namespace, node)
		s.Remove(pod)
		s.AwaitGone(*pod)
		s.unseal(node)
	}
}

// remove stops Vault first, which would wait for an etcd that is gone.
func (s *staticVault) remove() {
	for _, name := range []string{"floor", "floor-etcd"} {
		set := cluster.Get[appsv1.StatefulSet](s.Namespace, name)
		var pods []corev1.Pod
		for _, pod := range cluster.PodsOf(set) {
			pods = append(pods, *cluster.Get[corev1.Pod](s.Namespace, pod))
		}
		s.Remove(set)
		s.AwaitGone(pods...)
	}
}
