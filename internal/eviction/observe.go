package eviction

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
)

// +kubebuilder:rbac:groups="",resources=nodes,verbs=get;list
// +kubebuilder:rbac:groups="",resources=persistentvolumes;persistentvolumeclaims,verbs=get

// Observe reads what Check needs for a pod, which must be whole and not a cache's excerpt.
func Observe(ctx context.Context, live client.Reader, pod *corev1.Pod) (State, error) {
	s, err := ObserveStorage(ctx, live, pod)
	if err != nil || pod == nil || pod.Spec.NodeName == "" {
		return s, err
	}
	return s, s.addNodes(ctx, live, pod)
}

// ObserveStorage reads only the claims and volumes.
func ObserveStorage(ctx context.Context, live client.Reader, pod *corev1.Pod) (State, error) {
	s := State{Claims: map[string]*corev1.PersistentVolumeClaim{}, Volumes: map[string]*corev1.PersistentVolume{}, Nodes: map[string]*corev1.Node{}}
	if pod == nil || pod.Spec.NodeName == "" {
		return s, nil
	}
	for _, name := range ClaimNames(pod) {
		if err := add(ctx, live, s.Claims, pod.Namespace, name); err != nil {
			return s, err
		}
		if claim := s.Claims[name]; claim != nil && claim.Spec.VolumeName != "" {
			if err := add(ctx, live, s.Volumes, "", claim.Spec.VolumeName); err != nil {
				return s, err
			}
		}
	}
	return s, nil
}

func (s State) addNodes(ctx context.Context, live client.Reader, pod *corev1.Pod) error {
	if err := add(ctx, live, s.Nodes, "", pod.Spec.NodeName); err != nil || s.Closed(pod) == "" {
		return err
	}
	// The API server's own cache will do, as there may be thousands.
	var nodes corev1.NodeList
	err := live.List(ctx, &nodes, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
	for i := range nodes.Items {
		if node := &nodes.Items[i]; node.Name != pod.Spec.NodeName {
			s.Nodes[node.Name] = node
		}
	}
	return err
}

func add[T any, P interface {
	*T
	client.Object
}](ctx context.Context, live client.Reader, to map[string]P, namespace, name string) error {
	object := P(new(T))
	err := live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object)
	if err == nil {
		to[name] = object
	}
	return client.IgnoreNotFound(err)
}

// certainRefusals are the words of the admission plugins that answer the StatefulSet controller as they do Stowage.
// Others may judge the user, and a quota counts the running pod too.
var certainRefusals = []string{"violates PodSecurity", "error looking up service account", "no PriorityClass with name"}

// +kubebuilder:rbac:groups="",resources=pods,verbs=create

// CheckAdmission dry-runs a pod's replacement, and says why admission would refuse that.
func CheckAdmission(ctx context.Context, writer client.Writer, pod *corev1.Pod) *report.Report {
	again := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels, Annotations: pod.Annotations},
		Spec:       *pod.Spec.DeepCopy(),
	}
	again.Spec.NodeName, again.Spec.EphemeralContainers = "", nil
	err := writer.Create(ctx, again, client.DryRunAll)
	if !apierrors.IsForbidden(err) || !slices.ContainsFunc(certainRefusals, func(words string) bool { return strings.Contains(err.Error(), words) }) {
		return nil
	}
	return report.Stall(v1alpha1.ReasonRequestRefused,
		"Pod %s is left running, because it could not be recreated: %s. "+
			"Correct its template, create the ServiceAccount or PriorityClass, or change the namespace's label pod-security.kubernetes.io/enforce.", pod.Name, report.Quote(err))
}
