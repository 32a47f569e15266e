package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/failure"
)

// choice is a flag with a few values, in any case.
type choice[T ~string] struct {
	value   *T
	allowed []string
}

func (c choice[T]) String() string { return string(*c.value) }

func (choice[T]) Type() string { return "string" }

func (c choice[T]) Set(text string) error {
	i := slices.IndexFunc(c.allowed, func(value string) bool { return strings.EqualFold(value, text) })
	if i < 0 {
		return fmt.Errorf("use %s", failure.Either(c.allowed))
	}
	*c.value = T(c.allowed[i])
	return nil
}

func choiceFlag[T ~string](command *cobra.Command, value *T, name, short, usage string, allowed ...string) {
	command.Flags().VarP(choice[T]{value, allowed}, name, short, usage+": "+failure.Either(allowed))
	completeFlag(command, name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
}

func allowLevels() []string {
	return []string{string(v1alpha1.AllowOnline), string(v1alpha1.AllowRestart), string(v1alpha1.AllowMove), string(v1alpha1.AllowShrink)}
}

func allowFlag(command *cobra.Command, allow *v1alpha1.Allow) {
	choiceFlag(command, allow, "allow", "", "The most that the policy may do", allowLevels()...)
}

// format is the value of --output. The empty one is a table.
type format string

const (
	formatJSON = "json"
	formatYAML = "yaml"
	formatWide = "wide"
)

func outputFlag(command *cobra.Command, output *format, allowed ...string) {
	choiceFlag(command, output, "output", "o", "Output format", allowed...)
}

func (f format) forPrograms() bool { return f == formatJSON || f == formatYAML }

func encode[T any](f format, document T) (string, error) {
	if f == formatYAML {
		text, err := yaml.Marshal(document)
		return string(text), err
	}
	text, err := json.MarshalIndent(document, "", "    ")
	return string(text) + "\n", err
}

func printEncoded[T any](out io.Writer, f format, document T) error {
	text, err := encode(f, document)
	if err == nil {
		_, err = io.WriteString(out, text)
	}
	return err
}
