//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/argocd"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

// ownsItsClaims is a set whose claims a careless recreate would lose.
func ownsItsClaims(replicas int32) *appsv1.StatefulSet {
	set := database(replicas, "online")
	set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
		WhenDeleted: appsv1.DeletePersistentVolumeClaimRetentionPolicyType,
	}
	return set
}

// identities has the UID of every pod and claim that is not being deleted.
func identities(n *cluster.Namespace) map[string]types.UID {
	n.T.Helper()
	var pods corev1.PodList
	var claims corev1.PersistentVolumeClaimList
	must.Succeed(n.T, errors.Join(n.List(n.T.Context(), &pods), n.List(n.T.Context(), &claims)))
	uids := map[string]types.UID{}
	add := func(object metav1.ObjectMeta) {
		if object.DeletionTimestamp == nil {
			uids[object.Name] = object.UID
		}
	}
	for _, pod := range pods.Items {
		add(pod.ObjectMeta)
	}
	for _, claim := range claims.Items {
		add(claim.ObjectMeta)
	}
	return uids
}

func ownsClaim(t testing.TB, set *appsv1.StatefulSet, claim *corev1.PersistentVolumeClaim) bool {
	t.Helper()
	if cluster.Has(t, cluster.ControlledClaims) {
		return metav1.IsControlledBy(claim, set)
	}
	return slices.ContainsFunc(claim.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == set.UID })
}

// expectAdopted requires that the pods and claims are the same as before, and belong to the new set.
func expectAdopted(n *cluster.Namespace, before map[string]types.UID) {
	n.T.Helper()
	set := cluster.Get[appsv1.StatefulSet](n, "db")
	cluster.Eventually(n.T, func() error {
		for _, pod := range cluster.PodsOf(set) {
			if !metav1.IsControlledBy(cluster.Get[corev1.Pod](n, pod), set) || !ownsClaim(n.T, set, cluster.Get[corev1.PersistentVolumeClaim](n, "data-"+pod)) {
				return fmt.Errorf("the set does not own pod %s and its claim", pod)
			}
		}
		return nil
	})
	if after := identities(n); !maps.Equal(before, after) {
		n.T.Fatalf("the pods and claims were %v, and are %v", before, after)
	}
	n.ExpectStops()
}

func awaitGap(n *cluster.Namespace) {
	n.T.Helper()
	cluster.Eventually(n.T, func() error {
		if _, err := cluster.Find[appsv1.StatefulSet](n, "db"); !apierrors.IsNotFound(err) {
			return errors.Join(errors.New("the set is still there"), err)
		}
		return nil
	})
}

func TestOperatorKilledInTheGapOfARecreate(t *testing.T) {
	n := cluster.NewNamespace(t)
	park(n, "gap")
	manage(n, ownsItsClaims(3), v1alpha1.AllowOnline, recreates)
	before := identities(n)
	n.Resize("db", medium)
	awaitGap(n)

	cluster.CrashOperator(t)
	park(n, "")

	n.AwaitRecreated("db", medium)
	expectAdopted(n, before)
	n.AwaitGrown("db", medium)
	cluster.AwaitOperator(t)
}

func tracked(set *appsv1.StatefulSet) *appsv1.StatefulSet {
	for i := range set.Spec.VolumeClaimTemplates {
		set.Spec.VolumeClaimTemplates[i].Labels = map[string]string{argocd.TrackingLabel: set.Name}
	}
	return set
}

func expectNothingPruned(n *cluster.Namespace) {
	n.T.Helper()
	var sets appsv1.StatefulSetList
	must.Succeed(n.T, n.List(n.T.Context(), &sets))
	if pruned := argocd.Pruned(sets.Items, n.Claims()); len(pruned) > 0 {
		n.T.Fatalf("Argo CD would prune %v", pruned)
	}
}

func TestArgoCDPrunesNoClaimInTheGap(t *testing.T) {
	n := parallel(t)
	park(n, "gap")
	manage(n, tracked(database(1, "online")), v1alpha1.AllowOnline, recreates)
	n.Resize("db", medium)
	awaitGap(n)

	expectNothingPruned(n)

	park(n, "")
	n.AwaitRecreated("db", medium)
}

func TestRetentionOutlastsAnEditInARecreate(t *testing.T) {
	n := parallel(t)
	park(n, "delete")
	manage(n, ownsItsClaims(2), v1alpha1.AllowOnline, recreates)
	n.Scale("db", 1)
	n.Resize("db", medium)
	n.AwaitReason("db", v1alpha1.ReasonRecreateFailed, "parked")

	cluster.Edit(n, "db", func(set *appsv1.StatefulSet) { set.Labels = map[string]string{"edited": "just-then"} })
	park(n, "")

	n.AwaitRecreated("db", medium)
	n.ExpectData("db-0")
	n.Remove(cluster.Get[appsv1.StatefulSet](n, "db"))
	n.AwaitTidy(0) // Also the claim that the scale-down has left.
}

func TestUninstallInTheGapIsNotUndone(t *testing.T) {
	n := parallel(t)
	park(n, "gap")
	with := tools["helm 4"]
	deployManaged(n, with)
	with.deploy(n, medium)
	awaitGap(n)

	with.uninstall(n)
	park(n, "")

	n.AwaitReason("db", v1alpha1.ReasonRecreateFailed, "uninstalled")
	awaitGap(n)
	n.ExpectData("db-0")
}

// The controller manager is what finishes an orphan delete. While it is away, an owner that strips finalizers from its
// terminating sets would turn that delete into one that takes the pods along.
func TestRecreateSurvivesAnOwnerThatStripsFinalizers(t *testing.T) {
	n := cluster.NewNamespace(t)
	owner := startStarRocks(n, map[string]string{"class": "online", "fe": small, "be": "0", "cn": "0", "replicas": "1"})
	n.Seed("starrocks-fe-0")
	n.AwaitPods("starrocks-be-0", "starrocks-cn-0")
	policy := cluster.Policy("starrocks-fe", v1alpha1.AllowOnline)
	policy.Spec.TemplateSync = v1alpha1.TemplateSyncRecreate
	n.Add(policy)
	before := identities(n)
	// A recreate waits for the StatefulSet controller until its last write, the delete.
	park(n, "delete")
	owner.edit("fe", medium)
	n.AwaitReason("starrocks-fe", v1alpha1.ReasonRecreateFailed, "parked")

	controllerManager := func(verb string) { cluster.Run(t, cluster.Lab, "service", verb, "controller-manager") }
	controllerManager("stop")
	defer controllerManager("start")
	park(n, "")
	cluster.Eventually(t, func() error {
		if owner.refusedStrips.Load() == 0 {
			return errors.New("the owner has not been kept from stripping a finalizer")
		}
		return nil
	})
	controllerManager("start")

	n.AwaitRecreated("starrocks-fe", medium)
	n.AwaitGrown("starrocks-fe", medium)
	if after := identities(n); !maps.Equal(before, after) {
		t.Fatalf("the pods and claims were %v, and are %v", before, after)
	}
}
