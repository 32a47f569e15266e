package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/workload"
	"stowage.dev/stowage/internal/workload/agentapi"
)

// Product has etcd's default images.
var Product = workload.Product{Name: Application, Latest: "gcr.io/etcd-development/etcd:v3.7.5", Unrecorded: "gcr.io/etcd-development/etcd:v3.7.5"}

// Ports are those of a member.
func Ports(cluster string) workload.Ports {
	return workload.Ports{
		Internal: []int32{contract.PeerPort, contract.AgentPort}, Public: []int32{contract.ClientPort, contract.MetricsPort}, Jobs: jobLabels(cluster),
	}
}

var filesMount = corev1.VolumeMount{Name: "stowage-files", MountPath: contract.FilesMount, ReadOnly: true}

// Image is that of the server's container.
func Image(cluster *v1alpha1.EtcdCluster) string {
	return cmp.Or(cluster.Spec.Image, cluster.Status.DefaultImage)
}

// Revision is a digest of what the user has declared of the pods, and of nothing that an upgrade of the operator changes.
func Revision(cluster *v1alpha1.EtcdCluster) string {
	return workload.Digest(struct {
		Pod    v1alpha1.PodOptions
		Config map[string]v1alpha1.Setting `json:",omitempty"`
	}{cluster.Spec.PodOptions, cluster.Spec.Config})
}

// PodTemplate has no liveness probe. The agent starts etcd again when it ends, and a restart cures no lost quorum.
func PodTemplate(cluster *v1alpha1.EtcdCluster, platform workload.Platform) (corev1.PodTemplateSpec, error) {
	template, err := pod(cluster, platform).Template()
	template.Annotations = workload.Merged(template.Annotations, map[string]string{v1alpha1.RevisionAnnotation: Revision(cluster)})
	return template, err
}

func pod(cluster *v1alpha1.EtcdCluster, platform workload.Platform) workload.Pod {
	labels := Labels(cluster.Name)
	pod := workload.Pod{
		Platform: platform, Options: cluster.Spec.PodOptions, Labels: labels, Peers: labels, Siblings: labels,
		Server: serverContainer(cluster), Volumes: []corev1.Volume{secretVolume(MembersName(cluster.Name))},
	}
	data := corev1.VolumeMount{Name: DataVolume, MountPath: contract.DataMount}
	pod.Server.VolumeMounts = append(pod.Server.VolumeMounts, data)
	if cluster.Spec.Storage.Persistent() {
		pod.Claims = []corev1.VolumeMount{data}
	} else {
		pod.Volumes = append(pod.Volumes, workload.EmptyDir(data.Name))
	}
	return pod
}

func secretVolume(name string) corev1.Volume {
	return corev1.Volume{Name: filesMount.Name, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name}}}
}

func serverContainer(cluster *v1alpha1.EtcdCluster) corev1.Container {
	args := []string{
		"etcd", "--namespace=" + cluster.Namespace, "--member=$(POD_NAME)", "--host=$(POD_NAME)." + domain(cluster),
		tlsFlag(cluster), "--data-version=" + cluster.Status.Version, "--",
	}
	for _, name := range slices.Sorted(maps.Keys(cluster.Spec.Config)) {
		// The kubelet would take $(NAME) for a variable.
		args = append(args, "--"+name+"="+strings.ReplaceAll(string(cluster.Spec.Config[name]), "$", "$$"))
	}
	ready := &corev1.HTTPGetAction{Path: agentapi.ReadyPath, Port: intstr.FromInt32(contract.AgentPort)}
	if cluster.Spec.TLS.On() {
		ready.Scheme = corev1.URISchemeHTTPS
	}
	return corev1.Container{
		Image: Image(cluster), Command: []string{workload.AgentPath}, Args: args,
		Env: []corev1.EnvVar{{Name: "POD_NAME", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}}},
		Ports: []corev1.ContainerPort{
			{Name: "client", ContainerPort: contract.ClientPort}, {Name: "peer", ContainerPort: contract.PeerPort},
			{Name: "metrics", ContainerPort: contract.MetricsPort}, {Name: "agent", ContainerPort: contract.AgentPort},
		},
		ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: ready}, PeriodSeconds: 1, TimeoutSeconds: 5},
		VolumeMounts:   []corev1.VolumeMount{filesMount},
	}
}

func tlsFlag(cluster *v1alpha1.EtcdCluster) string {
	return fmt.Sprint("--tls=", cluster.Spec.TLS.On())
}
