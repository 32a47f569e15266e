package rollout

import (
	"cmp"
	"slices"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
	"stowage.dev/stowage/internal/volume/target"
)

// restartsLast reports whether a pod has asked to be stopped after the others. One that is down has nothing to spare.
func (p *MemberWork) restartsLast() bool {
	return model.IsReady(p.Pod) && p.Pod.Annotations[v1alpha1.RestartLastAnnotation] == "true"
}

// lastAfterOthers sorts the pods that restart last behind the others.
func lastAfterOthers(a, b *MemberWork) int {
	switch {
	case a.restartsLast() == b.restartsLast():
		return 0
	case a.restartsLast():
		return 1
	default:
		return -1
	}
}

// Queue names pods that are ahead of those which restart last. It takes only pods that get on by themselves: waiting
// for one that needs the user, or needs the restart of a last pod, could go on for ever.
type Queue struct {
	// rollback is kept apart because a rollback waits for nothing but other rollbacks.
	restart, rollback string
}

func (q *Queue) add(pod *MemberWork, rollsBack bool) {
	if pod.restartsLast() {
		return
	}
	q.restart = cmp.Or(q.restart, pod.PodName)
	if rollsBack {
		q.rollback = cmp.Or(q.rollback, pod.PodName)
	}
}

// AddUnderWay takes the pods whose restart has begun, or may follow from online growth, which can fall back.
func (q *Queue) AddUnderWay(work *TargetWork) {
	growing := slices.ContainsFunc(work.Pods, func(pod *MemberWork) bool {
		return pod.Advances() && pod.Change.Spec.Expansion == v1alpha1.ExpansionOnline
	})
	for _, pod := range work.Pods {
		switch {
		case pod.Advances() && (model.TakesRoom(pod.Change) || len(need.RestartsOf(pod.Needs)) > 0):
			q.add(pod, pod.Change.Spec.Operation == v1alpha1.OperationRollback)
		case growing && pod.growsOnline():
			q.add(pod, false)
		}
	}
}

// addCandidate takes a pod that has just been started on, or told to wait.
func (q *Queue) addCandidate(c Candidate, order target.Order) {
	foreign := c.Pod != nil && !c.Owned
	// A pod that its controller does not get to is spoken for by the one before it.
	if c.Waiting == nil || (!c.Waiting.Stalled && !foreign && !order.BehindAnother(c.Member)) {
		q.add(c.MemberWork, c.rollsBack())
	}
}

// obstacle says which pod a candidate lets go first, if any.
func (q *Queue) obstacle(c Candidate) *report.Report {
	ahead := q.restart
	if c.rollsBack() {
		ahead = q.rollback
	}
	if ahead == "" || !c.restartsLast() {
		return nil
	}
	return report.Progressing("Pod %s restarts after pod %s, as it has the annotation %s.", c.PodName, ahead, v1alpha1.RestartLastAnnotation)
}

// Advances reports whether the pod has a change that needs nobody's help.
func (p *MemberWork) Advances() bool {
	return p.Change != nil && !report.Of(p.Change.Status.Conditions).Stalled
}
