package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/cluster"
	"stowage.dev/stowage/internal/cli/failure"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/change"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/target/deployment"
)

// maxReleaseWrites is several times what a pod with the most volumes takes.
const maxReleaseWrites = 1000

func (a *app) releaseCommand() *cobra.Command {
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "release POD",
		Short: "Free a held pod safely, even with the operator gone",
		Long: `Let a pod that Stowage holds start again, at any step of its change.

If the operator runs, this pauses the pod's policy and waits for the operator
to release it. Otherwise it takes the operator's Lease and does the work itself,
which needs an administrator's permissions. The pod starts on its old volume if
the old PVC still exists, and otherwise on the new one, which is then complete.
A rollback that has swapped one of the pod's volumes is finished for all.`,
		Example:           `  kubectl stowage release db-0`,
		Args:              takes(1, 1),
		ValidArgsFunction: a.completion(heldPodNames),
		RunE: a.run(func(ctx context.Context, args []string) error {
			return a.release(ctx, strings.TrimPrefix(args[0], "pod/"), timeout)
		}),
	}
	command.Flags().DurationVar(&timeout, "timeout", 2*time.Minute, "How long to wait for a running operator")
	return command
}

func isHeld(pod *corev1.Pod) bool {
	return pod != nil && slices.Contains(pod.Finalizers, v1alpha1.HoldFinalizer)
}

func (a *app) release(ctx context.Context, name string, timeout time.Duration) error {
	c, err := a.connect()
	if err != nil {
		return err
	}
	pod, err := podToRelease(ctx, c, name)
	if err != nil {
		return err
	}
	if !isHeld(pod) {
		a.say("Pod %s is not held.", name)
		return nil
	}
	lead, err := c.TakeLead(ctx, func() { a.say("Checking whether the operator is running.") })
	switch {
	case apierrors.IsForbidden(err):
		a.say("You may not take the operator's Lease, so only a running operator can release the pod.")
		err = a.releaseByPause(ctx, c, pod, timeout)
	case err != nil:
	case lead == nil:
		a.say("The operator is running, and releases the pod once its policy is paused.")
		err = a.releaseByPause(ctx, c, pod, timeout)
	default:
		a.say("The operator is not running.")
		err = lead.During(ctx, func(ctx context.Context) error { return a.releaseAlone(ctx, c, pod) })
	}
	if err == nil {
		a.say("Pod %s released.", name)
	}
	return err
}

func podToRelease(ctx context.Context, c cluster.Cluster, name string) (*corev1.Pod, error) {
	var pods corev1.PodList
	if err := c.ListInNamespace(ctx, &pods); err != nil {
		return nil, err
	}
	if pod := pick.Named(pods.Items, name); pod != nil {
		return pod, nil
	}
	held := heldAmong(pods.Items)
	if len(held) == 0 {
		return nil, failure.New("Namespace %s has no pod %q, and no pod there is held.", c.Namespace, name)
	}
	return nil, failure.New("Namespace %s has no pod %q. The held pods are: %s.", c.Namespace, name, failure.Some(held))
}

func heldAmong(pods []corev1.Pod) []string {
	return pick.Names(slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !isHeld(&pod) }))
}

// stillHeld returns this very pod as it is now, or nil once it is free.
func stillHeld(ctx context.Context, c cluster.Cluster, pod *corev1.Pod) (*corev1.Pod, error) {
	now, err := observe.Find[corev1.Pod](ctx, c, c.Namespace, pod.Name)
	if !isHeld(now) || now.UID != pod.UID {
		return nil, err
	}
	return now, nil
}

// holder returns the change that holds a pod, or nil if that is gone.
func holder(ctx context.Context, c cluster.Cluster, pod *corev1.Pod) (*v1alpha1.VolumeChange, error) {
	changes, err := c.Changes(ctx)
	if change := pick.Named(changes, model.HeldBy(pod)); change != nil && (change.Spec.Pod == pod.Name || deployment.Owns(change.Spec.Deployment, pod)) {
		return change, nil
	}
	for i := range changes {
		if changes[i].Spec.Pod == pod.Name && change.Holds(&changes[i], pod) {
			return &changes[i], nil // The pod has lost its annotation.
		}
	}
	return nil, cluster.IgnoreNotInstalled(err)
}

