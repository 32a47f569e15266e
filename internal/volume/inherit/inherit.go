// Package inherit owns the VolumePolicy of a workload that has none of its own: what a ClusterVolumePolicy and the workload's annotation
// stand for. It is stored like any other, so the rest of the engine knows nothing of either.
package inherit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/claims"
	"stowage.dev/stowage/internal/volume/target/deployment"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// Workload is what a policy can be inherited by.
type Workload struct {
	client.Object
	Kind   string
	Target v1alpha1.Target
	// Volumes name those that it has, or is about to get.
	Volumes []string
	// Claims are needed only in a namespace that has a claimSelector.
	Claims []*corev1.PersistentVolumeClaim
}

// OfSet has no claims yet.
func OfSet(set *appsv1.StatefulSet) Workload {
	added, _ := pending.Reshape(set)
	volumes := slices.Concat(pick.Names(set.Spec.VolumeClaimTemplates), pick.Names(added))
	return Workload{Object: set, Kind: "StatefulSet", Target: v1alpha1.Target{StatefulSet: set.Name}, Volumes: volumes}
}

// OfDeployment has no claims yet.
func OfDeployment(d *appsv1.Deployment) Workload {
	w := Workload{Object: d, Kind: "Deployment", Target: v1alpha1.Target{Deployment: d.Name}}
	for _, volume := range deployment.Volumes(d) {
		w.Volumes = append(w.Volumes, volume.Name)
	}
	return w
}

// PolicyName leaves the workload's own name to a policy that its chart may bring later.
func (w Workload) PolicyName() string {
	return model.Suffixed(w.GetName(), "."+strings.ToLower(w.Kind))
}

// Allow is the level in the workload's annotation, or empty if it has none.
func (w Workload) Allow() (v1alpha1.Allow, error) {
	text, annotated := w.GetAnnotations()[v1alpha1.AllowAnnotation]
	if annotated && !slices.Contains(v1alpha1.Levels, v1alpha1.Allow(text)) {
		return "", fmt.Errorf("its annotation %s is %.70q. Set it to Online, Restart, Move or Shrink", v1alpha1.AllowAnnotation, text)
	}
	return v1alpha1.Allow(text), nil
}

// Namespace has all that the policies of its workloads depend on.
type Namespace struct {
	// Labels are needed only if ReadsLabels holds.
	Labels   map[string]string
	Cluster  []v1alpha1.ClusterVolumePolicy
	policies map[string]*v1alpha1.VolumePolicy
	// named are the own policies by the target that they name, and selecting those that have a selector.
	named     map[v1alpha1.Target]*v1alpha1.VolumePolicy
	selecting []*v1alpha1.VolumePolicy
}

// NewNamespace takes the cluster's policies and all the namespace's.
func NewNamespace(cluster []v1alpha1.ClusterVolumePolicy, policies []v1alpha1.VolumePolicy) Namespace {
	n := Namespace{Cluster: cluster, policies: pick.ByName(policies), named: map[v1alpha1.Target]*v1alpha1.VolumePolicy{}}
	for _, policy := range n.policies {
		switch target := policy.Spec.Target; {
		case model.Inherited(policy) || policy.DeletionTimestamp != nil:
		case target.Selector != nil || target.ClaimSelector != nil:
			n.selecting = append(n.selecting, policy)
		default:
			n.named[target] = policy
		}
	}
	return n
}

// ReadsClaims reports whether a workload's claims bear on its policy.
func (n Namespace) ReadsClaims() bool {
	return slices.ContainsFunc(n.selecting, func(policy *v1alpha1.VolumePolicy) bool { return policy.Spec.Target.ClaimSelector != nil })
}

// Policy is what a workload should inherit, or nil. It is the stored one with its settings brought up to date, if there is one.
func (n Namespace) Policy(w Workload) *v1alpha1.VolumePolicy {
	stored := n.policies[w.PolicyName()]
	if len(w.Volumes) == 0 || model.OwnedByStowage(w) || n.HasOwn(w) || (stored != nil && !model.Inherited(stored)) {
		return nil
	}
	if stored != nil && n.awaitsRepair(stored) {
		return stored.DeepCopy()
	}
	source := n.source(w)
	allow, err := w.Allow()
	switch {
	case source == nil && allow == "":
		return nil
	case err != nil:
		allow = v1alpha1.AllowOnline // It may have been meant to allow less than the cluster does.
	}
	if source == nil {
		// The loss of a cluster policy must not cut short the time of its kept volumes.
		if source = Defaults(""); stored != nil {
			source.Spec.KeepReplaced = stored.Spec.KeepReplaced
		}
	}
	return policyFrom(source, allow, w, stored)
}

// Named is a policy of the namespace's own that names a workload, or nil.
func (n Namespace) Named(w Workload) *v1alpha1.VolumePolicy { return n.named[w.Target] }

// HasOwn reports whether a policy that the namespace has written targets a workload, or any of its claims.
func (n Namespace) HasOwn(w Workload) bool {
	return n.Named(w) != nil || slices.ContainsFunc(n.selecting, func(policy *v1alpha1.VolumePolicy) bool {
		return (w.Target.StatefulSet != "" && statefulset.Targets(policy, w)) ||
			slices.ContainsFunc(w.Claims, func(claim *corev1.PersistentVolumeClaim) bool { return claims.Selects(policy, claim) })
	})
}

