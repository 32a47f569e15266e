package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/failure"
	"stowage.dev/stowage/internal/cli/inventory"
	"stowage.dev/stowage/internal/cli/manifest"
	"stowage.dev/stowage/internal/cli/view"
)

type planOptions struct {
	inventory.Request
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
	command.Flags().StringArrayVarP(&o.files, "filename", "f", nil, "Manifests to plan as if applied, or - for stdin")
	a.requestFlags(command, &o.Request)
	outputFlag(command, &o.output, formatJSON, formatYAML, formatWide)
	return command
}

func (a *app) requestFlags(command *cobra.Command, asked *inventory.Request) {
	command.Flags().StringVar(&asked.Class, "class", "", "The volume's new StorageClass")
	completeFlag(command, "class", a.completionOf(classNames))
	allowFlag(command, &asked.Allow)
}

func (a *app) plan(ctx context.Context, args []string, o planOptions) error {
	var plans []view.Plan
	var err error
	switch {
	case len(o.files) > 0 && (len(args) > 0 || o.sizeText != "" || o.Class != ""):
		return failure.Misuse("With -f, the names, sizes and StorageClasses come from the file. Leave out NAME, --size and --class.")
	case len(o.files) > 0:
		plans, err = a.planFiles(ctx, o.files, o.Allow)
	case len(args) == 0:
		return failure.Misuse("Give a NAME, or -f FILE. See `kubectl stowage plan --help`.")
	case len(args) == 2 && o.sizeText == "" && o.Class == "":
		return failure.Misuse("%q is read as a volume's name, which needs --size or --class.", args[1])
	default:
		plans, err = a.planNamed(ctx, args, o)
	}
	if err == nil {
		err = a.printPlans(plans, o.output)
	}
	if err == nil && slices.ContainsFunc(plans, func(p view.Plan) bool { return len(p.Blockers) > 0 }) {
		return failure.Exit(failure.Blocked, "")
	}
	return err
}

func (a *app) planFiles(ctx context.Context, files []string, allow v1alpha1.Allow) ([]view.Plan, error) {
	c, err := a.connect()
	if err != nil {
		return nil, err
	}
	read, err := manifest.Read(files, c.Namespace)
	if err != nil {
		return nil, err
	}
	plans, warnings, err := inventory.PlanManifests(ctx, c, read, allow)
	for _, warning := range warnings {
		a.warn(warning)
	}
	return plans, err
}

func (a *app) planNamed(ctx context.Context, args []string, o planOptions) ([]view.Plan, error) {
	if o.sizeText != "" {
		size, err := parseSize(o.sizeText)
		if err != nil {
			return nil, err
		}
		o.Size = &size
	}
	if len(args) > 1 {
		o.Volume = args[1]
	}
	s, err := a.readForPlan(ctx)
	if err != nil {
		return nil, err
	}
	e, err := s.Edit(args[0], o.Request)
	if err != nil {
		return nil, err
	}
	p, err := s.Plan(ctx, e)
	if e.Before == nil {
		p.Notes = append(p.Notes, s.NoPolicyYet(e.After.Name))
	}
	if owner := s.Declarer(ctx, e.After); owner.Kind != "" && (!e.ChangesNothing() || p.NeedsAllow != "") {
		p.Notes = append(p.Notes, fmt.Sprintf("%s writes this policy. Make the change there, in %s.", owner, owner.Field(o.Volume, "")))
	}
	return []view.Plan{p}, err
}

func (a *app) readForPlan(ctx context.Context) (*inventory.Inventory, error) {
	c, err := a.connect()
	if err != nil {
		return nil, err
	}
	return inventory.ReadForPlan(ctx, c)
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
