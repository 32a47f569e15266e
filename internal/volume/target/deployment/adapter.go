package deployment

import (
	"cmp"
	"iter"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// adapter is its own Order too, as a Deployment starts and stops its pods in none.
type adapter struct {
	deployment string
	member     *target.Member
	// claims are by the name of their volume.
	claims    map[string]string
	strangers []*corev1.Pod
}

// Target describes the Deployment as it is now. The policy is nil if it is gone.
func (w Workload) Target(policy *v1alpha1.VolumePolicy) *target.Target {
	template := &w.Spec.Template
	t := &target.Target{
		Kind: "Deployment", Name: w.Name, Targeted: policy != nil && Targets(policy, w.Name), IdleCounts: true,
		Replicas: min(int(ptr.Deref(w.Spec.Replicas, 1)), 1), Claims: w.Claims, Kept: w.Kept, Changes: w.Changes, Topology: w.Topology,
		Workload: target.Workload{
			Pod: template, Selector: w.Spec.Selector, MinReady: time.Duration(w.Spec.MinReadySeconds) * time.Second,
			Deleting: w.DeletionTimestamp != nil, Operated: len(w.OwnerReferences) > 0, SharesClaims: true,
		},
	}
	t.Volumes, t.Obstacle = w.declared(cmp.Or(policy, &v1alpha1.VolumePolicy{}))
	m := &target.Member{
		Target: t, Name: model.DeploymentMember(w.Name), PodName: w.Name, Wanted: t.Replicas > 0, Owned: true, Current: true,
		Mounted: model.MountedVolumes(&template.Spec),
	}
	own, strangers := w.users()
	if len(own) > 0 {
		m.Pod, m.PodName, m.Companions = own[0], own[0].Name, own[1:]
	}
	if w.Topology != nil {
		m.Next = NextPod(w.Deployment)
	}
	a := adapter{deployment: w.Name, member: m, claims: map[string]string{}, strangers: strangers}
	for _, volume := range Volumes(w.Deployment) {
		a.claims[volume.Name] = volume.Claim
		t.Templates = append(t.Templates, corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: volume.Name}})
	}
	t.Adapter, t.Members = a, []*target.Member{m}
	return t
}

func (a adapter) Member(name string) *target.Member {
	if name != a.member.Name {
		return nil
	}
	return a.member
}

func (a adapter) ClaimName(_ *target.Member, volume string) string { return a.claims[volume] }

func (a adapter) ChangeFor(*target.Member) v1alpha1.VolumeChangeSpec {
	return v1alpha1.VolumeChangeSpec{Deployment: a.deployment, Pod: a.deployment}
}

// Succeed lets the manifest of the old claim be applied to its successor. That is bound from the start, so its selector and source do nothing.
func (adapter) Succeed(old, successor *corev1.PersistentVolumeClaim, restored bool) {
	was, spec := old.Spec.DeepCopy(), &successor.Spec
	spec.Selector, spec.DataSource, spec.DataSourceRef, spec.Resources.Limits = was.Selector, was.DataSource, was.DataSourceRef, was.Resources.Limits
	successor.ManagedFields = pick.Where(old.ManagedFields, func(write metav1.ManagedFieldsEntry) bool {
		return write.Manager != model.FieldManager && write.Subresource == ""
	})
	asked, _, err := pending.Manifest(old)
	if err != nil {
		return // The policy stalls on it.
	}
	// A driver may have given the old volume more than was asked for, and so the new one has as much.
	if size := asked.Spec.Resources.Requests; !restored && size != nil &&
		size.Storage().Cmp(*was.Resources.Requests.Storage()) >= 0 && size.Storage().Cmp(*spec.Resources.Requests.Storage()) < 0 {
		spec.Resources.Requests = size
	}
	_ = pending.RecordManifest(successor, asked) // Without it, the manifest's next apply says the same.
}

func (adapter) Cannot(v1alpha1.Allow) string { return "" }

func (a adapter) Order() target.Order { return a }

// Obstacle waits for no rollout, which may itself be waiting for a volume.
func (a adapter) Obstacle(m *target.Member, _ target.Purpose, budget *target.Budget) *report.Report {
	ready := len(pick.Where(append(slices.Clip(m.Companions), m.Pod), model.IsReady))
	switch {
	case len(a.strangers) > 0:
		return report.Stall(v1alpha1.ReasonVolumeInUse, "The pods of Deployment %s must restart, but pod %s also uses their PVCs. Stop that pod.", a.deployment, a.strangers[0].Name)
	case model.Starting(m.Pod, budget.Now):
		return report.Progressing("Waiting for pod %s to finish starting.", m.PodName)
	case ready > budget.Limit():
		return report.Stall(v1alpha1.ReasonDisruptionBlocked,
			"The %d pods of Deployment %s share its PVCs, and must all stop together. Set spec.maxUnavailable to %[1]d, or scale the Deployment down.", ready, a.deployment)
	}
	return nil
}

func (adapter) AwaitsRollout(*target.Member, target.Purpose) bool { return false }
func (adapter) WouldReturn(*target.Member, *target.Budget) bool   { return true }
func (adapter) BehindAnother(*target.Member) bool                 { return false }
func (adapter) ReturnsAfter(string, *target.Member) bool          { return true }
func (adapter) Followers(*target.Member) iter.Seq[string]         { return slices.Values([]string(nil)) }
func (adapter) ChangesWithRestarts() bool                         { return false }
