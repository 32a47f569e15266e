package integration

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/kube"
	"stowage.dev/stowage/test/must"
)

func TestMoveFieldsOfAPolicy(t *testing.T) {
	s := newScene(t)
	from := func(fields string) string {
		return `"volumes": [{"name": "all", "from": [{"volume": "data", ` + fields + `}]}]`
	}
	s.tryAll([]schemaCase{
		{"for ever", `"keepReplaced": "Forever"`, ""},
		{"hours and minutes", `"keepReplaced": "1h30m"`, ""},
		{"days", `"keepReplaced": "3d"`, "in hours, minutes or seconds"},
		{"negative period", `"keepReplaced": "-1h"`, "keepReplaced"},
		{"lower-case forever", `"keepReplaced": "forever"`, "must be Forever"},
		{"bandwidth", `"mover": {"bandwidth": "50Mi"}`, ""},
		{"bandwidth with no unit", `"mover": {"bandwidth": 50}`, "from 1Mi to 1Ti"},
		{"unreadable bandwidth", `"mover": {"bandwidth": "50MB/s"}`, "bandwidth"},
		{"resources", `"mover": {"resources": {"limits": {"cpu": "500m", "memory": "1Gi"}, "requests": {"cpu": 1}}}`, ""},
		{"unreadable resources", `"mover": {"resources": {"limits": {"memory": "1e9.5"}}}`, "memory"},
		{"rollback", `"allow": "Move", "rollback": [{"to": "kept", "leaveLaterWritesBehind": true}]`, ""},
		{"rollback with no acknowledgement", `"allow": "Move", "rollback": [{"to": "kept"}]`, "leaveLaterWritesBehind"},
		{"rollback that declines it", `"allow": "Move", "rollback": [{"to": "kept", "leaveLaterWritesBehind": false}]`, "must be true"},
		{"rollback below Move", `"rollback": [{"to": "kept", "leaveLaterWritesBehind": true}]`, "needs allow"},
		{"nested path", from(`"path": "a/.b/..c", "subPath": "d e/"`), ""},
		{"empty path", from(`"path": "", "subPath": ""`), ""},
		{"absolute path", from(`"path": "/data"`), "path"},
		{"path that leaves", from(`"path": "a/../.."`), "path"},
		{"subPath that leaves", from(`"subPath": ".."`), "subPath"},
	}, func(t *testing.T, input string) error {
		return dryRun(t, s.post("volumepolicies"), policyWith(input), &v1alpha1.VolumePolicy{})
	})
}

func TestForgedStatusReachesNoVolumeOfAnotherNamespace(t *testing.T) {
	t.Parallel()
	for _, step := range []v1alpha1.Step{v1alpha1.StepCopying, v1alpha1.StepSwapping, v1alpha1.StepResuming, v1alpha1.StepFailed} {
		t.Run(string(step), func(t *testing.T) {
			s := newScene(t)
			shrinking := policy().Volume("data").Size("512Mi")
			shrinking.policy.Spec.Allow = v1alpha1.AllowShrink
			victim := &corev1.PersistentVolume{
				ObjectMeta: metav1.ObjectMeta{Name: s.namespace},
				Spec: corev1.PersistentVolumeSpec{
					Capacity: kube.Sized("1Gi"), AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
					PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "driver.test", VolumeHandle: "1"}},
					ClaimRef:               &corev1.ObjectReference{Namespace: "another", Name: "data-db-0", UID: "theirs"},
				},
			}
			must.Succeed(s, admin.Create(t.Context(), victim))
			thaw := s.freezeManager()
			s.run(statefulSet())
			s.create(shrinking.Build())
			change := &v1alpha1.VolumeChange{
				ObjectMeta: metav1.ObjectMeta{
					Name: "db-0-1", Finalizers: []string{v1alpha1.MoveFinalizer},
					OwnerReferences: []metav1.OwnerReference{{
						APIVersion: v1alpha1.GroupVersion.String(), Kind: "VolumePolicy", Name: db, UID: s.policy().UID, Controller: new(true),
					}},
				},
				Spec: v1alpha1.VolumeChangeSpec{
					StatefulSet: db, Pod: "db-0", Operation: v1alpha1.OperationMove, Expansion: v1alpha1.ExpansionOffline,
					Moves: []v1alpha1.ClaimMove{{Volume: "data", UID: s.claim("data-db-0").UID, Size: resource.MustParse("512Mi"), StorageClassName: listedClass}},
				},
			}
			s.create(change)
			editStatus(s, change, func(change *v1alpha1.VolumeChange) {
				change.Status = v1alpha1.VolumeChangeStatus{
					Step: step, Committed: step != v1alpha1.StepCopying,
					Moves: []v1alpha1.MoveStatus{{Volume: "data", OldVolume: victim.Name, NewVolume: victim.Name, Successor: "{}"}},
				}
			})
			claim := s.claim("data-db-0")

			thaw()

			must.Await(s, "the change to end", func() (bool, any) {
				now := find[v1alpha1.VolumeChange](s, change.Name)
				return now == nil || len(now.Finalizers) == 0, now
			})
			var after corev1.PersistentVolume
			must.Succeed(s, admin.Get(t.Context(), client.ObjectKeyFromObject(victim), &after))
			if after.ResourceVersion != victim.ResourceVersion || s.claim("data-db-0").ResourceVersion != claim.ResourceVersion {
				t.Errorf("The volume or the claim was written. The volume is %v.", after)
			}
		})
	}
}
