package autosize

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
)

// budgetWindow is the rolling time within which a provider counts the changes of a volume.
const budgetWindow = 24 * time.Hour

// pace is how often a claim may grow by itself: its cooldown, and its provider's budget of changes.
type pace struct {
	// wait says why it may not grow before allowedAt. It is nil if it may now.
	wait      *report.Report
	allowedAt time.Time
	// changes are those that count against the budget now, oldest first.
	changes []metav1.Time
	// blind is how long no other growth is allowed after one that is made now.
	blind time.Duration
	// share is how long that growth has to last for the budget to suffice.
	share time.Duration
}

func (r *Sizer) paceOf(n need.Need) pace {
	var p pace
	var budget int
	if class := r.Classes.Of(n.Claim); class != nil {
		p.blind, budget = r.Classes.Cooldowns[class.Provisioner], r.Classes.ChangesPerDay[class.Provisioner]
	}
	if own := n.Volume.AutoGrow.Cooldown; own != nil {
		p.blind = own.Duration
	}
	if p.allowedAt = model.LastResized(n.Claim).Add(p.blind); r.Now.Before(p.allowedAt) {
		p.wait = report.Progressing("PVC %s is filling up, and grows when its cooldown ends at %s.", n.Claim.Name, p.allowedAt.UTC().Format(time.RFC3339))
	}
	if budget <= 0 {
		return p
	}

	p.changes = recentChanges(n.Claim, budget, r.Now)
	refilledAt := r.Now.Add(budgetWindow)
	if len(p.changes) > 0 {
		refilledAt = p.changes[0].Add(budgetWindow)
	}
	left := budget - len(p.changes)
	if left == 0 && refilledAt.After(p.allowedAt) {
		p.allowedAt, p.wait = refilledAt, report.Progressing("PVC %s is filling up, but its provider allows only %d changes in 24 hours. It grows at %s.",
			n.Claim.Name, budget, refilledAt.UTC().Format(time.RFC3339))
	}
	p.share = refilledAt.Sub(r.Now) / time.Duration(max(left, 1))
	if left <= 1 {
		p.blind = max(p.blind, p.share)
	}
	return p
}

// recentChanges joins what the last target recorded with the last change, which is all that Kubernetes remembers.
func recentChanges(claim *corev1.PersistentVolumeClaim, most int, now time.Time) []metav1.Time {
	target, _ := model.AutoTargetOf(claim)
	last := model.LastResized(claim)
	changes := slices.DeleteFunc(target.Changes, func(at metav1.Time) bool { return !at.Time.Before(last) })
	changes = slices.DeleteFunc(append(changes, metav1.NewTime(last)), func(at metav1.Time) bool { return now.Sub(at.Time) >= budgetWindow })
	slices.SortFunc(changes, func(a, b metav1.Time) int { return a.Compare(b.Time) })
	return changes[max(0, len(changes)-most):]
}
