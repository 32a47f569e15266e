package agent

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// ackTimeout is how long a member may acknowledge nothing. Vault's lock lasts 15 s, and is renewed every 5.
	ackTimeout = 5 * time.Second
	// dialTimeout is how long gRPC waits for a connection.
	dialTimeout  = 20 * time.Second
	dialInterval = 100 * time.Millisecond
)

// relay carries Vault's connections to etcd. Vault's own client reads its authority only once, backs off for up to two
// minutes, and never notices that a member's node has died. The cure for each would be a restart, which seals Vault.
func (a *agent) relay(ctx context.Context, listener net.Listener) {
	for {
		vault, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			a.log.Error("Vault's connection for etcd is not accepted", "error", err)
			time.Sleep(time.Second)
			continue
		}
		a.noteOwnLogs()
		go a.relayConnection(ctx, vault)
	}
}

func (a *agent) relayConnection(ctx context.Context, vault net.Conn) {
	defer vault.Close()
	deadline := time.Now().Add(dialTimeout)
	etcd, err := a.dialEtcd(ctx)
	for ; err != nil && ctx.Err() == nil && time.Now().Before(deadline); etcd, err = a.dialEtcd(ctx) {
		time.Sleep(dialInterval)
	}
	if err != nil {
		a.log.Warn("etcd cannot be reached", "error", err)
		return
	}
	defer etcd.Close()
	// Either end closes both, and Vault then connects again.
	go func() {
		_, _ = io.Copy(etcd, vault)
		etcd.Close()
	}()
	_, _ = io.Copy(vault, etcd)
}

func (a *agent) dialEtcd(ctx context.Context) (net.Conn, error) {
	dialer := &net.Dialer{
		Timeout:         2 * time.Second,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second},
		Control: func(_, _ string, raw syscall.RawConn) (err error) {
			return errors.Join(raw.Control(func(socket uintptr) {
				err = unix.SetsockoptInt(int(socket), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(ackTimeout.Milliseconds()))
			}), err)
		},
	}
	bundle := a.applied.Load().Etcd
	if len(bundle.Certificate) == 0 {
		return dialer.DialContext(ctx, "tcp", a.Etcd)
	}
	config, err := bundle.Client()
	if err != nil {
		return nil, err
	}
	config.NextProtos = []string{"h2"}
	return (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, "tcp", a.Etcd)
}
