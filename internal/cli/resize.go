package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/view"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/plan"
	"stowage.dev/stowage/internal/volume/preview"
)

type resizeOptions struct {
	request
	following
	yes bool
}

func (a *app) resizeCommand() *cobra.Command {
	var o resizeOptions
	command := &cobra.Command{
		Use:   "resize NAME VOLUME SIZE",
		Short: "Declare a volume's size or class in its policy",
		Long: `Set a volume's size in a VolumePolicy, which is made if there is none. The plan
is shown first, and a restart or a move has to be confirmed. A blocked plan
changes nothing, and exits with 3.

The size then overrides the claim template's. --allow stays in the policy.`,
		Example: `  kubectl stowage resize db data 20Gi --wait
  kubectl stowage resize db data 5Gi --allow Shrink
  kubectl stowage resize db data 20Gi --class fast --allow Move --yes`,
		Args:              takes(3, 3),
		ValidArgsFunction: a.completion(targetNames, volumeNames),
		RunE:              a.run(func(ctx context.Context, args []string) error { return a.resize(ctx, args, o) }),
	}
	a.requestFlags(command, &o.request)
	command.Flags().BoolVarP(&o.yes, "yes", "y", false, "Do not ask before a restart or a move")
	o.addFlags(command)
	return command
}

func (a *app) resize(ctx context.Context, args []string, o resizeOptions) error {
	size, err := parseSize(args[2])
	if err != nil {
		return err
	}
	o.volume, o.size = args[1], &size
	s, err := a.readForPlan(ctx)
	if err != nil {
		return err
	}
	if !s.installed {
		return errNotInstalled
	}
	found, err := s.resolve(args[0])
	if err == nil {
		err = s.checkOwner(ctx, found.policy, o.request)
	}
	if err != nil {
		return err
	}
	e, err := s.edit(args[0], o.request)
	if err != nil {
		return err
	}
	p, err := s.plan(ctx, e)
	if err != nil {
		return err
	}
	if err := a.showUnblocked(p); err != nil {
		return err
	}
	if err := s.checkEffect(ctx, e, p, o.volume); err != nil {
		return err
	}
	if harm := harmOf(p.Preview); !e.changesNothing() && harm != "" && !o.yes {
		if err := a.confirm(ctx, harm, "--yes"); err != nil {
			return err
		}
	}
	if err := a.commit(ctx, s.cluster, e); err != nil {
		return err
	}
	for _, note := range resizeNotes(e, o.volume) {
		a.say("%s", note)
	}
	return a.follow(ctx, s.cluster, e.after, o.following, untilReady)
}

func harmOf(preview preview.Preview) string {
	switch {
	case preview.Disrupts():
		return "This restarts pods."
	case len(preview.Expired) > 0:
		return "This deletes kept volumes."
	}
	return ""
}

// showUnblocked prints a plan, and fails if it is blocked. A pause is no obstacle to declaring what comes after it, and
// a blocked autoGrow is none to any change.
func (a *app) showUnblocked(p view.Plan) error {
	fmt.Fprint(a.Out, a.screen().Plan(p, false))
	if slices.ContainsFunc(p.Blockers, func(b preview.Blocker) bool {
		return b.Reason != v1alpha1.ReasonPaused && b.Reason != v1alpha1.ReasonAutoGrowBlocked
	}) {
		return exit(exitBlocked, "Nothing was changed.")
	}
	return nil
}

// checkEffect refuses a size that is below that of every claim, to no effect. Left in the policy, it would shrink them
// on the day that someone allows Shrink for another reason.
func (s *inventory) checkEffect(ctx context.Context, e edit, p view.Plan, volume string) error {
	count := func(rows []v1alpha1.ClaimStatus) int {
		return len(slices.DeleteFunc(slices.Clone(rows), func(row v1alpha1.ClaimStatus) bool { return row.Volume != volume }))
	}
	if e.changesNothing() || count(p.Larger) == 0 || slices.ContainsFunc(p.Steps, func(step preview.Step) bool { return step.Volume == volume }) {
		return nil
	}
	world, err := s.world(ctx, e.after)
	if err != nil || count(p.Larger) < count(plan.For(world).Claims) {
		return err
	}
	return exit(exitBlocked, "Every claim of %s would keep its size, so nothing was changed.", volume)
}

func resizeNotes(e edit, volume string) []string {
	var notes []string
	if (e.before == nil || model.Override(e.before, volume).Size == nil) && e.after.Spec.Target.ClaimSelector == nil {
		notes = append(notes, fmt.Sprintf("Its size for %s now overrides the claim template's.", volume))
	}
	if manager := e.after.Labels["app.kubernetes.io/managed-by"]; manager != "" && !e.changesNothing() {
		notes = append(notes, fmt.Sprintf("%s manages this policy, and may undo the edit or conflict with it. Make it there too.", manager))
	}
	return notes
}

func (a *app) commit(ctx context.Context, c cluster, e edit) error {
	if e.changesNothing() {
		a.say("VolumePolicy %s declares this already.", e.after.Name)
		return nil
	}
	if err := c.save(ctx, e); err != nil {
		return err
	}
	if e.before == nil {
		a.say("VolumePolicy %s created.", e.after.Name)
	} else {
		a.say("VolumePolicy %s changed. %s", e.after.Name, strings.Join(e.allowChanges(), " "))
	}
	return nil
}
