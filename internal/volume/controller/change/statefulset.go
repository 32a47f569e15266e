package change

import (
	"context"
	"errors"
	"maps"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/change"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/target"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// This is all that the controller knows of StatefulSets: how to read one, and which changes its objects concern.

// observeSet reads all the policy's pods only when one may be evicted.
func (r *Reconciler) observeSet(ctx context.Context, from client.Reader, state *step.State, pod *corev1.Pod) error {
	vc, policy := state.Change, state.Policy
	var set *statefulset.Set
	if policy != nil && change.MayEvict(vc) {
		targets, err := observe.Targets(ctx, from, policy)
		if err != nil {
			return err
		}
		fleet, err := observe.WithPods(ctx, from, targets...)
		if err != nil {
			return err
		}
		for i := range fleet {
			if state.Fleet = append(state.Fleet, fleet[i].Target(policy)); fleet[i].Name == vc.Spec.StatefulSet {
				set = &fleet[i]
			}
		}
	}
	if set == nil {
		found, err := observe.Find[appsv1.StatefulSet](ctx, from, vc.Namespace, vc.Spec.StatefulSet)
		if found == nil {
			return err
		}
		if set, err = r.withPod(ctx, found, vc.Spec.Pod, pod); err != nil {
			return err
		}
	}
	if policy != nil {
		if err := errors.Join(r.Cluster.AddRivals(ctx, set, policy), addClaims(ctx, from, set, policy, vc.Spec.Pod)); err != nil {
			return err
		}
		var err error
		if set.Changes, err = r.Cluster.Changes(ctx, set.Namespace, set.Name); err != nil {
			return err
		}
		if err := r.Cluster.AddTopology(ctx, set, policy); err != nil {
			return err
		}
	}
	state.Target = set.Target(policy)
	return nil
}

// withPod takes a pod, which may be nil. In a rolling update it adds the others from the cache, as the revision that would
// replace the pod may depend on them.
func (r *Reconciler) withPod(ctx context.Context, found *appsv1.StatefulSet, name string, pod *corev1.Pod) (*statefulset.Set, error) {
	set := statefulset.NewSet(found)
	updating := found.Status.ObservedGeneration < found.Generation || found.Status.CurrentRevision != found.Status.UpdateRevision
	if updating && found.Spec.UpdateStrategy.Type == appsv1.RollingUpdateStatefulSetStrategyType {
		cached, err := r.Cluster.WithPods(ctx, found)
		if err != nil {
			return nil, err
		}
		set = cached[0]
		maps.DeleteFunc(set.Pods, func(_ int, other *corev1.Pod) bool { return other.Name == name })
	}
	set.AddPod(pod)
	return &set, nil
}

// addClaims reads one pod's claims, and the kept ones that the policy wants it to go back to.
func addClaims(ctx context.Context, from client.Reader, set *statefulset.Set, policy *v1alpha1.VolumePolicy, pod string) error {
	for _, volume := range statefulset.VolumeNames(policy, set.StatefulSet) {
		claim, err := observe.Find[corev1.PersistentVolumeClaim](ctx, from, set.Namespace, statefulset.ClaimName(volume, pod))
		if err != nil {
			return err
		}
		if claim != nil {
			set.Claims[claim.Name] = claim
		}
	}
	for _, request := range policy.Spec.Rollback {
		if !strings.Contains(request.To, model.KeptClaimStem("-"+pod)) {
			continue
		}
		kept, err := observe.Find[corev1.PersistentVolumeClaim](ctx, from, set.Namespace, request.To)
		if err != nil {
			return err
		}
		if kept != nil {
			set.Kept = append(set.Kept, kept)
		}
	}
	return nil
}

// memberOfPod goes by the pod's name alone, as its change and its policy may be gone. Both results are nil if its set is.
func (r *Reconciler) memberOfPod(ctx context.Context, pod *corev1.Pod) (*target.Member, client.Object, error) {
	if member := model.MemberOfChange(model.HeldBy(pod)); model.IsDeploymentMember(member) {
		w, err := r.deploymentOfMember(ctx, pod.Namespace, member)
		if w == nil {
			return nil, nil, err
		}
		return w.Target(nil).Member(member), w.Deployment, err
	}
	set, err := observe.Find[appsv1.StatefulSet](ctx, r.Cluster.Live, pod.Namespace, statefulset.SetOf(pod.Name))
	if set == nil {
		return nil, nil, err
	}
	return statefulset.NewSet(set).Target(nil).Member(pod.Name), set, nil
}

func (r *Reconciler) ofSet(ctx context.Context, set client.Object) []ctrl.Request {
	return r.within(ctx, set.GetNamespace(), set.GetName(), anyChange)
}

func (r *Reconciler) ofSetsPod(ctx context.Context, pod client.Object) []ctrl.Request {
	return r.within(ctx, pod.GetNamespace(), statefulset.SetOf(pod.GetName()), func(vc *v1alpha1.VolumeChange) bool {
		return vc.Spec.Pod == pod.GetName() || change.MayEvict(vc)
	})
}

func (r *Reconciler) ofSetsClaim(ctx context.Context, claim client.Object) []ctrl.Request {
	var requests []ctrl.Request
	for _, origin := range statefulset.Origins(claim.GetName()) {
		requests = append(requests, r.within(ctx, claim.GetNamespace(), origin.StatefulSet, func(change *v1alpha1.VolumeChange) bool {
			return change.Spec.ClaimName(origin.Volume) == claim.GetName()
		})...)
	}
	return requests
}

func (r *Reconciler) within(ctx context.Context, namespace, set string, concerned func(*v1alpha1.VolumeChange) bool) []ctrl.Request {
	changes, err := r.Cluster.Changes(ctx, namespace, set)
	return unfinished(ctx, changes, err, concerned)
}
