package cli

import (
	"context"
	"math"
	"slices"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/internal/cli/cluster"
	"stowage.dev/stowage/internal/cli/failure"
	"stowage.dev/stowage/internal/cli/savings"
	"stowage.dev/stowage/internal/cli/view"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

func (a *app) pruneCommand() *cobra.Command {
	var yes bool
	command := &cobra.Command{
		Use:   "prune NAME [CLAIM...]",
		Short: "Delete the volumes that are kept for a rollback",
		Long: `Delete kept volumes now, after asking. There is then no rollback to them. One
that may still be needed stays, and the command says why and exits with 3.
CLAIM is a PVC, its pod, or a kept volume. The default is all of them.`,
		Example: `  kubectl stowage prune db
  kubectl stowage prune db db-0 --yes`,
		Args:              takes(1, math.MaxInt),
		ValidArgsFunction: a.completeKept,
		RunE:              a.run(func(ctx context.Context, args []string) error { return a.prune(ctx, args[0], args[1:], yes) }),
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, "Do not ask")
	return command
}

func (a *app) prune(ctx context.Context, name string, claims []string, yes bool) error {
	c, err := a.connect()
	if err != nil {
		return err
	}
	kept, err := keptOf(ctx, c, name, claims)
	if err != nil {
		return err
	}
	if len(kept) == 0 {
		a.say("%s has no kept volume.", name)
		return nil
	}
	agreed := pick.Where(kept, func(k savings.KeptVolume) bool { return k.Stays == "" })
	if len(agreed) > 0 && !yes {
		for _, k := range agreed {
			a.say("PVC %s (%s) has the old volume of pod %s.", k.Claim.Name, k.Claim.Status.Capacity.Storage(), model.KeptFor(k.Claim))
		}
		if err := a.confirm(ctx, "This deletes "+view.Count(len(agreed), "kept volume")+" for good.", "--yes"); err != nil {
			return err
		}
		// The answer may have taken a while.
		if kept, err = keptOf(ctx, c, name, claims); err != nil {
			return err
		}
	}
	var staying error
	for _, k := range kept {
		if k.Stays != "" {
			a.say("PVC %s stays: %s", k.Claim.Name, k.Stays)
			staying = failure.Exit(failure.Blocked, "")
		} else if slices.ContainsFunc(agreed, func(shown savings.KeptVolume) bool { return shown.Claim.UID == k.Claim.UID }) {
			if err := c.Delete(ctx, k.Claim, client.Preconditions{UID: &k.Claim.UID, ResourceVersion: &k.Claim.ResourceVersion}); client.IgnoreNotFound(err) != nil {
				return err
			}
			a.say("Deleted PVC %s.", k.Claim.Name)
		}
	}
	return staying
}

// keptOf reads the kept volumes of a policy or a set, or only those that answer to some names.
func keptOf(ctx context.Context, c cluster.Cluster, name string, claims []string) ([]savings.KeptVolume, error) {
	wanted, err := cluster.ParseReference(name)
	if err != nil {
		return nil, err
	}
	facts, err := c.KeptFacts(ctx)
	if err != nil {
		return nil, err
	}
	found, err := wanted.Resolve(c.Namespace, facts.Policies.Items, func() ([]appsv1.StatefulSet, error) { return facts.Sets.Items, nil })
	if err != nil {
		return nil, err
	}
	sets := pick.ByName(facts.Sets.Items)
	kept := pick.Where(facts.Kept(), func(k savings.KeptVolume) bool {
		if found.Policy != nil && found.Policy.Spec.Target.Deployment != "" {
			return model.KeptIn(k.Claim) == model.DeploymentMember(found.Policy.Spec.Target.Deployment)
		}
		set := sets[model.KeptIn(k.Claim)]
		return set != nil && ((found.Set != nil && found.Set.Name == set.Name) || (found.Set == nil && statefulset.Targets(found.Policy, set)))
	})
	for _, claim := range claims {
		if !slices.ContainsFunc(kept, func(k savings.KeptVolume) bool { return k.Answers(claim) }) {
			return nil, failure.New("%s keeps no volume for %q. `kubectl stowage savings` lists those that are kept.", name, claim)
		}
	}
	return pick.Where(kept, func(k savings.KeptVolume) bool { return len(claims) == 0 || slices.ContainsFunc(claims, k.Answers) }), nil
}
