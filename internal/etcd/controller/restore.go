package controller

import (
	"context"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/manifest"
	"stowage.dev/stowage/internal/etcd/plan"
	"stowage.dev/stowage/internal/workload"
)

func (p *pass) observeRestore(ctx context.Context) error {
	job := &p.restore
	err := p.Owned.Get(ctx, p.Key(manifest.RestoreName(p.cluster.Name)), job)
	if err != nil || !metav1.IsControlledBy(job, p.cluster) {
		return client.IgnoreNotFound(err)
	}
	seen := &plan.Job{Revision: job.Annotations[v1alpha1.RevisionAnnotation], Leaving: job.DeletionTimestamp != nil}
	p.state.Restore = seen
	if end := endOf(job); end != nil {
		seen.Done, seen.Failed = end.Type == batchv1.JobComplete, end.Type == batchv1.JobFailed
		seen.Said, err = p.messageOf(ctx, job, &p.memory.restoreMessage)
	}
	return err
}

// explainRestore finds out why the Job's pod does not run.
func (p *pass) explainRestore(ctx context.Context, d workload.Draft) (err error) {
	job, seen := &p.restore, p.state.Restore
	if seen == nil || seen.Done || seen.Failed || p.cluster.Spec.Restore == nil || !p.Pace.Stuck(p.Now) {
		return nil
	}
	if seen.Trouble, err = p.missingClaim(ctx, p.cluster.Spec.Restore.ClaimName, v1alpha1.ReasonRestoreFailed, "restore"); seen.Trouble != nil || err != nil {
		return err
	}
	pod, err := p.latestPod(ctx, job)
	if pod != nil {
		seen.Trouble = workload.PodTrouble(pod, p.Now)
	} else if err == nil {
		err = workload.Block(&seen.Trouble, d.TryPod(job.Name, &job.Spec.Template, nil))
	}
	return err
}

func (p *pass) createRestore(ctx context.Context, o workload.Operator) error {
	return o.Write(ctx, p.View, func(ctx context.Context, d workload.Draft) error {
		var job batchv1.Job
		return d.Keep(ctx, manifest.RestoreName(p.cluster.Name), &job, func() error {
			if job.UID != "" {
				return nil // The cache has yet to see that it is gone.
			}
			platform, err := p.Platform(ctx)()
			if err != nil {
				return err
			}
			return manifest.RestoreJob(&job, p.cluster, platform)
		})
	})
}
