package change

import (
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/change"
)

// +kubebuilder:rbac:groups="",resources=limitranges;resourcequotas;services,verbs=list
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=list

// create makes a mover or a claim in a form that its namespace admits, and returns an answer if there is none.
func (r *Reconciler) create(ctx context.Context, writer client.Client, world change.State, object change.Object) (*change.Answer, error) {
	pod, isMover := object.(*corev1.Pod)
	if isMover {
		pod = pod.DeepCopy()
		if refusal, err := r.fitMover(ctx, world, pod); err != nil {
			return nil, err
		} else if refusal != nil {
			return &change.Answer{Refusal: refusal}, nil
		}
		object = pod
	}
	answer, err := attempt(ctx, writer, change.Action{Verb: change.Create, Object: object})
	spare := change.SpareLabels(world, object)
	if answer == nil || answer.NamespaceGoing || answer.Refusal.Reason != v1alpha1.ReasonRequestRefused || len(spare) == 0 {
		return answer, err
	}
	demanded, answer, err := demandedLabels(ctx, client.NewDryRunClient(writer), object, spare)
	if answer != nil || err != nil {
		return answer, err
	}
	selectors, err := r.selectors(ctx, world, object)
	if err != nil {
		return nil, err
	}
	answer, err = createWith(ctx, writer, object, change.Disguise(object, demanded, selectors))
	if answer == nil || isMover {
		return answer, err
	}
	// A claim that the workload's selector finds does less harm than an old volume with no claim.
	return createWith(ctx, writer, object, demanded)
}

func createWith(ctx context.Context, writer client.Writer, object change.Object, labels map[string]string) (*change.Answer, error) {
	return attempt(ctx, writer, change.Action{Verb: change.Create, Object: change.Labelled(object, labels)})
}

// demandedLabels finds out which labels an object is refused without, whatever the refusal's words. It has an answer
// if all of them do not suffice.
func demandedLabels(ctx context.Context, dryRun client.Writer, object change.Object, spare map[string]string) (map[string]string, *change.Answer, error) {
	try := func(labels map[string]string) (*change.Answer, error) {
		answer, err := createWith(ctx, dryRun, object, labels)
		return answer, client.IgnoreAlreadyExists(err)
	}
	if answer, err := try(spare); answer != nil || err != nil {
		return nil, answer, err
	}
	for _, key := range slices.Sorted(maps.Keys(spare)) {
		fewer := maps.Clone(spare)
		delete(fewer, key)
		if answer, err := try(fewer); err != nil {
			return nil, nil, err
		} else if answer == nil {
			spare = fewer
		}
	}
	return spare, nil, nil
}

func (r *Reconciler) fitMover(ctx context.Context, world change.State, pod *corev1.Pod) (*report.Report, error) {
	var (
		quotas    corev1.ResourceQuotaList
		ranges    corev1.LimitRangeList
		selectors []change.Selector
		err       error
	)
	settings, here := world.Policy.Spec.Mover, client.InNamespace(pod.Namespace)
	if len(settings.Labels) > 0 {
		selectors, err = r.selectors(ctx, world, pod)
	}
	if err := errors.Join(err, r.Cluster.Live.List(ctx, &quotas, here), r.Cluster.Live.List(ctx, &ranges, here)); err != nil {
		return nil, err
	}
	change.FitMover(pod, settings.Resources, quotas.Items, ranges.Items)
	return change.CheckMoverMetadata(settings, pod, selectors), nil
}

func (r *Reconciler) selectors(ctx context.Context, world change.State, object change.Object) ([]change.Selector, error) {
	var (
		services corev1.ServiceList
		budgets  policyv1.PodDisruptionBudgetList
		err      error
	)
	if _, isPod := object.(*corev1.Pod); isPod {
		here := client.InNamespace(object.GetNamespace())
		err = errors.Join(r.Cluster.Live.List(ctx, &services, here), r.Cluster.Live.List(ctx, &budgets, here))
	}
	return change.Selectors(world, services.Items, budgets.Items), err
}
