package plan_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/volume/model"
)

func TestQuotaShortfall(t *testing.T) {
	const total, ofClass = "requests.storage", "offline.storageclass.storage.k8s.io/requests.storage"
	// In each case a pod's data (online) and wal (offline) go from 1Gi to 3Gi, and the quota has 6Gi in use.
	for name, c := range map[string]struct {
		given    given
		resource corev1.ResourceName
		hard     string
		scoped   bool
		says     string
	}{
		"both fit exactly":            {resource: total, hard: "10Gi"},
		"each fits, but not both":     {resource: total, hard: "9Gi", says: "4Gi more of requests.storage, and ResourceQuota disks has 3Gi left"},
		"a class counts only its own": {resource: ofClass, hard: "8Gi"},
		"a class has no room":         {resource: ofClass, hard: "7Gi", says: "wal-db-0"},
		"another resource is limited": {resource: "pods", hard: "1"},
		"a scope is the server's job": {resource: total, hard: "6Gi", scoped: true},
		"an allocation is paid for": {
			given: given{asked("wal-db-0", "9Gi"), driverCalledImpossible("wal-db-0"), asked("wal-db-0", "2Gi")}, resource: total, hard: "8Gi",
		},
		"asking for less fits a quota that is overdrawn": {given: given{asked("wal-db-0", "9Gi")}, resource: ofClass, hard: "1Gi"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := newCluster(t, onClass("wal", offline)).then(c.given...)
			limit := corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "disks"}, Status: corev1.ResourceQuotaStatus{
				Hard: corev1.ResourceList{c.resource: resource.MustParse(c.hard)}, Used: corev1.ResourceList{c.resource: resource.MustParse("6Gi")},
			}}
			if c.scoped {
				limit.Spec.ScopeSelector = &corev1.ScopeSelector{}
			}
			size := resource.MustParse("3Gi")
			got := model.QuotaShortfall([]corev1.ResourceQuota{limit},
				[]model.SizeRequest{{Claim: cluster.claim("data-db-0"), Size: size}, {Claim: cluster.claim("wal-db-0"), Size: size}})
			if (got != nil) != (c.says != "") {
				t.Fatalf("got %+v, want %q", got, c.says)
			}
			if got != nil {
				expectReport(t, *got, "QuotaExceeded", c.says)
			}
		})
	}
}