// Defaults has what the API server fills in.
func Defaults(name string) *v1alpha1.ClusterVolumePolicy {
	return &v1alpha1.ClusterVolumePolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.ClusterVolumePolicySpec{
		Allow: v1alpha1.AllowOnline, MaxUnavailable: new(int32(1)), MaxDowntime: &metav1.Duration{Duration: model.DefaultMaxDowntime},
		KeepReplaced: "72h", TemplateSync: v1alpha1.TemplateSyncAuto,
	}}
}

// The words of InheritedPartsAnnotation.
const (
	annotatedAllow = "allow"
	clusterPause   = "paused"
)

func hasPart(policy *v1alpha1.VolumePolicy, part string) bool {
	return slices.Contains(strings.Fields(policy.Annotations[v1alpha1.InheritedPartsAnnotation]), part)
}

// policyFrom takes the annotation's allow, if there is one, and leaves out the settings that need more.
func policyFrom(source *v1alpha1.ClusterVolumePolicy, allow v1alpha1.Allow, w Workload, stored *v1alpha1.VolumePolicy) *v1alpha1.VolumePolicy {
	policy := cmp.Or(stored.DeepCopy(), &v1alpha1.VolumePolicy{ObjectMeta: metav1.ObjectMeta{Namespace: w.GetNamespace(), Name: w.PolicyName()}})
	from, was, pausedHere := source.Spec.DeepCopy(), policy.Spec, pausedByNamespace(policy)
	policy.Spec = v1alpha1.VolumePolicySpec{
		Target: w.Target, Allow: cmp.Or(allow, from.Allow), Window: from.Window, MaxUnavailable: from.MaxUnavailable, MaxDowntime: from.MaxDowntime,
		KeepReplaced: from.KeepReplaced, Mover: from.Mover, TemplateSync: from.TemplateSync, Paused: pausedHere || from.Paused,
	}
	spec := &policy.Spec
	if w.Target.Deployment != "" {
		from.OnDrain, from.AutoShrink = "", nil
	}
	if spec.Allow.Includes(v1alpha1.AllowMove) {
		spec.OnDrain, spec.Rollback = from.OnDrain, was.Rollback
	}
	if !spec.Allow.Includes(v1alpha1.AllowShrink) {
		from.AutoShrink = nil
	}
	for _, name := range sets.List(sets.New(w.Volumes...)) {
		if from.AutoGrow != nil || from.AutoShrink != nil {
			spec.Volumes = append(spec.Volumes, v1alpha1.Volume{Name: name, AutoGrow: from.AutoGrow, AutoShrink: from.AutoShrink, Expansion: v1alpha1.ExpansionAuto})
		}
	}
	var parts []string
	if allow != "" {
		parts = append(parts, annotatedAllow)
	}
	if from.Paused && !pausedHere {
		parts = append(parts, clusterPause)
	}
	// A restore would make it the namespace's own.
	policy.Labels = labels.Merge(policy.Labels, labels.Set{v1alpha1.InheritedLabel: "true", v1alpha1.NoBackupLabel: "true"})
	policy.Annotations = labels.Merge(policy.Annotations, labels.Set{
		v1alpha1.InheritedFromAnnotation: source.Name, v1alpha1.InheritedPartsAnnotation: strings.Join(parts, " "),
	})
	return policy
}

func pausedByNamespace(policy *v1alpha1.VolumePolicy) bool {
	return policy.Spec.Paused && !hasPart(policy, clusterPause)
}

// HasOrders reports whether the namespace has asked for something in an inherited policy, which its deletion would lose.
func HasOrders(policy *v1alpha1.VolumePolicy) bool {
	return pausedByNamespace(policy) || len(policy.Spec.Rollback) > 0
}

// Disinherit takes the marks off a policy that has become the namespace's own.
func Disinherit(policy *v1alpha1.VolumePolicy) {
	delete(policy.Labels, v1alpha1.InheritedLabel)
	delete(policy.Labels, v1alpha1.NoBackupLabel)
	delete(policy.Annotations, v1alpha1.InheritedFromAnnotation)
	delete(policy.Annotations, v1alpha1.InheritedPartsAnnotation)
}

// Origin says where an inherited policy comes from, to follow "from". It is empty for any other.
func Origin(policy *v1alpha1.VolumePolicy) string {
	if !model.Inherited(policy) {
		return ""
	}
	var origins []string
	if name := policy.Annotations[v1alpha1.InheritedFromAnnotation]; name != "" {
		origins = append(origins, "ClusterVolumePolicy "+name)
	}
	if hasPart(policy, annotatedAllow) {
		origins = append(origins, "the workload's annotation "+v1alpha1.AllowAnnotation)
	}
	return strings.Join(origins, " and ")
}

// PausedByCluster reports whether a resume of the policy itself would be undone.
func PausedByCluster(policy *v1alpha1.VolumePolicy) bool {
	return model.Inherited(policy) && hasPart(policy, clusterPause)
}
