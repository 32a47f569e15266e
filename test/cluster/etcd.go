package cluster

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

// The lab's images of etcd. The first is the operator's default, and the last has a release that Stowage does not run.
const (
	EtcdImage     = "gcr.io/etcd-development/etcd:v3.7.5"
	NextEtcdImage = "lab.test/etcd:2"
	OldEtcdImage  = "lab.test/etcd:old"
)

var loadEtcdImages = sync.OnceValue(func() error {
	_, err := Command("", Lab, "etcd-images")
	return err
})

// LoadEtcdImages puts them on the nodes, once in a run.
func LoadEtcdImages(t testing.TB) {
	t.Helper()
	must.Succeed(t, loadEtcdImages())
}

type etcdWorkload = workload[v1alpha1.EtcdCluster, *v1alpha1.EtcdCluster, v1alpha1.EtcdClusterSpec]

// Etcd is an EtcdCluster as its user sees it.
type Etcd struct {
	etcdWorkload
	Cluster string

	// kept are the keys that it has to hold.
	kept []string
}

// Etcd stands for the cluster of a name, which need not exist yet.
func (n *Namespace) Etcd(name string) *Etcd {
	n.T.Helper()
	LoadEtcdImages(n.T)
	parts := func(o *v1alpha1.EtcdCluster) (*v1alpha1.EtcdClusterSpec, []metav1.Condition) {
		return &o.Spec, o.Status.Conditions
	}
	return &Etcd{etcdWorkload: etcdWorkload{n, name, parts}, Cluster: name}
}

// CheckHealthy requires that the cluster is Ready, and that its pods, claims and members bear that out. After a fault,
// Ready alone may be out of date.
func (e *Etcd) CheckHealthy() error {
	if err := e.CheckSatisfied(); err != nil {
		return err
	}
	spec, pods := e.Object().Spec, e.Pods()
	if len(pods) != int(spec.Members) {
		return fmt.Errorf("there are %d pods, want %d", len(pods), spec.Members)
	}
	var errs []error
	for i := range pods {
		errs = append(errs, checkReady(&pods[i]))
		if claim, err := Find[corev1.PersistentVolumeClaim](e.Namespace, "data-"+pods[i].Name); spec.Storage.Persistent() {
			if has := claim.Status.Capacity.Storage(); err != nil || has.Cmp(*spec.Storage.Size) < 0 {
				errs = append(errs, err, fmt.Errorf("the claim of pod %s has %s, want %s", pods[i].Name, has, spec.Storage.Size))
			}
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return e.CheckAgreed()
}

// AwaitHealthy waits until CheckHealthy passes: the cluster is Ready, and all its members report the ID in its status
// and the same hash of their keys.
func (e *Etcd) AwaitHealthy() {
	e.T.Helper()
	Eventually(e.T, e.CheckHealthy)
}

// Member is the name of a pod.
func (e *Etcd) Member(ordinal int) string { return e.Cluster + "-" + strconv.Itoa(ordinal) }

// Pods lists the members' pods, by ordinal.
func (e *Etcd) Pods() []corev1.Pod {
	e.T.Helper()
	var pods corev1.PodList
	must.Succeed(e.T, e.List(e.T.Context(), &pods, client.MatchingLabels{v1alpha1.ClusterLabel: e.Cluster, "app.kubernetes.io/name": "etcd"}))
	return pods.Items
}

// InRole names the first member that the status has in a role.
func (e *Etcd) InRole(role v1alpha1.EtcdRole) string {
	e.T.Helper()
	members := e.Object().Status.Members
	for _, member := range members {
		if member.Role == role {
			return member.Name
		}
	}
	e.T.Fatalf("no member is %s: %+v", role, members)
	return ""
}

// DeletePods deletes every pod at once, and waits until they are gone.
func (e *Etcd) DeletePods() {
	e.T.Helper()
	pods := e.Pods()
	for i := range pods {
		e.Remove(&pods[i])
	}
	e.AwaitGone(pods...)
}

// Destroy deletes the claims and pods of some members at once, and waits until the pods are gone.
func (e *Etcd) Destroy(members ...string) {
	e.T.Helper()
	var pods []corev1.Pod
	for _, name := range members {
		pods = append(pods, *Get[corev1.Pod](e.Namespace, name))
		e.Remove(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data-" + name}})
	}
	for i := range pods {
		must.Succeed(e.T, e.Delete(e.T.Context(), &pods[i], client.GracePeriodSeconds(1)))
	}
	e.AwaitGone(pods...)
}

// AwaitSnapshot waits for a backup that has every write so far.
func (e *Etcd) AwaitSnapshot() v1alpha1.EtcdSnapshot {
	e.T.Helper()
	revision := e.Revision()
	var latest *v1alpha1.EtcdSnapshot
	Eventually(e.T, func() error {
		if latest = e.Object().Status.Backup; latest == nil || latest.Revision < revision {
			return fmt.Errorf("the latest snapshot is %+v, want one of revision %d", latest, revision)
		}
		return nil
	})
	return *latest
}
