package cli

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"stowage.dev/stowage/internal/cli/failure"
)

// confirm asks on the terminal. With none it refuses, and names the flag that says yes.
func (a *app) confirm(ctx context.Context, warning, flag string) error {
	if file, ok := a.In.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		return failure.New("%s There is no terminal to ask on, so nothing was changed. Pass %s to go ahead.", warning, flag)
	}
	fmt.Fprintf(a.ErrOut, "%s Go ahead? [y/N] ", warning)
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.In).ReadString('\n') // The end of the input is a no.
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		fmt.Fprintln(a.ErrOut)
		return failure.Exit(failure.Interrupted, "Nothing was changed.")
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
		fmt.Fprintln(a.ErrOut, "Nothing was changed.")
		return failure.New("")
	}
}
