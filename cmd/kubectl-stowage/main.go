// Command kubectl-stowage is the kubectl plugin. Under the name kubectl_complete-stowage it completes its command line.
package main

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"stowage.dev/stowage/internal/cli"
	"stowage.dev/stowage/internal/cli/failure"
)

// version is set by the build.
var version = "dev"

// grace is how long a command may take to end by itself after a signal. One that computes, or reads its input, does not hear it.
const grace = 2 * time.Second

func main() {
	// The libraries log errors that they also return.
	klog.SetLogger(logr.Discard())
	log.SetLogger(logr.Discard())

	args := os.Args[1:]
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl_complete-") {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		stop() // A second interrupt ends the program at once.
		time.Sleep(grace)
		os.Exit(failure.SayInterrupted(os.Stderr))
	})
	os.Exit(cli.Run(ctx, version, args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}
