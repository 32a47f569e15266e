package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/cluster"
	"stowage.dev/stowage/internal/cli/failure"
	"stowage.dev/stowage/internal/volume/inherit"
)

func (a *app) pauseCommand() *cobra.Command {
	return a.pausing(true, &cobra.Command{
		Use:   "pause NAME",
		Short: "Start no change, and release any held pod",
		Long: `Pause a policy. A copy that is under way is thrown away, a held pod is released
on a volume with all its data, and nothing grows, not even by autoGrow.`,
	})
}

func (a *app) resumeCommand() *cobra.Command {
	return a.pausing(false, &cobra.Command{Use: "resume NAME", Short: "Resume a paused policy"})
}

func (a *app) pausing(paused bool, command *cobra.Command) *cobra.Command {
	command.Args, command.ValidArgsFunction = takes(1, 1), a.completion(targetNames)
	command.RunE = a.run(func(ctx context.Context, args []string) error {
		c, err := a.connect()
		if err != nil {
			return err
		}
		policy, err := c.Policy(ctx, args[0])
		if err == nil {
			err = a.setPaused(ctx, c, policy, paused)
		}
		if err == nil {
			a.warnOfOperator(ctx, c)
		}
		return err
	})
	return command
}

// setPaused takes no lock, as a pause must not fail for being second.
func (a *app) setPaused(ctx context.Context, c cluster.Cluster, policy *v1alpha1.VolumePolicy, paused bool) error {
	if inherit.PausedByCluster(policy) {
		return failure.New("VolumePolicy %s is paused by ClusterVolumePolicy %s, and goes on with that one. To decide for this workload alone, write it a VolumePolicy.",
			policy.Name, policy.Annotations[v1alpha1.InheritedFromAnnotation])
	}
	was := policy.Spec.Paused
	if was != paused {
		value := "null" // The field is then left to whoever applies the policy.
		if paused {
			value = "true"
		}
		patch := fmt.Appendf(nil, `{"metadata": {"uid": %q}, "spec": {"paused": %s}}`, policy.UID, value)
		if err := c.Patch(ctx, policy, client.RawPatch(types.MergePatchType, patch)); err != nil {
			return err
		}
	}
	switch {
	case paused && was:
		a.say("VolumePolicy %s is paused already.", policy.Name)
	case paused:
		a.say("VolumePolicy %s paused. No volume changes until `kubectl stowage resume %[1]s`.", policy.Name)
	case was:
		a.say("VolumePolicy %s resumed.", policy.Name)
	default:
		a.say("VolumePolicy %s is not paused.", policy.Name)
	}
	return nil
}
