package change

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=patch
// +kubebuilder:rbac:groups="",resources=pods/eviction,verbs=create

// patchPod edits this very pod and not its successor, without failing on the kubelet's frequent status writes.
func patchPod(ctx context.Context, writer client.Writer, pod *corev1.Pod, edit func(*corev1.Pod)) error {
	edited, base := pod.DeepCopy(), pod.DeepCopy()
	edit(edited)
	base.UID = "" // The UID thus goes into the patch, and the API server refuses to change one.
	return writer.Patch(ctx, edited, client.StrategicMergeFrom(base))
}

// Nudge makes a pod's kubelet grow its filesystems now.
func Nudge(ctx context.Context, writer client.Writer, pod *corev1.Pod, token string) error {
	return client.IgnoreNotFound(patchPod(ctx, writer, pod, func(pod *corev1.Pod) {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.NudgeAnnotation, token)
	}))
}

func hold(ctx context.Context, writer client.Writer, pod *corev1.Pod, change string) (*report.Report, error) {
	err := patchPod(ctx, writer, pod, func(pod *corev1.Pod) {
		controllerutil.AddFinalizer(pod, v1alpha1.HoldFinalizer)
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.HeldByAnnotation, change)
		if model.IsDeploymentMember(model.MemberOfChange(change)) {
			metav1.SetMetaDataLabel(&pod.ObjectMeta, v1alpha1.HeldLabel, "true")
		}
	})
	// The API server's own Invalid means that the pod has begun to go, which the next observation shows.
	if observe.Refused(err) && !apierrors.HasStatusCause(err, metav1.CauseTypeForbidden) &&
		!apierrors.HasStatusCause(err, metav1.CauseTypeFieldValueInvalid) {
		return report.Stall(v1alpha1.ReasonDisruptionBlocked, "Pod %s cannot be held: %s. Let Stowage add the finalizer %s.",
			pod.Name, report.Quote(err), v1alpha1.HoldFinalizer), nil
	}
	return nil, err
}

func evict(ctx context.Context, writer client.Client, pod *corev1.Pod, dryRun []string) (*report.Report, error) {
	request := &policyv1.Eviction{
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID)), DryRun: dryRun},
	}
	err := writer.SubResource("eviction").Create(ctx, pod.DeepCopy(), request, &client.SubResourceCreateOptions{
		CreateOptions: client.CreateOptions{DryRun: dryRun},
	})
	// Only a budget whose status is behind, or a server under load, asks for a retry.
	if _, early := apierrors.SuggestsClientDelay(err); early && apierrors.IsTooManyRequests(err) {
		return report.Progressing("Pod %s stops once the API server has processed its PodDisruptionBudget.", pod.Name), nil
	}
	// A budget answers 429, and two budgets for one pod answer 500.
	if !observe.Refused(err) && !apierrors.IsTooManyRequests(err) && !apierrors.IsInternalError(err) {
		return nil, err
	}
	said := []string{report.Quote(err)}
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		said = append(said, cause.Message)
	}
	return report.Stall(v1alpha1.ReasonDisruptionBlocked,
		"Pod %s cannot be evicted: %s. Let its PodDisruptionBudget allow one disruption; a pod that is not Ready "+
			"needs unhealthyPodEvictionPolicy: AlwaysAllow.", pod.Name, strings.Join(said, ". ")), nil
}
