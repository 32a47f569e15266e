//go:build e2e

package e2e

import (
	"context"
	"errors"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

// addClass makes a class that only this test uses. Stowage knows nothing of its provisioner.
func addClass(n *cluster.Namespace) *storagev1.StorageClass {
	n.T.Helper()
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: n.Name}, Provisioner: "online.lab.test", AllowVolumeExpansion: new(true)}
	n.Add(class)
	n.T.Cleanup(func() { _ = n.Delete(context.Background(), class) })
	return class
}

func TestClassThatCannotExpandStallsBeforeAnyPodIsTouched(t *testing.T) {
	n := parallel(t)
	set := cluster.Set("db", 1, cluster.Template("data", small, "offline"), cluster.Template("wal", small, "fixed"))
	manage(n, set, v1alpha1.AllowRestart)

	n.Resize("db", medium)

	n.AwaitReason("db", v1alpha1.ReasonClassNotExpandable, "wal-db-0", "allowVolumeExpansion")
	cluster.Consistently(t, func() error { return checkUntouched(n, "db-0") })
	n.Resize("db", small)
	n.AwaitGrown("db", small)
}

func TestMissingClassStallsUntilItIsBack(t *testing.T) {
	n := parallel(t)
	class := addClass(n)
	manage(n, database(1, class.Name), v1alpha1.AllowRestart)
	n.Remove(class)

	n.Resize("db", medium)
	n.AwaitReason("db", v1alpha1.ReasonClassNotFound, class.Name)
	cluster.Consistently(t, func() error { return checkUntouched(n, "db-0") })
	addClass(n)

	n.AwaitGrown("db", medium)
}

func TestAnotherClassStallsUntilAMoveIsAllowed(t *testing.T) {
	n := parallel(t)
	manage(n, database(1, "online"), v1alpha1.AllowRestart)

	cluster.Edit(n, "db", func(set *appsv1.StatefulSet) {
		set.Spec.VolumeClaimTemplates[0] = cluster.Template("data", medium, "late")
	})

	n.AwaitReason("db", v1alpha1.ReasonMoveNotAllowed, "data-db-0", `"late"`)
	cluster.Consistently(t, func() error { return checkUntouched(n, "db-0") })
	editPolicy(n, func(spec *v1alpha1.VolumePolicySpec) { spec.Allow = v1alpha1.AllowMove })

	n.AwaitGrown("db", medium)
	expectClass(n, "late", "data-db-0")
}

func TestQuotaAdmitsOnlySomeClaims(t *testing.T) {
	sideBySide(t)
	for class, stopsAtStall := range map[string][]string{"online": nil, "offline": {"db-1"}} {
		t.Run(class, func(t *testing.T) {
			n := parallel(t)
			limit := func(size string) corev1.ResourceList {
				return corev1.ResourceList{corev1.ResourceRequestsStorage: resource.MustParse(size)}
			}
			n.Add(&corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "team-disks"}, Spec: corev1.ResourceQuotaSpec{Hard: limit("1Gi")}})
			manage(n, database(2, class), v1alpha1.AllowRestart)

			n.Resize("db", medium)
			n.AwaitReason("db", v1alpha1.ReasonQuotaExceeded, "data-db-0", "team-disks")
			must.Succeed(t, errors.Join(n.CheckCapacity(medium, "data-db-1"), n.CheckStops(stopsAtStall...)))
			cluster.Edit(n, "team-disks", func(quota *corev1.ResourceQuota) { quota.Spec.Hard = limit("2Gi") })

			n.AwaitGrown("db", medium)
		})
	}
}

// The resizer puts some errors in the claim's status, and others only in an event.
var driverFaults = []string{"fail", "exhaust"}

func TestOnlineDriverFailureIsShownAndClears(t *testing.T) {
	sideBySide(t)
	for _, fault := range driverFaults {
		t.Run(fault, func(t *testing.T) {
			n := parallel(t)
			manage(n, database(2, "online"), v1alpha1.AllowOnline)
			n.Fault("data-db-1", fault, "the array is out of space")

			n.Resize("db", medium)
			n.AwaitReason("db", v1alpha1.ReasonExpansionFailed, "data-db-1", "the array is out of space")
			must.Succeed(t, n.CheckRequest(small, "data-db-0"))
			n.Fault("data-db-1", "clear")

			n.AwaitGrown("db", medium)
			n.ExpectStops()
		})
	}
}

func TestSizeThatTheDriverRejectsCanBeLowered(t *testing.T) {
	n := parallel(t)
	manage(n, database(2, "online"), v1alpha1.AllowRestart)
	n.Fault("data-db-1", "reject", "no disk is that large")

	n.Resize("db", "640Ti")
	n.AwaitReason("db", v1alpha1.ReasonExpansionFailed, "no disk is that large")
	n.Resize("db", medium)

	if !cluster.Has(t, cluster.ExpansionRecovery) {
		cluster.Consistently(t, func() error {
			return errors.Join(n.CheckRequest("640Ti", "data-db-1"), checkUntouched(n, "db-0"))
		})
		n.AwaitReason("db", v1alpha1.ReasonExpansionFailed, "no disk is that large")
		return
	}
	n.AwaitGrown("db", medium)
}

func TestTwoPoliciesForOneSetBothStall(t *testing.T) {
	n := parallel(t)
	manage(n, database(1, "online"), v1alpha1.AllowOnline)
	rival := cluster.Policy("db", v1alpha1.AllowRestart)
	rival.Name = "rival"
	n.Add(rival)

	n.AwaitReason("db", v1alpha1.ReasonPolicyConflict, "rival")
	n.AwaitReason("rival", v1alpha1.ReasonPolicyConflict, "VolumePolicy db")
	n.Resize("db", medium)
	cluster.Consistently(t, func() error { return checkUntouched(n, "db-0") })
	n.Remove(rival)

	n.AwaitGrown("db", medium)
}
