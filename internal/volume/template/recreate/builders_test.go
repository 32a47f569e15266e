package recreate

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/template/pending"
	"stowage.dev/stowage/test/argocd"
	"stowage.dev/stowage/test/kube"
)

// editedSet has two replicas, deletes its claims with it, and has been edited from 1Gi to 2Gi.
func editedSet(t *testing.T) *appsv1.StatefulSet {
	t.Helper()
	stored := &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: "db", UID: "old", ResourceVersion: "7", Generation: 2,
			Labels: map[string]string{"app": "db"}, Annotations: map[string]string{helmRelease: "shop"},
		},
		Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(2)),
			PersistentVolumeClaimRetentionPolicy: &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
				WhenDeleted: appsv1.DeletePersistentVolumeClaimRetentionPolicyType, WhenScaled: appsv1.DeletePersistentVolumeClaimRetentionPolicyType,
			},
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}}},
		},
		Status: appsv1.StatefulSetStatus{ObservedGeneration: 2, CurrentRevision: "r1", UpdateRevision: "r1"},
	}
	setSize(stored, "1Gi")
	updated := stored.DeepCopy()
	setSize(updated, "2Gi")
	if _, err := pending.Record(stored, updated); err != nil {
		t.Fatal(err)
	}
	return updated
}

func setSize(set *appsv1.StatefulSet, size string) {
	set.Spec.VolumeClaimTemplates[0].Spec.Resources.Requests = kube.Sized(size)
}

// event is something that has happened since the journal was written.
type event func(*state)

func journalled(t *testing.T, events ...event) state {
	t.Helper()
	set := editedSet(t)
	w := state{
		journal: &Journal{
			Version: formatVersion, Step: stepPreparing, Set: set, HadService: true,
			Policy: policyRecord{Name: "db", UID: "policy", Generation: 1},
		},
		live:   set.DeepCopy(),
		pods:   map[int]*corev1.Pod{},
		claims: map[string]*corev1.PersistentVolumeClaim{},
		policy: &v1alpha1.VolumePolicy{
			ObjectMeta: metav1.ObjectMeta{Name: "db", UID: "policy", Generation: 1},
			Spec:       v1alpha1.VolumePolicySpec{Target: v1alpha1.Target{StatefulSet: "db"}},
		},
		hasService: true,
	}
	for ordinal := range 2 {
		name := fmt.Sprintf("db-%d", ordinal)
		w.pods[ordinal] = &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), OwnerReferences: kube.ControlledBy(set), Labels: map[string]string{appsv1.StatefulSetRevisionLabel: "r1"}},
			Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
		}
		w.claims["data-"+name] = &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data-" + name, OwnerReferences: kube.ControlledBy(set)}}
	}
	for _, happen := range events {
		happen(&w)
	}
	return w
}

func at(s step) event { return func(w *state) { w.journal.Step = s } }

func justMarked(w *state) { mark(w.live, w.journal.Set) }

func claimsPinned(w *state) {
	for _, claim := range w.claims {
		w.protect(claim, "namespace")
	}
}

func tracked(w *state) {
	for _, claim := range w.claims {
		claim.Labels = map[string]string{argocd.TrackingLabel: "shop"}
	}
}

func retaining(w *state) {
	w.live.Spec.PersistentVolumeClaimRetentionPolicy, w.journal.Set.Spec.PersistentVolumeClaimRetentionPolicy = nil, nil
	claimsDisowned(w)
}

func claimsDisowned(w *state) {
	for _, claim := range w.claims {
		claim.OwnerReferences = nil
	}
}

func terminatingWith(finalizer string) event {
	return func(w *state) {
		w.live.DeletionTimestamp, w.live.Finalizers = new(metav1.Unix(1, 0)), []string{finalizer}
	}
}

func setGone(w *state) { w.live = nil }

func orphaned(w *state) {
	setGone(w)
	for _, pod := range w.pods {
		pod.OwnerReferences = nil
	}
}

func podsTerminating(w *state) {
	for _, pod := range w.pods {
		pod.DeletionTimestamp = new(metav1.Unix(1, 0))
	}
}

func podsGone(w *state)     { w.pods = nil }
func podUnready(w *state)   { w.pods[1].Status.Conditions = nil }
func policyGone(w *state)   { w.policy = nil }
func serviceGone(w *state)  { w.hasService = false }
func losesData(w *state)    { w.losesData = true }
func scaledUp(w *state)     { w.live.Spec.Replicas = new(int32(3)) }
func madeAgain(w *state)    { w.live.UID = "new" }
func minutesLater(w *state) { w.now = time.Unix(120, 0) }
