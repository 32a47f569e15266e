package integration

import (
	"context"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/test/must"
)

// tenancy is a scene whose namespace is a tenant's, beside that of a neighbour.
type tenancy struct {
	scene
	// tenant has the role edit, and all of Stowage's kinds with their status.
	tenant client.Client
	// neighbour uses no kind of Stowage's, so the manager has no business there.
	neighbour scene
}

func newTenancy(t *testing.T) tenancy {
	t.Helper()
	s := tenancy{scene: newScene(t)}
	s.neighbour = s.sceneBeside("neighbour")
	s.create(&rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Name: "tenant"}, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{v1alpha1.GroupVersion.Group}, Resources: []string{"*"}, Verbs: []string{"*"}},
	}})
	// No controller manager is here to gather the role edit from its parts.
	for _, role := range []rbacv1.RoleRef{
		{Kind: "ClusterRole", Name: "system:aggregate-to-edit"}, {Kind: "ClusterRole", Name: "system:aggregate-to-view"}, {Kind: "Role", Name: "tenant"},
	} {
		s.create(&rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Name: role.Name}, RoleRef: role, Subjects: []rbacv1.Subject{{Kind: "User", Name: s.namespace}}})
	}
	var err error
	s.tenant, err = clientAs(rest.ImpersonationConfig{UserName: s.namespace})
	must.Succeed(s, err)
	must.Await(s, "the tenant's rights", func() (bool, any) {
		err := s.tenant.List(t.Context(), &v1alpha1.VolumePolicyList{}, client.InNamespace(s.namespace)) // The last binding's.
		return err == nil, err
	})
	t.Cleanup(func() {
		if calls := managerTraffic.callsIn(s.neighbour.namespace); len(calls) > 0 {
			t.Errorf("The manager went to the neighbour's namespace: %+v", calls)
		}
	})
	return s
}

func (s tenancy) sceneBeside(suffix string) scene {
	s.Helper()
	other := scene{T: s.T, namespace: s.namespace + "-" + suffix}
	must.Succeed(s, admin.Create(s.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: other.namespace}}))
	return other
}

// add creates objects as the tenant. They go at the end, which stops the manager's polling of what can never be Ready.
func (s tenancy) add(objects ...client.Object) {
	s.Helper()
	for _, object := range objects {
		object.SetNamespace(s.namespace)
		must.Succeed(s, s.tenant.Create(s.Context(), object))
		s.Cleanup(func() {
			ctx := context.Background()
			unfinalized := client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`))
			must.Succeed(s, errors.Join(client.IgnoreNotFound(admin.Patch(ctx, object, unfinalized)), client.IgnoreNotFound(admin.Delete(ctx, object))))
		})
	}
}

// forgeStatus writes a status as the tenant.
func forgeStatus[T client.Object](s tenancy, object T, change func(T)) {
	s.Helper()
	base := client.MergeFrom(object.DeepCopyObject().(T))
	change(object)
	must.Succeed(s, s.tenant.Status().Patch(s.Context(), object, base))
}

// awaitSaid waits until an object of any of Stowage's kinds gives a reason, and some words in its message.
func (s tenancy) awaitSaid(object client.Object, conditions *[]metav1.Condition, reason string, words ...string) {
	s.Helper()
	must.Await(s, object.GetName()+" to say "+reason, func() (bool, any) {
		must.Succeed(s, admin.Get(s.Context(), client.ObjectKeyFromObject(object), object))
		said := report.Of(*conditions)
		return said.Reason == reason && containsAll(said.Message, words...), said
	})
}

// awaitRefusal waits until admission, which has caches of its own, refuses the tenant a pod.
func (s tenancy) awaitRefusal(words string, edits ...func(*corev1.PodSpec)) {
	s.Helper()
	must.Await(s, "admission to say "+words, func() (bool, any) {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "trial"}, Spec: ephemeral().Build().Spec.Template.Spec}
		for _, edit := range edits {
			edit(&pod.Spec)
		}
		err := s.tenant.Create(s.Context(), pod, client.DryRunAll)
		return apierrors.IsForbidden(err) && containsAll(err.Error(), words), err
	})
}

func oneServer(spec v1alpha1.ValkeyClusterSpec) *v1alpha1.ValkeyCluster {
	spec.Shards, spec.Replicas = 1, new(int32(0))
	return &v1alpha1.ValkeyCluster{ObjectMeta: metav1.ObjectMeta{Name: db}, Spec: spec}
}

func oneMember(spec v1alpha1.EtcdClusterSpec) *v1alpha1.EtcdCluster {
	spec.Members = 1
	return &v1alpha1.EtcdCluster{ObjectMeta: metav1.ObjectMeta{Name: "ledger"}, Spec: spec}
}

// addOneNode also removes its EtcdCluster at the end, as no garbage collector does.
func (s tenancy) addOneNode(spec v1alpha1.VaultServiceSpec) *v1alpha1.VaultService {
	s.Helper()
	spec.Nodes, spec.Etcd.Members = 1, 1
	s.Cleanup(func() {
		must.Succeed(s, admin.DeleteAllOf(context.Background(), &v1alpha1.EtcdCluster{}, client.InNamespace(s.namespace)))
	})
	vault := &v1alpha1.VaultService{ObjectMeta: metav1.ObjectMeta{Name: "vault"}, Spec: spec}
	s.add(vault)
	return vault
}
