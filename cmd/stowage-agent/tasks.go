package main

import (
	"context"
	"flag"
	"time"

	"stowage.dev/stowage/internal/workload/podinit"
)

func installCommand(flags *flag.FlagSet) func(context.Context) error {
	return func(context.Context) error { return podinit.Install(flags.Arg(0)) }
}

func ownCommand(flags *flag.FlagSet) func(context.Context) error {
	user, group := flags.Int("user", 0, "the user's number"), flags.Int("group", 0, "the group's number")
	return func(context.Context) error {
		for _, directory := range flags.Args() {
			if err := podinit.Own(directory, *user, *group); err != nil {
				return err
			}
		}
		return nil
	}
}

func sleepCommand(flags *flag.FlagSet) func(context.Context) error {
	return func(ctx context.Context) error {
		duration, err := time.ParseDuration(flags.Arg(0))
		ctx, cancel := context.WithTimeout(ctx, duration)
		defer cancel()
		<-ctx.Done()
		return err
	}
}
