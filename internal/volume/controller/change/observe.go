package change

import (
	"context"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/plan"
)

type observation struct {
	plan.ChangeState
	pod *corev1.Pod
	// staleHold is a pod held in the name of a change that is gone, or past needing it.
	staleHold *corev1.Pod
	// early means that the cache has yet to show the change, and so may lack its rivals too.
	early bool
}

func (r *Reconciler) observe(ctx context.Context, from client.Reader, key client.ObjectKey, change *v1alpha1.VolumeChange) (observation, error) {
	seen := observation{ChangeState: plan.ChangeState{Now: time.Now(), Change: change}}
	pod, err := observe.Find[corev1.Pod](ctx, from, key.Namespace, plan.PodOfChange(key.Name))
	if err != nil {
		return seen, err
	}
	if seen.pod = pod; plan.HeldBy(pod) == key.Name && !plan.Holds(seen.Change, pod) {
		seen.staleHold = pod
		return seen, nil
	}
	if seen.Change == nil || !plan.Busy(seen.Change) {
		return seen, nil
	}
	if plan.Drains(change) {
		left, err := r.Cluster.Drain.Left(ctx, from)
		if seen.Draining = left > 0; err != nil {
			return seen, err
		}
	}
	if change.Status.Step == v1alpha1.StepPending {
		if err := r.observeRival(ctx, &seen); err != nil {
			return seen, err
		}
	}
	if seen.Policy, err = policyOf(ctx, from, seen.Change); err != nil {
		return seen, err
	}
	if err := observeSet(ctx, from, &seen.ChangeState, pod); err != nil {
		return seen, err
	}
	if seen.Policy != nil && seen.Set != nil {
		if err := r.observeTarget(ctx, from, &seen.ChangeState); err != nil {
			return seen, err
		}
	}
	if len(seen.Change.Spec.Moves) > 0 {
		seen.Move, err = r.observeMove(ctx, seen.Change, pod)
	}
	return seen, err
}

// observeRival finds a change that the policy missed. A cache that has gone back in time may choose a name that has
// been pruned since, and two changes would take each other's stamps and holds.
func (r *Reconciler) observeRival(ctx context.Context, seen *observation) error {
	pod := plan.PodOfChange(seen.Change.Name)
	set, _, named := plan.SplitOrdinal(pod)
	if !named {
		return nil // The plan cancels it.
	}
	changes, err := r.Cluster.Changes(ctx, seen.Change.Namespace, set)
	seen.early = true
	for i := range changes {
		if other := &changes[i]; other.UID == seen.Change.UID {
			seen.early = false
		} else if plan.PodOfChange(other.Name) == pod && plan.Busy(other) {
			seen.Rival = other.Name
		}
	}
	return err
}

func (r *Reconciler) observeTarget(ctx context.Context, from client.Reader, world *plan.ChangeState) (err error) {
	world.Classes, err = r.Cluster.Classes(ctx)
	return errors.Join(err, r.Cluster.AddRivals(ctx, world.Set, world.Policy), r.observeClaims(ctx, from, world), observeKept(ctx, from, world))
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

// observeSet reads all the policy's pods only when one may be evicted.
func observeSet(ctx context.Context, from client.Reader, world *plan.ChangeState, pod *corev1.Pod) error {
	name := world.Change.Spec.StatefulSet
	if world.Policy != nil && plan.MayEvict(world.Change) {
		targets, err := observe.Targets(ctx, from, world.Policy)
		if err != nil {
			return err
		}
		world.Fleet, err = observe.WithPods(ctx, from, targets...)
		if i := slices.IndexFunc(world.Fleet, func(set plan.Set) bool { return set.Name == name }); i >= 0 {
			world.Set = &world.Fleet[i]
		}
		if err != nil || world.Set != nil {
			return err
		}
	}
	set, err := observe.Find[appsv1.StatefulSet](ctx, from, world.Change.Namespace, name)
	if set == nil {
		return err
	}
	world.Set = &plan.Set{StatefulSet: set, Pods: map[int]*corev1.Pod{}, Claims: map[string]*corev1.PersistentVolumeClaim{}}
	if pod != nil {
		_, ordinal, _ := plan.SplitOrdinal(pod.Name)
		world.Set.Pods[ordinal] = pod
	}
	return nil
}

// +kubebuilder:rbac:groups="",resources=events,verbs=list

func (r *Reconciler) observeClaims(ctx context.Context, from client.Reader, world *plan.ChangeState) error {
	world.Attached = sets.New[string]()
	for _, volume := range plan.VolumeNames(world.Policy, world.Set.StatefulSet) {
		name := plan.ClaimName(volume, world.Change.Spec.Pod)
		claim, err := observe.Find[corev1.PersistentVolumeClaim](ctx, from, world.Change.Namespace, name)
		if err != nil {
			return err
		}
		if claim == nil {
			continue
		}
		world.Set.Claims[name] = claim
		attached, err := r.Cluster.Attached(ctx, claim)
		if err != nil {
			return err
		}
		if attached {
			world.Attached.Insert(name)
		}
		if plan.ReadsEvents(world.Change, claim, world.Now) {
			var events corev1.EventList
			about := client.MatchingFields{"involvedObject.uid": string(claim.UID)}
			if err := r.Cluster.Live.List(ctx, &events, client.InNamespace(claim.Namespace), about); err != nil {
				return err
			}
			world.Events = append(world.Events, events.Items...)
		}
	}
	return nil
}