func (a *app) releaseByPause(ctx context.Context, c cluster.Cluster, pod *corev1.Pod, timeout time.Duration) error {
	change, err := holder(ctx, c, pod)
	if err != nil {
		return err
	}
	// With no change or no policy, the operator releases the pod unasked.
	if change != nil && metav1.GetControllerOf(change) != nil {
		policy, err := observe.Find[v1alpha1.VolumePolicy](ctx, c, c.Namespace, metav1.GetControllerOf(change).Name)
		if policy != nil {
			err = a.setPaused(ctx, c, policy, true)
		}
		if err != nil {
			return err
		}
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err = cluster.Poll(limited, cluster.PollInterval, func(ctx context.Context) (bool, error) {
		held, err := stillHeld(ctx, c, pod)
		return held == nil, err
	})
	if err != nil && ctx.Err() == nil && limited.Err() != nil {
		return failure.Exit(failure.TimedOut, "Pod %s is still held after %s. See `kubectl stowage status`, "+
			"or scale the operator to 0 and run this again as an administrator.", pod.Name, timeout)
	}
	return err
}

// releaseAlone reads afresh before each write, so that it can be interrupted and run again.
func (a *app) releaseAlone(ctx context.Context, c cluster.Cluster, pod *corev1.Pod) error {
	for range maxReleaseWrites {
		held, err := stillHeld(ctx, c, pod)
		if held == nil {
			return err
		}
		vc, err := holder(ctx, c, held)
		if err != nil {
			return err
		}
		state, err := moveState(ctx, c, held, vc)
		if err != nil {
			return err
		}
		next, refusal := change.NextForRelease(vc, state)
		if refusal != nil {
			return failure.Exit(failure.Blocked, "Pod %s stays held. %s", pod.Name, refusal.Message)
		}
		switch err := step.Write(ctx, c, next); {
		case err == nil:
			a.sayWritten(next, pod)
		case !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err):
			return err
		}
	}
	return failure.New("Pod %s stays held, as its PVCs keep changing. Run this again.", pod.Name)
}

func moveState(ctx context.Context, c cluster.Cluster, pod *corev1.Pod, vc *v1alpha1.VolumeChange) (step.MoveState, error) {
	state := step.MoveState{Pod: pod, Volumes: map[string]*corev1.PersistentVolume{}}
	var claims corev1.PersistentVolumeClaimList
	if err := c.ListInNamespace(ctx, &claims); err != nil {
		return state, err
	}
	state.Claims = pick.ByName(claims.Items)
	if vc == nil {
		return state, nil
	}
	for _, move := range vc.Status.Moves {
		var oldErr, newErr error
		state.Volumes[move.OldVolume], oldErr = observe.Find[corev1.PersistentVolume](ctx, c, "", move.OldVolume)
		state.Volumes[move.NewVolume], newErr = observe.Find[corev1.PersistentVolume](ctx, c, "", move.NewVolume)
		if err := cmp.Or(oldErr, newErr); err != nil {
			return state, err
		}
	}
	// After the volumes, so that a fence which they show was up before these pods were listed.
	var pods corev1.PodList
	err := c.ListInNamespace(ctx, &pods)
	state.Neighbours, state.Mover, state.Source = pods.Items, pick.Named(pods.Items, model.MoverName(vc)), pick.Named(pods.Items, model.SourceName(vc))
	return state, err
}

func (a *app) sayWritten(done step.Action, held *corev1.Pod) {
	switch object := done.Object.(type) {
	case *corev1.PersistentVolume:
		a.say("Gave PV %s to PVC %s.", object.Name, object.Spec.ClaimRef.Name)
	case *corev1.PersistentVolumeClaim:
		if done.Verb == step.Create {
			a.say("Recreated PVC %s on its new volume.", object.Name)
		}
		if done.Verb == step.Patch {
			a.say("Let the old PVC %s be deleted. Its PV is retained.", object.Name)
		}
	case *corev1.Pod:
		if done.Verb == step.Delete {
			a.say("Stopped the mover of pod %s.", held.Name)
		}
	}
}
