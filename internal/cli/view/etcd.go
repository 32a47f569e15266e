package view

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
)

// etcdCluster is a headline, the members, the latest snapshot, and then the disks.
func (s Screen) etcdCluster(cluster *v1alpha1.EtcdCluster, status Status) string {
	said := report.Of(cluster.Status.Conditions)
	text := s.headline(status.nameOf(cluster), "cluster", said, cluster.Status.ObservedGeneration < cluster.Generation)
	if members := cluster.Status.Members; len(members) > 0 {
		text += s.members(members, status.Wide)
	}
	if latest := cluster.Status.Backup; latest != nil {
		text += s.Say(Strong, "Backup:", latest.Snapshot+", "+bytes(latest.Bytes)+", "+span(status.Now.Sub(latest.Time.Time))+" ago.")
	}
	if c := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionBackedUp); c != nil && c.Status == metav1.ConditionFalse && c.Reason != said.Reason {
		text += s.Say(Warning, "Not backed up:", c.Message)
	}
	return text + s.disksOf(cluster, said, status)
}

func (s Screen) members(members []v1alpha1.EtcdMember, wide bool) string {
	t := table{cells("MEMBER", "ROLE", "VERSION")}
	if wide {
		t[0] = append(t[0], cells("ID", "QUOTA")...)
	}
	for _, member := range members {
		role, quota := cell{text: string(member.Role)}, none
		if member.Role == v1alpha1.EtcdDown {
			role.tone = Bad
		}
		if member.QuotaBytes > 0 {
			quota = bytes(member.QuotaBytes)
		}
		row := []cell{{text: member.Name}, role, {text: cmp.Or(member.Version, none)}}
		if wide {
			row = append(row, cells(member.ID, quota)...)
		}
		t = append(t, row)
	}
	return s.table(t)
}
