package integration

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/uninstall"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/test/must"
)

const confinedValues = "{controllers: {valkey: false}, watchNamespaces: [default, deleted, workloads, held, marked, terminating, abandoned, kept]}"

// A cluster has one Stowage, so this test runs in a process of its own, with another API server.
func TestConfinedReleaseFromInstallToUninstall(t *testing.T) {
	t.Parallel()
	if os.Getenv(valuesVariable) != confinedValues {
		again := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), valuesVariable+"="+confinedValues)
		if said, err := again.CombinedOutput(); err != nil || !strings.Contains(string(said), "--- PASS: "+t.Name()+" ") {
			t.Fatalf("%v\n%s", err, said)
		}
		return
	}
	t.Run("it serves only its namespaces and workloads", servesOnlyItsOwn)
	t.Run("kubectl delete waits for a safe point", deleteWaits)
}

func servesOnlyItsOwn(t *testing.T) {
	outside, inside := scene{t, "outside"}, scene{t, "workloads"}
	must.Succeed(outside, admin.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: outside.namespace}}))
	outside.run(statefulSet())
	outside.create(growing().Build())
	outside.addEtcd(v1alpha1.EtcdClusterSpec{})
	if _, _, err := outside.apply(statefulSet().Size("2Gi")); !apierrors.IsInvalid(err) || managerLog.about(outside.namespace) != "" {
		t.Errorf("Got %v, want Kubernetes' own refusal with no call of the webhook. The manager says: %s", err, managerLog.about(outside.namespace))
	}

	inside.addValkey(v1alpha1.ValkeyClusterSpec{})
	inside.addEtcd(v1alpha1.EtcdClusterSpec{})
	must.Await(inside, "etcd's set", func() (bool, any) {
		return find[appsv1.StatefulSet](inside, db) != nil, get[v1alpha1.EtcdCluster](inside, db).Status
	})
	inside.wantNoWritesTo("valkeyclusters", "valkeynodes")
	if calls := managerTraffic.callsIn(outside.namespace); len(calls) > 0 {
		t.Errorf("The manager went outside: %+v", calls)
	}

	for namespace, want := range map[string]bool{inside.namespace: true, outside.namespace: false} {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + operatorNamespace + ":stowage",
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: "get", Resource: "secrets"},
		}}
		if must.Succeed(inside, admin.Create(t.Context(), review)); review.Status.Allowed != want {
			t.Errorf("Whether it may read Secrets in %s: %t", namespace, review.Status.Allowed)
		}
	}
}

