package controller

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/vault/manifest"
	"stowage.dev/stowage/internal/workload"
	"stowage.dev/stowage/test/must"
)

func TestACacheThatGoesBackDoesNotTakeEtcdWithIt(t *testing.T) {
	t.Parallel()
	s := &site{T: t}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	must.Succeed(s, admin.Create(t.Context(), namespace))
	s.Client = client.NewNamespacedClient(admin, namespace.Name)
	old := &v1alpha1.VaultService{ObjectMeta: metav1.ObjectMeta{Name: name}}
	old.Spec.Etcd.Storage = &v1alpha1.Storage{Size: new(resource.MustParse("1Gi")), WhenDeleted: v1alpha1.RetentionDelete}
	must.Succeed(s, s.Create(t.Context(), old))
	s.edit(func(spec *v1alpha1.VaultServiceSpec) { spec.Etcd.Storage.WhenDeleted = v1alpha1.RetentionRetain })

	rewound := interceptor.NewClient(admin, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
			if vault, ok := object.(*v1alpha1.VaultService); ok {
				old.DeepCopyInto(vault)
				return nil
			}
			return c.Get(ctx, key, object)
		},
	})
	for _, cached := range []client.Client{admin, rewound} {
		reconciler := Kind.Reconciler(workload.Operator{Client: cached, Owned: uncached{}, Live: admin, Events: &events.FakeRecorder{}, AgentImage: "stowage:1"})
		_, err := reconciler.Reconcile(t.Context(), ctrl.Request{NamespacedName: client.ObjectKeyFromObject(old)})
		must.Succeed(s, err)
		if got := find[v1alpha1.EtcdCluster](s, manifest.EtcdName(name)).Spec.Storage.WhenDeleted; got != v1alpha1.RetentionRetain {
			t.Fatalf("The EtcdCluster has whenDeleted: %s, which the user has taken back.", got)
		}
	}
}

// A new pod that got its predecessor's label would be sent the active node's requests while it is sealed.
func TestAMarkMissesALaterPodOfTheSameName(t *testing.T) {
	t.Parallel()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	must.Succeed(t, admin.Create(t.Context(), namespace))
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: "vault-0"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "vault", Image: "vault"}}},
	}
	must.Succeed(t, admin.Create(t.Context(), pod))
	earlier := pod.DeepCopy()
	earlier.UID = "earlier"
	for _, observed := range []*corev1.Pod{earlier, pod.DeepCopy()} {
		must.Succeed(t, workload.Operator{Client: admin}.Write(t.Context(), workload.View{}, func(_ context.Context, d workload.Draft) error {
			return d.MarkPod(observed, func(pod *metav1.ObjectMeta) { metav1.SetMetaDataLabel(pod, v1alpha1.ActiveLabel, "true") })
		}))
		must.Succeed(t, admin.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
		if marked := pod.Labels[v1alpha1.ActiveLabel] != ""; marked != (observed.UID == pod.UID) {
			t.Errorf("A mark for the pod %s leaves the labels %v.", observed.UID, pod.Labels)
		}
	}
}
