package target

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
)

// Budget holds the pods that are down, across all that a policy targets, against its maxUnavailable.
type Budget struct {
	Now   time.Time
	limit int
	// down are the pods that exist and are unavailable, or that a change is about to stop. They are by the name of their target.
	down  map[string]sets.Set[string]
	count int
	// Stuck are those among them that show no sign of coming up.
	Stuck sets.Set[string]
	// missing counts the pods that should exist and do not. barred counts those of them that wait for a stuck pod.
	missing, barred int
	// orders are by the name of their target, and are filled in on first use.
	orders map[string]Order
}

// BudgetOf counts the pods of some targets.
func BudgetOf(targets []*Target, policy *v1alpha1.VolumePolicy, now time.Time) *Budget {
	b := &Budget{Now: now, limit: model.MaxUnavailable(policy), down: map[string]sets.Set[string]{}, Stuck: sets.New[string](), orders: map[string]Order{}}
	for _, t := range targets {
		missing, stuckBefore := t.Replicas, b.Stuck.Len()
		for _, m := range t.Members {
			if !m.Wanted || m.Pod == nil {
				continue
			}
			missing--
			if m.Available(now) {
				continue
			}
			b.markDown(m)
			if !model.IsReady(m.Pod) && m.Pod.DeletionTimestamp == nil && !model.Young(m.Pod, now) {
				b.Stuck.Insert(m.PodName)
			}
		}
		b.missing += missing
		if t.Workload.OneByOne && b.Stuck.Len() > stuckBefore {
			b.barred += missing
		}
	}
	return b
}

// Available reports whether the pod has been Ready for as long as its workload asks.
func (m *Member) Available(now time.Time) bool {
	since, ready := model.ReadySince(m.Pod)
	minReady := m.Target.Workload.MinReady
	return ready && (minReady == 0 || !now.Before(since.Add(minReady)))
}

func (b *Budget) markDown(m *Member) {
	if b.down[m.Target.Name] == nil {
		b.down[m.Target.Name] = sets.New[string]()
	}
	if !b.down[m.Target.Name].Has(m.PodName) {
		b.down[m.Target.Name].Insert(m.PodName)
		b.count++
	}
}

// Down names a target's pods that count as down.
func (b *Budget) Down(t *Target) sets.Set[string] { return b.down[t.Name] }

// Order is a target's, made once.
func (b *Budget) Order(t *Target) Order {
	if b.orders[t.Name] == nil {
		b.orders[t.Name] = t.Order()
	}
	return b.orders[t.Name]
}

// Reserve counts a pod as down for a change that is to stop it or is waiting for its return.
func (b *Budget) Reserve(m *Member) {
	if m.Pod != nil {
		b.markDown(m)
		b.Stuck.Delete(m.PodName)
	}
}

// GiveBack counts a reserved pod as available, now that it has been replaced.
func (b *Budget) GiveBack(m *Member) {
	if down := b.Down(m.Target); down.Has(m.PodName) {
		down.Delete(m.PodName)
		b.count--
	}
	if b.Order(m.Target).ChangesWithRestarts() {
		delete(b.orders, m.Target.Name)
	}
}

// Limit is how many pods may be down in all.
func (b *Budget) Limit() int { return b.limit }

// Room is how many more pods may be down.
func (b *Budget) Room() int { return b.limit - b.count - b.missing }

// HasRoomFor reports whether a pod may be down, counting it only once.
func (b *Budget) HasRoomFor(m *Member) bool {
	return b.Room() > 0 || (b.Room() == 0 && b.Down(m.Target).Has(m.PodName))
}

// Obstacle says why a pod may not be evicted now, or is nil if it may.
func (b *Budget) Obstacle(m *Member, purpose Purpose) *report.Report {
	if m.Pod == nil || m.Pod.DeletionTimestamp != nil || !m.Owned {
		return report.Progressing("Waiting for %s to run pod %s.", m.Target, m.PodName)
	}
	return b.Order(m.Target).Obstacle(m, purpose, b)
}

// StuckStall is a stall if the stuck pods alone leave no room. Otherwise the rollout goes on by itself.
func (b *Budget) StuckStall(pod *corev1.Pod) *report.Report {
	if b.Stuck.Len() == 0 || b.Stuck.Len()+b.barred < b.limit {
		return nil
	}
	return report.Stall(v1alpha1.ReasonDisruptionBlocked,
		"Pod %s must restart, but maxUnavailable is %d and these pods are not Ready: %s. Make them Ready, or raise spec.maxUnavailable.",
		pod.Name, b.limit, report.Clip(strings.Join(sets.List(b.Stuck), ", "), report.MaxQuote))
}
