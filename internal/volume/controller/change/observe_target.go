package change

import (
	"context"
	"errors"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/change"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/target/claims"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// observeTarget reads a change's target through the adapter of its kind, and what is known of its claims.
func (r *Reconciler) observeTarget(ctx context.Context, from client.Reader, state *step.State, pod *corev1.Pod) (err error) {
	if state.Change.Spec.SelectedClaim != "" {
		err = r.observeSelected(ctx, from, state)
	} else {
		err = r.observeSet(ctx, from, state, pod)
	}
	if err != nil || state.Policy == nil || state.Target == nil {
		return err
	}
	state.Classes, err = r.Cluster.Classes(ctx)
	return errors.Join(err, r.observeDriver(ctx, state))
}

func (r *Reconciler) observeSelected(ctx context.Context, from client.Reader, state *step.State) error {
	change := state.Change
	claim, err := observe.Find[corev1.PersistentVolumeClaim](ctx, from, change.Namespace, change.Spec.SelectedClaim)
	if claim == nil || state.Policy == nil {
		return err
	}
	rivalsOf, err := observe.Rivals(ctx, r.Cluster.Cache, state.Policy)
	if err != nil {
		return err
	}
	selected := claims.Selected{Claim: claim, Rivals: rivalsOf(claim)}
	// The cache has only the pods of StatefulSets. Without its pod, a claim's change never waits for longer than with it.
	pod, err := observe.Find[corev1.Pod](ctx, from, change.Namespace, change.Spec.Pod)
	if pod != nil {
		selected.Pods = []*corev1.Pod{pod}
	}
	state.Target = claims.Selection{Claims: []claims.Selected{selected}}.Target(state.Policy)
	return err
}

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
		set = new(statefulset.NewSet(found))
		set.AddPod(pod)
	}
	if policy != nil {
		if err := errors.Join(r.Cluster.AddRivals(ctx, set, policy), addClaims(ctx, from, set, policy, vc.Spec.Pod)); err != nil {
			return err
		}
	}
	state.Target = set.Target(policy)
	return nil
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

// +kubebuilder:rbac:groups="",resources=events,verbs=list

// observeDriver finds which claims are attached, and what their resizer has said.
func (r *Reconciler) observeDriver(ctx context.Context, state *step.State) error {
	state.Attached = sets.New[string]()
	for name, claim := range state.Target.Claims {
		attached, err := r.Cluster.Attached(ctx, claim)
		if err != nil {
			return err
		}
		if attached {
			state.Attached.Insert(name)
		}
		if change.ReadsEvents(state.Change, claim, state.Now) {
			var events corev1.EventList
			about := client.MatchingFields{"involvedObject.uid": string(claim.UID)}
			if err := r.Cluster.Live.List(ctx, &events, client.InNamespace(claim.Namespace), about); err != nil {
				return err
			}
			state.Events = append(state.Events, events.Items...)
		}
	}
	return nil
}
