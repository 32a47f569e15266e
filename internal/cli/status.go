package cli

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/cluster"
	"stowage.dev/stowage/internal/cli/failure"
	"stowage.dev/stowage/internal/cli/view"
	"stowage.dev/stowage/internal/report"
)

const watchInterval = time.Second

type statusOptions struct {
	// name is empty for every policy and workload.
	name                 string
	allNamespaces, watch bool
	output               format
}

func (a *app) statusCommand() *cobra.Command {
	var o statusOptions
	command := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show each PVC's usage, size and state",
		Long: `Show a row for each PVC of a policy, or of all the namespace's policies, with
the progress of any copy and the remedy for any stall. A ValkeyCluster, an
EtcdCluster or a VaultService is shown with its servers, and then its PVCs.`,
		Example: `  kubectl stowage status
  kubectl stowage status db --watch
  kubectl stowage status vkc/cache
  kubectl stowage status -A -o wide`,
		Args:              takes(0, 1),
		ValidArgsFunction: a.completion(statusNames),
		RunE: a.run(func(ctx context.Context, args []string) error {
			if len(args) > 0 {
				o.name = args[0]
			}
			return a.status(ctx, o)
		}),
	}
	command.Flags().BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "Show all namespaces")
	command.Flags().BoolVarP(&o.watch, "watch", "w", false, "Keep showing it, until interrupted")
	outputFlag(command, &o.output, formatJSON, formatYAML, formatWide)
	return command
}

func (a *app) status(ctx context.Context, o statusOptions) error {
	if o.allNamespaces && o.name != "" {
		return failure.Misuse("A NAME belongs to one namespace. Give -n in place of -A.")
	}
	c, err := a.connect()
	if err != nil {
		return err
	}
	if o.allNamespaces {
		c.Namespace = ""
	}
	trouble := make(chan string, 1)
	go func() { trouble <- c.OperatorTrouble(ctx) }()

	live, last := view.Live{Out: a.Out}, ""
	err = cluster.Poll(ctx, watchInterval, func(ctx context.Context) (bool, error) {
		text, err := statusText(ctx, c, a.screen(), o)
		if err != nil {
			return false, err
		}
		if last == "" {
			if said := <-trouble; said != "" {
				a.warn(said)
			}
		}
		switch {
		case o.watch && a.screen().Terminal() && !o.output.forPrograms():
			live.Show("", text)
		case last == "":
			live.Show(text, "")
		case text != last:
			live.Show(map[format]string{formatYAML: "---"}[o.output]+"\n"+text, "")
		}
		last = text
		return !o.watch, nil
	})
	if o.watch && ctx.Err() != nil {
		return failure.Exit(failure.Interrupted, "")
	}
	return err
}

func statusText(ctx context.Context, c cluster.Cluster, screen view.Screen, o statusOptions) (string, error) {
	status, err := shown(ctx, c, o)
	empty := len(status.Policies)+len(status.Clusters)+len(status.Etcds)+len(status.Vaults) == 0
	switch {
	case err != nil:
		return "", err
	case o.output.forPrograms() && o.name != "" && len(status.Policies) == 0:
		return encodeWorkload(status, o.output)
	case o.output.forPrograms():
		return encodePolicies(status.Policies, o)
	case empty && o.allNamespaces:
		return screen.Say(view.Plain, "", "There is no VolumePolicy. `kubectl stowage resize` makes one."), nil
	case empty:
		return screen.Say(view.Plain, "", "Namespace "+c.Namespace+" has no VolumePolicy. Try -A, or make one with `kubectl stowage resize`."), nil
	}
	status.Now, status.Namespaces, status.Wide = time.Now(), o.allNamespaces, o.output == formatWide
	if status.Wide {
		if err := widen(ctx, c, &status); err != nil {
			return "", err
		}
	}
	// A policy that is Ready has no change worth showing.
	if slices.ContainsFunc(status.Policies, func(p v1alpha1.VolumePolicy) bool {
		return report.Of(p.Status.Conditions).Reason != v1alpha1.ReasonSatisfied
	}) {
		status.Changes, err = c.Changes(ctx)
	}
	return screen.Status(status), err
}

func encodeWorkload(status view.Status, output format) (string, error) {
	var (
		object client.Object
		kind   string
	)
	switch {
	case len(status.Clusters) > 0:
		object, kind = &status.Clusters[0], cluster.ValkeyClusterKind
	case len(status.Vaults) > 0:
		object, kind = &status.Vaults[0], cluster.VaultServiceKind
	default:
		object, kind = &status.Etcds[0], cluster.EtcdClusterKind
	}
	object.GetObjectKind().SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
	object.SetManagedFields(nil)
	return encode(output, object)
}

// encodePolicies gives what kubectl get would: one object for a name, and otherwise a list.
func encodePolicies(policies []v1alpha1.VolumePolicy, o statusOptions) (string, error) {
	list := v1alpha1.VolumePolicyList{Items: append([]v1alpha1.VolumePolicy{}, policies...)}
	list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("VolumePolicyList"))
	for i := range list.Items {
		list.Items[i].SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("VolumePolicy"))
		list.Items[i].ManagedFields = nil
	}
	if o.name != "" {
		return encode(o.output, &list.Items[0])
	}
	return encode(o.output, &list)
}
