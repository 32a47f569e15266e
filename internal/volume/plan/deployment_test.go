package plan_test

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/plan"
	"stowage.dev/stowage/internal/volume/target/deployment"
	"stowage.dev/stowage/internal/volume/template/pending"
	"stowage.dev/stowage/test/kube"
	"stowage.dev/stowage/test/must"
)

// web is the Deployment web, made of the first pod and claim of a cluster's set.
type web struct {
	*cluster
	deployment.Workload
}

const webClaim = "data-db-0"

func newWeb(c *cluster) *web {
	w := &web{cluster: c.then(editPolicy(func(p *v1alpha1.VolumePolicySpec) { p.Target = v1alpha1.Target{Deployment: "web"} }))}
	w.Deployment = &appsv1.Deployment{ObjectMeta: c.meta("web"), Spec: appsv1.DeploymentSpec{Template: corev1.PodTemplateSpec{Spec: c.pod("db-0").Spec}}}
	w.Claims = map[string]*corev1.PersistentVolumeClaim{webClaim: c.claim(webClaim)}
	podOf("web")(w)
	return w
}

func podOf(owner string) func(*web) {
	return func(w *web) {
		pod := w.pod("db-0").DeepCopy()
		pod.UID, pod.Labels = w.meta("").UID, map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: "hash"}
		pod.Name, pod.OwnerReferences = owner+"-hash-"+string(pod.UID), []metav1.OwnerReference{{Kind: "ReplicaSet", Name: owner + "-hash", Controller: new(true)}}
		w.Pods = append(w.Pods, pod)
	}
}

func applied(size, class string) func(*web) {
	return func(w *web) {
		updated := w.Claims[webClaim].DeepCopy()
		updated.Spec.Resources.Requests, updated.Spec.StorageClassName = kube.Sized(size), &class
		must.Do(pending.RecordClaim(w.Claims[webClaim], updated, true))
		w.Claims[webClaim] = updated
	}
}

func TestADeployment(t *testing.T) {
	type then = []func(*web)
	shrinks, smaller := allow(v1alpha1.AllowShrink), applied("512Mi", online)
	for name, c := range map[string]struct {
		given              given
		then               then
		does, reason, says string
	}{
		"at rest":                       {nil, nil, "", satisfied, ""},
		"a size in the policy":          {given{overrideSize("2Gi")}, nil, "Grow", progressing, ""},
		"a size that needs a restart":   {given{onClass("data", offline)}, then{applied("2Gi", offline)}, "Grow behind a gate", progressing, ""},
		"a class":                       {given{allow(v1alpha1.AllowMove)}, then{applied("1Gi", fixed)}, "Move behind a gate", progressing, ""},
		"a shrink":                      {given{shrinks}, then{smaller}, "Move behind a gate", progressing, ""},
		"a shrink that is not allowed":  {given{allow(v1alpha1.AllowMove)}, then{smaller}, "", satisfied, ""},
		"a shrink that is taken back":   {given{shrinks}, then{smaller, applied("1Gi", online)}, "", satisfied, ""},
		"two pods":                      {given{shrinks}, then{podOf("web"), smaller}, "", "DisruptionBlocked", "maxUnavailable to 2"},
		"two pods that may both stop":   {given{shrinks, maxUnavailable(2)}, then{podOf("web"), smaller}, "Move behind a gate", progressing, ""},
		"a pod of a longer name":        {given{shrinks}, then{podOf("web-admin"), smaller}, "", "VolumeInUse", "web-admin"},
		"another policy has its claim":  {given{shrinks}, then{smaller, func(w *web) { w.Rivals = []string{"other"} }}, "", "PolicyConflict", "other"},
		"a volume that its pods lack":   {given{override(v1alpha1.Volume{Name: "logs"})}, nil, "", "UnknownVolume", "[data]"},
		"a damaged record of its claim": {nil, then{func(w *web) { w.Claims[webClaim].Annotations = map[string]string{v1alpha1.PendingEditAnnotation: "{"} }}, "", "InvalidWish", webClaim},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWeb(newCluster(t, c.given...))
			for _, edit := range c.then {
				edit(w)
			}
			state := w.policyState()
			state.Sets, state.Deployment = nil, &w.Workload
			next, does := plan.For(state), ""
			for _, change := range next.Create {
				if does += string(change.Spec.Operation); change.Labels[v1alpha1.GateLabel] != "" {
					does += " behind a gate"
				}
				if member := model.MemberOfChange(change.Name); member != "web.deploy" {
					t.Errorf("the change is of %s", member)
				}
			}
			if does != c.does || next.Report.Reason != c.reason || !strings.Contains(next.Report.Message, c.says) {
				t.Errorf("it does %q and says %+v, want %q, %s and %q", does, next.Report, c.does, c.reason, c.says)
			}
		})
	}
}
