package main

import (
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"stowage.dev/stowage/internal/etcd/agent"
	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/kit/release"
)

func etcdCommand() *cobra.Command {
	o := agent.Options{Program: "etcd", Listen: "0.0.0.0", Volume: contract.DataMount, Files: contract.FilesMount, Drain: time.Second}
	var dataVersion string
	command := &cobra.Command{
		Use:   "etcd -- [FLAG OF ETCD]...",
		Short: "Run a member of an etcd cluster",
		RunE: func(command *cobra.Command, settings []string) error {
			o.Settings, o.DataVersion = settings, release.Parse(dataVersion)
			return agent.Run(command.Context(), o, slog.New(slog.NewJSONHandler(os.Stderr, nil)).With("from", "stowage"))
		},
	}
	flags := command.Flags()
	flags.StringVar(&o.Namespace, "namespace", "", "the cluster's namespace")
	flags.StringVar(&o.Member, "member", "", "the pod's name")
	flags.StringVar(&o.Host, "host", "", "its name in DNS")
	flags.BoolVar(&o.TLS, "tls", false, "peers and clients need certificates")
	flags.StringVar(&dataVersion, "data-version", "", "the version of the cluster's data, if known")
	return command
}
