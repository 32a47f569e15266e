package plan_test

import (
	"testing"

	storagev1 "k8s.io/api/storage/v1"

	"stowage.dev/stowage/charts"
	"stowage.dev/stowage/internal/volume/model"
)

func TestWhichDriversGrowOnlineAsInstalled(t *testing.T) {
	listed, err := charts.OnlineProvisioners()
	if err != nil {
		t.Fatal(err)
	}
	for provisioner, want := range map[string]bool{
		"disk.csi.azure.com": true, "driver.longhorn.io": true, "ebs.csi.eks.amazonaws.com": true,
		"rook-ceph.rbd.csi.ceph.com": true, "openshift-storage.cephfs.csi.ceph.com": true,
		"linodebs.csi.linode.com": false, "rancher.io/local-path": false, "unknown.example": false,
	} {
		if got := (model.Classes{OnlineProvisioners: listed}).GrowsOnline(&storagev1.StorageClass{Provisioner: provisioner}); got != want {
			t.Errorf("%s grows online: %v, want %v", provisioner, got, want)
		}
	}
}
