package manifest

import (
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/workload"
)

const (
	snapshotProgram = "/stowage-snapshot"
	snapshotsMount  = "/snapshots"
	// backupDeadline, in seconds, ends an attempt that hangs, as it keeps the next from starting.
	backupDeadline = 3600
)

// CronJob takes no snapshot of a cluster that is still being started.
func CronJob(job *batchv1.CronJob, cluster *v1alpha1.EtcdCluster, agentImage string, platform workload.ReadPlatform) error {
	backup := cluster.Spec.Backup
	job.Spec.Schedule, job.Spec.ConcurrencyPolicy = backup.Schedule, batchv1.ForbidConcurrent
	job.Spec.Suspend = new(cluster.Status.ClusterID == "" || len(cluster.Status.Founders) > 0)
	job.Spec.SuccessfulJobsHistoryLimit, job.Spec.FailedJobsHistoryLimit = new(int32(1)), new(int32(1))
	revision := workload.Digest(backup) + workload.Digest(Revision(cluster)+agentImage) + workload.Digest(jobLabels(cluster.Name))
	if job.Spec.JobTemplate.Annotations[v1alpha1.RevisionAnnotation] == revision {
		return nil
	}
	found, err := platform()
	if err != nil {
		return err
	}
	spec, err := jobSpec(cluster, found, backup.ClaimName, false, "save", "--cluster="+cluster.Name, "--endpoint="+Endpoint(cluster), fmt.Sprint("--keep=", backup.Keep))
	spec.ActiveDeadlineSeconds = new(int64(backupDeadline))
	job.Spec.JobTemplate = batchv1.JobTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: Labels(cluster.Name), Annotations: map[string]string{v1alpha1.RevisionAnnotation: revision}},
		Spec:       spec,
	}
	return err
}

// RestoreRevision tells whether a Job is for the restore that the status has recorded.
func RestoreRevision(cluster *v1alpha1.EtcdCluster) string {
	return workload.Digest(cluster.Status.Restored) + workload.Digest(cluster.Status.Founders)
}

// RestoreJob fills the first member's volume, and only while that has the mark in the status.
func RestoreJob(job *batchv1.Job, cluster *v1alpha1.EtcdCluster, platform workload.Platform) (err error) {
	restore, scratch := cluster.Status.Restored, corev1.VolumeMount{Name: "scratch", MountPath: "/scratch"}
	metav1.SetMetaDataAnnotation(&job.ObjectMeta, v1alpha1.RevisionAnnotation, RestoreRevision(cluster))
	job.Spec, err = jobSpec(cluster, platform, restore.ClaimName, true, "restore", "--snapshot="+restore.Snapshot, "--scratch="+scratch.MountPath,
		"--member="+MemberName(cluster.Name, 0), "--peer-url="+PeerURL(cluster, 0), "--host="+MemberHost(cluster, 0), "--mark="+cluster.Status.Founders[0])
	if err == nil {
		spec := &job.Spec.Template.Spec
		spec.Volumes = append(spec.Volumes, workload.EmptyDir(scratch.Name))
		spec.Containers[0].VolumeMounts = append(spec.Containers[0].VolumeMounts, scratch)
	}
	return err
}

// jobSpec gives the pods none of the members' labels, so that they join no Service and no budget.
func jobSpec(cluster *v1alpha1.EtcdCluster, platform workload.Platform, claim v1alpha1.ClaimName, readOnly bool, args ...string) (batchv1.JobSpec, error) {
	snapshots := corev1.VolumeMount{Name: "snapshots", MountPath: snapshotsMount, ReadOnly: readOnly}
	container := corev1.Container{
		Command: []string{snapshotProgram}, Args: append(args, tlsFlag(cluster), snapshotsMount), VolumeMounts: []corev1.VolumeMount{filesMount, snapshots},
	}
	if cluster.Spec.Backup != nil {
		container.Resources = cluster.Spec.Backup.Resources
	}
	spec, err := pod(cluster, platform).Task(container, secretVolume(ClientSecretName(cluster.Name)), corev1.Volume{
		Name:         snapshots.Name,
		VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: string(claim), ReadOnly: readOnly}},
	})
	return batchv1.JobSpec{
		BackoffLimit: new(int32(1)),
		Template:     corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: jobLabels(cluster.Name)}, Spec: spec},
	}, err
}

// jobLabels name the cluster, so that its NetworkPolicy lets in no other's Jobs.
func jobLabels(cluster string) map[string]string {
	return map[string]string{workload.NameLabel: "etcd-snapshot", "stowage.dev/snapshot-of": cluster}
}
