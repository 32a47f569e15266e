package change

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/eviction"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/change"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/target"
	"stowage.dev/stowage/internal/volume/target/deployment"
)

// This is all that the controller knows of Deployments. Their pods are in no cache of its own unless they are held, so it reads them
// from the API server, and polls.

// gatePoll paces the wait for the API server to take new pods again.
const gatePoll = 20 * time.Millisecond

// heldIn returns the pods that are held in a change's name.
func heldIn(ctx context.Context, from client.Reader, change client.ObjectKey) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := from.List(ctx, &pods, client.InNamespace(change.Namespace), client.HasLabels{v1alpha1.HeldLabel})
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return model.HeldBy(&pod) != change.Name }), err
}

// observePods returns the pod that stands for a change's Deployment, and any that it should no longer hold.
func (r *Reconciler) observePods(ctx context.Context, key client.ObjectKey, seen *observation) error {
	held, err := heldIn(ctx, r.Cluster.Live, key)
	for i := range held {
		if !change.Holds(seen.Change, &held[i]) {
			seen.staleHold = &held[i]
		} else if held[i].UID == seen.Change.Status.Hold.PodUID {
			seen.pod = &held[i] // Its Deployment may be gone.
		}
	}
	if err != nil || seen.staleHold != nil || seen.Change == nil || !model.Busy(seen.Change) {
		return err
	}
	if seen.deployment, err = observe.Deployment(ctx, r.Cluster.Live, r.Cluster.Live, key.Namespace, seen.Change.Spec.Deployment); seen.deployment != nil {
		seen.deployment.Changes = []v1alpha1.VolumeChange{*seen.Change}
		seen.pod = cmp.Or(seen.pod, seen.deployment.Pod())
	}
	return err
}

func (r *Reconciler) observeDeployment(ctx context.Context, state *step.State, w *deployment.Workload) error {
	if w == nil {
		return nil
	}
	if state.Policy != nil {
		if err := r.Cluster.Complete(ctx, w, state.Policy); err != nil {
			return err
		}
	}
	w.Changes = []v1alpha1.VolumeChange{*state.Change} // The cache may not show its hold yet.
	state.Target = w.Target(state.Policy)
	state.Fleet = []*target.Target{state.Target}
	if pod := w.Pod(); pod != nil && state.Change.Status.Step == v1alpha1.StepEvicting && model.Gates(&state.Change.Spec) {
		// Any other answer may come from a rule that is asked first, and so tells nothing.
		state.GateOpen = client.IgnoreAlreadyExists(eviction.TryAgain(ctx, r.Client, pod)) == nil
	}
	return nil
}

// gated reports whether the API server still refuses new pods for a change. A pod's going is what makes its ReplicaSet try again ahead
// of its back-off, so that has to come last.
func (r *Reconciler) gated(ctx context.Context, pod *corev1.Pod) bool {
	if !model.IsDeploymentMember(model.MemberOfChange(model.HeldBy(pod))) {
		return false
	}
	err := eviction.TryAgain(ctx, r.Client, pod)
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "VolumeChange "+model.HeldBy(pod)+" lets it")
}

// pollOf is how often a change looks at its Deployment's pods.
func pollOf(vc *v1alpha1.VolumeChange) time.Duration {
	switch {
	case vc.Spec.Deployment == "":
		return 0
	case vc.Status.Step == v1alpha1.StepResuming && time.Since(model.StepTime(vc)) < time.Minute:
		return step.ProgressPoll
	}
	return model.PollInterval
}

// deploymentOfMember is nil if there is none.
func (r *Reconciler) deploymentOfMember(ctx context.Context, namespace, member string) (*deployment.Workload, error) {
	var all appsv1.DeploymentList
	err := r.Cluster.Cache.List(ctx, &all, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	for i := range all.Items {
		if name := all.Items[i].Name; model.DeploymentMember(name) == member {
			return observe.Deployment(ctx, r.Cluster.Live, r.Cluster.Live, namespace, name)
		}
	}
	return nil, err
}

func (r *Reconciler) ofDeployment(ctx context.Context, d client.Object) []ctrl.Request {
	return r.within(ctx, d.GetNamespace(), model.DeploymentMember(d.GetName()), anyChange)
}

func (r *Reconciler) ofDeploymentsClaim(ctx context.Context, claim client.Object) (requests []ctrl.Request) {
	users, err := r.Cluster.DeploymentsOf(ctx, claim.GetNamespace(), claim.GetName())
	for i := range users {
		requests = append(requests, r.ofDeployment(ctx, &users[i])...)
	}
	return append(requests, unfinished(ctx, nil, err, anyChange)...)
}

// checkBudgets finds a PodDisruptionBudget that would let each of some pods go, but not all. A dry run of each does not.
func (r *Reconciler) checkBudgets(ctx context.Context, pods []*corev1.Pod) (*report.Report, error) {
	var budgets policyv1.PodDisruptionBudgetList
	err := r.Cluster.Live.List(ctx, &budgets, client.InNamespace(pods[0].Namespace))
	for _, budget := range budgets.Items {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		ready := pick.Where(pods, func(pod *corev1.Pod) bool {
			return err == nil && model.IsReady(pod) && selector.Matches(labels.Set(pod.Labels))
		})
		if len(ready) > int(budget.Status.DisruptionsAllowed) {
			return report.Stall(v1alpha1.ReasonDisruptionBlocked, "%d pods share the PVCs and must stop together, but PodDisruptionBudget %s allows %d disruptions. "+
				"Lower its minAvailable, or raise its maxUnavailable.", len(ready), budget.Name, budget.Status.DisruptionsAllowed), nil
		}
	}
	return nil, err
}
