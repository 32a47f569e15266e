package passes

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/internal/mover"
	"stowage.dev/stowage/internal/mover/track/daemon"
	"stowage.dev/stowage/test/must"
)

// node is a kubelet's directory with one mover pod, and a real write tracker. That records the device of whatever file it
// is asked about, so those have to be on the tests' own loop devices.
type node struct {
	*testing.T
	tracker daemon.Daemon
	// emptyDir is the pod's.
	emptyDir string
	stop     func()
}

func newNode(t *testing.T, tracker daemon.Daemon) *node {
	n := &node{T: t, tracker: tracker, stop: func() {}}
	n.tracker.Pods, n.tracker.Log = newDirectory(work), slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	n.emptyDir = n.addPod("a")
	t.Cleanup(func() { n.stop() })
	return n
}

// addPod returns the pod's emptyDir by a path that is short enough for a socket's.
func (n *node) addPod(uid string) string {
	dir, mounted := filepath.Join(n.tracker.Pods, uid, "volumes/kubernetes.io~empty-dir", mover.TrackerVolume), newDirectory(work)
	must.Succeed(n, os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o777), unix.Mount(dir, mounted, "", unix.MS_BIND, ""))
	return mounted
}

func (n *node) start() *node {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- n.tracker.Run(ctx) }()
	n.stop = sync.OnceFunc(func() {
		cancel()
		must.Succeed(n, <-ended)
	})
	return n
}

// tracked gives the fixture's mover a tracker.
func (s *fixture) tracked(tracker daemon.Daemon) *node {
	n := newNode(s.T, tracker)
	s.job.Tracker = n.emptyDir
	s.started()
	return n.start()
}

// trackedOn has a source on a filesystem, with the file db in it, and has made the first pass.
func trackedOn(t *testing.T, filesystem string, tracker daemon.Daemon) (*fixture, *node) {
	s := fixtureOn(t, newDirectory(filesystem), newDirectory(work))
	t.Cleanup(func() { must.Succeed(t, os.RemoveAll(s.src), os.RemoveAll(s.dst)) })
	n := s.tracked(tracker)
	s.sh(`fill 8M db; sync db`)
	s.pass()
	return s, n
}

// wantRead makes a pass, which has to leave an equal tree and read that many blocks of 8 KiB.
func (s *fixture) wantRead(least, most int64, doubt mover.Doubt) {
	s.Helper()
	done := s.pass()
	s.wantEqual()
	if blocks := done.readBytes / (8 * kib); blocks < least || blocks > most || done.doubt != doubt {
		s.Fatalf("the pass read %d blocks with the doubt %q, want %d to %d with %q", blocks, done.doubt, least, most, doubt)
	}
}

// wantTracked changes two blocks of db, of which a pass then reads those and the last.
func (s *fixture) wantTracked() {
	s.Helper()
	s.sh(`poke 1100000 db; poke 5000000 db`)
	s.wantRead(3, 3, "")
}

// wantWhole changes db, which a pass then reads whole.
func (s *fixture) wantWhole(doubt mover.Doubt) {
	s.Helper()
	s.sh(`poke 3000000 db`)
	s.wantRead(1024, 1024, doubt)
}

func runScript(t *testing.T, script string, args ...string) {
	t.Helper()
	must.Succeed(t, command("bash", append([]string{"-ec", script, "-"}, args...)...))
}

func aligned(t *testing.T, size int) []byte {
	buffer := must.Get(unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))
	t.Cleanup(func() { _ = unix.Munmap(buffer) })
	return buffer
}
