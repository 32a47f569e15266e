package manifest

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/workload"
)

// Service leads to the members that are Ready.
func Service(service *corev1.Service, cluster string) {
	workload.Service(service, Labels(cluster), workload.Port("client", contract.ClientPort))
}

// HeadlessService names every pod, as none becomes Ready before it has found the others.
func HeadlessService(service *corev1.Service, cluster string) {
	workload.Service(service, Labels(cluster),
		workload.Port("client", contract.ClientPort), workload.Port("peer", contract.PeerPort), workload.Port("metrics", contract.MetricsPort))
	workload.Headless(service)
}

// Budget lets a pod that is not Ready go at any time, as it may be waiting for its disk to grow.
func Budget(budget *policyv1.PodDisruptionBudget, cluster string, minAvailable int) {
	workload.Budget(budget, Labels(cluster), int32(minAvailable), policyv1.AlwaysAllow)
}

// StatefulSet leaves it to the operator to replace pods and to lower the replicas. It writes a template only for a new
// revision, so that an upgrade of the operator restarts nothing. If it refuses a revision, the old one stays.
func StatefulSet(set *appsv1.StatefulSet, cluster *v1alpha1.EtcdCluster, replicas int, platform workload.ReadPlatform) error {
	layout := workload.Layout(Volumes(cluster))
	if workload.StatefulSet(set, Labels(cluster.Name), MembersName(cluster.Name)) {
		set.Labels[v1alpha1.LayoutLabel], set.Spec.Replicas = layout, new(int32(0))
		for _, volume := range Volumes(cluster) {
			set.Spec.VolumeClaimTemplates = append(set.Spec.VolumeClaimTemplates, volume.Template(Labels(cluster.Name)))
		}
	}
	set.Spec.Replicas = new(max(*set.Spec.Replicas, int32(replicas)))
	if set.Labels[v1alpha1.LayoutLabel] != layout {
		return workload.Stall(v1alpha1.ReasonInvalidSpec, "The access modes and the selector of PVCs cannot be changed. "+
			"Put spec.storage back as it was, or restore a backup into a new cluster.")
	}
	if set.Spec.Template.Annotations[v1alpha1.RevisionAnnotation] == Revision(cluster) {
		return nil
	}
	if err := checkVersion(cluster); err != nil {
		return workload.Stall(v1alpha1.ReasonUnsupportedVersion, "No pod is changed, because %s. Correct spec.image.", err)
	}
	found, err := platform()
	if err != nil {
		return err
	}
	template, err := PodTemplate(cluster, found)
	if err != nil {
		return workload.Stall(v1alpha1.ReasonInvalidSpec, "No pod is changed, because of %s. Correct that field.", report.Quote(err))
	}
	set.Spec.Template = template
	return nil
}
