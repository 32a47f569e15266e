// Package agent owns the entrypoint of an etcd pod. It keeps etcd running on a volume that has a member's data, with no
// help from the operator. On an empty volume it starts nothing until it is told which cluster to be part of.
package agent

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"sync"
	"syscall"
	"time"

	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/kit/release"
)

// Options describe one member.
type Options struct {
	Namespace, Member string
	// Host is the name by which others reach the member, and Listen the address that it listens on.
	Host, Listen string
	TLS          bool
	// DataVersion is that of the cluster when the pod's template was written.
	DataVersion release.Version
	// Settings are the user's flags.
	Settings []string
	// Program is etcd. Volume and Files are where the data and the Secret are mounted.
	Program, Volume, Files string
	// Drain is how long Kubernetes is given to take a pod out of its Service, once it knows that it has to.
	Drain time.Duration
}

const (
	tick = 100 * time.Millisecond
	// An etcd that ends this often, each time before it has run for steadyAfter, keeps failing.
	failuresToReport = 3
	steadyAfter      = 10 * time.Second
	longestBackOff   = 5 * time.Second
)

type agent struct {
	Options
	log         *slog.Logger
	unsupported string

	mutex   sync.Mutex
	volume  *volume
	process *process
	// restartAt is when a restart stops etcd, and startAt the earliest that it starts again.
	restartAt, startAt time.Time
	// withdrawnUntil is when the member goes back into its Service, should the operator not say so.
	withdrawnUntil time.Time
	failures       int
	failure        string
}

// Run serves until the context ends, and then stops etcd.
func Run(ctx context.Context, o Options, log *slog.Logger) error {
	a := &agent{Options: o, log: log}
	version, err := versionOf(ctx, o.Program)
	if err != nil {
		return err
	}
	if err := contract.CanRun(version, o.DataVersion); err != nil {
		a.unsupported = err.Error()
		log.Error("Not starting etcd", "cause", err)
	}
	if a.volume, err = openVolume(o.Volume); err != nil {
		return err
	}
	// The port closes first, so that no request waits for etcd to stop.
	return errors.Join(a.api().ServeDuring(ctx, a.run), a.stop())
}

func (a *agent) run(ctx context.Context) error {
	for ticks := time.Tick(tick); ctx.Err() == nil; {
		a.supervise(ctx)
		select {
		case <-ctx.Done():
		case <-ticks:
		}
	}
	// Clients leave meanwhile, and the operator, if it runs, has a leader hand over.
	time.Sleep(a.Drain)
	return nil
}

// supervise does what is due. An error counts as a failure of etcd, and so reaches the cluster's status.
func (a *agent) supervise(ctx context.Context) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	now := time.Now()
	if a.process != nil && a.process.HasEnded() {
		a.noteEnd(now)
	}
	if now.Before(a.startAt) {
		return
	}
	err := a.volume.refresh()
	switch {
	case err != nil:
	case a.process == nil && a.volume.Filled && a.unsupported == "":
		err = a.start(contract.Order{})
	case a.process == nil:
	case !a.restartAt.IsZero() && now.After(a.restartAt):
		a.process.restarting = true
		a.process.Terminate()
	case a.volume.Recovering && a.serves(ctx):
		err = a.volume.recovered()
	case now.Sub(a.process.started) > steadyAfter:
		a.failures = 0
	}
	if err != nil {
		a.fail(err.Error(), now)
	}
}

func (a *agent) noteEnd(now time.Time) {
	ended := a.process
	a.process, a.restartAt = nil, time.Time{}
	if ended.restarting {
		return
	}
	a.fail(ended.cause(), now)
	if ended.onEmpty {
		if err := a.volume.removeFailedStart(); err != nil {
			a.log.Error("Cannot remove what a failed start has left", "error", err)
		}
	}
}

func (a *agent) fail(cause string, now time.Time) {
	a.log.Error("etcd has failed", "cause", cause)
	a.failures, a.failure = a.failures+1, cause
	a.startAt = now.Add(min(tick<<min(a.failures, 10), longestBackOff))
}

// start takes an order for an empty volume, and none for one that has data.
func (a *agent) start(order contract.Order) error {
	settings, err := a.readStartSettings()
	if err != nil {
		return err
	}
	a.log.Info("Starting etcd", "order", order.Action, "quota", settings.quota, "recovering", a.volume.Recovering)
	if a.process, err = start(a.Program, a.flags(order, settings)); err == nil {
		a.process.settings, a.process.onEmpty = settings, !a.volume.Filled
	}
	return err
}

// stop has no limit, as the kubelet has one. An etcd that still leads hands over by itself, once its clients have gone.
func (a *agent) stop() error {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.unsupported = "the pod is stopping"
	if a.process != nil {
		a.process.Terminate()
		<-a.process.Ended()
	}
	return a.volume.refresh()
}

func (a *agent) state() (contract.State, error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if err := a.volume.refresh(); err != nil {
		return contract.State{}, err
	}
	settings, err := a.readStartSettings()
	state := contract.State{
		Namespace: a.Namespace, Member: a.Member, Mark: a.volume.Mark, Empty: a.empty(), Data: a.volume.Filled,
		Restarting: !a.restartAt.IsZero(), Recovering: a.volume.Recovering, Unsupported: a.unsupported,
		CanWithdraw: true, Withdrawn: a.withdrawn(),
		Stale: a.process != nil && a.process.settings.differs(settings), Files: settings.files.Digest(), FreeBytes: settings.freeBytes,
	}
	if a.failures >= failuresToReport {
		state.Failure = a.failure
	}
	return state, err
}

func (a *agent) withdrawn() bool { return time.Now().Before(a.withdrawnUntil) }

// empty waits out the back-off, so that the operator does not add and remove a learner as fast as it can.
func (a *agent) empty() bool {
	return !a.volume.Filled && a.process == nil && !time.Now().Before(a.startAt)
}

// startSettings is what etcd reads only when it starts.
type startSettings struct {
	files            contract.Files
	quota, freeBytes int64
	// small means that the log that etcd keeps by default would fill the volume.
	small bool
}

func (a *agent) readStartSettings() (startSettings, error) {
	files, err := contract.ReadFiles(a.Files)
	if err != nil {
		return startSettings{}, err
	}
	var disk syscall.Statfs_t
	if err := syscall.Statfs(a.Volume, &disk); err != nil {
		return startSettings{}, err
	}
	size := int64(disk.Blocks) * disk.Bsize
	return startSettings{files: files, quota: a.quota(size, files), freeBytes: int64(disk.Bavail) * disk.Bsize, small: usable(size, files) < 2*contract.LogRoom}, nil
}

// differs ignores a small change of the quota, as the size of some filesystems varies with their pool's use.
func (s startSettings) differs(now startSettings) bool {
	return !bytes.Equal(s.files.Authority, now.files.Authority) || 16*max(s.quota-now.quota, now.quota-s.quota) > s.quota
}
