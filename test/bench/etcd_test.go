//go:build bench

package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/certificate"
	"stowage.dev/stowage/internal/workload"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

// electionTimeout is etcd's default.
const electionTimeout = time.Second

func etcdSpec() v1alpha1.EtcdClusterSpec {
	return v1alpha1.EtcdClusterSpec{Storage: cluster.Disk(sizeAt(0), "online")}
}

// BenchmarkEtcdCreation times three members with TLS until they are Ready, for Stowage and for static manifests in turn.
func BenchmarkEtcdCreation(b *testing.B) {
	var ours, floor []float64
	for range rounds {
		e := cluster.NewNamespace(b).Etcd("db")
		ours = append(ours, timed(func() {
			e.Declare(etcdSpec())
			cluster.Promptly(b, e.CheckSatisfied)
		}))
		e.AwaitHealthy()
		removeAndAwaitPods(e.Namespace, e.Object())

		n := cluster.NewNamespace(b)
		secret, service, set := staticEtcd(n)
		floor = append(floor, timed(func() {
			n.Add(secret)
			n.Add(service)
			n.Add(set)
			cluster.Promptly(b, func() error { return n.CheckReady(cluster.PodsOf(set)...) })
		}))
		removeAndAwaitPods(n, set)
	}
	b.ReportMetric(report(b, "s/stowage", ours)/report(b, "s/static", floor), "ratio")
}

// removeAndAwaitPods leaves the next round a quiet machine.
func removeAndAwaitPods(n *cluster.Namespace, owner client.Object) {
	var pods corev1.PodList
	must.Succeed(n.T, n.List(n.T.Context(), &pods))
	n.Remove(owner)
	n.AwaitGone(pods.Items...)
}

// staticEtcd is the floor: the members know each other from the start, and their certificate is made beforehand.
func staticEtcd(n *cluster.Namespace) (*corev1.Secret, *corev1.Service, *appsv1.StatefulSet) {
	domain := floorName + "." + n.Name + ".svc"
	authority, err := certificate.RenewAuthority(certificate.Bundle{}, floorName, time.Now())
	must.Succeed(n.T, err)
	bundle, err := certificate.Renew(certificate.Bundle{}, authority, []string{"*." + domain}, time.Hour, time.Now())
	must.Succeed(n.T, err)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: floorName}}
	workload.PutBundle(secret, bundle)

	set := cluster.Set(floorName, 3, cluster.Template("data", sizeAt(0), "online"))
	set.Spec.ServiceName, set.Spec.PodManagementPolicy = floorName, appsv1.ParallelPodManagement
	var peers []string
	for _, pod := range cluster.PodsOf(set) {
		peers = append(peers, fmt.Sprintf("%s=https://%[1]s.%s:2380", pod, domain))
	}
	pod := &set.Spec.Template.Spec
	pod.Volumes = []corev1.Volume{{Name: "tls", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: floorName}}}}
	server := &pod.Containers[0]
	server.Image = cluster.EtcdImage
	server.VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}, {Name: "tls", MountPath: "/tls"}}
	server.Env = []corev1.EnvVar{{Name: "POD", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}}}
	server.Command = strings.Fields(fmt.Sprintf(`etcd --name=$(POD) --data-dir=/data/etcd --initial-cluster=%s
		--listen-client-urls=https://0.0.0.0:2379 --listen-peer-urls=https://0.0.0.0:2380 --listen-metrics-urls=http://0.0.0.0:2381
		--advertise-client-urls=https://$(POD).%s:2379 --initial-advertise-peer-urls=https://$(POD).%[2]s:2380
		--client-cert-auth --cert-file=/tls/tls.crt --key-file=/tls/tls.key --trusted-ca-file=/tls/ca.crt
		--peer-client-cert-auth --peer-cert-file=/tls/tls.crt --peer-key-file=/tls/tls.key --peer-trusted-ca-file=/tls/ca.crt
		--peer-skip-client-san-verification`, strings.Join(peers, ","), domain))
	server.ReadinessProbe = &corev1.Probe{
		PeriodSeconds: 1, TimeoutSeconds: 5, ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/readyz", Port: intstr.FromInt(2381)}},
	}
	return secret, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: floorName},
		Spec:       corev1.ServiceSpec{Selector: set.Spec.Selector.MatchLabels, ClusterIP: corev1.ClusterIPNone, PublishNotReadyAddresses: true},
	}, set
}

// BenchmarkEtcdRoll measures the longest time with no acknowledged write, in a roll and when the leader is killed. The
// writer gives up on a write after a quarter of a second, since etcd silently drops one that meets a change of leader.
func BenchmarkEtcdRoll(b *testing.B) {
	e := cluster.NewNamespace(b).Etcd("db")
	e.Declare(etcdSpec())
	e.AwaitHealthy()
	pause := func(do func()) float64 {
		writes := e.Write(cluster.EtcdLoad{Every: 5 * time.Millisecond, Timeout: electionTimeout / 4}, func() {
			do()
			e.AwaitHealthy()
		})
		e.ExpectKeys()
		return writes.LongestPause.Seconds()
	}
	var rolled, killed []float64
	for round := range rounds {
		image := []string{cluster.NextEtcdImage, cluster.EtcdImage}[round%2]
		rolled = append(rolled, pause(func() { e.Edit(func(s *v1alpha1.EtcdClusterSpec) { s.Image = image }) }))
		killed = append(killed, pause(func() { e.KillServer(e.InRole(v1alpha1.EtcdLeader)) }))
	}
	report(b, "s-pause/roll", rolled)
	report(b, "s-pause/leader-killed", killed)
	b.ReportMetric(slices.Max(rolled)/electionTimeout.Seconds(), "worst-roll/election-timeout")
}
