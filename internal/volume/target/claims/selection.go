// Package claims owns the target that is the claims of a claimSelector. Nobody knows what runs their pods, so they only grow online.
package claims

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target"
)

// Selection is all that a claimSelector matches. Each claim is a member by itself, as nobody knows which belong together.
type Selection struct {
	Claims []Selected
	// Changes are those of any policy for the selected claims of the namespace.
	Changes []v1alpha1.VolumeChange
}

type adapter struct {
	members map[string]*target.Member
	// claims are by the name of their member.
	claims map[string]string
}

// Target describes the claims as they are now.
func (s Selection) Target(policy *v1alpha1.VolumePolicy) *target.Target {
	var entry v1alpha1.Volume
	if len(policy.Spec.Volumes) > 0 {
		entry = policy.Spec.Volumes[0]
	}
	volume := model.Volume{Name: entry.Name, Size: ptr.Deref(entry.Size, resource.Quantity{}), Expansion: entry.Expansion, AutoGrow: entry.AutoGrow}
	a := adapter{members: map[string]*target.Member{}, claims: map[string]string{}}
	t := &target.Target{
		Adapter: a, Kind: "VolumePolicy", Name: policy.Name, IdleCounts: true, Replicas: len(s.Claims), Changes: s.Changes,
		Targeted: !slices.ContainsFunc(s.Claims, func(selected Selected) bool { return !Selects(policy, selected.Claim) }),
		Volumes:  []model.Volume{volume}, Templates: []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: volume.Name}}},
		Claims: map[string]*corev1.PersistentVolumeClaim{},
	}
	for turn, selected := range s.Claims {
		claim := selected.Claim
		m := &target.Member{Target: t, Name: model.ClaimMember(claim.Name), Turn: turn, Obstacle: selected.obstacle(), Pod: selected.user(), Wanted: true}
		if m.Pod != nil {
			m.PodName, m.Mounted = m.Pod.Name, []string{volume.Name}
		}
		t.Members, t.Claims[claim.Name], a.members[m.Name], a.claims[m.Name] = append(t.Members, m), claim, m, claim.Name
	}
	return t
}

func (s Selected) obstacle() *report.Report {
	switch {
	case len(s.Rivals) > 0:
		return report.Stall(v1alpha1.ReasonPolicyConflict,
			"PVC %s is also targeted by VolumePolicy %s, so this one leaves it alone. Delete one, or narrow its target.",
			s.Claim.Name, report.Clip(strings.Join(s.Rivals, ", "), report.MaxQuote))
	case s.Claim.DeletionTimestamp != nil || s.Claim.Status.Phase != corev1.ClaimBound:
		return report.Progressing("PVC %s is not bound, or is being deleted.", s.Claim.Name)
	}
	return nil
}

func (a adapter) Member(name string) *target.Member { return a.members[name] }

func (a adapter) ClaimName(m *target.Member, _ string) string { return a.claims[m.Name] }

func (a adapter) ChangeFor(m *target.Member) v1alpha1.VolumeChangeSpec {
	return v1alpha1.VolumeChangeSpec{SelectedClaim: a.claims[m.Name], Pod: m.PodName}
}

func (adapter) Cannot(level v1alpha1.Allow) string {
	switch level {
	case v1alpha1.AllowOnline:
		return ""
	case v1alpha1.AllowRestart:
		return "stop the PVC's pods yourself (claimSelector never stops a pod)"
	default:
		return "take the PVC out of spec.target"
	}
}

func (adapter) Order() target.Order { return nil }

func (adapter) Succeed(_, _ *corev1.PersistentVolumeClaim, _ bool) {}
