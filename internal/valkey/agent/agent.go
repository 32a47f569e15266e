// Package agent owns what runs beside a Valkey server, as its parent: it prepares the volumes, keeps the server from
// starting where that would lose data, applies changed files, and hands over before a stop. It needs no operator.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/internal/workload/agentapi"
)

// Options describe the server.
type Options struct {
	Engine, Namespace, Service, Member, Owner, IP string
	Shard                                         int
	Durable, NodeConfApart, StartEmpty            bool
	Grace                                         time.Duration
	// Root is put before every path. It is empty in a pod.
	Root string

	memoryLimit int64
	// peerWait is how long a primary that starts refuses writes for a server of its shard that does not answer.
	peerWait time.Duration
}

func (o Options) hostname(member string) string {
	return contract.Host(member) + "." + o.Service + "." + o.Namespace + ".svc"
}

const (
	// shortInterval is for the moments when someone is waiting.
	shortInterval = 50 * time.Millisecond
	longInterval  = time.Second
)

type agent struct {
	Options
	log       *slog.Logger
	volumes   volumes
	program   string
	serverLog io.Writer
	lookUp    func(ctx context.Context, host string) ([]string, error)

	mutex sync.Mutex
	// running and process are nil while the server does not run.
	running  *monitor
	process  *process
	finding  finding
	waiting  *contract.Wait
	stopping bool
}

// Run serves until the context ends, or until the server hangs, or stops for any reason but a full disk or damaged files.
func Run(ctx context.Context, options Options, log *slog.Logger) error {
	options.memoryLimit, options.peerWait = memoryLimit(options.Root), defaultPeerWait
	a := newAgent(options, log)
	if err := checkEngine(ctx, a.Engine); err != nil {
		return err
	}
	return a.api().ServeDuring(ctx, a.supervise)
}

func newAgent(options Options, log *slog.Logger) *agent {
	return &agent{
		Options: options, log: log, volumes: volumes{options},
		program: program(options.Engine), serverLog: os.Stdout, lookUp: net.DefaultResolver.LookupHost,
	}
}

func (a *agent) supervise(ctx context.Context) error {
	for ctx.Err() == nil {
		err := a.runOnce(ctx)
		wait, isWait := errors.AsType[*waitError](err)
		switch full := a.volumes.full(); {
		case err == nil || ctx.Err() != nil:
			return nil //nolint:nilerr // Being told to stop is no failure.
		case errors.Is(err, errDamage):
		case isWait:
			a.wait(&wait.Wait)
		case len(full) > 0 || errors.Is(err, syscall.ENOSPC):
			// A kubelet measures no volume of a pod whose containers are down, so an exit would keep it from growing.
			a.wait(&contract.Wait{Cause: contract.CauseDiskFull, Message: "The server starts once its disk has room."})
			for sleep(ctx, longInterval) && len(a.volumes.full()) > 0 {
				a.volumes.removeLeftovers()
			}
		default:
			return err
		}
		sleep(ctx, longInterval)
	}
	return nil
}

// errDamage ends a run that has found out something new about the files.
var errDamage = errors.New("the server's files are damaged")

// waitError keeps the server from starting until someone removes the cause.
type waitError struct{ contract.Wait }

func (w *waitError) Error() string { return w.Message }

func (a *agent) runOnce(ctx context.Context) error {
	if err := a.volumes.prepare(time.Now()); err != nil {
		return err
	}
	if err := a.awaitSafeStart(ctx); err != nil {
		return err
	}
	watcher, err := newMonitor(a.Options, a.log)
	if err != nil {
		return err
	}
	process, err := start(a.program, a.configPath(), a.serverLog)
	if err != nil {
		return err
	}
	a.set(func() { a.running, a.process, a.waiting = watcher, process, nil })
	defer watcher.close()
	defer a.set(func() { a.running, a.process = nil, nil })

	for dog := (watchdog{}); ; {
		select {
		case <-process.Ended():
			if damaged, err := a.diagnose(process.findings()); damaged {
				return cmp.Or(err, errDamage)
			}
			return fmt.Errorf("the server stopped: %w", cmp.Or(process.Wait(), errors.New("it was told to")))
		case <-ctx.Done():
			a.stop(context.WithoutCancel(ctx), process, watcher)
			return nil
		case <-time.After(watcher.checkInterval()):
			if dog.hung(watcher.check(ctx), workOf(process.PID())) {
				process.Kill()
				return fmt.Errorf("the server was killed, as it had hung for %s", dog.silent.Round(time.Second))
			}
		}
	}
}

func (a *agent) set(change func()) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	change()
}

func (a *agent) wait(wait *contract.Wait) {
	a.set(func() {
		if a.waiting == nil || *a.waiting != *wait {
			a.log.Info(wait.Message)
		}
		a.waiting = wait
	})
}

func (a *agent) state(ctx context.Context) contract.State {
	state := contract.State{Namespace: a.Namespace, Member: a.Member, FullVolumes: a.volumes.full(), SetAside: a.volumes.setAside()}
	state.UsedBytes, state.FreeBytes = a.volumes.dataSpace()
	var running *monitor
	var process *process
	a.set(func() { running, process, state.Waiting, state.Stopping = a.running, a.process, a.waiting, a.stopping })
	if running == nil {
		state.Empty = !a.volumes.hasData() || a.damage().unreadable
		return state
	}
	seen := running.check(ctx)
	state.Started, state.Ready, state.Electable = true, seen.ready && !state.Stopping, seen.electable
	state.Applied, state.Problem, state.Full = seen.applied, seen.problem, seen.facts != nil && seen.facts.Full
	if !seen.ready {
		state.SyncError = process.findings().sync
	}
	return state
}

func (a *agent) api() *agentapi.Server {
	api := &agentapi.Server{Protocol: contract.Protocol, Ready: func(ctx context.Context) bool { return a.state(ctx).Ready }, Log: a.log}
	contract.GetState.Handle(api, func(ctx context.Context, _ agentapi.None) (contract.State, error) { return a.state(ctx), nil })
	return api
}

func address(ip string) string { return net.JoinHostPort(ip, strconv.Itoa(server.Port)) }

// sleep reports whether the context is still alive.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pause):
		return true
	}
}
