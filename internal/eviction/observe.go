package eviction

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/report"
)

// +kubebuilder:rbac:groups="",resources=nodes,verbs=get
// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=get
// +kubebuilder:rbac:groups="",resources=persistentvolumes;persistentvolumeclaims,verbs=get

// Observe reads what Check needs for a pod, which must be whole and not a cache's excerpt.
func Observe(ctx context.Context, live client.Reader, pod *corev1.Pod) (State, error) {
	s, err := ObserveInPlace(ctx, live, pod)
	if err != nil || len(s.Nodes) == 0 {
		return s, err
	}
	if s.Next, err = nextOf(ctx, live, pod); err != nil {
		return s, err
	}
	stays := len(s.fit(s.returning(pod)).Nodes) > 0
	crowded := stays && s.Next != nil && s.onOneNode(pod)
	if stays && !crowded {
		return s, nil
	}
	own := s.Nodes[pod.Spec.NodeName]
	if s.Nodes, err = placement.ReadNodes(ctx, live); err != nil {
		return s, err
	}
	if s.Nodes[own.Name] = own; crowded {
		err = s.Others.ReadPods(ctx, live, s.Next, own.Name)
	}
	return s, err
}

// ObserveInPlace reads what CheckClaims and Closed need.
func ObserveInPlace(ctx context.Context, live client.Reader, pod *corev1.Pod) (State, error) {
	s, err := ObserveStorage(ctx, live, pod)
	if err != nil || pod == nil || pod.Spec.NodeName == "" {
		return s, err
	}
	return s, add(ctx, live, s.Nodes, "", pod.Spec.NodeName)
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

// nextOf is nil for a pod that would come back as it is, or is not a StatefulSet's.
func nextOf(ctx context.Context, live client.Reader, pod *corev1.Pod) (*corev1.Pod, error) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.Kind != "StatefulSet" {
		return nil, nil
	}
	set := &appsv1.StatefulSet{}
	if err := live.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: owner.Name}, set); err != nil || placement.UpToDate(set, pod) && set.Status.CurrentRevision == set.Status.UpdateRevision {
		return nil, client.IgnoreNotFound(err)
	}
	next, err := placement.ReadNext(ctx, live, set, pod.Name)
	if err != nil || placement.SameRevision(next, pod) {
		return nil, err
	}
	return next, nil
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

// TryAgain dry-runs a pod's replacement. If admission takes it, the error is that its name exists.
func TryAgain(ctx context.Context, writer client.Writer, pod *corev1.Pod) error {
	again := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels, Annotations: pod.Annotations},
		Spec:       *pod.Spec.DeepCopy(),
	}
	again.Spec.NodeName, again.Spec.EphemeralContainers = "", nil
	return writer.Create(ctx, again.DeepCopy(), client.DryRunAll)
}

// CheckAdmission says why admission would refuse a pod's replacement.
func CheckAdmission(ctx context.Context, writer client.Writer, pod *corev1.Pod) *report.Report {
	err := TryAgain(ctx, writer, pod)
	if !apierrors.IsForbidden(err) || !slices.ContainsFunc(certainRefusals, func(words string) bool { return strings.Contains(err.Error(), words) }) {
		return nil
	}
	return report.Stall(v1alpha1.ReasonRequestRefused,
		"Pod %s is left running, because it could not be recreated: %s. "+
			"Correct its template, create the ServiceAccount or PriorityClass, or change the namespace's label pod-security.kubernetes.io/enforce.", pod.Name, report.Quote(err))
}
