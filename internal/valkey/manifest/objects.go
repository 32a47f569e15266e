package manifest

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/internal/workload"
)

// Products have each engine's default images.
var Products = map[v1alpha1.Engine]workload.Product{
	v1alpha1.EngineValkey: {Name: "valkey", Latest: "valkey/valkey:9.1.4", Unrecorded: "valkey/valkey:9.1.0"},
	v1alpha1.EngineRedis:  {Name: "redis", Latest: "redis:8.8.4", Unrecorded: "redis:8.8.0"},
}

// Ports are those of a server's pod.
var Ports = workload.Ports{Internal: []int32{server.BusPort, contract.AgentPort}, Public: []int32{server.Port, exporterPort}}

// Service leads to the servers that are Ready.
func Service(service *corev1.Service, cluster string) {
	workload.Service(service, Labels(cluster), workload.Port("client", server.Port))
}

// HeadlessService names every pod, so that a shard's servers find each other before they start.
func HeadlessService(service *corev1.Service, cluster string) {
	Service(service, cluster)
	workload.Headless(service)
}

// Budget is one shard's.
func Budget(budget *policyv1.PodDisruptionBudget, cluster *v1alpha1.ValkeyCluster, shard, minAvailable int32) {
	// A pod that is not Ready may have the only copy in its memory. With a disk it may instead be waiting for that to grow.
	unhealthy := policyv1.IfHealthyBudget
	if cluster.Spec.Storage.Persistent() {
		unhealthy = policyv1.AlwaysAllow
	}
	workload.Budget(budget, ShardLabels(cluster.Name, shard), minAvailable, unhealthy)
}

// StatefulSet leaves it to the operator to replace the pod, which it does through the shard's budget.
func StatefulSet(set *appsv1.StatefulSet, cluster *v1alpha1.ValkeyCluster, node *v1alpha1.ValkeyNode, platform workload.ReadPlatform) error {
	if workload.StatefulSet(set, memberSelector(cluster.Name, node), ServersName(cluster.Name)) {
		for _, volume := range Volumes(&node.Spec.Server) {
			set.Spec.VolumeClaimTemplates = append(set.Spec.VolumeClaimTemplates, volume.Template(set.Labels))
		}
	}
	set.Spec.Replicas = new(int32(1))
	return revise(&set.Spec.Template, cluster, node, platform)
}

// Deployment is given a new revision only while its server is down.
func Deployment(deployment *appsv1.Deployment, cluster *v1alpha1.ValkeyCluster, node *v1alpha1.ValkeyNode, platform workload.ReadPlatform) error {
	deployment.Spec.Selector, deployment.Spec.Replicas = &metav1.LabelSelector{MatchLabels: memberSelector(cluster.Name, node)}, new(int32(1))
	deployment.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
	return revise(&deployment.Spec.Template, cluster, node, platform)
}

func memberSelector(cluster string, node *v1alpha1.ValkeyNode) map[string]string {
	return workload.Merged(Labels(cluster), map[string]string{v1alpha1.MemberLabel: node.Name})
}

// revise writes a template only for a new revision, so that an upgrade of the operator restarts nothing.
func revise(template *corev1.PodTemplateSpec, cluster *v1alpha1.ValkeyCluster, node *v1alpha1.ValkeyNode, platform workload.ReadPlatform) error {
	if template.Annotations[v1alpha1.OwnerAnnotation] == string(node.UID) && template.Annotations[v1alpha1.RevisionAnnotation] == Revision(node) {
		return nil
	}
	found, err := platform()
	if err == nil {
		*template, err = PodTemplate(cluster, node, found)
	}
	return err
}
