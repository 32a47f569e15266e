package policy

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/test/must"
)

func TestTheChangeOfASelectedClaimWakesOnlyThePoliciesThatItConcerns(t *testing.T) {
	scheme := runtime.NewScheme()
	must.Do(corev1.AddToScheme(scheme))
	must.Do(v1alpha1.AddToScheme(scheme))
	cache := fake.NewClientBuilder().WithScheme(scheme).
		WithIndex(&v1alpha1.VolumePolicy{}, "target", func(client.Object) []string { return []string{observe.ByClaimSelector} }).
		WithObjects(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "uploads", Labels: map[string]string{"app": "selects"}}})
	for _, name := range []string{"other", "owns", "selects"} {
		policy := &v1alpha1.VolumePolicy{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}
		policy.Spec.Target.ClaimSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
		cache.WithObjects(policy)
	}
	r := &Reconciler{Cluster: observe.Cluster{Cache: cache.Build()}}
	for name, want := range map[string][]string{
		"uploads.pvc-1":  {"owns", "selects"},
		"misnamed.pvc-1": {"other", "owns", "selects"},
	} {
		change := &v1alpha1.VolumeChange{ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{{UID: "owns", Controller: new(true)}}}}
		change.Spec.SelectedClaim = "uploads"
		if woken, err := r.ofChange(t.Context(), change); err != nil || !slices.Equal(pick.Names(woken), want) {
			t.Errorf("%s wakes %v with the error %v, want %v.", name, pick.Names(woken), err, want)
		}
	}
}
