package change

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/internal/eviction"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/change/step"
)

// act performs one action. It returns an answer for a probe, and for a write that was refused.
func (r *Reconciler) act(ctx context.Context, state step.State, next step.Action) (*step.Answer, error) {
	vc := state.Change
	var refusal *report.Report
	var err error
	switch next.Verb {
	case step.Wait:
	case step.Record:
		err = r.record(ctx, state, next.Status)
	case step.Probe:
		refusal, err = r.probe(ctx, state, next)
		return &step.Answer{Refusal: refusal}, err
	case step.Request:
		refusal, err = Request(ctx, r.Client, next.Requests)
	case step.Nudge:
		err = Nudge(ctx, r.Client, next.Pod, next.Token)
	case step.Hold:
		refusal, err = hold(ctx, r.Client, next.Pod, vc.Name)
	case step.Evict:
		refusal, err = evict(ctx, r.Client, next.Pod, nil)
	case step.Order:
		r.channels.order(vc, next.Token)
	case step.Delete:
		ctrl.LoggerFrom(ctx).Info("Deleting", "object", next.Object.GetName(), "uid", next.Object.GetUID())
		return attempt(ctx, r.Client, next)
	case step.Create:
		return r.create(ctx, r.Client, state, next.Object)
	case step.Patch:
		return attempt(ctx, r.Client, next)
	case step.Wake:
		if err = r.record(ctx, state, next.Status); err == nil {
			err = wakeResizer(ctx, r.Client, next.Requests)
		}
	default:
		err = fmt.Errorf("unknown verb %q", next.Verb)
	}
	if refusal != nil {
		return &step.Answer{Refusal: refusal}, err
	}
	return nil, err
}

// probe tries every write of a change as a dry run, so that no pod stops for a request that would be refused.
func (r *Reconciler) probe(ctx context.Context, state step.State, next step.Action) (*report.Report, error) {
	vc, dryRun := state.Change, client.NewDryRunClient(r.Client)
	if refusal, err := Request(ctx, dryRun, next.Requests); refusal != nil || err != nil {
		return refusal, err
	}
	if len(next.Requests) > 1 {
		if refusal, err := r.checkQuotas(ctx, vc.Namespace, next.Requests); refusal != nil || err != nil {
			return refusal, err
		}
	}
	for _, object := range next.Objects {
		if answer, err := r.create(ctx, dryRun, state, object); answer != nil || client.IgnoreAlreadyExists(err) != nil {
			return refusalIn(answer), err
		}
	}
	for _, object := range next.Deletes {
		if answer, err := attempt(ctx, dryRun, step.Action{Verb: step.Delete, Object: object}); answer != nil || err != nil {
			return refusalIn(answer), err
		}
	}
	if next.Pod == nil {
		return nil, nil
	}
	if refusal := eviction.CheckAdmission(ctx, r.Client, next.Pod); refusal != nil {
		return refusal, nil
	}
	pods := append([]*corev1.Pod{next.Pod}, next.Companions...)
	for _, pod := range pods {
		if pod != next.Pod && pod.DeletionTimestamp != nil {
			continue
		}
		if refusal, err := hold(ctx, dryRun, pod, vc.Name); refusal != nil || err != nil {
			return refusal, err
		}
		if refusal, err := evict(ctx, r.Client, pod, []string{metav1.DryRunAll}); refusal != nil || err != nil {
			return refusal, err
		}
	}
	if len(pods) == 1 {
		return nil, nil
	}
	return r.checkBudgets(ctx, pods)
}

func refusalIn(answer *step.Answer) *report.Report {
	if answer == nil {
		return nil
	}
	return answer.Refusal
}
