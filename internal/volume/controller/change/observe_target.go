package change

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/internal/volume/change"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/target/claims"
)

// observeTarget reads a change's target through the adapter of its kind, and what is known of its claims.
func (r *Reconciler) observeTarget(ctx context.Context, from client.Reader, seen *observation) (err error) {
	state := &seen.State
	switch spec := &state.Change.Spec; {
	case spec.SelectedClaim != "":
		err = r.observeSelected(ctx, from, state)
	case spec.Deployment != "":
		err = r.observeDeployment(ctx, state, seen.deployment)
	default:
		err = r.observeSet(ctx, from, state, seen.pod)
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
		if change.ReadsResizerEvents(state.Change, claim, state.Now) {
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
