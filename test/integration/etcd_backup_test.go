package integration

import (
	"testing"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

func TestEtcdWithNoBudgetStillReportsItsBackups(t *testing.T) {
	s := newScene(t)
	must.Succeed(s, admin.Create(t.Context(), &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: db}}))
	s.addEtcd(v1alpha1.EtcdClusterSpec{Backup: &v1alpha1.EtcdBackup{Schedule: "@daily", ClaimName: "snapshots"}})
	s.awaitEtcd(v1alpha1.ConditionReady, v1alpha1.ReasonNameTaken)
	conditions := get[v1alpha1.EtcdCluster](s, db).Status.Conditions
	if c := meta.FindStatusCondition(conditions, v1alpha1.ConditionBackedUp); c == nil || c.Reason != v1alpha1.ReasonBackupFailed {
		t.Errorf("The conditions are %+v.", conditions)
	}
	if find[v1alpha1.VolumePolicy](s, db) != nil {
		t.Error("The engine may evict its pods.")
	}
}
