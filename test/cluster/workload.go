package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"

	"stowage.dev/stowage/test/must"
)

// Serve is a script that idles, and ends at once when told to.
const Serve = "trap 'exit 0' TERM; sleep inf & wait"

// Template is a claim template. An empty class names none.
func Template(name, size, class string) corev1.PersistentVolumeClaim {
	template := corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}},
		},
	}
	if class != "" {
		template.Spec.StorageClassName = &class
	}
	return template
}

// Set is a StatefulSet whose pods mount each template at /mnt/<name>.
func Set(name string, replicas int32, templates ...corev1.PersistentVolumeClaim) *appsv1.StatefulSet {
	container := corev1.Container{
		Name: "server", Image: "lab.test/busybox:1", Command: []string{"sh", "-c", Serve},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
	for _, template := range templates {
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: template.Name, MountPath: "/mnt/" + template.Name})
	}
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.StatefulSetSpec{
			Replicas:             &replicas,
			PodManagementPolicy:  appsv1.ParallelPodManagement,
			Selector:             &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}},
			VolumeClaimTemplates: templates,
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name}},
				Spec: corev1.PodSpec{
					Containers: []corev1.Container{container},
					SecurityContext: &corev1.PodSecurityContext{
						RunAsNonRoot: new(true), RunAsUser: new(int64(1001)), FSGroup: new(int64(1001)),
						SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
					},
				},
			},
		},
	}
}

// SetSize gives every template of a set one size.
func SetSize(set *appsv1.StatefulSet, size string) {
	for _, template := range set.Spec.VolumeClaimTemplates {
		template.Spec.Resources.Requests[corev1.ResourceStorage] = resource.MustParse(size)
	}
}

// Resize edits the size of every template of a set.
func (n *Namespace) Resize(set, size string) {
	n.T.Helper()
	Edit(n, set, func(set *appsv1.StatefulSet) { SetSize(set, size) })
}

// Scale edits a set's replicas.
func (n *Namespace) Scale(set string, replicas int32) {
	n.T.Helper()
	Edit(n, set, func(set *appsv1.StatefulSet) { set.Spec.Replicas = &replicas })
}

// ResizeClaim edits a claim by hand.
func (n *Namespace) ResizeClaim(claim, size string) {
	n.T.Helper()
	Edit(n, claim, func(claim *corev1.PersistentVolumeClaim) {
		claim.Spec.Resources.Requests[corev1.ResourceStorage] = resource.MustParse(size)
	})
}

// PodsOf names the pods that a set should have.
func PodsOf(set *appsv1.StatefulSet) []string {
	var names []string
	for ordinal := range *set.Spec.Replicas {
		names = append(names, fmt.Sprintf("%s-%d", set.Name, ordinal))
	}
	return names
}

func checkReady(pod *corev1.Pod) error {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil {
			return nil
		}
	}
	return fmt.Errorf("pod %s is not Ready", pod.Name)
}

// CheckReady requires that the pods exist and are Ready.
func (n *Namespace) CheckReady(pods ...string) error {
	for _, name := range pods {
		pod, err := Find[corev1.Pod](n, name)
		if err := errors.Join(err, checkReady(pod)); err != nil {
			return err
		}
	}
	return nil
}

// AwaitPods waits until the pods are Ready.
func (n *Namespace) AwaitPods(pods ...string) {
	n.T.Helper()
	Eventually(n.T, func() error { return n.CheckReady(pods...) })
}

// TryShell runs a script in a pod.
func (n *Namespace) TryShell(pod, script string) (string, error) {
	request := clientset.CoreV1().RESTClient().Post().Namespace(n.Name).Resource("pods").Name(pod).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{Command: []string{"sh", "-ec", script}, Stdout: true, Stderr: true}, scheme.ParameterCodec)
	executor, err := remotecommand.NewSPDYExecutor(config, "POST", request.URL())
	if err != nil {
		return "", err
	}
	var stdout, stderr bytes.Buffer
	if err := executor.StreamWithContext(n.T.Context(), remotecommand.StreamOptions{Stdout: &stdout, Stderr: &stderr}); err != nil {
		return "", fmt.Errorf("in pod %s, %s: %w: %s", pod, script, err, &stderr)
	}
	return strings.TrimSpace(stdout.String()), nil
}

// Shell is TryShell for a script that has to succeed.
func (n *Namespace) Shell(pod, script string) string {
	n.T.Helper()
	output, err := n.TryShell(pod, script)
	must.Succeed(n.T, err)
	return output
}

const checksum = "sha256sum /mnt/*/seed"

// Seed waits for the pods, and writes random data to each of their volumes.
func (n *Namespace) Seed(pods ...string) {
	n.T.Helper()
	n.AwaitPods(pods...)
	for _, pod := range pods {
		n.checksums[pod] = n.Shell(pod, "for v in /mnt/*; do dd if=/dev/urandom of=$v/seed bs=64k count=4 conv=fsync; done; "+checksum)
	}
}

// Start creates a set, and seeds its volumes.
func (n *Namespace) Start(set *appsv1.StatefulSet) {
	n.T.Helper()
	n.Add(set)
	n.Seed(PodsOf(set)...)
}

// ExpectData waits for the pods, and requires that they have what Seed wrote.
func (n *Namespace) ExpectData(pods ...string) {
	n.T.Helper()
	n.AwaitPods(pods...)
	for _, pod := range pods {
		if got := n.Shell(pod, checksum); got != n.checksums[pod] {
			n.T.Fatalf("pod %s has the data\n%s\nwant\n%s", pod, got, n.checksums[pod])
		}
	}
}

// expectSpace allows for a filesystem's own use, which is up to a quarter of these small volumes.
func (n *Namespace) expectSpace(pod, volume string, size resource.Quantity) {
	n.T.Helper()
	total, err := strconv.ParseInt(n.Shell(pod, "echo $(($(stat -f -c '%b * %S' /mnt/"+volume+")))"), 10, 64)
	must.Succeed(n.T, err)
	if total < size.Value()*3/4 || total > size.Value() {
		n.T.Fatalf("pod %s sees %d MiB in volume %s, want about %s", pod, total>>20, volume, &size)
	}
}
