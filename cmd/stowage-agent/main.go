// Command stowage-agent runs inside the pods of workloads. Every pod gets a copy, so it is kept apart from the manager,
// which is many times its size, and imports nothing of Kubernetes.
package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"stowage.dev/stowage/internal/valkey/agent"
	"stowage.dev/stowage/internal/workload/podinit"
)

// version is set by the build.
var version = "dev"

func main() {
	root := &cobra.Command{
		Use:               "stowage-agent",
		Short:             "The part of Stowage that runs inside a workload's pods. The operator starts it.",
		Version:           version,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(installCommand(), ownCommand(), sleepCommand(), valkeyCommand(), etcdCommand(), vaultCommand())
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	err := root.ExecuteContext(ctx)
	stop()
	if err != nil {
		os.Exit(1)
	}
}

func installCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "install PATH",
		Short: "Copy this program",
		Args:  cobra.ExactArgs(1),
		RunE:  func(_ *cobra.Command, args []string) error { return podinit.Install(args[0]) },
	}
}

func ownCommand() *cobra.Command {
	var user, group int
	command := &cobra.Command{
		Use:   "own DIRECTORY...",
		Short: "Give volumes to a user",
		RunE: func(_ *cobra.Command, directories []string) error {
			for _, directory := range directories {
				if err := podinit.Own(directory, user, group); err != nil {
					return err
				}
			}
			return nil
		},
	}
	command.Flags().IntVar(&user, "user", 0, "the user's number")
	command.Flags().IntVar(&group, "group", 0, "the group's number")
	return command
}

func valkeyCommand() *cobra.Command {
	var o agent.Options
	command := &cobra.Command{
		Use:   "valkey",
		Short: "Run a Valkey or Redis server of a cluster",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return agent.Run(command.Context(), o, slog.New(slog.NewTextHandler(os.Stderr, nil)).With("from", "stowage"))
		},
	}
	flags := command.Flags()
	flags.StringVar(&o.Engine, "engine", "Valkey", "Valkey or Redis")
	flags.StringVar(&o.Namespace, "namespace", "", "the cluster's namespace")
	flags.StringVar(&o.Service, "service", "", "the headless Service that names the servers")
	flags.StringVar(&o.Member, "member", "", "the server's name")
	flags.StringVar(&o.Owner, "owner", "", "the UID of its ValkeyNode")
	flags.IntVar(&o.Shard, "shard", 0, "the number of its shard")
	flags.StringVar(&o.IP, "ip", "", "the pod's address")
	flags.BoolVar(&o.Durable, "durable", false, "the data volume is a claim")
	flags.BoolVar(&o.NodeConfApart, "nodeconf-apart", false, "nodes.conf has a claim of its own")
	flags.BoolVar(&o.StartEmpty, "start-empty", false, "set aside what another owner left on the volumes")
	flags.DurationVar(&o.Grace, "grace", 30*time.Second, "the time from SIGTERM to SIGKILL")
	return command
}