func deleteWaits(t *testing.T) {
	own, held, marked, terminating, abandoned := scene{t, operatorNamespace}, scene{t, "held"}, scene{t, "marked"}, scene{t, "terminating"}, scene{t, "abandoned"}
	held.stopPod(held.heldPod())
	held.awaitStep(firstChange, v1alpha1.StepGrowing)
	kept := scene{t, "kept"}
	kept.start(statefulSet().Owned(), policy())
	kept.editAndGrow(statefulSet().Owned())
	kept.replacePolicy(policy().Paused())
	var letMarkedGoOn func()
	for _, s := range []scene{marked, terminating, abandoned} {
		s.create(service())
		s.start(statefulSet().DeletesClaims(), recreating())
		if s == marked {
			letMarkedGoOn = s.holdAtMark()
		}
		s.editAndGrow(statefulSet().DeletesClaims())
	}
	marked.awaitMark()
	terminating.awaitDelete()
	abandoned.awaitDelete()
	must.Succeed(abandoned, admin.Delete(t.Context(), get[corev1.Service](abandoned, db)))
	abandoned.orphanPods()
	abandoned.awaitStall(v1alpha1.ReasonRecreateFailed, "uninstalled")

	own.wantNoDrainFromAnythingElse()
	must.Succeed(own, managerTraffic.missingRights())
	managerTraffic.uninstalling.Store(true)
	manifest, err := exec.Command(program("helm"), "template", "stowage", chartFolder, "--namespace", operatorNamespace, "--kube-version", "1.34.0",
		"--no-hooks", "--set=crds.install=false", "--set-json=watchNamespaces="+`["default","workloads","held","marked","terminating","abandoned","kept"]`).Output()
	must.Succeed(own, err)
	kubectl := func(args ...string) error {
		command := exec.CommandContext(t.Context(), program("kubectl"), append(args, "--kubeconfig", own.kubeconfig(), "--cache-dir", t.TempDir(), "-f", "-")...)
		command.Stdin = strings.NewReader(string(manifest))
		if said, err := command.CombinedOutput(); err != nil || (args[0] == "get" && len(said) > 0) {
			return fmt.Errorf("kubectl %s: %w\n%s", args[0], err, said)
		}
		return nil
	}
	deleted := make(chan error, 1)
	go func() { deleted <- kubectl("delete") }()

	held.awaitRelease()
	held.awaitStep(firstChange, v1alpha1.StepCancelled)
	held.awaitCondition(v1alpha1.ConditionReady, v1alpha1.ReasonPaused, "uninstalled")
	_, _, err = held.apply(statefulSet().Class(unlistedClass).Size("3Gi"))
	held.wantForbidden(err, "being uninstalled")
	// Without Stowage, the owners of these two could not edit them.
	marked.awaitSetEvent(v1alpha1.ReasonRecreateCalledOff, "being uninstalled")
	letMarkedGoOn()
	marked.wantRetention(marked.finishRecreate(), appsv1.DeletePersistentVolumeClaimRetentionPolicyType)
	kept.wantNoPendingEdit(kept.finishRecreate(), "2Gi")
	own.wantToWaitFor("the recreate of StatefulSet terminating/db")
	// One that does not serve that namespace could never finish the recreate, and does not wait for it.
	elsewhere, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must.Succeed(own, uninstall.Drainer{Client: client.NewDryRunClient(admin), Namespace: operatorNamespace, Watched: []string{held.namespace}}.Drain(elsewhere))
	for _, part := range []client.Object{
		get[appsv1.Deployment](own, "stowage"), get[rbacv1.ClusterRole](own, "stowage"), get[rbacv1.RoleBinding](held, "stowage-operator"),
	} {
		own.wantForbidden(admin.Delete(t.Context(), part), "to finish the changes")
	}
	get[corev1.ServiceAccount](own, "stowage")

	old := terminating.set()
	terminating.orphanPods()
	terminating.awaitEnd()
	must.Succeed(own, <-deleted)
	must.Succeed(own, kubectl("get", "--ignore-not-found"))
	if set := terminating.set(); set.UID == old.UID || set.Annotations[v1alpha1.RecreatingAnnotation] != "" || len(terminating.journals()) > 0 {
		t.Errorf("The recreate is unfinished: %+v", set.ObjectMeta)
	}
	kept.mustApply(statefulSet().Owned().Size("2Gi").With(upgradeImage))
	marked.mustApply(statefulSet().DeletesClaims().Size("2Gi").With(upgradeImage))
	if changes := held.changes(); len(changes) != 1 || len(abandoned.journals()) != 1 {
		t.Errorf("Something began during the uninstall, or the last copy of a set is gone. The changes are %+v.", changes)
	}
}

// wantNoDrainFromAnythingElse tries what must not call off anybody's changes.
func (s scene) wantNoDrainFromAnythingElse() {
	s.Helper()
	account := get[corev1.ServiceAccount](s, "stowage")
	must.Succeed(s, admin.Delete(s.Context(), account, client.DryRunAll))
	namesake := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "other", Labels: account.Labels}}
	part := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "stowage-dashboard", Labels: account.Labels}}
	for _, object := range []client.Object{namesake, part} {
		s.create(object)
		must.Succeed(s, admin.Delete(s.Context(), object))
	}
	// Any pod can call the webhook, and knows all of the account but its UID.
	account.UID = namesake.UID
	if answer := s.askWebhook(2, account); !answer.Allowed || find[coordinationv1.Lease](s, observe.DrainLease) != nil {
		s.Fatalf("A drain has begun. The webhook says %+v.", answer)
	}
}

// wantToWaitFor asks as Helm's hook does.
func (s scene) wantToWaitFor(what string) {
	s.Helper()
	must.Await(s, "an uninstall that names "+what, func() (bool, any) {
		ctx, cancel := context.WithTimeout(s.Context(), 2*time.Second)
		defer cancel()
		err := uninstall.Drainer{Client: admin, Namespace: operatorNamespace}.Drain(ctx)
		if err == nil {
			s.Fatal("The uninstall would go ahead.")
		}
		return err.Error() == "waiting for "+what, err
	})
}
