package cluster

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

// Policy targets the set of its own name. It keeps the templates, so that the set never vanishes under a test's edit.
func Policy(set string, allow v1alpha1.Allow) *v1alpha1.VolumePolicy {
	return &v1alpha1.VolumePolicy{
		ObjectMeta: metav1.ObjectMeta{Name: set},
		Spec: v1alpha1.VolumePolicySpec{
			Target: v1alpha1.Target{StatefulSet: set}, Allow: allow, TemplateSync: v1alpha1.TemplateSyncKeep,
		},
	}
}

// CheckCondition requires that a policy's condition is current, and has a reason and some words in its message.
func (n *Namespace) CheckCondition(policy, name, reason string, words ...string) error {
	found, err := Find[v1alpha1.VolumePolicy](n, policy)
	if err != nil {
		return err
	}
	return checkCondition(found, name, reason, words...)
}

func checkCondition(policy *v1alpha1.VolumePolicy, name, reason string, words ...string) error {
	return checkAmong(policy, policy.Status.Conditions, name, reason, words...)
}

func checkAmong(object metav1.Object, conditions []metav1.Condition, name, reason string, words ...string) error {
	got := meta.FindStatusCondition(conditions, name)
	if got == nil || got.ObservedGeneration != object.GetGeneration() || got.Reason != reason ||
		slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(got.Message, word) }) {
		return fmt.Errorf("%s has %v, want %s with reason %s and the words %q", object.GetName(), got, name, reason, words)
	}
	return nil
}

// AwaitReason waits until a policy's Ready condition has a reason, and some words in its message.
func (n *Namespace) AwaitReason(policy, reason string, words ...string) {
	n.T.Helper()
	Eventually(n.T, func() error { return n.CheckCondition(policy, v1alpha1.ConditionReady, reason, words...) })
}

// AwaitReady waits until a policy is Ready.
func (n *Namespace) AwaitReady(policy string) {
	n.T.Helper()
	n.AwaitReason(policy, v1alpha1.ReasonSatisfied)
}

// AwaitGrown waits until a policy is Ready with one size declared for all its claims in use. It then requires that
// the claims have that size, that the pods see it, and that their data is whole.
func (n *Namespace) AwaitGrown(policy, size string) {
	n.T.Helper()
	want := resource.MustParse(size)
	var rows []v1alpha1.ClaimStatus
	Eventually(n.T, func() error {
		found := Get[v1alpha1.VolumePolicy](n, policy)
		rows = slices.DeleteFunc(found.Status.Claims, func(row v1alpha1.ClaimStatus) bool { return row.Idle })
		if len(rows) == 0 || slices.ContainsFunc(rows, func(row v1alpha1.ClaimStatus) bool { return !row.Declared.Equal(want) }) {
			return fmt.Errorf("policy %s does not declare %s for every claim", policy, size)
		}
		return checkCondition(found, v1alpha1.ConditionReady, v1alpha1.ReasonSatisfied)
	})
	for _, row := range rows {
		must.Succeed(n.T, n.CheckCapacity(size, row.Name))
	}
	for _, row := range rows {
		n.AwaitPods(row.Pod)
		n.expectSpace(row.Pod, row.Volume, want)
		if n.checksums[row.Pod] != "" {
			n.ExpectData(row.Pod)
		}
	}
}

// CheckCapacity requires that the claims have a size.
func (n *Namespace) CheckCapacity(size string, claims ...string) error {
	return n.checkSize("has", size, claims, func(c *corev1.PersistentVolumeClaim) corev1.ResourceList { return c.Status.Capacity })
}

// CheckRequest requires that the claims ask for a size.
func (n *Namespace) CheckRequest(size string, claims ...string) error {
	return n.checkSize("asks for", size, claims, func(c *corev1.PersistentVolumeClaim) corev1.ResourceList { return c.Spec.Resources.Requests })
}

func (n *Namespace) checkSize(verb, size string, claims []string, sizes func(*corev1.PersistentVolumeClaim) corev1.ResourceList) error {
	for _, name := range claims {
		claim, err := Find[corev1.PersistentVolumeClaim](n, name)
		if err != nil {
			return err
		}
		if got := sizes(claim)[corev1.ResourceStorage]; !got.Equal(resource.MustParse(size)) {
			return fmt.Errorf("claim %s %s %s, want %s", name, verb, &got, size)
		}
	}
	return nil
}

// Changes lists the namespace's VolumeChanges.
func (n *Namespace) Changes() []v1alpha1.VolumeChange {
	n.T.Helper()
	var changes v1alpha1.VolumeChangeList
	must.Succeed(n.T, n.List(n.T.Context(), &changes))
	return changes.Items
}

// AwaitStep waits until a change of the pod is at a step.
func (n *Namespace) AwaitStep(pod string, step v1alpha1.Step) {
	n.T.Helper()
	Eventually(n.T, func() error {
		if !slices.ContainsFunc(n.Changes(), func(c v1alpha1.VolumeChange) bool { return c.Spec.Pod == pod && c.Status.Step == step }) {
			return fmt.Errorf("pod %s has no change at step %s", pod, step)
		}
		return nil
	})
}

// AwaitRecreated waits until CheckRecreated passes.
func (n *Namespace) AwaitRecreated(name, size string) {
	n.T.Helper()
	Eventually(n.T, func() error { return n.CheckRecreated(name, size) })
}

// CheckRecreated requires that a set stores a size in its templates, and that Stowage has left no trace on it.
func (n *Namespace) CheckRecreated(name, size string) error {
	set, err := Find[appsv1.StatefulSet](n, name)
	if err != nil {
		return err
	}
	for _, template := range set.Spec.VolumeClaimTemplates {
		if got := template.Spec.Resources.Requests.Storage().String(); got != size {
			return fmt.Errorf("template %s stores %s, want %s", template.Name, got, size)
		}
	}
	for key := range set.Annotations {
		if strings.HasPrefix(key, "stowage.dev/") {
			return fmt.Errorf("the set still has the annotation %s", key)
		}
	}
	if set.Status.ObservedGeneration != set.Generation || set.Status.ReadyReplicas != *set.Spec.Replicas {
		return fmt.Errorf("the set has yet to adopt its pods: %+v", set.Status)
	}
	return n.CheckCondition(name, v1alpha1.ConditionTemplatesSynced, v1alpha1.ReasonSynced)
}

// Fault makes the driver misbehave when a claim is to grow. The arguments are those of lab fault.
func (n *Namespace) Fault(claim string, args ...string) {
	n.T.Helper()
	Run(n.T, Lab, append([]string{"fault", Get[corev1.PersistentVolumeClaim](n, claim).Spec.VolumeName}, args...)...)
}
