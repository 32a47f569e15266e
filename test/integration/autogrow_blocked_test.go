package integration

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/api/v1alpha1"
)

func TestABlockedAutoGrowKeepsThePluginFromNoChange(t *testing.T) {
	s := newScene(t)
	growing := policy().Volume("data")
	growing.volume().AutoGrow = &v1alpha1.AutoGrow{Limit: resource.MustParse("1Ti")}
	set := statefulSet().Class(unlistedClass).Volume("wal", "1Gi")
	set.set.Spec.VolumeClaimTemplates[1].Spec.StorageClassName = new(listedClass)
	s.run(set)
	s.create(growing.Build())

	s.awaitStall(v1alpha1.ReasonAutoGrowBlocked, "data-db-0", "spec.allow to Restart")
	s.plugin("plan db").want(3, "AutoGrowBlocked", "spec.allow to Restart")
	s.plugin("wait db").want(3, "AutoGrowBlocked")

	thaw := s.freezeManager()
	s.editSet(func(set *appsv1.StatefulSet) { set.Spec.Replicas = new(int32(2)) })
	s.plugin("wait db --timeout 1s").want(4, "has not seen the latest edit")
	s.editSet(func(set *appsv1.StatefulSet) { set.Spec.Replicas = new(int32(1)) })
	thaw()

	s.plugin("resize db wal 2Gi").want(0, "db-0 wal in place")
	s.awaitRequest("wal-db-0", "2Gi")
}
