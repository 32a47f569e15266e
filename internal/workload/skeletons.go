package workload

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"stowage.dev/stowage/api/v1alpha1"
)

// Each function here sets only the fields that Stowage owns, so that the API server's defaults and a user's
// additions are no reason to write.

// Port leads to the same number on a pod.
func Port(name string, number int32) corev1.ServicePort {
	return corev1.ServicePort{Name: name, Port: number, TargetPort: intstr.FromInt32(number)}
}

// Service leads to the pods that are Ready.
func Service(service *corev1.Service, selector map[string]string, ports ...corev1.ServicePort) {
	service.Spec.Selector = selector
	if len(service.Spec.Ports) == 0 {
		service.Spec.Ports = ports
	}
}

// Headless has a Service name every pod, Ready or not.
func Headless(service *corev1.Service) {
	service.Spec.ClusterIP, service.Spec.PublishNotReadyAddresses = corev1.ClusterIPNone, true
}

// Budget counts the pods that must stay. Kubernetes would count those that may go from the pods that exist, and so
// miss one that is being replaced.
func Budget(budget *policyv1.PodDisruptionBudget, selector map[string]string, minAvailable int32, unhealthy policyv1.UnhealthyPodEvictionPolicyType) {
	budget.Spec = policyv1.PodDisruptionBudgetSpec{
		Selector:     &metav1.LabelSelector{MatchLabels: selector},
		MinAvailable: new(intstr.FromInt32(minAvailable)), UnhealthyPodEvictionPolicy: &unhealthy,
	}
}

// StatefulSet leaves it to the operator to replace pods. It reports whether the set is new.
func StatefulSet(set *appsv1.StatefulSet, selector map[string]string, service string) (isNew bool) {
	set.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}
	if set.Spec.Selector != nil {
		return false
	}
	set.Spec.Selector, set.Spec.ServiceName = &metav1.LabelSelector{MatchLabels: selector}, service
	set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
	return true
}

// SeenRevision is the revision that a new pod would have. It is empty until the StatefulSet's controller has seen it.
func SeenRevision(set *appsv1.StatefulSet) string {
	if set.Status.ObservedGeneration != set.Generation {
		return ""
	}
	return set.Spec.Template.Annotations[v1alpha1.RevisionAnnotation]
}

// PutData sets one key of a Secret.
func PutData(secret *corev1.Secret, key string, value []byte) {
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	secret.Data[key] = value
}
