package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"stowage.dev/stowage/internal/kit/release"
	"stowage.dev/stowage/internal/workload/supervisor"
)

func versionOf(ctx context.Context, program string) (release.Version, error) {
	output, err := exec.CommandContext(ctx, program, "--version").Output()
	if err != nil {
		return release.Version{}, fmt.Errorf("the image has no etcd that runs: %w", err)
	}
	version := release.Parse(strings.TrimPrefix(string(output), "etcd Version: "))
	if version == (release.Version{}) {
		return version, fmt.Errorf("the image's etcd names no version, but says: %.40s", output)
	}
	return version, nil
}

// process is one run of etcd.
type process struct {
	*supervisor.Process
	started  time.Time
	settings startSettings
	// onEmpty means that it was started on an empty volume, and restarting that the agent has told it to stop.
	onEmpty, restarting bool
	// logged may be read once it has ended.
	logged exitCause
}

func start(program string, flags []string) (p *process, err error) {
	command := exec.Command(program, flags...)
	// etcd takes settings from these too, which would get around those that are refused.
	command.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "ETCD_") && !strings.HasPrefix(entry, "ETCD_UNSUPPORTED_ARCH=")
	})
	command.Stdout, p = os.Stdout, &process{started: time.Now()}
	if p.Process, err = supervisor.Start(command, os.Stderr, p.logged.read); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *process) cause() string {
	exit := cmp.Or(p.Wait(), errors.New("exit status 0"))
	return fmt.Sprintf("%.500s", cmp.Or(p.logged.fatal, p.logged.warning, exit.Error()))
}

// exitCause finds in etcd's log why it has ended. It leaves out times, so that the same cause reads the same.
type exitCause struct{ fatal, warning string }

func (w *exitCause) read(line string) {
	for _, prefix := range []string{"flag provided but", "invalid value", "invalid boolean", "panic: "} {
		if strings.HasPrefix(line, prefix) {
			w.fatal = cmp.Or(w.fatal, line)
		}
	}
	var entry struct{ Level, Msg, Error string }
	if strings.HasPrefix(line, `{"level":"info"`) || json.Unmarshal([]byte(line), &entry) != nil {
		return
	}
	said := strings.TrimSuffix(entry.Msg+": "+entry.Error, ": ")
	switch {
	case entry.Level == "fatal" || entry.Level == "panic":
		w.fatal = cmp.Or(w.fatal, said)
	case entry.Msg == "failed to verify flags" || entry.Msg == "failed to start etcd" || entry.Msg == "server error":
		w.warning = said
	}
}
