package passes

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/internal/mover/disk"
	"stowage.dev/stowage/internal/mover/sink"
)

// mutator is an application that does anything to a tree. It has few names, so that they collide.
type mutator struct {
	*rand.Rand
	root string
	// uid is 0 or 1001.
	uid int
}

func pick[T any](m *mutator, choices ...T) T { return choices[m.IntN(len(choices))] }

// mutate makes a number of changes that succeed. Many that it tries make no sense.
func (m *mutator) mutate(changes int) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		// The thread ends with the goroutine, and its identity with it.
		runtime.LockOSThread()
		_ = unix.Setfsgid(m.uid)
		_ = unix.Setfsuid(m.uid)
		for changes > 0 {
			if m.try() == nil {
				changes--
			}
		}
	}()
	<-done
}

func (m *mutator) try() error {
	var all, dirs, files []string
	_ = filepath.WalkDir(m.root, func(path string, entry fs.DirEntry, _ error) error {
		if entry.IsDir() {
			dirs = append(dirs, path)
		} else if entry.Type().IsRegular() {
			files = append(files, path)
		}
		all = append(all, path)
		return nil
	})
	name := filepath.Join(pick(m, dirs...), pick(m, "a", "b", "c", "d", "\xff\n"))
	if len(files) == 0 {
		return m.create(name)
	}
	some, file, plain := pick(m, all[1:]...), pick(m, files...), pick(m, slices.Concat(dirs, files)...)
	return pick(m,
		func() error { return m.create(name) },
		func() error { return m.create(name) },
		func() error { return unix.Mkdir(name, 0o755) },
		func() error { return unix.Mkdir(name, 0o755) },
		func() error { return unix.Symlink(pick(m, "a", "../b", "missing"), name) },
		func() error { return unix.Mknod(name, pick[uint32](m, unix.S_IFIFO, unix.S_IFSOCK)|0o640, 0) },
		func() error { return unix.Link(some, name) },
		func() error { return unix.Link(file, name) },
		func() error { return unix.Rename(some, name) },
		func() error {
			return unix.Renameat2(unix.AT_FDCWD, some, unix.AT_FDCWD, pick(m, all[1:]...), unix.RENAME_EXCHANGE)
		},
		func() error { return pick(m, os.Remove, os.Remove, os.RemoveAll)(some) },
		func() error { return m.edit(file) },
		func() error { return m.edit(file) },
		func() error { return m.edit(file) },
		func() error { return m.changeMetadata(plain) },
		func() error { return m.changeMetadata(plain) },
	)()
}

func (m *mutator) size() int {
	return m.IntN(pick(m, 1, 100, 100, 9000, 9000, 2*sink.SmallFile, 2*sink.ChunkSize, 6*sink.ChunkSize))
}

func (m *mutator) create(name string) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.Write(noise(m.Rand, m.size()))
	return err
}

func (m *mutator) edit(name string) error {
	fd, err := unix.Open(name, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer disk.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	if m.IntN(2) == 0 {
		defer disk.Handle{FD: fd}.SetTimes(&stat) //nolint:errcheck // It only makes the change harder to see.
	}
	within := m.Int64N(stat.Size + 1)
	return pick(m,
		func() error { return disk.WriteFull(fd, noise(m.Rand, 1+m.IntN(20)), within) },
		func() error {
			return disk.WriteFull(fd, noise(m.Rand, m.size()/8), pick(m, within, stat.Size, int64(m.size())))
		},
		func() error { return disk.WriteFull(fd, make([]byte, m.size()/8), within) },
		func() error { return unix.Ftruncate(fd, int64(m.size())) },
		func() error {
			return unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, within, int64(m.size()))
		},
	)()
}

// changeMetadata leaves everything readable to its owner, and the root writable.
func (m *mutator) changeMetadata(name string) error {
	if name == m.root {
		return unix.Setxattr(name, "user.root", noise(m.Rand, 4), 0)
	}
	return pick(m,
		func() error {
			return unix.Chmod(name, pick[uint32](m, 0o500, 0o555, 0o700, 0o777, 0o4755, 0o2750, 0o1770))
		},
		func() error { return unix.Chown(name, pick(m, 1001, 5), pick(m, 1001, 6)) },
		func() error { return unix.Setxattr(name, pick(m, "user.a", "user.b"), noise(m.Rand, m.IntN(50)), 0) },
		func() error { return unix.Removexattr(name, pick(m, "user.a", accessACL, defaultACL)) },
		func() error {
			return unix.Setxattr(name, pick(m, accessACL, defaultACL), acl(pick[uint16](m, 5, 7), m.Uint32N(9)), 0)
		},
		func() error {
			return unix.UtimesNano(name, slices.Repeat([]unix.Timespec{unix.NsecToTimespec(m.Int64N(1e18))}, 2))
		},
	)()
}
