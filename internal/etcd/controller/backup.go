package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/etcd/manifest"
	"stowage.dev/stowage/internal/etcd/plan"
	"stowage.dev/stowage/internal/report"
)

// +kubebuilder:rbac:groups=batch,resources=cronjobs,verbs=get;list;watch;create;update;delete

func (p *pass) keepBackup(ctx context.Context, _ *plan.State) error {
	var job batchv1.CronJob
	name := manifest.BackupName(p.cluster.Name)
	if p.cluster.Spec.Backup == nil {
		return p.keeper.Discard(ctx, name, &job)
	}
	return p.keeper.Keep(ctx, name, &job, func() error {
		return manifest.CronJob(&job, p.cluster, p.AgentImage, p.SiteOf(ctx, p.cluster.Namespace))
	})
}

// recordBackup leaves Ready alone, as a cluster whose backups fail still serves.
func (p *pass) recordBackup(ctx context.Context, status *v1alpha1.EtcdClusterStatus) error {
	backup := p.cluster.Spec.Backup
	if backup == nil {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionBackedUp)
		return nil
	}
	var jobs batchv1.JobList
	if err := p.Owned.List(ctx, &jobs, client.InNamespace(p.cluster.Namespace), client.MatchingLabels(p.keeper.Labels)); err != nil {
		return err
	}
	ended := slices.DeleteFunc(jobs.Items, func(job batchv1.Job) bool {
		return job.Name == manifest.RestoreName(p.cluster.Name) || endOf(&job) == nil || job.CreationTimestamp.Before(&p.cluster.CreationTimestamp)
	})
	said := report.Progressing("No snapshot has been taken yet.")
	if len(ended) > 0 {
		job := slices.MaxFunc(ended, func(a, b batchv1.Job) int {
			return cmp.Or(endOf(&a).LastTransitionTime.Compare(endOf(&b).LastTransitionTime.Time), cmp.Compare(a.Name, b.Name))
		})
		text, err := p.lastWords(ctx, &job, &p.memory.backupWords)
		if err != nil {
			return err
		}
		var taken contract.Snapshot
		if end := endOf(&job); end.Type == batchv1.JobFailed {
			said = report.Stall(v1alpha1.ReasonBackupFailed, "Job %s took no snapshot: %s. For a full claim, grow it or lower spec.backup.keep. "+
				"`kubectl logs job/%[1]s` has any other error.", job.Name, text)
		} else if json.Unmarshal([]byte(text), &taken) == nil {
			status.Backup = &v1alpha1.EtcdSnapshot{Snapshot: taken.Name, Time: end.LastTransitionTime, Revision: taken.Revision, Bytes: taken.Bytes}
		}
	}
	if status.Backup != nil && !said.Stalled {
		said = &report.Report{Reason: v1alpha1.ReasonSatisfied, Message: "The latest snapshot is " + status.Backup.Snapshot + "."}
	}
	missing, err := p.missingClaim(ctx, backup.ClaimName, v1alpha1.ReasonBackupFailed, "backup")
	said = cmp.Or(missing, said)
	if before := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionBackedUp); said.Stalled && (before == nil || before.Message != said.Message) {
		p.Events.Eventf(p.cluster, nil, corev1.EventTypeWarning, said.Reason, "Backup", "%s", said.Note())
	}
	said.SetCondition(&status.Conditions, v1alpha1.ConditionBackedUp, said.Reason == v1alpha1.ReasonSatisfied, p.cluster.Generation, time.Now())
	return err
}
