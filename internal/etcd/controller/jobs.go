package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
)

// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=get;list;watch;create;delete

func (p *pass) missingClaim(ctx context.Context, name v1alpha1.ClaimName, reason, field string) (*report.Report, error) {
	err := p.Kinds.Get(ctx, p.Key(string(name)), &corev1.PersistentVolumeClaim{})
	if apierrors.IsNotFound(err) {
		return report.Stall(reason, "PVC %s does not exist. Create it, or correct spec.%s.claimName.", name, field), nil
	}
	return nil, err
}

// endOf is nil while a Job runs.
func endOf(job *batchv1.Job) *batchv1.JobCondition {
	at := slices.IndexFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed)
	})
	if at < 0 {
		return nil
	}
	return &job.Status.Conditions[at]
}

// jobMessage is how a Job has ended. It is remembered because the Job's pods are not cached.
type jobMessage struct {
	job  types.UID
	text string
}

func (p *pass) messageOf(ctx context.Context, job *batchv1.Job, known *jobMessage) (string, error) {
	if known.job == job.UID {
		return known.text, nil
	}
	pod, err := p.latestPod(ctx, job)
	if err != nil {
		return "", err
	}
	text := endOf(job).Message
	if pod != nil && len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].State.Terminated != nil {
		ended := pod.Status.ContainerStatuses[0].State.Terminated
		text = cmp.Or(ended.Message, ended.Reason)
	}
	*known = jobMessage{job: job.UID, text: report.Quote(errors.New(text))}
	return known.text, nil
}

func (p *pass) latestPod(ctx context.Context, job *batchv1.Job) (*corev1.Pod, error) {
	var pods corev1.PodList
	err := p.Live.List(ctx, &pods, client.InNamespace(job.Namespace), client.MatchingLabels{batchv1.ControllerUidLabel: string(job.UID)})
	if err != nil || len(pods.Items) == 0 {
		return nil, err
	}
	return new(slices.MaxFunc(pods.Items, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })), nil
}
