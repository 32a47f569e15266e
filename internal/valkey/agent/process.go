package agent

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"stowage.dev/stowage/internal/workload/supervisor"
)

func program(engine string) string { return strings.ToLower(engine) + "-server" }

// checkEngine runs before any file is touched. Valkey's images have a redis-server too, which is Valkey.
func checkEngine(ctx context.Context, engine string) error {
	output, err := exec.CommandContext(ctx, program(engine), "--version").Output()
	if err != nil {
		return fmt.Errorf("the engine is %s, but the image has no %s that runs: %w", engine, program(engine), err)
	}
	if isRedis := strings.HasPrefix(string(output), "Redis server"); isRedis != (engine == "Redis") {
		return fmt.Errorf("the engine is %s, but the image's %s says: %.40s", engine, program(engine), output)
	}
	return nil
}

// process is one run of the server.
type process struct {
	*supervisor.Process
	logWatcher
}

func start(program, config string, log io.Writer) (p *process, err error) {
	command := exec.Command(program, config)
	command.Stderr, p = os.Stderr, &process{}
	p.Process, err = supervisor.Start(command, log, p.note)
	return p, err
}
