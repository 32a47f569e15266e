package integration

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/kube"
	"stowage.dev/stowage/test/must"
)

// The second growth is counted, as it also prunes the changes of the first.
func TestGrowthTakesAtMostTwelveWritesForEachClaim(t *testing.T) {
	const claims, limit = 10, 12
	s := newScene(t)
	s.start(statefulSet().Replicas(claims), growing())
	s.growUntilReady("2Gi")
	awaitEvents := func(growths int) {
		must.Await(s, "the events of each change", func() (bool, any) {
			events := slices.DeleteFunc(managerTraffic.writesIn(s.namespace), func(c call) bool { return c.resource != "events" || c.method != http.MethodPost })
			return len(events) >= 2*claims*growths, events
		})
	}
	awaitEvents(1)
	before := len(managerTraffic.writesIn(s.namespace))

	s.replacePolicy(policy().Volume("data").Size("3Gi"))
	must.Await(s, "the disks and then the filesystems to grow", func() (bool, any) {
		for _, claim := range s.claims() {
			switch {
			case kube.Request(&claim).Equal(*claim.Status.Capacity.Storage()):
			case len(claim.Status.Conditions) == 0:
				s.growDisk(claim.Name)
			case get[corev1.Pod](s, claim.Name[len("data-"):]).Annotations[v1alpha1.NudgeAnnotation] != "":
				s.growFilesystem(&claim)
			}
		}
		return s.ready("3Gi")
	})
	awaitEvents(2)

	writes, byKind := managerTraffic.writesIn(s.namespace)[before:], map[string]int{}
	for _, write := range writes {
		byKind[fmt.Sprint(write.method, " ", write.resource, " ", write.code)]++
	}
	t.Log(byKind)
	if len(writes) > limit*claims {
		t.Errorf("Growing %d claims took %d writes.", claims, len(writes))
	}
}
