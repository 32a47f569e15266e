// Command stowage is the manager, the mover, the write tracker and the first step of an uninstall.
package main

import (
	"log/slog"
	"os"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"stowage.dev/stowage/internal/manager"
)

// version is set by the build.
var version = "dev"

func main() {
	root := &cobra.Command{
		Use:               "stowage",
		Short:             "Stowage makes the volumes of stateful workloads changeable.",
		Version:           version,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(managerCommand())
	root.AddCommand(moverCommand())
	root.AddCommand(trackerCommand())
	root.AddCommand(drainCommand())
	if root.ExecuteContext(ctrl.SetupSignalHandler()) != nil {
		os.Exit(1)
	}
}

func managerCommand() *cobra.Command {
	var serving manager.Serving
	engine := manager.Engine{HoldLead: 2 * time.Second}
	command := &cobra.Command{
		Use:   "manager",
		Short: "Run the controllers and webhooks. The Helm chart does this.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			logger := logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, nil))
			ctrl.SetLogger(logger)
			klog.SetLogger(logger)
			config, err := ctrl.GetConfig()
			if err != nil {
				return err
			}
			logger.Info("Starting", "version", version)
			return manager.Run(command.Context(), config, serving, engine)
		},
	}
	flags := command.Flags()
	addNamespaceFlags(flags, &engine.Namespace, &engine.Watched)
	flags.StringSliceVar(&engine.Disabled, "disable-controllers", nil, "workloads whose controllers do not run: valkey, etcd, vault")
	flags.BoolVar(&engine.DefaultPolicy, "default-policy", false, "keep the ClusterVolumePolicy default, which lets every workload grow online")
	flags.StringSliceVar(&engine.OnlineProvisioners, "online-provisioners", nil, "provisioners known to grow a volume while it is attached")
	flags.DurationVar(&engine.RecreateQuietPeriod, "recreate-quiet-period", time.Minute, "how long a StatefulSet must have been unchanged before it is recreated")
	flags.StringVar(&engine.MoverImage, "mover-image", "stowage:"+version, "the image of movers and of agents: this one")
	flags.BoolVar(&engine.WriteTracker, "write-tracker", false, "the nodes run stowage write-tracker, so movers ask it what was written")
	addAutoGrowFlags(flags, &engine)
	flags.StringVar(&serving.Name, "name", "stowage", "name of the Service, the webhook configuration and the Lease; the certificate's Secret is NAME-webhook")
	flags.IntVar(&serving.WebhookPort, "webhook-port", 10250, "port of the webhooks")
	flags.StringVar(&serving.ProbeAddress, "probe-address", ":8081", "address of /healthz and /readyz")
	flags.StringVar(&serving.MetricsAddress, "metrics-address", ":8080", "address of /metrics, or 0 for none")
	flags.BoolVar(&engine.HostNetwork, "host-network", false, "the pod is on its node's network, so workloads' NetworkPolicies let it in by address")
	offerProfiles(command)
	return command
}

func addNamespaceFlags(flags *pflag.FlagSet, own *string, watched *[]string) {
	flags.StringVar(own, "namespace", "stowage-system", "the operator's own namespace")
	flags.StringSliceVar(watched, "watch-namespaces", nil, "the namespaces that the operator serves; all if empty")
}
