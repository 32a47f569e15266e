package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"stowage.dev/stowage/internal/kit/release"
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

type process struct {
	command             *exec.Cmd
	started             time.Time
	startup             startup
	onEmpty, terminated bool
	// words may be read once ended is closed.
	ended chan struct{}
	words lastWords
}

func start(program string, flags []string) (*process, error) {
	p := &process{command: exec.Command(program, flags...), started: time.Now(), ended: make(chan struct{})}
	// etcd takes settings from these too, which would get around those that are refused.
	p.command.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "ETCD_") && !strings.HasPrefix(entry, "ETCD_UNSUPPORTED_ARCH=")
	})
	p.command.Stdout, p.command.Stderr = os.Stdout, io.MultiWriter(&p.words, os.Stderr)
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.command.Wait() // The state says how it ended.
		close(p.ended)
	}()
	return p, nil
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func (p *process) terminate() {
	if !p.terminated {
		p.terminated = true
		_ = p.command.Process.Signal(syscall.SIGTERM) // It may have ended.
	}
}

// await asks the process to end, and gives it some time.
func (p *process) await(limit time.Duration) {
	p.terminate()
	select {
	case <-p.ended:
	case <-time.After(limit):
	}
}

func (p *process) kill() {
	p.terminated = true
	_ = p.command.Process.Kill() // It may have ended.
	<-p.ended
}

func (p *process) cause() string {
	return fmt.Sprintf("%.500s", cmp.Or(p.words.fatal, p.words.warning, p.command.ProcessState.String()))
}

// lastWords finds in etcd's log why it has ended. It leaves out times, so that the same cause reads the same.
type lastWords struct {
	line           []byte
	fatal, warning string
}

func (w *lastWords) Write(text []byte) (int, error) {
	const longestLine = 16 << 10
	for part := range bytes.Lines(text) {
		w.line = append(w.line, part[:min(len(part), longestLine-len(w.line))]...)
		if bytes.HasSuffix(part, []byte("\n")) {
			w.read(string(bytes.TrimSpace(w.line)))
			w.line = w.line[:0]
		}
	}
	return len(text), nil
}

func (w *lastWords) read(line string) {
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
