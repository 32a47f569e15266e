package manifest

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	etcd "stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/vault/config"
	"stowage.dev/stowage/internal/vault/contract"
	"stowage.dev/stowage/internal/workload"
)

// drain outlasts the second for which kube-proxy may put off a change.
const drain = 2 * time.Second

// Product has Vault's default images.
var Product = workload.Product{Name: Application, Latest: "hashicorp/vault:2.0.4", Unrecorded: "hashicorp/vault:2.0.2"}

// Ports are those of a node.
var Ports = workload.Ports{Internal: []int32{contract.ClusterPort, contract.AgentPort}, Public: []int32{contract.APIPort}}

// Revision stands for all in the spec that takes a new pod, and for nothing of the operator's own. It is stored, so the
// same spec must always give the same value.
func Revision(vault *v1alpha1.VaultService) string {
	return workload.Digest(struct {
		v1alpha1.PodOptions
		TLS    bool
		Config string
	}{vault.Spec.PodOptions, vault.Spec.TLS.On(), config.Clean(vault.Spec.Config)})
}

// PodTemplate has no liveness probe. Vault's health hangs while etcd is away, and a restart would seal it.
func PodTemplate(vault *v1alpha1.VaultService, platform workload.Platform) (corev1.PodTemplateSpec, error) {
	labels := Labels(vault.Name)
	template, err := workload.Pod{
		Platform: platform, Options: vault.Spec.PodOptions, Labels: labels, Peers: labels, Siblings: labels, Server: serverContainer(vault),
		Volumes: []corev1.Volume{
			{Name: "stowage-shared", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: NodesName(vault.Name)}}},
			{Name: "stowage-run", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}},
		},
	}.Template()
	template.Annotations = workload.Merged(template.Annotations, map[string]string{v1alpha1.RevisionAnnotation: Revision(vault)})
	return template, err
}

func serverContainer(vault *v1alpha1.VaultService) corev1.Container {
	spec := &vault.Spec
	grace := time.Duration(ptr.Deref(spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)) * time.Second
	scheme := corev1.URISchemeHTTP
	if spec.TLS.On() {
		scheme = corev1.URISchemeHTTPS
	}
	field := func(name, path string) corev1.EnvVar {
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
	}
	return corev1.Container{
		Image:   cmp.Or(spec.Image, vault.Status.DefaultImage),
		Command: []string{workload.AgentPath},
		Args: []string{
			"vault", "--pod=$(POD_UID)", "--ip=$(POD_IP)", fmt.Sprintf("--active=%s.%s.svc", ActiveName(vault.Name), vault.Namespace),
			fmt.Sprintf("--etcd=%s.%s.svc:%d", EtcdName(vault.Name), vault.Namespace, etcd.ClientPort),
			fmt.Sprint("--tls=", spec.TLS.On()), fmt.Sprint("--drain=", min(drain, grace/2)),
		},
		Env: []corev1.EnvVar{
			field("POD_UID", "metadata.uid"), field("POD_IP", "status.podIP"), {Name: "VAULT_ADDR", Value: contract.LocalAddress},
			// The root is read-only. vault login writes to the first, and plugins have their sockets in the second.
			{Name: "HOME", Value: contract.RunMount}, {Name: "TMPDIR", Value: contract.RunMount},
		},
		Ports: []corev1.ContainerPort{
			{Name: "api", ContainerPort: contract.APIPort}, {Name: "cluster", ContainerPort: contract.ClusterPort}, {Name: "agent", ContainerPort: contract.AgentPort},
		},
		ReadinessProbe: &corev1.Probe{
			ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{
				Scheme: scheme, Path: "/v1/sys/health?standbyok=true", Port: intstr.FromInt32(contract.APIPort),
			}},
			PeriodSeconds: 1, TimeoutSeconds: 3,
		},
		VolumeMounts: []corev1.VolumeMount{
			{Name: "stowage-shared", MountPath: contract.SharedMount, ReadOnly: true}, {Name: "stowage-run", MountPath: contract.RunMount},
		},
	}
}
