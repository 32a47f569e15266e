// Package manifest owns the Kubernetes objects of an etcd cluster: their names, labels and contents. It is pure.
package manifest

import (
	"fmt"
	"strconv"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/workload"
	"stowage.dev/stowage/internal/workload/agentapi"
)

// Application is the value of the name label.
const Application = "etcd"

// EndpointKey is in the client Secret. With TLS, so are the keys of a certificate.
const EndpointKey = "endpoint"

// DataVolume is the name of the claim template.
const DataVolume = "data"

// Labels select everything of a cluster but the pods of its Jobs. Its StatefulSet, Service, budget and VolumePolicy
// have its own name.
func Labels(cluster string) map[string]string { return workload.Labels(Application, cluster) }

// ClientSecretName is that of the Secret that clients mount. Its certificate is renewed in place.
func ClientSecretName(cluster string) string { return cluster + "-client" }

// MembersName is that of the headless Service, and of the Secret that the pods mount.
func MembersName(cluster string) string { return cluster + "-members" }

// BackupName is that of the CronJob.
func BackupName(cluster string) string { return cluster + "-backup" }

// RestoreName is that of the Job.
func RestoreName(cluster string) string { return cluster + "-restore" }

// MemberName is that of a pod, and of its member in etcd.
func MemberName(cluster string, ordinal int) string { return cluster + "-" + strconv.Itoa(ordinal) }

// ClaimName is as the StatefulSet has it.
func ClaimName(cluster string, ordinal int) string {
	return DataVolume + "-" + MemberName(cluster, ordinal)
}

// Endpoint leads to the members that are Ready. It stays the same for the life of a cluster, however that is scaled.
func Endpoint(cluster *v1alpha1.EtcdCluster) string {
	return agentapi.URL(cluster.Spec.TLS.On(), serviceHost(cluster), contract.ClientPort)
}

// PeerURL is by what etcd knows a member. It is stored with the data.
func PeerURL(cluster *v1alpha1.EtcdCluster, ordinal int) string {
	return agentapi.URL(cluster.Spec.TLS.On(), MemberHost(cluster, ordinal), contract.PeerPort)
}

// MemberHost leaves the cluster's domain to the pod's search path.
func MemberHost(cluster *v1alpha1.EtcdCluster, ordinal int) string {
	return MemberName(cluster.Name, ordinal) + "." + domain(cluster)
}

func serviceHost(cluster *v1alpha1.EtcdCluster) string {
	return fmt.Sprintf("%s.%s.svc", cluster.Name, cluster.Namespace)
}

func domain(cluster *v1alpha1.EtcdCluster) string {
	return fmt.Sprintf("%s.%s.svc", MembersName(cluster.Name), cluster.Namespace)
}

// Hosts are those that any certificate has to be for.
func Hosts(cluster *v1alpha1.EtcdCluster, members int) []string {
	hosts := []string{serviceHost(cluster)}
	for ordinal := range members {
		hosts = append(hosts, MemberHost(cluster, ordinal))
	}
	return hosts
}

// DNSNames are those that a generated certificate is for.
func DNSNames(cluster *v1alpha1.EtcdCluster) []string {
	return workload.ServiceNames(cluster.Namespace, cluster.Name, "*."+MembersName(cluster.Name))
}

// Volumes are a member's claims: one or none.
func Volumes(cluster *v1alpha1.EtcdCluster) []workload.Volume {
	return workload.Persistent(workload.Volume{Name: DataVolume, Storage: cluster.Spec.Storage})
}
