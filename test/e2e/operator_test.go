//go:build e2e

package e2e

import (
	"maps"
	"slices"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

var installParking = sync.OnceValue(func() error {
	_, err := cluster.Command("", "kubectl", "apply", "-f", "testdata/park.yaml")
	return err
})

// park stops the operator at a point in this namespace, by the admission policies in testdata. The empty point lets it go on.
func park(n *cluster.Namespace, point string) {
	n.T.Helper()
	must.Succeed(n.T, installParking())
	cluster.Edit(n, n.Name, func(namespace *corev1.Namespace) { namespace.Labels["lab.test/park"] = point })
}

func TestOperatorKilledAtEachStepOfAnOfflineChange(t *testing.T) {
	namespaces := map[v1alpha1.Step]*cluster.Namespace{}
	for _, step := range []v1alpha1.Step{
		v1alpha1.StepPending, v1alpha1.StepEvicting, v1alpha1.StepDetaching, v1alpha1.StepGrowing, v1alpha1.StepResuming,
	} {
		n := cluster.NewNamespace(t)
		park(n, string(step))
		n.Add(database(1, "offline"))
		n.Add(cluster.Policy("db", v1alpha1.AllowRestart))
		namespaces[step] = n
	}
	for _, n := range namespaces {
		n.Seed("db-0")
		n.Resize("db", medium)
	}
	for step, n := range namespaces {
		n.AwaitStep("db-0", step)
	}

	cluster.CrashOperator(t)

	for _, step := range []v1alpha1.Step{v1alpha1.StepDetaching, v1alpha1.StepGrowing} {
		if pod := cluster.Get[corev1.Pod](namespaces[step], "db-0"); pod.DeletionTimestamp == nil {
			t.Errorf("at step %s the hold did not outlive the operator", step)
		}
	}
	for _, n := range namespaces {
		park(n, "")
	}
	for _, n := range namespaces {
		n.AwaitGrown("db", medium)
		n.ExpectStops("db-0")
	}
	cluster.AwaitOperator(t)
}

func TestWithStowageDown(t *testing.T) {
	mistakes, before := map[string]*cluster.Namespace{}, map[string]*appsv1.StatefulSet{}
	for name, with := range tools {
		mistakes[name] = cluster.NewNamespace(t)
		makeMistake(mistakes[name], with)
		before[name] = cluster.Get[appsv1.StatefulSet](mistakes[name], "db")
	}
	n := cluster.NewNamespace(t)
	manage(n, database(1, "online"), v1alpha1.AllowOnline)
	n.Resize("db", medium)
	n.AwaitGrown("db", medium)

	cluster.WithoutOperator(t, func() {
		for name, with := range tools {
			with.rollBack(mistakes[name], small)
		}
		expectKubernetesAlone(n)
	})

	for name, mistake := range mistakes {
		expectMistakeForgotten(mistake, before[name])
	}
	// The new replica's claim came from the stale template, and the policy makes up for that.
	n.AwaitPods("db-1")
	cluster.Eventually(t, func() error { return n.CheckCapacity(medium, "data-db-1") })
	n.AwaitGrown("db", medium)
}

func TestSetWithNoPolicyIsLeftAlone(t *testing.T) {
	n := parallel(t)
	n.Start(database(1, "online"))
	n.Add(cluster.Policy("other", v1alpha1.AllowRestart))

	expectKubernetesAlone(n)

	if annotations := cluster.Get[appsv1.StatefulSet](n, "db").Annotations; len(annotations) > 0 {
		t.Errorf("the set has the annotations %v", slices.Collect(maps.Keys(annotations)))
	}
}

// expectKubernetesAlone requires that writes to the one-pod set db get Kubernetes' own answers. It leaves two pods.
func expectKubernetesAlone(n *cluster.Namespace) {
	n.T.Helper()
	err := cluster.TryEdit(n, "db", func(set *appsv1.StatefulSet) { cluster.SetSize(set, large) })
	if !apierrors.IsInvalid(err) {
		n.T.Fatalf("an edit of the size got %v, want Kubernetes' refusal", err)
	}
	cluster.Edit(n, "db", func(set *appsv1.StatefulSet) {
		metav1.SetMetaDataLabel(&set.ObjectMeta, "edited", "yes")
		set.Spec.Template.Spec.Containers[0].Image = "lab.test/busybox:2"
		set.Spec.MinReadySeconds = 1
	})
	cluster.Run(n.T, "kubectl", "-n", n.Name, "scale", "statefulset/db", "--replicas", "2")
	cluster.Run(n.T, "kubectl", "-n", n.Name, "rollout", "status", "statefulset/db", "--timeout", "4m")
	n.ExpectData("db-0")
	must.Succeed(n.T, n.CheckRequest(small, "data-db-1"))

	passing := cluster.Set("passing", 0, cluster.Template("data", small, "online"))
	n.Add(passing)
	n.Remove(passing)
}

func TestEditsKeepWorkingWhileTheLeaderIsReplaced(t *testing.T) {
	n := cluster.NewNamespace(t)
	manage(n, database(1, "online"), v1alpha1.AllowOnline)
	leader := cluster.Leader(t)

	cluster.Run(t, "kubectl", "-n", cluster.OperatorNamespace, "delete", "pod", leader, "--wait=false")

	cluster.Consistently(t, func() error {
		set := cluster.Get[appsv1.StatefulSet](n, "db")
		base := client.MergeFrom(set.DeepCopy())
		cluster.SetSize(set, large)
		return n.Patch(t.Context(), set, base, client.DryRunAll)
	})
	n.Resize("db", medium)
	n.AwaitGrown("db", medium)
	cluster.AwaitOperator(t)
	if now := cluster.Leader(t); now == leader || now == "" {
		t.Errorf("the leader is %q, and was %q", now, leader)
	}
}
