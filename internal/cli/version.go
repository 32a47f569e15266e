package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"stowage.dev/stowage/internal/cli/failure"
)

type versions struct {
	Client   string           `json:"client"`
	Operator *operatorVersion `json:"operator,omitempty"`
}

type operatorVersion struct {
	Version       string `json:"version"`
	Image         string `json:"image"`
	Namespace     string `json:"namespace"`
	ReadyReplicas int32  `json:"readyReplicas"`
}

func (a *app) versionCommand() *cobra.Command {
	var clientOnly bool
	var output format
	command := &cobra.Command{
		Use:               "version",
		Short:             "Show the versions of the plugin and the operator",
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.run(func(ctx context.Context, _ []string) (err error) {
			found := versions{Client: a.version}
			if !clientOnly {
				found.Operator, err = a.operatorVersion(ctx)
			}
			// The plugin's own version is shown whatever became of the operator's.
			if printErr := a.printVersions(found, output); printErr != nil {
				return printErr
			}
			return err
		}),
	}
	command.Flags().BoolVar(&clientOnly, "client", false, "Only the plugin's, with no cluster")
	outputFlag(command, &output, formatJSON, formatYAML)
	return command
}

func (a *app) operatorVersion(ctx context.Context) (*operatorVersion, error) {
	c, err := a.connect()
	if err != nil {
		return nil, err
	}
	operator, err := c.Operator(ctx)
	if err != nil {
		return nil, err
	}
	if operator == nil {
		return nil, failure.New("Stowage's operator is not installed in this cluster.")
	}
	return &operatorVersion{
		Version: operator.Labels["app.kubernetes.io/version"], Image: operator.Spec.Template.Spec.Containers[0].Image,
		Namespace: operator.Namespace, ReadyReplicas: operator.Status.ReadyReplicas,
	}, nil
}

func (a *app) printVersions(found versions, output format) error {
	if output.forPrograms() {
		return printEncoded(a.Out, output, found)
	}
	text := fmt.Sprintf("Client:   %s\n", found.Client)
	if o := found.Operator; o != nil {
		text += fmt.Sprintf("Operator: %s (%s, %d Ready in namespace %s)\n", o.Version, o.Image, o.ReadyReplicas, o.Namespace)
	}
	_, err := fmt.Fprint(a.Out, text)
	return err
}
