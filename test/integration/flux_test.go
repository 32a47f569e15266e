package integration

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/gitops/flux"
	"stowage.dev/stowage/test/must"
)

func TestFluxAppliesThroughGrowthAndRecreates(t *testing.T) {
	t.Parallel()
	for _, force := range []bool{false, true} {
		t.Run(fmt.Sprint("force is ", force), func(t *testing.T) {
			s := newScene(t)
			git, manifest := flux.Start(t, admin, s.namespace, force), statefulSet().DeletesClaims()
			settle := func(mostApplies int) {
				t.Helper()
				must.Await(s, "Flux to settle", func() (bool, any) {
					err := git.CheckSettled(mostApplies)
					return err == nil, err
				})
			}
			git.Commit(manifest.Build(), policy().Build())
			settle(1)
			s.bind(s.makeClaim(statefulSetController, s.set(), *data(s.set()), 0))
			s.startPod(s.set(), 0)
			s.acknowledge(s.set())
			pod, claim := s.pod(), s.claim("data-db-0")
			finish := func(size string) {
				t.Helper()
				s.awaitEnd()
				s.adoptPods(s.set())
				settle(2)
				s.wantNoPendingEdit(s.set(), size)
				s.wantRetention(s.set(), appsv1.DeletePersistentVolumeClaimRetentionPolicyType)
				if now := s.claim(claim.Name); s.pod().UID != pod.UID || now.UID != claim.UID || !metav1.IsControlledBy(now, s.set()) || isPinned(*now) {
					t.Fatalf("The pod or the claim is not the new set's: %+v", now.ObjectMeta)
				}
			}

			t.Log("A growth, with the template kept")
			git.Commit(manifest.Size("2Gi").Build(), policy().Build())
			s.growUntilReady("2Gi")
			settle(1)
			s.wantPendingEdit(s.set(), "2Gi")

			t.Log("A recreate, with applies between its mark and its delete")
			lift := s.holdAtMark()
			git.Commit(manifest.Build(), recreating().Build())
			marked := s.awaitMark()
			git.Commit(manifest.Build(), recreating().Build())
			if settle(0); s.set().ResourceVersion != marked.ResourceVersion {
				t.Errorf("The marked set was written: %+v", s.set().ObjectMeta)
			}
			lift()
			s.awaitDelete()
			s.orphanPods()
			finish("2Gi")

			t.Log("A recreate in whose gap Flux is first")
			git.Commit(manifest.Size("3Gi").Build(), recreating().Build())
			s.growUntilReady("3Gi")
			thaw := s.enterGap()
			must.Await(s, "Flux to make the set", func() (bool, any) { return find[appsv1.StatefulSet](s, db) != nil, nil })
			thaw()
			finish("3Gi")
			if slices.ContainsFunc(list(s, &eventsv1.EventList{}).Items, func(e eventsv1.Event) bool { return e.Reason == v1alpha1.ReasonRecreateCalledOff }) {
				t.Error("A recreate was called off.")
			}

			t.Log("A growth whose policy is then pruned")
			git.Commit(manifest.Size("4Gi").Build(), policy().Build())
			s.growUntilReady("4Gi")
			git.Commit(manifest.Build())
			s.deletePolicy()
			s.awaitDelete()
			// Kubernetes validates before it asks the guard, so only the webhook keeps force from meeting a 422 here.
			git.Commit(manifest.Build())
			settle(0)
			s.orphanPods()
			finish("4Gi")
		})
	}
}
