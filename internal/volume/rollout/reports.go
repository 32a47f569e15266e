package rollout

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/eviction"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
)

// Reports lists all that keeps the target from being done, with work under way ahead of work that waits for it.
func (w *TargetWork) Reports() []*report.Report {
	if w.Recreate != nil && w.Recreate.Stalled {
		return []*report.Report{w.Recreate}
	}
	if stall := cmp.Or(w.heldForDeletedClaim(), w.Obstacle); stall != nil {
		return []*report.Report{stall}
	}
	var underWay, waiting []*report.Report
	missing := w.Replicas * len(w.Volumes)
	for _, pod := range w.Pods {
		if pod.Wanted {
			missing -= len(pod.Needs)
		}
		if said := pod.ChangeReport(); said != nil && !pod.awaitsUpgrade() {
			underWay = append(underWay, said)
		}
		if said := pod.podReport(); said != nil {
			waiting = append(waiting, said)
		}
		for _, n := range pod.Needs {
			if !n.Satisfied() && (!n.Idle || (w.IdleCounts && n.Stalled())) {
				waiting = append(waiting, cmp.Or(n.Report, pod.Waiting, report.Progressing("PVC %s has yet to change.", n.Claim.Name)))
			}
		}
	}
	if w.reshapeFault != nil {
		waiting = append(waiting, w.reshapeFault)
	}
	if missing > 0 {
		waiting = append(waiting, report.Progressing("Waiting for %s to create %d more.", w.Target, missing))
	}
	return append(underWay, waiting...)
}

// ChangeReport describes the pod's change, unless it has none or one for idle claims alone.
func (p *MemberWork) ChangeReport() *report.Report {
	if p.Change == nil {
		return nil
	}
	idle := model.Grows(p.Change) && !slices.ContainsFunc(p.Needs, func(n need.Need) bool { return !n.Idle && p.changes(n) })
	switch said := report.Of(p.Change.Status.Conditions); {
	case idle && (!p.Target.IdleCounts || !said.Stalled):
		return nil
	case p.Change.Status.Step.Finished():
		return report.Progressing("Cleaning up after VolumeChange %s.", p.Change.Name)
	case said.Reason != "":
		return &said
	}
	return report.Progressing("Changing the PVCs of pod %s.", p.PodName)
}

// podReport says what a pod waits for that is no matter of one existing claim.
func (p *MemberWork) podReport() *report.Report {
	switch {
	case p.Fills.Stall != nil:
		return p.Fills.Stall
	case p.Relocation.Obstacle != nil:
		return p.Relocation.Obstacle
	case p.Change == nil && len(p.Fills.Needs) > 0:
		return cmp.Or(p.Waiting, report.Progressing("The new volumes of pod %s have yet to be filled.", p.PodName))
	case p.Change == nil && p.Outdated:
		return cmp.Or(p.Waiting, report.Progressing("Pod %s has yet to restart with its new volume.", p.PodName))
	case p.Change == nil && p.Misnamed:
		return cmp.Or(p.Waiting, report.Progressing("Pod %s has yet to restart under its new Service.", p.PodName))
	}
	return nil
}

// Rows yields each of the member's needs, with what its change has to say, and its row in the status.
func (p *MemberWork) Rows(yield func(need.Need, v1alpha1.ClaimStatus) bool) {
	for _, n := range p.Needs {
		if (p.changes(n) || p.Moves(n)) && n.Way != "" {
			n.Report = new(report.Of(p.Change.Status.Conditions))
		} else if n.Way == v1alpha1.ExpansionOffline {
			n.Report = p.Waiting
		}
		row := n.Row(p.PodName)
		if p.Moves(n) && !n.Stalled() && !n.Satisfied() {
			row.State = v1alpha1.ClaimMoving
		}
		if !yield(n, row) {
			return
		}
	}
}

// heldForDeletedClaim finds a pod that stays down, past maxDowntime too, because its claim cannot be made again.
func (w *TargetWork) heldForDeletedClaim() *report.Report {
	for _, member := range w.Members {
		pod := member.Pod
		if model.HeldBy(pod) == "" {
			continue
		}
		for i, name := range eviction.ClaimNames(pod) {
			own := slices.ContainsFunc(w.Templates, func(t corev1.PersistentVolumeClaim) bool { return member.ClaimName(t.Name) == name })
			switch claim := w.Claims[name]; {
			case pod.Annotations[v1alpha1.SavedClaimAnnotation+strconv.Itoa(i)] == "" || !own:
			case claim == nil:
				return report.Stall(v1alpha1.ReasonClaimDeleted, "Pod %s stays down until Stowage can recreate its deleted PVC %s. The data is safe. "+
					"Lift the quota or the rule that `kubectl events -n %s --for %s/%s` names.", pod.Name, name, pod.Namespace, strings.ToLower(w.Kind), w.Name)
			case claim.DeletionTimestamp != nil && !slices.Contains(claim.Finalizers, model.ClaimProtection):
				return report.Stall(v1alpha1.ReasonClaimDeleted, "Pod %s stays down until its deleted PVC %s has gone, and can be recreated. The data is safe. "+
					"Let the owners of the finalizers %v finish, or remove those.", pod.Name, name, claim.Finalizers)
			}
		}
	}
	return nil
}
