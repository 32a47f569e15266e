package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"stowage.dev/stowage/internal/cli/doctor"
	"stowage.dev/stowage/internal/cli/failure"
)

func (a *app) doctorCommand() *cobra.Command {
	var output format
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Say what will and will not work in this cluster",
		Long: `Check the webhook, statistics, every StorageClass and RBAC, and give a remedy
for each problem. It works before Stowage is installed and with few
permissions, and changes nothing. It exits with 3 if a check has failed.`,
		Example: `  kubectl stowage doctor
  kubectl stowage doctor -n shop -o json`,
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              a.run(func(ctx context.Context, _ []string) error { return a.doctor(ctx, output) }),
	}
	outputFlag(command, &output, formatJSON, formatYAML)
	return command
}

func (a *app) doctor(ctx context.Context, output format) error {
	c, err := a.connect()
	if err != nil {
		return err
	}
	facts, err := c.Facts(ctx)
	if err != nil {
		return err
	}
	facts.Plugin = a.version
	diagnosis := doctor.Diagnose(*facts)
	if output.forPrograms() {
		err = printEncoded(a.Out, output, diagnosis)
	} else {
		_, err = fmt.Fprint(a.Out, a.screen().Diagnosis(diagnosis))
	}
	if err == nil && diagnosis.Failed() {
		return failure.Exit(failure.Blocked, "")
	}
	return err
}
