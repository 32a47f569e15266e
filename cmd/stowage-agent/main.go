// Command stowage-agent runs inside the pods of workloads. Every pod gets a copy, so it is kept apart from the manager,
// which is many times its size, and imports nothing of Kubernetes.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
)

// version is set by the build.
var version = "dev"

const usage = `stowage-agent is the part of Stowage that runs inside a workload's pods. The operator starts it.

  valkey                      Run a Valkey or Redis server of a cluster
  etcd -- [FLAG OF ETCD]...   Run a member of an etcd cluster
  vault                       Run a node of a Vault
  install PATH                Copy this program
  own DIRECTORY...            Give volumes to a user
  sleep DURATION              Do nothing, so that a kubelet reports the volumes of a pod whose containers have crashed

Add --help to a command for its flags. This is version %s.
`

// commands declare their flags, and return what to do once those are parsed. Its context ends with SIGTERM or SIGINT.
var commands = map[string]func(*flag.FlagSet) func(context.Context) error{
	"valkey": valkeyCommand, "etcd": etcdCommand, "vault": vaultCommand, "install": installCommand, "own": ownCommand, "sleep": sleepCommand,
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) == 0 || args[0] == "--help" || args[0] == "--version" {
		fmt.Printf(usage, version)
		return nil
	}
	command := commands[args[0]]
	if command == nil {
		return fmt.Errorf("there is no command %q: --help lists them", args[0])
	}
	flags := flag.NewFlagSet(args[0], flag.ExitOnError)
	work := command(flags)
	_ = flags.Parse(args[1:]) // It exits on an error.
	return work(ctx)
}

// logger marks the agent's lines, which share a log with its server's. Their format is that of the server.
func logger(format slog.Handler) *slog.Logger { return slog.New(format).With("from", "stowage") }
