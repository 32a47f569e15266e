package server

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"stowage.dev/stowage/test/must"
)

// release is a real server, in KUBEBUILDER_ASSETS.
type release struct {
	program, version string
	valkey, atomic   bool
}

func forEachRelease(t *testing.T, test func(*testing.T, release)) {
	t.Parallel()
	for _, r := range []release{
		{"valkey-server", "9.1", true, true}, {"redis-8.8/redis-server", "8.8", false, true}, {"redis-7.2/redis-server", "7.2", false, false},
	} {
		t.Run(r.version, func(t *testing.T) {
			t.Parallel()
			test(t, r)
		})
	}
}

// instance has a loopback address of its own, since the ports are fixed.
type instance struct {
	*Conn
	t       *testing.T
	ip, dir string
	kill    func()
}

func anyLoopback() string {
	return fmt.Sprintf("127.%d.%d.%d", 64+rand.IntN(64), rand.IntN(256), 1+rand.IntN(254))
}

func (r release) start(t *testing.T, args ...string) *instance {
	t.Helper()
	i := &instance{t: t, ip: anyLoopback(), dir: t.TempDir()}
	program, err := exec.LookPath(filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), r.program))
	if err != nil || os.Getenv("KUBEBUILDER_ASSETS") == "" {
		t.Fatalf("There is no %s in KUBEBUILDER_ASSETS. Run `test/lab/lab install`, and set it to `test/lab/lab bin`.", r.program)
	}
	socket := filepath.Join(i.dir, "s")
	command := exec.Command(program, append([]string{
		"--bind", i.ip, "--bind-source-addr", i.ip, "--cluster-announce-ip", i.ip, "--unixsocket", socket, "--dir", i.dir,
		"--cluster-enabled", "yes", "--save", "", "--repl-diskless-sync-delay", "0",
	}, args...)...)
	command.Stdout, command.Stderr = t.Output(), t.Output()
	must.Succeed(t, command.Start())
	i.kill = func() { _, _ = command.Process.Kill(), command.Wait() }
	t.Cleanup(i.kill)
	must.Become(t, "the server to start", func() bool {
		i.Conn, err = Dial(t.Context(), "unix", socket, Login{})
		return err == nil
	})
	t.Cleanup(i.Close)
	return i
}

func (i *instance) dial(login Login) (*Conn, error) {
	conn, err := Dial(i.t.Context(), "tcp", net.JoinHostPort(i.ip, strconv.Itoa(Port)), login)
	if err == nil {
		i.t.Cleanup(conn.Close)
	}
	return conn, err
}

func (i *instance) awaitFacts(what string, test func(*Facts) bool) (facts *Facts) {
	i.t.Helper()
	must.Become(i.t, what, func() bool {
		var err error
		facts, err = i.Observe(i.t.Context())
		return err == nil && test(facts)
	})
	return facts
}

func (i *instance) facts() *Facts {
	i.t.Helper()
	facts, err := i.Observe(i.t.Context())
	must.Succeed(i.t, err)
	return facts
}
