package agent

import (
	"errors"
	"fmt"
	"time"

	"stowage.dev/stowage/internal/etcd/contract"
)

const (
	// unreadyAfter is how many periods of the drain a kubelet takes to notice that a pod is not ready.
	unreadyAfter = 3
	// stoppingTime outlasts etcd's wait for its clients, and for a member to hand over to.
	stoppingTime = 20 * time.Second
	// longestWithdrawal outlasts the restart and the defragmentation of the largest database.
	longestWithdrawal = 10 * time.Minute
)

func (a *agent) carryOut(order contract.Order) error {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	onEmpty := order.Action == contract.Found || order.Action == contract.Join
	if err := a.checkVolume(order.Mark, onEmpty); err != nil {
		return err
	}
	a.log.Info("Carrying out an order", "action", order.Action)
	switch order.Action {
	case contract.Found, contract.Join:
		// A database whose log is gone is not etcd's to reuse, nor the agent's to delete.
		if err := a.volume.setAside(); err != nil {
			return err
		}
		return a.start(order)
	case contract.SetAside:
		a.kill()
		return a.volume.setAside()
	case contract.Discard:
		a.kill()
		return a.volume.discard()
	case contract.Recover:
		// etcd keeps only what it has noted as committed, and notes the last of that as it stops.
		if a.process != nil {
			a.process.Terminate()
			a.process.EndsWithin(stoppingTime)
		}
		a.kill()
		return a.volume.recover()
	case contract.Restart:
		settings, err := a.readStartSettings()
		if err == nil && a.process != nil && a.process.settings.differs(settings) {
			a.restart()
		}
		return err
	case contract.Withdraw:
		if a.process != nil && !a.withdrawn() {
			a.withdrawnUntil = time.Now().Add(longestWithdrawal)
			a.restart()
		}
		return nil
	case contract.Resume:
		a.withdrawnUntil = time.Time{}
		return nil
	}
	return fmt.Errorf("there is no action %q", order.Action)
}

// restart first gives Kubernetes the time to take the pod out of its Service.
func (a *agent) restart() {
	if a.restartAt.IsZero() {
		a.restartAt = time.Now().Add((unreadyAfter + 1) * a.Drain)
	}
}

// checkVolume makes sure that the volume is as whoever gave an order saw it.
func (a *agent) checkVolume(mark string, empty bool) error {
	switch err := a.volume.refresh(); {
	case err != nil:
		return err
	case a.unsupported != "":
		return errors.New(a.unsupported)
	case mark != a.volume.Mark:
		return errors.New("the volume is not the one that was meant")
	case empty && !a.empty():
		return errors.New("the volume is not empty")
	case !empty && !a.volume.Filled:
		return errors.New("the volume has no data")
	}
	return nil
}

// kill does not wait for an etcd that has no cluster to hand over to.
func (a *agent) kill() {
	if a.process != nil {
		a.process.Kill()
	}
	a.process, a.restartAt, a.startAt, a.withdrawnUntil, a.failures = nil, time.Time{}, time.Time{}, time.Time{}, 0
}
