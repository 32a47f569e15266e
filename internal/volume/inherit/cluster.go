package inherit

import (
	"cmp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
)

// systemPrefixes begin the names of the namespaces that an empty namespaceSelector leaves out.
var systemPrefixes = []string{"kube-", "openshift-"}

func isEmpty(selector metav1.LabelSelector) bool {
	return len(selector.MatchLabels)+len(selector.MatchExpressions) == 0
}

func matches(selector metav1.LabelSelector, set map[string]string) bool {
	parsed, err := metav1.LabelSelectorAsSelector(&selector)
	return err == nil && parsed.Matches(labels.Set(set))
}

// ReadsLabels reports whether the namespace's labels bear on its workloads' policies.
func (n Namespace) ReadsLabels() bool {
	return slices.ContainsFunc(n.Cluster, func(policy v1alpha1.ClusterVolumePolicy) bool { return !isEmpty(policy.Spec.NamespaceSelector) })
}

func (n Namespace) covers(policy *v1alpha1.ClusterVolumePolicy, w Workload) bool {
	spec := &policy.Spec
	system := slices.ContainsFunc(systemPrefixes, func(prefix string) bool { return strings.HasPrefix(w.GetNamespace(), prefix) })
	return policy.DeletionTimestamp == nil && (!system || !isEmpty(spec.NamespaceSelector)) &&
		matches(spec.NamespaceSelector, n.Labels) && matches(spec.Selector, w.GetLabels())
}

// source is the cluster policy that applies to a workload, if any does.
func (n Namespace) source(w Workload) *v1alpha1.ClusterVolumePolicy {
	var best *v1alpha1.ClusterVolumePolicy
	for i := range n.Cluster {
		if policy := &n.Cluster[i]; n.covers(policy, w) && (best == nil || precedence(policy, best) < 0) {
			best = policy
		}
	}
	return best
}

// precedence puts the narrower policy first, and of two alike the one that allows less.
func precedence(a, b *v1alpha1.ClusterVolumePolicy) int {
	breadth := func(policy *v1alpha1.ClusterVolumePolicy) int {
		switch spec := &policy.Spec; {
		case !isEmpty(spec.Selector) && !isEmpty(spec.NamespaceSelector):
			return 0
		case !isEmpty(spec.Selector):
			return 1
		case !isEmpty(spec.NamespaceSelector):
			return 2
		default:
			return 3
		}
	}
	return cmp.Or(breadth(a)-breadth(b), slices.Index(v1alpha1.Levels, a.Spec.Allow)-slices.Index(v1alpha1.Levels, b.Spec.Allow), strings.Compare(a.Name, b.Name))
}

// awaitsRepair reports whether a policy comes from one whose selector cannot be read. A typo must not hand its workload to a broader one.
func (n Namespace) awaitsRepair(policy *v1alpha1.VolumePolicy) bool {
	source := pick.Named(n.Cluster, policy.Annotations[v1alpha1.InheritedFromAnnotation])
	return source != nil && SelectorFault(source) != nil
}

// SelectorFault finds bad input that the schema cannot see.
func SelectorFault(policy *v1alpha1.ClusterVolumePolicy) *report.Report {
	check := func(field string, selector *metav1.LabelSelector) *report.Report {
		if _, err := metav1.LabelSelectorAsSelector(selector); err != nil {
			return report.Stall(v1alpha1.ReasonInvalidSpec, "The selector cannot be read: %s. Correct spec.%s. Until then, its workloads keep the policies that they have.",
				report.Quote(err), field)
		}
		return nil
	}
	return cmp.Or(check("namespaceSelector", &policy.Spec.NamespaceSelector), check("selector", &policy.Spec.Selector))
}

// Status sums up the stored policies that come from a cluster policy.
func Status(policy *v1alpha1.ClusterVolumePolicy, inherited []v1alpha1.VolumePolicy, now time.Time) v1alpha1.ClusterVolumePolicyStatus {
	status := v1alpha1.ClusterVolumePolicyStatus{ObservedGeneration: policy.Generation, Conditions: slices.Clone(policy.Status.Conditions)}
	for i := range inherited {
		if heir := &inherited[i]; model.Inherited(heir) && heir.Annotations[v1alpha1.InheritedFromAnnotation] == policy.Name {
			if status.Workloads++; report.Of(heir.Status.Conditions).Stalled {
				status.Stalled++
			}
		}
	}
	said := &report.Report{Reason: v1alpha1.ReasonSatisfied, Message: "It is in force."}
	if policy.Spec.Paused {
		said = &report.Report{Reason: v1alpha1.ReasonPaused, Message: "Set spec.paused to false to go on."}
	}
	if status.Stalled > 0 {
		said.Message += " `kubectl get volumepolicies -A -l " + v1alpha1.InheritedLabel + "` shows why some workloads are stalled."
	}
	window := model.WindowAt(&v1alpha1.VolumePolicy{Spec: v1alpha1.VolumePolicySpec{Window: policy.Spec.Window}}, now)
	cmp.Or(SelectorFault(policy), window.Fault, said).SetConditions(&status.Conditions, policy.Generation, now)
	return status
}
