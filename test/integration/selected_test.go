package integration

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/kube"
	"stowage.dev/stowage/test/must"
)

var web = map[string]string{"app": "web"}

func (b *policyBuilder) SelectingClaims() *policyBuilder {
	b.policy.Spec.Target = v1alpha1.Target{ClaimSelector: &metav1.LabelSelector{MatchLabels: web}}
	return b
}

func (s scene) addClaim(name string, labels map[string]string) {
	s.Helper()
	claim := claimTemplate(name, "1Gi")
	claim.Labels = labels
	s.create(&claim)
	s.bind(&claim)
}

// addUser starts a pod that belongs to no StatefulSet.
func (s scene) addUser(name, claim string) {
	s.Helper()
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: statefulSet().Build().Spec.Template.Spec}
	pod.Spec.NodeName, pod.Spec.Volumes = "node", []corev1.Volume{{Name: "data", VolumeSource: source}}
	s.create(pod)
}

func (s scene) awaitUser(pod string) {
	s.Helper()
	must.Await(s, "the claim's row to name pod "+pod, func() (bool, any) {
		rows := s.policy().Status.Claims
		return len(rows) == 1 && rows[0].Pod == pod, rows
	})
}

func TestSelectedClaimGrowsAndNoOther(t *testing.T) {
	s := newScene(t)
	s.addPolicy(growing().SelectingClaims())
	s.awaitStall(v1alpha1.ReasonTargetNotFound, "app=web")
	s.addClaim("other", nil)
	s.addClaim("uploads", web)
	s.awaitRequest("uploads", "2Gi")
	s.addUser("web-abc", "uploads")
	s.awaitUser("web-abc")

	s.growDisk("uploads")
	must.Await(s, "the pod to be nudged", func() (bool, any) {
		annotations := get[corev1.Pod](s, "web-abc").Annotations
		return annotations[v1alpha1.NudgeAnnotation] == "data=2Gi", annotations
	})
	s.growFilesystem(s.claim("uploads"))

	s.awaitReady("2Gi")
	s.awaitEvent("VolumeChange", "Growing")
	if !asksFor(s.claim("other"), "1Gi") {
		t.Errorf("The other claim asks for %s.", kube.Request(s.claim("other")))
	}
	if changes := s.changes(); len(changes) == 0 || slices.ContainsFunc(changes, func(c v1alpha1.VolumeChange) bool { return c.Spec.SelectedClaim != "uploads" }) {
		t.Errorf("The changes are %+v, want only those of claim uploads.", changes)
	}
}

func TestPodsAreWatchedAgainForANewClaimSelector(t *testing.T) {
	s := newScene(t)
	s.addClaim("uploads", web)
	s.addPolicy(policy().SelectingClaims())
	s.replacePolicy(policy())
	s.awaitStall(v1alpha1.ReasonTargetNotFound, "StatefulSet")
	s.replacePolicy(policy().SelectingClaims())
	s.awaitUser("")

	s.addUser("web-abc", "uploads")

	s.awaitUser("web-abc")
}

func TestSelectedClaimOfAnotherPolicyIsLeftAlone(t *testing.T) {
	for name, rival := range map[string]*policyBuilder{"by its set": policy(), "by its labels": policy().SelectingClaims()} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.start(statefulSet(), rival.Named("rival"))
			must.Succeed(s, edit(s, admin, s.claim("data-db-0"), func(claim *corev1.PersistentVolumeClaim) { claim.Labels = web }))
			s.addPolicy(growing().SelectingClaims())
			s.awaitStall(v1alpha1.ReasonPolicyConflict, "rival")
			s.wantWorkloadUntouched()

			must.Succeed(s, admin.Delete(t.Context(), get[v1alpha1.VolumePolicy](s, "rival")))

			s.awaitRequest("data-db-0", "2Gi")
		})
	}
}

func TestSelectedClaimThatAdmissionRefusesStalls(t *testing.T) {
	s := newScene(t)
	s.addClaim("uploads", web)
	quota := &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "disks"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourceRequestsStorage: *kube.Request(s.claim("uploads"))}},
	}
	s.create(quota)
	editStatus(s, quota, func(q *corev1.ResourceQuota) { q.Status.Hard, q.Status.Used = q.Spec.Hard, q.Spec.Hard })
	must.Await(s, "the quota to be in force", func() (bool, any) {
		err := edit(s, admin, s.claim("uploads"), func(claim *corev1.PersistentVolumeClaim) { claim.Spec.Resources.Requests = kube.Sized("2Gi") }, client.DryRunAll)
		return err != nil, err
	})

	s.addPolicy(growing().SelectingClaims())

	if row := s.awaitStall(v1alpha1.ReasonQuotaExceeded, "disks").Status.Claims[0]; row.State != v1alpha1.ClaimStalled {
		t.Errorf("The claim's row is %+v.", row)
	}
}
