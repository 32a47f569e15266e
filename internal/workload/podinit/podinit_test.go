package podinit

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/test/must"
)

const user, group, stranger = 1001, 1002, 999

// ownAsInAPod runs Own on a thread that has CAP_CHOWN alone. The thread ends with its goroutine.
func ownAsInAPod(path string) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		rights := [2]unix.CapUserData{{Effective: 1 << unix.CAP_CHOWN, Permitted: 1 << unix.CAP_CHOWN}}
		err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &rights[0])
		if err == nil {
			err = Own(path, user, group)
		}
		result <- err
	}()
	return <-result
}

func volume(t *testing.T) string {
	if os.Geteuid() != 0 {
		t.Fatal("This test gives files away, so it has to run as root.")
	}
	return t.TempDir()
}

func wantOwner(t *testing.T, wantUser, wantGroup uint32, paths ...string) {
	t.Helper()
	for _, path := range paths {
		var stat syscall.Stat_t
		must.Succeed(t, syscall.Lstat(path, &stat))
		if stat.Uid != wantUser || stat.Gid != wantGroup {
			t.Errorf("%s belongs to %d:%d, want %d:%d.", path, stat.Uid, stat.Gid, wantUser, wantGroup)
		}
	}
}

func TestOwnGetsIntoAnyonesDirectories(t *testing.T) {
	for _, mode := range []fs.FileMode{0o755, 0o744, 0o711, 0o700} {
		root := volume(t)
		directory, file := root+"/db", root+"/db/keys"
		must.Succeed(t, os.Mkdir(directory, 0), os.Chmod(directory, mode), os.WriteFile(file, nil, 0o600),
			os.Chown(directory, stranger, stranger), os.Chown(file, user, stranger))
		// The second time is that of the pod's next start.
		for range 2 {
			must.Succeed(t, ownAsInAPod(root))
			wantOwner(t, user, group, root, directory, file)
		}
	}
}

func TestOwnFollowsNoLinkAndLeavesLostAndFound(t *testing.T) {
	root, outside := volume(t), volume(t)
	file := outside + "/file"
	must.Succeed(t, os.WriteFile(file, nil, 0o600), os.Mkdir(root+"/lost+found", 0o700),
		os.Symlink(outside, root+"/directory"), os.Symlink(file, root+"/file"), os.Symlink("nowhere", root+"/dangling"))
	must.Succeed(t, ownAsInAPod(root))
	wantOwner(t, user, group, root+"/directory", root+"/file", root+"/dangling")
	wantOwner(t, 0, 0, outside, file, root+"/lost+found")
}

func TestInstallReplacesAnEarlierCopy(t *testing.T) {
	own, err := os.Executable()
	path := filepath.Join(t.TempDir(), "agent")
	must.Succeed(t, err, Install(path))
	want, err := os.ReadFile(own)
	must.Succeed(t, err, os.Truncate(path, int64(len(want))+1), Install(path))
	got, err := os.ReadFile(path)
	info, statErr := os.Stat(path)
	must.Succeed(t, err, statErr)
	if !bytes.Equal(got, want) || info.Mode()&0o100 == 0 {
		t.Errorf("The copy has %d bytes of %d, and the mode %v.", len(got), len(want), info.Mode())
	}
}
