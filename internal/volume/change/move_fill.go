package change

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
)

const (
	// fillPatience is how long a fill's last pass may take. There is no old volume to release the pod on.
	fillPatience = 24 * time.Hour
	// resultLifetime is how long a fill's last pass counts. Its sources stay usable, so no fence vouches for them.
	resultLifetime = time.Minute
)

// betweenSets reports whether a fill should sit out the absence of its set, which an upgrade may delete and make again.
func (m *moving) betweenSets() bool {
	if m.Policy == nil || m.Policy.DeletionTimestamp != nil || m.Policy.Spec.Paused || (m.Target != nil && !m.Target.Workload.Deleting) {
		return false
	}
	return !slices.ContainsFunc(m.transfers, func(t transfer) bool {
		return len(model.Override(m.Policy, t.Volume).From) == 0 || m.lostSource(t)
	})
}

func (m *moving) lostSource(t transfer) bool {
	sources := m.sources(t)
	return len(sources) < len(t.From) ||
		slices.ContainsFunc(sources, func(source *corev1.PersistentVolumeClaim) bool { return source.DeletionTimestamp != nil })
}

func (m *moving) beginFill() Action {
	for _, t := range m.transfers {
		if t.claim == nil {
			return create(m.placeholder(t))
		}
	}
	switch {
	case m.Answer == nil:
		return Action{Verb: Probe, Objects: m.toCreate()}
	case m.refusal() != nil:
		return m.postpone(m.refusal())
	}
	return m.recordCopying()
}

// placeholder takes the claim's name, so that the set cannot make an empty volume under it. No provisioner knows its
// data source, and no existing volume matches its selector, so it stays Pending until one is reserved for it.
func (m *moving) placeholder(t transfer) *corev1.PersistentVolumeClaim {
	claim := m.claimFor(t, t.name)
	claim.Labels, claim.Annotations = filledLabels(m.sources(t)), portable(m.sources(t)[0].Annotations)
	claim.Spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: &v1alpha1.GroupVersion.Group, Kind: "VolumeChange", Name: m.Change.Name}
	claim.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{v1alpha1.RoleLabel: "filled"}}
	return claim
}

// placeholderUnwanted is true only while the set is seen not to need the claim, or its pod would start on an empty one.
func (m *moving) placeholderUnwanted(t transfer) bool {
	asked := m.Policy != nil && m.Policy.DeletionTimestamp == nil && len(model.Override(m.Policy, t.Volume).From) > 0
	return !asked && t.claim != nil && model.AwaitsFill(t.claim) && t.claim.DeletionTimestamp == nil &&
		m.Target != nil && !m.Target.Workload.Deleting && !m.Target.Has(t.Volume) && len(m.Target.Reshaped()) == 0
}

func (m *moving) awaitUpgrade() Action {
	switch {
	case !m.member.Fills.Named:
		var names []string
		for _, t := range m.transfers {
			names = append(names, t.Volume)
		}
		return m.record(v1alpha1.StepCopying, report.Progressing("Waiting for %s to get the claim templates [%s].",
			m.Target, strings.Join(names, ", ")))
	case m.member.Outdated:
		if action, due := m.showDowntime(); due {
			return action
		}
		return m.prepare()
	default:
		return m.record(v1alpha1.StepFinishing, m.finishing())
	}
}

// sourceUser returns a pod that may be writing to a source. One that is not scheduled waits for the filled claim.
func (m *moving) sourceUser() *corev1.Pod {
	for _, t := range m.transfers {
		for _, source := range m.sources(t) {
			for _, pod := range m.users(source.Name) {
				if pod.Spec.NodeName != "" {
					return pod
				}
			}
		}
	}
	return nil
}

func (m *moving) finishFill() Action {
	user := m.sourceUser()
	outdated := m.member.Outdated && m.pod.DeletionTimestamp == nil
	switch {
	case m.finalPassOrdered() && (user != nil || outdated || !m.member.Fills.Named):
		return m.loseMover("its sources were used during its last pass")
	case !m.member.Fills.Named:
		return m.postpone(report.Progressing("%s no longer has the new claim templates.", m.Target))
	case outdated:
		return m.postpone(report.Progressing("Pod %s was made again without its new volumes.", m.pod.Name))
	case user != nil && user.DeletionTimestamp != nil:
		return m.record(v1alpha1.StepFinishing, m.finishing()).recheckAfter(progressPoll)
	case user != nil:
		return m.record(v1alpha1.StepFinishing, report.Stall(v1alpha1.ReasonVolumeInUse,
			"Pod %s still uses a volume that those of pod %s are filled from. Stop it.", user.Name, m.Change.Spec.Pod)).recheckAfter(model.PollInterval)
	}
	if action, busy := m.setUp(); busy {
		return action
	}
	if !m.finalPassOrdered() {
		if action, busy := m.catchUp(); busy {
			return action
		}
	}
	if action, busy := m.finalPass(fillPatience, time.Time{}); busy {
		return action
	}
	if m.Now.Sub(model.EndedAt(m.Move.Mover)) > resultLifetime {
		return m.loseMover("its last pass was too long ago")
	}
	return m.commit()
}
