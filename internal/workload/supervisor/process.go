// Package supervisor owns the server that an agent runs as its child: starting it, relaying its log, noticing its end,
// and stopping it. When to do each is for the agent of each workload to decide. It imports nothing of Kubernetes.
package supervisor

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	// longestLine is how much of a line is watched. All of it is relayed.
	longestLine = 16 << 10
	// logTimeout ends the wait for the log of a server that has ended. A child that left its group may keep that open.
	logTimeout = 5 * time.Second
)

// Process is one run of a server.
type Process struct {
	command   *exec.Cmd
	terminate sync.Once
	// err may be read once ended is closed.
	ended chan struct{}
	err   error
}

// Start runs a command, which dies with the agent. Those of its Stdout and Stderr that are nil go to log, and each of
// their lines to watch.
func Start(command *exec.Cmd, log io.Writer, watch func(line string)) (*Process, error) {
	output, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer input.Close()
	for _, stream := range []*io.Writer{&command.Stdout, &command.Stderr} {
		if *stream == nil {
			*stream = input
		}
	}
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	p, started := &Process{command: command, ended: make(chan struct{})}, make(chan error)
	go func() {
		// Pdeathsig is sent when the thread that started the child ends, so no other goroutine may have that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.ended)
		defer output.Close()
		err := command.Start()
		if started <- err; err != nil {
			return
		}
		var relaying sync.WaitGroup
		relaying.Go(func() { relay(output, log, watch) })
		p.err = command.Wait()
		reapGroup(p.PID())
		_ = output.SetReadDeadline(time.Now().Add(logTimeout)) // A pipe takes one.
		relaying.Wait()
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

func relay(output io.Reader, log io.Writer, watch func(line string)) {
	lines := bufio.NewReaderSize(output, longestLine)
	for atStart := true; ; {
		piece, err := lines.ReadSlice('\n')
		_, _ = log.Write(piece) // A server that cannot log goes on.
		if atStart && len(piece) > 0 {
			watch(strings.TrimSpace(string(piece)))
		}
		if atStart = err == nil; !atStart && !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
	}
}

// reapGroup ends what a server has left, such as a child that would go on filling the disk with a snapshot. As the first
// process of its container, the agent inherits those children, and they would stay as zombies.
func reapGroup(group int) {
	_ = syscall.Kill(-group, syscall.SIGKILL) // Usually there is none.
	for err := error(nil); err == nil || errors.Is(err, syscall.EINTR); {
		_, err = syscall.Wait4(-group, nil, 0, nil)
	}
}

// PID is the server's.
func (p *Process) PID() int { return p.command.Process.Pid }

// Ended is closed once the server and its children have ended, and its last line has been watched.
func (p *Process) Ended() <-chan struct{} { return p.ended }

// HasEnded does not wait.
func (p *Process) HasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Wait waits for the end, and returns nil if the server exited with status 0.
func (p *Process) Wait() error {
	<-p.ended
	return p.err
}

// Signal does nothing to a server that has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.command.Process.Signal(signal) }

// Terminate asks the server to stop, unless it has been asked before.
func (p *Process) Terminate() { p.terminate.Do(func() { p.Signal(syscall.SIGTERM) }) }

// EndsWithin waits for the end, but no longer than a limit.
func (p *Process) EndsWithin(limit time.Duration) bool {
	select {
	case <-p.ended:
		return true
	case <-time.After(limit):
		return false
	}
}

// Kill returns once the server has ended.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.ended
}
