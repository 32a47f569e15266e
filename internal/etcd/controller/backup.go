package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/etcd/manifest"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/workload"
)

// +kubebuilder:rbac:groups=batch,resources=cronjobs,verbs=get;list;watch;create;update;delete

func (p *pass) keepBackup(ctx context.Context, d workload.Draft) error {
	var job batchv1.CronJob
	name := manifest.BackupName(p.cluster.Name)
	if p.cluster.Spec.Backup == nil {
		return d.Discard(ctx, name, &job)
	}
	return d.Keep(ctx, name, &job, func() error {
		return manifest.CronJob(&job, p.cluster, p.AgentImage, p.Platform(ctx))
	})
}

// backups is what the latest Job says. Each is nil if it says no such thing.
type backups struct {
	taken   *v1alpha1.EtcdSnapshot
	failure *report.Report
}

func (p *pass) observeBackups(ctx context.Context) error {
	backup := p.cluster.Spec.Backup
	if backup == nil {
		return nil
	}
	var jobs batchv1.JobList
	if err := p.List(ctx, p.Cache, &jobs); err != nil {
		return err
	}
	ended := slices.DeleteFunc(jobs.Items, func(job batchv1.Job) bool {
		return job.Name == manifest.RestoreName(p.cluster.Name) || endOf(&job) == nil || job.CreationTimestamp.Before(&p.cluster.CreationTimestamp)
	})
	if len(ended) > 0 {
		job := slices.MaxFunc(ended, func(a, b batchv1.Job) int {
			return cmp.Or(endOf(&a).LastTransitionTime.Compare(endOf(&b).LastTransitionTime.Time), cmp.Compare(a.Name, b.Name))
		})
		text, err := p.messageOf(ctx, &job, &p.memory.backupMessage)
		if err != nil {
			return err
		}
		var taken contract.Snapshot
		if end := endOf(&job); end.Type == batchv1.JobFailed {
			p.backups.failure = report.Stall(v1alpha1.ReasonBackupFailed, "Job %s took no snapshot: %s. For a full PVC, grow it or lower spec.backup.keep. "+
				"`kubectl logs job/%[1]s` has any other error.", job.Name, text)
		} else if json.Unmarshal([]byte(text), &taken) == nil {
			p.backups.taken = &v1alpha1.EtcdSnapshot{Snapshot: taken.Name, Time: end.LastTransitionTime, Revision: taken.Revision, Bytes: taken.Bytes}
		}
	}
	missing, err := p.missingClaim(ctx, backup.ClaimName, v1alpha1.ReasonBackupFailed, "backup")
	p.backups.failure = cmp.Or(missing, p.backups.failure)
	return err
}

// record leaves Ready alone, as a cluster whose backups fail still serves.
func (b backups) record(cluster *v1alpha1.EtcdCluster, now time.Time) (warnings []workload.Warning) {
	status := &cluster.Status
	if cluster.Spec.Backup == nil {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionBackedUp)
		return nil
	}
	said := report.Progressing("No snapshot has been taken yet.")
	if status.Backup = cmp.Or(b.taken, status.Backup); status.Backup != nil {
		said = &report.Report{Reason: v1alpha1.ReasonSatisfied, Message: "The latest snapshot is " + status.Backup.Snapshot + "."}
	}
	said = cmp.Or(b.failure, said)
	if before := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionBackedUp); said.Stalled && (before == nil || before.Message != said.Message) {
		warnings = []workload.Warning{{Action: "Backup", Report: *said}}
	}
	said.SetCondition(&status.Conditions, v1alpha1.ConditionBackedUp, said.Reason == v1alpha1.ReasonSatisfied, cluster.Generation, now)
	return warnings
}
