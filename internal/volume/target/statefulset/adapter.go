package statefulset

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// adapter has a member for each ordinal.
type adapter struct {
	set    Set
	target *target.Target
	// mounted are the volumes that the pod template uses.
	mounted    []string
	successors placement.Successors
}

// Target describes the set as it is now. The policy is nil if it is gone.
func (s Set) Target(policy *v1alpha1.VolumePolicy) *target.Target {
	retention := s.Spec.PersistentVolumeClaimRetentionPolicy
	t := &target.Target{
		Kind: "StatefulSet", Name: s.Name, Targeted: policy != nil && Targets(policy, s), Recreate: s.Recreate,
		Replicas: s.Replicas(), Claims: s.Claims, Kept: s.Kept, Changes: s.Changes, Templates: s.Spec.VolumeClaimTemplates, Topology: s.Topology,
		Workload: target.Workload{
			Pod: &s.Spec.Template, Selector: s.Spec.Selector, MinReady: time.Duration(s.Spec.MinReadySeconds) * time.Second,
			OneByOne: s.ordered(), Deleting: s.DeletionTimestamp != nil, Operated: len(s.OwnerReferences) > 0,
			Own:            model.OwnedByStowage(s),
			DeletesSurplus: retention != nil && retention.WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType,
		},
	}
	t.Added, t.Reshaped = pending.Reshape(s.StatefulSet)
	t.Reshaped = append(t.Reshaped, pick.Names(t.Added)...)
	t.Volumes, t.Obstacle = s.declared(cmp.Or(policy, &v1alpha1.VolumePolicy{}))
	a := adapter{set: s, target: t, mounted: model.MountedVolumes(&s.Spec.Template.Spec)}
	if s.Topology != nil {
		a.successors = s.successors()
	}
	t.Adapter = a
	for _, ordinal := range s.claimOrdinals() {
		t.Members = append(t.Members, a.member(ordinal))
	}
	return t
}

func (a adapter) Member(name string) *target.Member {
	if set, ordinal, ok := model.SplitNumber(name); ok && set == a.set.Name {
		return a.member(ordinal)
	}
	return nil
}

func (a adapter) member(ordinal int) *target.Member {
	name, pod := a.set.podName(ordinal), a.set.Pods[ordinal]
	// The highest ordinal goes first, as in a rolling update.
	m := &target.Member{Target: a.target, Name: name, Turn: -ordinal, Pod: pod, PodName: name, Wanted: a.set.Wants(ordinal), Mounted: a.mounted}
	if a.set.Topology != nil {
		m.Next = a.successors.Next(name, pod)
	}
	if pod == nil {
		return m
	}
	m.Owned, m.Current = metav1.IsControlledBy(pod, a.set), a.set.upToDate(pod)
	m.Mounted, m.Former = slices.Concat(a.mounted, model.MountedVolumes(&pod.Spec)), a.set.formerVolumes(pod)
	for i := range a.target.Templates {
		if volume := a.target.Templates[i].Name; m.Wanted && !model.UsesClaim(pod, ClaimName(volume, name)) {
			m.Lacks = append(m.Lacks, volume)
		}
	}
	// Under OrderedReady, the controller would wait for ever with a pod that waits for the claim of a template that is gone.
	m.Outdated = len(m.Lacks) > 0 || (m.Wanted && model.Unscheduled(pod) && len(m.Former) > 0)
	former, renamed := a.set.Annotations[v1alpha1.FormerServiceAnnotation]
	m.Misnamed = renamed && m.Wanted && pod.Spec.Subdomain == former && former != a.set.Spec.ServiceName
	return m
}

func (adapter) ClaimName(m *target.Member, volume string) string { return ClaimName(volume, m.Name) }

func (a adapter) ChangeFor(m *target.Member) v1alpha1.VolumeChangeSpec {
	return v1alpha1.VolumeChangeSpec{StatefulSet: a.set.Name, Pod: m.Name}
}

func (adapter) Succeed(_, _ *corev1.PersistentVolumeClaim, _ bool) {}

func (adapter) Cannot(v1alpha1.Allow) string { return "" }
