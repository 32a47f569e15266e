package plan_test

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/change"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/plan"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template/pending"
	"stowage.dev/stowage/test/kube"
	"stowage.dev/stowage/test/must"
)

// The model checks these at every step of every test. They use none of the engine's own reckoning.

func (c *cluster) require(holds bool, format string, args ...any) {
	if !holds {
		c.guardInputs = false // Printing the cluster takes a decision too.
		c.t.Fatalf("%s\n%s", fmt.Sprintf(format, args...), c)
	}
}

// failer is what testing.T and rapid.T share.
type failer interface {
	Fatalf(format string, args ...any)
}

func (c *cluster) declared(set *statefulset.Set, volume string) resource.Quantity {
	for _, overridden := range c.policy.Spec.Volumes {
		if overridden.Name == volume && overridden.Size != nil {
			return *overridden.Size
		}
	}
	templates, _, err := pending.Templates(set.StatefulSet)
	must.Do(err)
	return *kube.Request(&templates[slices.IndexFunc(templates, func(t corev1.PersistentVolumeClaim) bool { return t.Name == volume })])
}

// tooSmall lists the claims that a pod needs, and that are missing or below what is declared.
func (c *cluster) tooSmall() []string {
	var names []string
	for _, set := range c.targeted() {
		for _, template := range set.Spec.VolumeClaimTemplates {
			declared := c.declared(&set, template.Name)
			for ordinal := range *set.Spec.Replicas {
				name := fmt.Sprintf("%s-%s-%d", template.Name, set.Name, ordinal)
				if claim := set.Claims[name]; claim == nil || claim.Status.Capacity.Storage().Cmp(declared) < 0 {
					names = append(names, name)
				}
			}
		}
	}
	return names
}

func (c *cluster) checkPlan(next plan.Plan) {
	if next.Report.Reason == v1alpha1.ReasonSatisfied {
		c.require(len(c.tooSmall()) == 0, "the policy is Ready, but %v are too small", c.tooSmall())
	}
	c.require(!c.policy.Spec.Paused || len(next.Create)+len(next.Recreate) == 0, "a paused policy starts work")
	for _, change := range next.Delete {
		c.require(change.Status.Step.Finished(), "change %s is deleted before its end", change.Name)
	}
	for _, change := range next.Create {
		set, _ := c.locate(model.MemberIn(&change.Spec))
		clashes := slices.ContainsFunc(set.Changes, func(other v1alpha1.VolumeChange) bool {
			return other.Name == change.Name || (model.MemberIn(&other.Spec) == model.MemberIn(&change.Spec) && !other.Status.Step.Finished())
		})
		c.require(!clashes, "change %s clashes with another of its pod", change.Name)
	}
}

func (c *cluster) checkEviction(change *v1alpha1.VolumeChange, pod *corev1.Pod) {
	spec := c.policy.Spec
	runs := slices.ContainsFunc(pod.Status.ContainerStatuses, func(container corev1.ContainerStatus) bool { return container.State.Running != nil })
	onlyBacksOff := !runs && change.Spec.Operation == v1alpha1.OperationReplace && model.Override(c.policy, "data").AutoGrow != nil
	c.require((spec.Allow.Includes(v1alpha1.AllowRestart) || onlyBacksOff) && !spec.Paused, "pod %s is evicted against the policy", pod.Name)
	c.require(model.HeldBy(pod) == change.Name && change.Status.Step == v1alpha1.StepEvicting, "pod %s is evicted with no hold on record", pod.Name)
	down, limit := int32(1), int32(1)
	if spec.MaxUnavailable != nil {
		limit = *spec.MaxUnavailable
	}
	for _, set := range c.targeted() {
		for ordinal := range int(*set.Spec.Replicas) {
			if !kube.Ready(set.Pods[ordinal]) {
				down++
			}
		}
	}
	c.require(!kube.Ready(pod) || down <= limit, "evicting Ready pod %s leaves %d down, and maxUnavailable is %d", pod.Name, down, limit)
}

func (c *cluster) checkRequest(change *v1alpha1.VolumeChange, wanted model.SizeRequest) {
	claim := wanted.Claim
	set, _ := c.locate(model.MemberIn(&change.Spec))
	volume := change.Spec.Claims[slices.IndexFunc(change.Spec.Claims, func(pin v1alpha1.ClaimChange) bool { return pin.UID == claim.UID })].Volume
	c.require(!c.policy.Spec.Paused && change.Status.Step == v1alpha1.StepGrowing, "claim %s is asked out of turn", claim.Name)
	auto := model.Override(c.policy, volume).AutoGrow
	c.require(wanted.Size.Cmp(c.declared(set, volume)) <= 0 || (auto != nil && wanted.Size.Cmp(auto.Limit) <= 0),
		"claim %s is asked for %s, more than is declared", claim.Name, &wanted.Size)
	c.require(wanted.Size.Cmp(*claim.Status.Capacity.Storage()) > 0, "claim %s is asked for %s, which it has", claim.Name, &wanted.Size)
	if wanted.Size.Cmp(*kube.Request(claim)) < 0 {
		failed := slices.ContainsFunc(claim.Status.Conditions, func(condition corev1.PersistentVolumeClaimCondition) bool {
			return condition.Type == corev1.PersistentVolumeClaimControllerResizeError
		})
		own := claim.Annotations[v1alpha1.RequestedAnnotation] == kube.Request(claim).String()
		c.require(failed && own, "the request of claim %s is lowered from %s to %s", claim.Name, kube.Request(claim), &wanted.Size)
	}
}

// checkHolds finds a hold that nothing would ever release.
func (c *cluster) checkHolds() {
	for _, pod := range c.heldPods() {
		vc := c.change(model.HeldBy(pod))
		ended := vc == nil || vc.Status.Step.Finished()
		c.require(!ended || !change.Holds(vc, pod), "pod %s stays held by a change that has ended", pod.Name)
	}
}
