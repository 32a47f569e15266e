package cluster

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/test/must"
)

// ServiceNode is the node through which tests reach Services, so they never stop it.
const ServiceNode = "node1"

// Restarts counts those of a pod's container named server.
func Restarts(pod *corev1.Pod) int32 {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == "server" {
			return status.RestartCount
		}
	}
	return 0
}

// KillServer kills a pod's container named server with no warning, and waits until the kubelet has started it again.
func (n *Namespace) KillServer(pod string) {
	n.T.Helper()
	before := Restarts(Get[corev1.Pod](n, pod))
	Run(n.T, Lab, "crash", n.Name, pod, "server")
	Eventually(n.T, func() error {
		if Restarts(Get[corev1.Pod](n, pod)) == before {
			return fmt.Errorf("the server of pod %s has not restarted", pod)
		}
		return nil
	})
}

// WhileCutOff calls a function while only its own node can reach a pod.
func (n *Namespace) WhileCutOff(pod string, do func()) {
	n.T.Helper()
	Run(n.T, Lab, "cut", n.Name, pod)
	defer Run(n.T, Lab, "join", n.Name, pod)
	do()
}

// WithoutNode calls a function while a node, and all that ran on it, is dead.
func (n *Namespace) WithoutNode(node string, do func()) {
	n.T.Helper()
	Run(n.T, Lab, "stop", node)
	defer Run(n.T, Lab, "start", node)
	do()
}

// Lose destroys a pod and its claims. It is cut off first, so that it can hand nothing over as it stops.
func (n *Namespace) Lose(name string) {
	n.T.Helper()
	pod := Get[corev1.Pod](n, name)
	n.WhileCutOff(name, func() {
		for _, claim := range ClaimsOf(pod) {
			n.Remove(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: claim}})
		}
		must.Succeed(n.T, n.Delete(n.T.Context(), pod, client.GracePeriodSeconds(1)))
		n.AwaitGone(*pod)
	})
}

// AwaitGone waits until the pods no longer exist, though others may have their names.
func (n *Namespace) AwaitGone(pods ...corev1.Pod) {
	n.T.Helper()
	for _, pod := range pods {
		Promptly(n.T, func() error {
			now, err := Find[corev1.Pod](n, pod.Name)
			if err == nil && now.UID == pod.UID {
				return fmt.Errorf("pod %s still exists", pod.Name)
			}
			return client.IgnoreNotFound(err)
		})
	}
}

// ClaimsOf names the claims that a pod uses.
func ClaimsOf(pod *corev1.Pod) []string {
	var claims []string
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			claims = append(claims, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	return claims
}
