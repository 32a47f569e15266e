//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
)

func checkClass(n *cluster.Namespace, want string) error {
	claim, err := cluster.Find[corev1.PersistentVolumeClaim](n, "data-db-0")
	if got := ptr.Deref(claim.Spec.StorageClassName, ""); err == nil && got != want {
		return fmt.Errorf("the claim has class %q, want %q", got, want)
	}
	return err
}

func TestRollbackReturnsAClaimToTheDefaultClass(t *testing.T) {
	n, with := parallel(t), helm{"helm"}
	deployManaged(n, with)
	editPolicy(n, func(spec *v1alpha1.VolumePolicySpec) { spec.Allow = v1alpha1.AllowMove })
	n.AwaitReady("db")
	cluster.Run(t, "helm", "-n", n.Name, "upgrade", "db", chart, "--set", "size="+small, "--set", "class=late")
	cluster.Eventually(t, func() error {
		return errors.Join(checkClass(n, "late"), n.CheckCondition("db", v1alpha1.ConditionTemplatesSynced, v1alpha1.ReasonSynced), n.CheckNoJournal())
	})

	expectWords(t, with.rollBack(n, small), "move to StorageClass")

	cluster.Eventually(t, func() error { return errors.Join(checkClass(n, "online"), n.CheckRecreated("db", small)) })
	n.AwaitGrown("db", small)
	n.ExpectStops("db-0", "db-0")
}
