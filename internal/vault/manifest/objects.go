package manifest

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/vault/contract"
	"stowage.dev/stowage/internal/workload"
)

// Service leads to the nodes that are unsealed. It needs no operator, as a standby forwards each request.
func Service(service *corev1.Service, vault string) {
	workload.Service(service, Labels(vault), workload.Port("api", contract.APIPort))
}

// ActiveService leads to the node that the operator last saw to be active.
func ActiveService(service *corev1.Service, vault string) {
	Service(service, vault)
	service.Spec.Selector[v1alpha1.ActiveLabel] = "true"
}

// HeadlessService names every pod, so that a sealed one can be reached.
func HeadlessService(service *corev1.Service, vault string) {
	Service(service, vault)
	workload.Headless(service)
}

// Budget lets one node go at a time.
func Budget(budget *policyv1.PodDisruptionBudget, vault *v1alpha1.VaultService) {
	workload.Budget(budget, Labels(vault.Name), vault.Spec.Nodes-1, policyv1.AlwaysAllow)
}

// StatefulSet leaves it to the operator to replace pods, and to remove them. It writes a template only for a new
// revision, so that an upgrade of the operator changes nothing.
func StatefulSet(set *appsv1.StatefulSet, vault *v1alpha1.VaultService, platform workload.ReadPlatform) error {
	if workload.StatefulSet(set, Labels(vault.Name), NodesName(vault.Name)) {
		set.Spec.Replicas = new(vault.Spec.Nodes)
	}
	if set.Spec.Template.Annotations[v1alpha1.RevisionAnnotation] == Revision(vault) {
		return nil
	}
	found, err := platform()
	if err == nil {
		set.Spec.Template, err = PodTemplate(vault, found)
	}
	return err
}
