package change

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/change"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/target/deployment"
)

type observation struct {
	step.State
	pod *corev1.Pod
	// deployment is nil unless the change is for one that exists.
	deployment *deployment.Workload
	// staleHold is a pod held in the name of a change that is gone, or past needing it.
	staleHold *corev1.Pod
	// early means that the cache has yet to show the change, and so may lack its rivals too.
	early bool
}

func (r *Reconciler) observe(ctx context.Context, from client.Reader, key client.ObjectKey, vc *v1alpha1.VolumeChange) (observation, error) {
	seen := observation{State: step.State{Now: time.Now(), Change: vc, HoldLead: r.HoldLead}}
	err := r.observePod(ctx, from, key, &seen)
	if err != nil || seen.staleHold != nil || seen.Change == nil || !model.Busy(seen.Change) {
		return seen, err
	}
	if model.Drains(vc) {
		left, err := r.Cluster.Drain.Left(ctx, from)
		if seen.Draining = left > 0; err != nil {
			return seen, err
		}
	}
	if vc.Status.Step == v1alpha1.StepPending {
		if err := r.observeRival(ctx, &seen); err != nil {
			return seen, err
		}
	}
	if seen.Policy, err = policyOf(ctx, from, seen.Change); err != nil {
		return seen, err
	}
	if err := r.observeTarget(ctx, from, &seen); err != nil {
		return seen, err
	}
	if len(seen.Change.Spec.Moves) > 0 {
		seen.MoveState, err = r.observeMove(ctx, seen.Change, seen.pod)
	}
	return seen, err
}

// observePod goes by the change's name, as the change itself may be gone.
func (r *Reconciler) observePod(ctx context.Context, from client.Reader, key client.ObjectKey, seen *observation) (err error) {
	member := model.MemberOfChange(key.Name)
	if model.IsDeploymentMember(member) {
		return r.observePods(ctx, key, seen)
	}
	if seen.pod, err = observe.Find[corev1.Pod](ctx, from, key.Namespace, member); model.HeldBy(seen.pod) == key.Name && !change.Holds(seen.Change, seen.pod) {
		seen.staleHold = seen.pod
	}
	return err
}

// observeRival finds a change that the policy missed. A cache that has gone back in time may choose a name that has
// been pruned since, and two changes would take each other's stamps and holds.
func (r *Reconciler) observeRival(ctx context.Context, seen *observation) error {
	member := model.MemberOfChange(seen.Change.Name)
	if member == "" {
		return nil // step.Run.Match cancels it.
	}
	changes, err := r.Cluster.ChangesOfMember(ctx, seen.Change.Namespace, member)
	seen.early = true
	for i := range changes {
		if other := &changes[i]; other.UID == seen.Change.UID {
			seen.early = false
		} else if model.Busy(other) {
			seen.Rival = other.Name
		}
	}
	return err
}

func policyOf(ctx context.Context, from client.Reader, change *v1alpha1.VolumeChange) (*v1alpha1.VolumePolicy, error) {
	owner := metav1.GetControllerOf(change)
	if owner == nil || owner.Kind != "VolumePolicy" {
		return nil, nil
	}
	policy, err := observe.Find[v1alpha1.VolumePolicy](ctx, from, change.Namespace, owner.Name)
	if policy == nil || policy.UID != owner.UID {
		return nil, err
	}
	return policy, nil
}
