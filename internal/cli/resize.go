package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/cluster"
	"stowage.dev/stowage/internal/cli/failure"
	"stowage.dev/stowage/internal/cli/inventory"
	"stowage.dev/stowage/internal/cli/view"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/inherit"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/plan"
	"stowage.dev/stowage/internal/volume/preview"
)

type resizeOptions struct {
	inventory.Request
	following
	yes bool
}

func (a *app) resizeCommand() *cobra.Command {
	var o resizeOptions
	command := &cobra.Command{
		Use:   "resize NAME VOLUME SIZE",
		Short: "Declare a volume's size or StorageClass in its policy",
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
	a.requestFlags(command, &o.Request)
	command.Flags().BoolVarP(&o.yes, "yes", "y", false, "Do not ask before a restart or a move")
	o.addFlags(command)
	return command
}

func (a *app) resize(ctx context.Context, args []string, o resizeOptions) error {
	size, err := parseSize(args[2])
	if err != nil {
		return err
	}
	o.Volume, o.Size = args[1], &size
	s, err := a.readForPlan(ctx)
	if err != nil {
		return err
	}
	if !s.Installed {
		return cluster.ErrNotInstalled
	}
	found, err := s.Resolve(args[0])
	if err == nil {
		err = checkOwner(ctx, s.Cluster, found.Policy, o.Request)
	}
	if err != nil {
		return err
	}
	e, err := s.Edit(args[0], o.Request)
	if err != nil {
		return err
	}
	p, err := s.Plan(ctx, e)
	if err != nil {
		return err
	}
	if err := a.showUnblocked(p); err != nil {
		return err
	}
	if err := checkEffect(ctx, s, e, p, o.Volume); err != nil {
		return err
	}
	if harm := harmOf(p.Preview); !e.ChangesNothing() && harm != "" && !o.yes {
		if err := a.confirm(ctx, harm, "--yes"); err != nil {
			return err
		}
	}
	if err := a.commit(ctx, s.Cluster, e); err != nil {
		return err
	}
	for _, note := range resizeNotes(e, o.Volume) {
		a.say("%s", note)
	}
	return a.follow(ctx, s.Cluster, e.After, o.following, untilReady)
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
		return failure.Exit(failure.Blocked, "Nothing was changed.")
	}
	return nil
}

// checkEffect refuses a size that is below that of every claim, to no effect. Left in the policy, it would shrink them
// on the day that someone allows Shrink for another reason.
func checkEffect(ctx context.Context, s *inventory.Inventory, e inventory.Edit, p view.Plan, volume string) error {
	count := func(rows []v1alpha1.ClaimStatus) int {
		return len(pick.Where(rows, func(row v1alpha1.ClaimStatus) bool { return row.Volume == volume }))
	}
	if e.ChangesNothing() || count(p.Larger) == 0 || slices.ContainsFunc(p.Steps, func(step preview.Step) bool { return step.Volume == volume }) {
		return nil
	}
	state, err := s.State(ctx, e.After)
	if err != nil || count(p.Larger) < count(plan.For(state).Claims) {
		return err
	}
	return failure.Exit(failure.Blocked, "Every PVC of %s would keep its size, so nothing was changed.", volume)
}

func resizeNotes(e inventory.Edit, volume string) []string {
	var notes []string
	if (e.Before == nil || model.Override(e.Before, volume).Size == nil) && e.After.Spec.Target.ClaimSelector == nil {
		notes = append(notes, fmt.Sprintf("Its size for %s now overrides the claim template's.", volume))
	}
	if e.Before != nil && !e.ChangesNothing() && model.Inherited(e.Before) {
		notes = append(notes, fmt.Sprintf("It is now the namespace's own, and no longer follows %s. Delete it to go back.", inherit.Origin(e.Before)))
	}
	if manager := e.After.Labels["app.kubernetes.io/managed-by"]; manager != "" && !e.ChangesNothing() {
		notes = append(notes, fmt.Sprintf("%s manages this policy, and may undo the edit or conflict with it. Make it there too.", manager))
	}
	return notes
}

func (a *app) commit(ctx context.Context, c cluster.Cluster, e inventory.Edit) error {
	if e.ChangesNothing() {
		a.say("VolumePolicy %s declares this already.", e.After.Name)
		return nil
	}
	if err := inventory.Save(ctx, c, e); err != nil {
		return err
	}
	if e.Before == nil {
		a.say("VolumePolicy %s created.", e.After.Name)
	} else {
		a.say("VolumePolicy %s changed. %s", e.After.Name, strings.Join(e.AllowChanges(), " "))
	}
	return nil
}

// checkOwner refuses to edit what a controller would put back, after some claims had followed the edit.
func checkOwner(ctx context.Context, c cluster.Cluster, policy *v1alpha1.VolumePolicy, asked inventory.Request) error {
	if policy == nil || metav1.GetControllerOf(policy) == nil {
		return nil
	}
	owner := c.Declarer(ctx, policy)
	if owner.Kind == "" {
		owner := metav1.GetControllerOf(policy)
		return failure.New("VolumePolicy %s belongs to %s %s. Change the storage there.", policy.Name, owner.Kind, owner.Name)
	}
	fields := owner.Field(asked.Volume, ".size")
	if asked.Class != "" {
		fields += " and " + owner.Field(asked.Volume, ".storageClassName")
	}
	if asked.Allow != "" {
		fields += " and " + owner.Field(asked.Volume, ".allow")
	}
	return failure.New("VolumePolicy %s belongs to %s, which would undo this. Set %s there: `kubectl edit %s -n %s`.",
		policy.Name, owner, fields, owner.Resource(), policy.Namespace)
}
