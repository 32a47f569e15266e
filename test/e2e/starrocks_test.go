//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

func applyStarRocksExample(n *cluster.Namespace) {
	n.T.Helper()
	cluster.Run(n.T, "kubectl", "-n", n.Name, "apply", "-f", cluster.Root+"/examples/starrocks.yaml")
	n.Seed("starrocks-fe-0", "starrocks-be-0", "starrocks-cn-0")
	n.AwaitReady("starrocks")
}

// checkOwnTemplates requires that the sets are as their owner would make them, and so need no webhook.
func checkOwnTemplates(n *cluster.Namespace) error {
	for component := range starRocksVolumes {
		set, err := cluster.Find[appsv1.StatefulSet](n, "starrocks-"+component)
		if err != nil {
			return err
		}
		if size := set.Spec.VolumeClaimTemplates[0].Spec.Resources.Requests.Storage(); size.String() != medium || set.Annotations[v1alpha1.PendingEditAnnotation] != "" {
			return fmt.Errorf("set %s stores %s, with the annotations %v", set.Name, size, set.Annotations)
		}
	}
	return nil
}

func TestStarRocksGrowsFromAnEditOfTheOwner(t *testing.T) {
	sideBySide(t)
	for class, c := range map[string]struct{ stops, mostDown int }{
		"online":  {},
		"offline": {stops: 3, mostDown: 1},
	} {
		t.Run(class, func(t *testing.T) {
			n := parallel(t)
			owner := startStarRocks(n, map[string]string{"class": class, "fe": small, "be": small, "cn": small, "replicas": "1"})
			applyStarRocksExample(n)

			owner.edit("fe", medium, "be", medium, "cn", medium)
			n.AwaitGrown("starrocks", medium)
			owner.edit("replicas", "2")
			n.AwaitPods("starrocks-be-1")

			const creates, resizes, scalings = 3, 3, 1
			cluster.Consistently(t, func() error {
				return errors.Join(
					owner.checkQuiet(creates+resizes+scalings),
					n.CheckCapacity(medium, "be-data-starrocks-be-1"),
					n.CheckCondition("starrocks", v1alpha1.ConditionTemplatesSynced, v1alpha1.ReasonTemplateKept),
				)
			})
			if stops := n.Stops(); len(stops) != c.stops {
				t.Errorf("the stops are %v, want %d", stops, c.stops)
			}
			n.ExpectMostDown(c.mostDown)

			before := identities(n)
			n.Remove(cluster.Get[v1alpha1.VolumePolicy](n, "starrocks"))
			owner.edit("replicas", "3")
			n.AwaitPods("starrocks-be-2")
			cluster.Eventually(t, func() error { return errors.Join(checkOwnTemplates(n), n.CheckNoJournal()) })
			owner.edit("replicas", "4")
			n.AwaitPods("starrocks-be-3")

			after := identities(n)
			for name, uid := range before {
				if after[name] != uid {
					t.Errorf("%s was lost with the policy", name)
				}
			}
			n.ExpectData("starrocks-fe-0", "starrocks-be-0", "starrocks-cn-0")
			must.Succeed(t, n.CheckCapacity(medium, "be-data-starrocks-be-3"))
		})
	}
}

func TestStarRocksVolumeOfSizeZeroStaysWithoutAClaim(t *testing.T) {
	n := parallel(t)
	owner := startStarRocks(n, map[string]string{"class": "online", "fe": small, "be": small, "cn": "0", "replicas": "1"})
	applyStarRocksExample(n)

	owner.edit("fe", medium, "be", medium)

	n.AwaitGrown("starrocks", medium)
	const creates, resizes = 3, 2
	must.Succeed(t, errors.Join(owner.checkQuiet(creates+resizes), n.CheckStops()))
	if _, err := cluster.Find[corev1.PersistentVolumeClaim](n, "cn-data-starrocks-cn-0"); !apierrors.IsNotFound(err) {
		t.Errorf("looking for a claim of CN gave %v, want none", err)
	}
}
