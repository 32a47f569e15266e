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

func (p *pass) observeRestore(ctx context.Context, reader client.Reader, state *plan.State) error {
	p.restore = batchv1.Job{}
	job := &p.restore
	err := reader.Get(ctx, client.ObjectKey{Namespace: p.cluster.Namespace, Name: manifest.RestoreName(p.cluster.Name)}, job)
	if err != nil || !metav1.IsControlledBy(job, p.cluster) {
		return client.IgnoreNotFound(err)
	}
	seen := &plan.Job{Revision: job.Annotations[v1alpha1.RevisionAnnotation], Leaving: job.DeletionTimestamp != nil}
	state.Restore = seen
	if end := endOf(job); end != nil {
		seen.Done, seen.Failed = end.Type == batchv1.JobComplete, end.Type == batchv1.JobFailed
		seen.Said, err = p.lastWords(ctx, job, &p.memory.restoreWords)
		return err
	}
	if p.cluster.Spec.Restore == nil || !p.memory.Stuck(state.Now) {
		return nil
	}
	if seen.Trouble, err = p.missingClaim(ctx, p.cluster.Spec.Restore.ClaimName, v1alpha1.ReasonRestoreFailed, "restore"); seen.Trouble != nil || err != nil {
		return err
	}
	pod, err := p.latestPod(ctx, job)
	if pod != nil {
		seen.Trouble = workload.PodTrouble(pod, state.Now)
	} else if err == nil {
		err = p.TryPod(ctx, client.ObjectKeyFromObject(job), &job.Spec.Template, nil)
		if seen.Trouble = workload.ObstacleOf(err); seen.Trouble != nil {
			return nil
		}
	}
	return err
}

func (p *pass) createRestore(ctx context.Context) error {
	platform, err := p.SiteOf(ctx, p.cluster.Namespace)()
	if err != nil {
		return err
	}
	var job batchv1.Job
	return p.keeper.Keep(ctx, manifest.RestoreName(p.cluster.Name), &job, func() error {
		if job.UID != "" {
			return nil // The cache has yet to see that it is gone.
		}
		return manifest.RestoreJob(&job, p.cluster, platform)
	})
}
