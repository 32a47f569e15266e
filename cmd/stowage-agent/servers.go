package main

import (
	"context"
	"flag"
	"log/slog"
	"os"
	"time"

	etcd "stowage.dev/stowage/internal/etcd/agent"
	etcdcontract "stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/kit/release"
	valkey "stowage.dev/stowage/internal/valkey/agent"
	vault "stowage.dev/stowage/internal/vault/agent"
	vaultcontract "stowage.dev/stowage/internal/vault/contract"
)

func valkeyCommand(flags *flag.FlagSet) func(context.Context) error {
	var o valkey.Options
	flags.StringVar(&o.Engine, "engine", "Valkey", "Valkey or Redis")
	flags.StringVar(&o.Namespace, "namespace", "", "the cluster's namespace")
	flags.StringVar(&o.Service, "service", "", "the headless Service that names the servers")
	flags.StringVar(&o.Member, "member", "", "the server's name")
	flags.StringVar(&o.Owner, "owner", "", "the UID of its ValkeyNode")
	flags.IntVar(&o.Shard, "shard", 0, "the number of its shard")
	flags.StringVar(&o.IP, "ip", "", "the pod's address")
	flags.BoolVar(&o.Durable, "durable", false, "the data volume is a PVC")
	flags.BoolVar(&o.NodeConfApart, "nodeconf-apart", false, "nodes.conf has a PVC of its own")
	flags.BoolVar(&o.StartEmpty, "start-empty", false, "set aside what another owner left on the volumes")
	flags.DurationVar(&o.Grace, "grace", 30*time.Second, "the time from SIGTERM to SIGKILL")
	return func(ctx context.Context) error {
		return valkey.Run(ctx, o, logger(slog.NewTextHandler(os.Stderr, nil)))
	}
}

func etcdCommand(flags *flag.FlagSet) func(context.Context) error {
	o := etcd.Options{Program: "etcd", Listen: "0.0.0.0", Volume: etcdcontract.DataMount, Files: etcdcontract.FilesMount, Drain: time.Second}
	flags.StringVar(&o.Namespace, "namespace", "", "the cluster's namespace")
	flags.StringVar(&o.Member, "member", "", "the pod's name")
	flags.StringVar(&o.Host, "host", "", "its name in DNS")
	flags.BoolVar(&o.TLS, "tls", false, "peers and clients need certificates")
	dataVersion := flags.String("data-version", "", "the version of the cluster's data, if known")
	return func(ctx context.Context) error {
		o.Settings, o.DataVersion = flags.Args(), release.Parse(*dataVersion)
		return etcd.Run(ctx, o, logger(slog.NewJSONHandler(os.Stderr, nil)))
	}
}

func vaultCommand(flags *flag.FlagSet) func(context.Context) error {
	o := vault.Options{Program: "vault", SharedDir: vaultcontract.SharedMount, RunDir: vaultcontract.RunMount, Output: os.Stderr}
	flags.StringVar(&o.Pod, "pod", "", "the pod's UID")
	flags.StringVar(&o.IP, "ip", "", "the pod's address")
	flags.StringVar(&o.ActiveHost, "active", "", "the name at which clients reach the active node")
	flags.StringVar(&o.Etcd, "etcd", "", "the host and port of etcd's Service")
	flags.BoolVar(&o.TLS, "tls", true, "serve clients with TLS")
	flags.DurationVar(&o.Drain, "drain", 0, "how long to go on serving after SIGTERM")
	return func(ctx context.Context) error { return vault.Run(ctx, o, logger(slog.NewTextHandler(os.Stderr, nil))) }
}
