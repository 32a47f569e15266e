package manifest

import (
	"cmp"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/internal/workload"
	"stowage.dev/stowage/internal/workload/agentapi"
)

// ExporterUser can read statistics, and no key or setting.
const (
	ExporterUser  = "stowage-exporter"
	ExporterRules = "+info +ping +select +client|setname +cluster|info +slowlog|len +latency|latest +latency|histogram"

	exporterImage = "oliver006/redis_exporter:v1.80.0"
	exporterPort  = 9121
)

var socketMount = corev1.VolumeMount{Name: "stowage-socket", MountPath: contract.SocketMount}

// PodTemplate has no liveness probe. Only the agent can tell a server that hangs from one that is busy.
func PodTemplate(cluster *v1alpha1.ValkeyCluster, node *v1alpha1.ValkeyNode, platform workload.Platform) (corev1.PodTemplateSpec, error) {
	spec := &node.Spec.Server
	pod := workload.Pod{
		Platform: platform, Options: spec.PodOptions,
		Labels: MemberLabels(cluster.Name, node.Spec.Shard, node.Name, node.Labels[v1alpha1.LayoutLabel]),
		Peers:  ShardLabels(cluster.Name, node.Spec.Shard), Siblings: Labels(cluster.Name),
		Server: serverContainer(cluster, node),
		Volumes: []corev1.Volume{
			{Name: "stowage-shared", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: ServersName(cluster.Name)}}},
			{Name: "stowage-config", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
				LocalObjectReference: corev1.LocalObjectReference{Name: node.Name},
			}}},
			{Name: "stowage-run", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}},
			workload.EmptyDir(socketMount.Name),
		},
	}
	data := corev1.VolumeMount{Name: contract.DataVolume, MountPath: contract.DataMount}
	if spec.Storage.Persistent() {
		pod.Claims = append(pod.Claims, data)
	} else {
		pod.Volumes = append(pod.Volumes, workload.EmptyDir(data.Name))
		pod.Server.VolumeMounts = append(pod.Server.VolumeMounts, data)
	}
	if spec.NodeConfStorage.Persistent() {
		pod.Claims = append(pod.Claims, corev1.VolumeMount{Name: contract.NodeConfVolume, MountPath: contract.NodeConfMount})
	}
	pod.Server.VolumeMounts = append(pod.Server.VolumeMounts, pod.Claims...)
	if spec.Exporter.On() {
		pod.Sidecars = []corev1.Container{exporterContainer(cluster.Name, spec.Exporter)}
	}
	template, err := pod.Template()
	template.Annotations = workload.Merged(template.Annotations, map[string]string{
		v1alpha1.OwnerAnnotation: string(node.UID), v1alpha1.RevisionAnnotation: Revision(node),
	})
	template.Spec.Hostname, template.Spec.Subdomain = contract.Host(node.Name), ServersName(cluster.Name)
	return template, err
}

// Revision is the value of the revision annotation.
func Revision(node *v1alpha1.ValkeyNode) string { return strconv.FormatInt(node.Spec.Revision, 10) }

func serverContainer(cluster *v1alpha1.ValkeyCluster, node *v1alpha1.ValkeyNode) corev1.Container {
	spec := &node.Spec.Server
	return corev1.Container{
		Image:   cmp.Or(spec.Image, cluster.Status.DefaultImage),
		Command: []string{workload.AgentPath},
		Args: []string{
			"valkey", "--engine=" + string(cluster.Spec.Engine), "--namespace=" + cluster.Namespace, "--service=" + ServersName(cluster.Name),
			"--member=" + node.Name, "--owner=" + string(node.UID), fmt.Sprint("--shard=", node.Spec.Shard), "--ip=$(POD_IP)",
			fmt.Sprint("--durable=", spec.Storage.Persistent()), fmt.Sprint("--nodeconf-apart=", spec.NodeConfStorage.Persistent()),
			fmt.Sprint("--start-empty=", node.Spec.StartEmpty),
			fmt.Sprintf("--grace=%ds", ptr.Deref(spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)),
		},
		Env: []corev1.EnvVar{{Name: "POD_IP", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}}}},
		Ports: []corev1.ContainerPort{
			{Name: "client", ContainerPort: server.Port}, {Name: "bus", ContainerPort: server.BusPort}, {Name: "agent", ContainerPort: contract.AgentPort},
		},
		ReadinessProbe: &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: agentapi.ReadyPath, Port: intstr.FromInt32(contract.AgentPort)}},
			PeriodSeconds: 1, TimeoutSeconds: 5,
		},
		VolumeMounts: []corev1.VolumeMount{
			{Name: "stowage-shared", MountPath: contract.SharedMount, ReadOnly: true},
			{Name: "stowage-config", MountPath: contract.ConfigMount, ReadOnly: true},
			{Name: "stowage-run", MountPath: contract.RunMount},
			socketMount,
		},
	}
}

// exporterContainer uses the socket, and so needs no certificate.
func exporterContainer(cluster string, exporter *v1alpha1.ValkeyExporter) corev1.Container {
	return corev1.Container{
		Name: "exporter", Image: cmp.Or(exporter.Image, exporterImage), Resources: exporter.Resources,
		Env: []corev1.EnvVar{
			{Name: "REDIS_ADDR", Value: "unix://" + contract.SocketMount + "/" + contract.SocketFile},
			{Name: "REDIS_USER", Value: ExporterUser},
			{Name: "REDIS_PASSWORD", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
				LocalObjectReference: corev1.LocalObjectReference{Name: ServersName(cluster)}, Key: ExporterPasswordKey,
			}}},
			// The settings include the password for replication.
			{Name: "REDIS_EXPORTER_CONFIG_COMMAND", Value: "-"},
		},
		Ports:        []corev1.ContainerPort{{Name: "metrics", ContainerPort: exporterPort}},
		VolumeMounts: []corev1.VolumeMount{socketMount},
	}
}
