package integration

import (
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/test/kube"
	"stowage.dev/stowage/test/must"
)

// holdPod has db-0 held for a growth, and a Lease of so many seconds in a leader's name.
func (s scene) holdPod(leaseSeconds int32) *coordinationv1.Lease {
	s.Helper()
	s.start(statefulSet().Class(unlistedClass), policy().AllowRestart().Volume("data").Size("2Gi"))
	s.awaitStep("db-0-1", v1alpha1.StepDetaching)
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: "stowage"},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("leader"), LeaseDurationSeconds: &leaseSeconds},
	}
	s.create(lease)
	return lease
}

func TestPluginReleaseLeavesTheWorkToALiveOperator(t *testing.T) {
	s := newScene(t)
	lease := s.holdPod(int32(patience.Seconds()))
	thaw := s.freezeManager()

	ended := s.startPlugin(t.Context(), "release db-0")

	must.Await(s, "the policy to be paused", func() (bool, any) {
		lease.Spec.RenewTime = new(metav1.NowMicro())
		must.Succeed(s, admin.Update(t.Context(), lease))
		return s.policy().Spec.Paused, nil
	})
	if model.HeldBy(s.pod()) == "" {
		t.Fatal("The plugin took the hold off by itself.")
	}
	thaw()
	(<-ended).want(0, "operator is running", "kubectl stowage resume db", "db-0 released")
}

func TestPluginReleaseTakesALeaseThatHasRunOut(t *testing.T) {
	s := newScene(t)
	s.holdPod(1)
	s.freezeManager()

	s.plugin("release db0").want(1, "held pods are: db-0")
	s.plugin("release db-0").want(0, "operator is not running", "db-0 released")

	lease := get[coordinationv1.Lease](s, "stowage").Spec
	if model.HeldBy(s.pod()) != "" || s.policy().Spec.Paused || lease.AcquireTime == nil || *lease.HolderIdentity != "" {
		t.Errorf("The pod has the finalizers %v, the policy is %+v, and the Lease %+v.", s.pod().Finalizers, s.policy().Spec, lease)
	}
	s.plugin("release db-0").want(0, "not held")
}

func TestPluginReleaseTrustsNoStatus(t *testing.T) {
	s := newScene(t)
	victim := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: s.namespace},
		Spec: corev1.PersistentVolumeSpec{
			Capacity: kube.Sized("1Gi"), AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "driver.test", VolumeHandle: "1"}},
			ClaimRef:               &corev1.ObjectReference{Namespace: "another", Name: "gone-db-0", UID: "theirs"},
		},
	}
	must.Succeed(s, admin.Create(t.Context(), victim))
	s.freezeManager()
	s.run(statefulSet())
	change := &v1alpha1.VolumeChange{ObjectMeta: metav1.ObjectMeta{Name: "db-0-1"}, Spec: v1alpha1.VolumeChangeSpec{
		StatefulSet: db, Pod: "db-0", Operation: v1alpha1.OperationMove, Expansion: v1alpha1.ExpansionOffline,
		Moves: []v1alpha1.ClaimMove{{Volume: "gone", Size: *kube.Request(s.claim("data-db-0"))}},
	}}
	s.create(change)
	editStatus(s, change, func(change *v1alpha1.VolumeChange) {
		change.Status = v1alpha1.VolumeChangeStatus{
			Step: v1alpha1.StepSwapping, Committed: true,
			Moves: []v1alpha1.MoveStatus{{Volume: "gone", OldVolume: victim.Name, NewVolume: victim.Name, Successor: "{}"}},
		}
	})
	must.Succeed(s, edit(s, admin, s.pod(), func(pod *corev1.Pod) {
		pod.Finalizers, pod.Annotations = []string{v1alpha1.HoldFinalizer}, map[string]string{v1alpha1.HeldByAnnotation: change.Name}
	}))

	s.plugin("release db-0").want(2, "has no Lease", "--operator-namespace")
	s.create(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "stowage"}})
	s.plugin("release db-0").want(3, "stays held", "another namespace")

	var after corev1.PersistentVolume
	must.Succeed(s, admin.Get(t.Context(), client.ObjectKeyFromObject(victim), &after))
	if after.ResourceVersion != victim.ResourceVersion || model.HeldBy(s.pod()) == "" {
		t.Errorf("The pod was released, or the volume written: %v.", after)
	}
}
