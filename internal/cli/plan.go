package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/view"
	"stowage.dev/stowage/internal/volume/model"
)

type planOptions struct {
	request
	sizeText string
	files    []string
	output   format
}

func (a *app) planCommand() *cobra.Command {
	var o planOptions
	command := &cobra.Command{
		Use:   "plan (NAME [VOLUME] | -f FILE)",
		Short: "Show what a change would do to each pod, and write nothing",
		Long: `Show what would happen to each pod, in what order, how much would be copied,
and what blocks it. With NAME alone, show what is left to do.

It writes nothing, and works before Stowage is installed. It exits with 3 if
the change is blocked.`,
		Example: `  kubectl stowage plan db --size 20Gi
  kubectl stowage plan db wal --class fast --allow Move
  helm template db ./chart | kubectl stowage plan -f -`,
		Args:              takes(0, 2),
		ValidArgsFunction: a.completion(targetNames, volumeNames),
		RunE:              a.run(func(ctx context.Context, args []string) error { return a.plan(ctx, args, o) }),
	}
	command.Flags().StringVar(&o.sizeText, "size", "", "The volume's new size, such as 20Gi")
	command.Flags().StringArrayVarP(&o.files, "filename", "f", nil, "Manifests to lay over the cluster's, or - for stdin")
	a.requestFlags(command, &o.request)
	outputFlag(command, &o.output, formatJSON, formatYAML, formatWide)
	return command
}

func (a *app) requestFlags(command *cobra.Command, asked *request) {
	command.Flags().StringVar(&asked.class, "class", "", "The volume's new StorageClass")
	completeFlag(command, "class", a.completionOf(classNames))
	allowFlag(command, &asked.allow)
}

func (a *app) plan(ctx context.Context, args []string, o planOptions) error {
	var plans []view.Plan
	var err error
	switch {
	case len(o.files) > 0 && (len(args) > 0 || o.sizeText != "" || o.class != ""):
		return misuse("With -f, the names, sizes and classes come from the file. Leave out NAME, --size and --class.")
	case len(o.files) > 0:
		plans, err = a.planFiles(ctx, o.files, o.allow)
	case len(args) == 0:
		return misuse("Give a NAME, or -f FILE. See `kubectl stowage plan --help`.")
	case len(args) == 2 && o.sizeText == "" && o.class == "":
		return misuse("%q is taken for a volume, which needs --size or --class.", args[1])
	default:
		plans, err = a.planNamed(ctx, args, o)
	}
	if err == nil {
		err = a.printPlans(plans, o.output)
	}
	if err == nil && slices.ContainsFunc(plans, func(p view.Plan) bool { return len(p.Blockers) > 0 }) {
		return exit(exitBlocked, "")
	}
	return err
}

func (a *app) planNamed(ctx context.Context, args []string, o planOptions) ([]view.Plan, error) {
	if o.sizeText != "" {
		size, err := parseSize(o.sizeText)
		if err != nil {
			return nil, err
		}
		o.size = &size
	}
	if len(args) > 1 {
		o.volume = args[1]
	}
	s, err := a.readForPlan(ctx)
	if err != nil {
		return nil, err
	}
	e, err := s.edit(args[0], o.request)
	if err != nil {
		return nil, err
	}
	p, err := s.plan(ctx, e)
	if e.before == nil {
		p.Notes = append(p.Notes, s.noPolicyYet(e.after.Name))
	}
	if owner := s.declarer(ctx, e.after); owner.kind != "" && (!e.changesNothing() || p.NeedsAllow != "") {
		p.Notes = append(p.Notes, fmt.Sprintf("%s writes this policy. Make the change there, in %s.", owner, owner.field(o.volume, "")))
	}
	return []view.Plan{p}, err
}

func (a *app) readForPlan(ctx context.Context) (*inventory, error) {
	c, err := a.connect()
	if err != nil {
		return nil, err
	}
	return c.inventoryForPlan(ctx)
}

func (a *app) printPlans(plans []view.Plan, output format) error {
	if output.forPrograms() {
		return printEncoded(a.Out, output, struct {
			Plans []view.Plan `json:"plans"`
		}{append([]view.Plan{}, plans...)})
	}
	if len(plans) == 0 {
		a.say("Nothing to plan: there is no VolumePolicy, and no StatefulSet with a claim template.")
	}
	var blocks []string
	for _, p := range plans {
		blocks = append(blocks, a.screen().Plan(p, output == formatWide))
	}
	_, err := fmt.Fprint(a.Out, strings.Join(blocks, "\n"))
	return err
}

func (s *inventory) plan(ctx context.Context, e edit) (view.Plan, error) {
	policy := e.after.DeepCopy()
	if !e.changesNothing() {
		policy.Generation++ // An edit retries a failed change at once.
	}
	world, err := s.world(ctx, policy)
	if err != nil {
		return view.Plan{}, err
	}
	preview, caveats, err := s.preview(ctx, world)
	if err != nil {
		return view.Plan{}, err
	}
	return view.Plan{
		Namespace: s.namespace, Policy: policy.Name, Allow: cmp.Or(policy.Spec.Allow, v1alpha1.AllowOnline),
		Preview: preview, Notes: slices.Concat(allowNotes(policy), expiredNotes(preview.Expired), largerNotes(policy, preview.Larger), s.caveats, caveats),
	}, nil
}

func (s *inventory) noPolicyYet(set string) string {
	if !s.installed {
		return fmt.Sprintf("Stowage is not installed. This is what it would do with a VolumePolicy for StatefulSet %s.", set)
	}
	return fmt.Sprintf("StatefulSet %s has no VolumePolicy yet. Until it has, Kubernetes refuses any edit of its claim templates.", set)
}

func expiredNotes(expired []string) []string {
	if len(expired) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("These kept volumes are past keepReplaced, and get deleted: %s.", some(expired))}
}

// largerNotes say, for each volume, why claims that are larger than declared stay so.
func largerNotes(policy *v1alpha1.VolumePolicy, larger []v1alpha1.ClaimStatus) []string {
	var notes, said []string
	for _, row := range larger {
		if slices.Contains(said, row.Volume) {
			continue
		}
		said = append(said, row.Volume)
		remedy := "Only `--allow Shrink` makes them smaller, by a move."
		switch override := model.Override(policy, row.Volume); {
		case policy.Spec.Target.ClaimSelector != nil:
			remedy = "A claimSelector never shrinks them."
		case override.AutoGrow != nil:
			remedy = "A volume with autoGrow never shrinks."
		case override.Size == nil:
			remedy = "A template's size never shrinks them; `resize --allow Shrink` does."
		}
		notes = append(notes, fmt.Sprintf("Claims of %s that are larger than %s keep their size. %s", row.Volume, &row.Declared, remedy))
	}
	return notes
}
