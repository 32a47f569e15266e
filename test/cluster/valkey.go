package cluster

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

// The lab's images, beside those that have the official names.
const (
	NextValkeyImage = "lab.test/valkey:2"
	OldRedisImage   = "lab.test/redis:7.2"
	ExporterImage   = "lab.test/redis-exporter:1"
)

var loadValkeyImages = sync.OnceValue(func() error {
	_, err := Command("", Lab, "valkey-images")
	return err
})

// LoadValkeyImages puts the servers and the exporter on the nodes, once in a run.
func LoadValkeyImages(t testing.TB) {
	t.Helper()
	must.Succeed(t, loadValkeyImages())
}

type valkeyWorkload = workload[v1alpha1.ValkeyCluster, *v1alpha1.ValkeyCluster, v1alpha1.ValkeyClusterSpec]

// Valkey is a ValkeyCluster as its user sees it.
type Valkey struct {
	valkeyWorkload
	Cluster string

	// kept are the keys that it has to hold.
	kept []string
}

// Valkey stands for the cluster of a name, which need not exist yet.
func (n *Namespace) Valkey(name string) *Valkey {
	n.T.Helper()
	LoadValkeyImages(n.T)
	parts := func(o *v1alpha1.ValkeyCluster) (*v1alpha1.ValkeyClusterSpec, []metav1.Condition) {
		return &o.Spec, o.Status.Conditions
	}
	return &Valkey{valkeyWorkload: valkeyWorkload{n, name, parts}, Cluster: name}
}

// Disk is storage of a size. An empty class names none.
func Disk(size, class string) *v1alpha1.Storage {
	storage := &v1alpha1.Storage{Size: new(resource.MustParse(size))}
	if class != "" {
		storage.StorageClassName = &class
	}
	return storage
}

// IsSatisfied fails the test if the cluster cannot be read, so that this never passes for not being Ready.
func (v *Valkey) IsSatisfied() bool {
	v.T.Helper()
	object := v.Object()
	return checkAmong(object, object.Status.Conditions, v1alpha1.ConditionReady, v1alpha1.ReasonSatisfied) == nil
}

// AwaitStall also requires that the cluster is not Ready.
func (v *Valkey) AwaitStall(reason string, words ...string) {
	v.T.Helper()
	if v.valkeyWorkload.AwaitStall(reason, words...); v.IsSatisfied() {
		v.T.Fatalf("the cluster is Ready, though stalled for %s", reason)
	}
}

// AwaitApplied waits until the cluster is Ready after its creation or an edit, and requires that this is true at once.
func (v *Valkey) AwaitApplied() {
	v.T.Helper()
	Eventually(v.T, v.CheckSatisfied)
	spec := v.Object().Spec
	_, err := v.Endpoint().CheckServing(IPs(v.Pods()), int(spec.Shards), int(*spec.Replicas))
	if err := errors.Join(err, v.checkDisks(spec)); err != nil {
		v.T.Fatalf("the cluster is Ready, but: %v", err)
	}
	v.AwaitHealthy()
}

func (v *Valkey) checkDisks(spec v1alpha1.ValkeyClusterSpec) error {
	for _, node := range v.Nodes() {
		for template, storage := range map[string]*v1alpha1.Storage{"data": spec.Storage, "nodeconf": spec.NodeConfStorage} {
			if !storage.Persistent() {
				continue
			}
			claim, err := Find[corev1.PersistentVolumeClaim](v.Namespace, template+"-"+node.Name+"-0")
			if err != nil {
				return err
			}
			if got := claim.Status.Capacity.Storage(); got.Cmp(*storage.Size) < 0 {
				return fmt.Errorf("claim %s has %s, want %s", claim.Name, got, storage.Size)
			}
		}
	}
	return nil
}

// CheckHealthy requires that the cluster is Ready, and that its servers bear that out. After a fault, Ready alone may
// be out of date.
func (v *Valkey) CheckHealthy() error {
	if err := v.CheckSatisfied(); err != nil {
		return err
	}
	return v.CheckFormed()
}

// CheckFormed requires that the pods are Ready and make up the declared cluster, whatever the status says.
func (v *Valkey) CheckFormed() error {
	spec, pods := v.Object().Spec, v.Pods()
	for i := range pods {
		if err := checkReady(&pods[i]); err != nil {
			return err
		}
	}
	return v.Endpoint().CheckFormed(IPs(pods), int(spec.Shards), int(*spec.Replicas))
}

// AwaitHealthy waits until CheckHealthy passes.
func (v *Valkey) AwaitHealthy() {
	v.T.Helper()
	Eventually(v.T, v.CheckHealthy)
}

// Endpoint is that of the default user, from the Service and the Secrets as they are now.
func (v *Valkey) Endpoint() Endpoint {
	v.T.Helper()
	endpoint := Endpoint{
		Host:     Get[corev1.Service](v.Namespace, v.Cluster).Spec.ClusterIP,
		Password: string(Get[corev1.Secret](v.Namespace, v.Cluster+"-auth").Data["password"]),
	}
	if v.Object().Spec.TLS.On() {
		endpoint.TLS = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: v.ServerName()}
		endpoint.TLS.RootCAs.AppendCertsFromPEM([]byte(Get[corev1.ConfigMap](v.Namespace, v.Cluster+"-ca-bundle").Data["ca.crt"]))
	}
	return endpoint
}

// ServerName is the name that clients expect in a certificate.
func (v *Valkey) ServerName() string { return v.Cluster + "." + v.Name + ".svc" }

// Selector matches all that belongs to the cluster.
func (v *Valkey) Selector() client.MatchingLabels {
	return client.MatchingLabels{v1alpha1.ClusterLabel: v.Cluster}
}

// Nodes lists the ValkeyNodes that are not being deleted.
func (v *Valkey) Nodes() []v1alpha1.ValkeyNode {
	v.T.Helper()
	var nodes v1alpha1.ValkeyNodeList
	must.Succeed(v.T, v.List(v.T.Context(), &nodes, v.Selector()))
	return slices.DeleteFunc(nodes.Items, func(node v1alpha1.ValkeyNode) bool { return node.DeletionTimestamp != nil })
}

// Pods lists the pods of Nodes that are not being deleted.
func (v *Valkey) Pods() []corev1.Pod {
	v.T.Helper()
	nodes := v.Nodes()
	var pods corev1.PodList
	must.Succeed(v.T, v.List(v.T.Context(), &pods, v.Selector()))
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		runs := func(node v1alpha1.ValkeyNode) bool { return node.Name == pod.Labels[v1alpha1.MemberLabel] }
		return pod.DeletionTimestamp != nil || !slices.ContainsFunc(nodes, runs)
	})
}

// IPs are those of the pods that have one.
func IPs(pods []corev1.Pod) []string {
	var ips []string
	for _, pod := range pods {
		if pod.Status.PodIP != "" {
			ips = append(ips, pod.Status.PodIP)
		}
	}
	return ips
}
