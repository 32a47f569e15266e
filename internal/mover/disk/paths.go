// Package disk has what both halves of the mover do on a mounted filesystem: opening and listing with no link followed,
// content, attributes, the survey of a tree, and the workers that wait for all that.
package disk

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/internal/mover/tree"
)

// namesPerTask lets workers share a large directory. In a smaller one they would mostly wait for its lock.
const namesPerTask = 1024

// OpenPath returns a descriptor of the directory that is good for the *at calls alone.
func OpenPath(top int, p *tree.Path) (int, error) {
	dir, err := OpenAt(top, ".", unix.O_PATH, 0)
	for _, name := range p.Names() {
		if err != nil {
			break
		}
		parent := dir
		dir, err = OpenAt(parent, name, unix.O_PATH|unix.O_DIRECTORY, 0)
		Close(parent)
	}
	return dir, err
}

func OpenAt(dir int, name string, flags int, mode uint32) (int, error) {
	for {
		fd, err := unix.Openat(dir, name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, mode)
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

func OpenDirectory(dir int, name string) (int, error) {
	return OpenAt(dir, name, unix.O_RDONLY|unix.O_DIRECTORY, 0)
}

func StatAt(dir int, name string, stat *unix.Stat_t) error {
	return unix.Fstatat(dir, name, stat, unix.AT_SYMLINK_NOFOLLOW)
}

// Close overlooks -1, which stands for no descriptor.
func Close(fd int) {
	if fd >= 0 {
		_ = unix.Close(fd)
	}
}

type listingBuffer [64 << 10]byte

var listingBuffers = sync.Pool{New: func() any { return new(listingBuffer) }}

// List hands over a directory's names a few at a time, until each returns false.
func List(dir int, each func(names []string) bool) error {
	for {
		names, more, err := readNames(dir)
		if !more {
			return err
		}
		for some := range slices.Chunk(names, namesPerTask) {
			if !each(some) {
				return nil
			}
		}
	}
}

func Rewind(dir int) error {
	_, err := unix.Seek(dir, 0, unix.SEEK_SET)
	return err
}

// readNames sorts by inode number, which is roughly the order on disk.
func readNames(dir int) (names []string, more bool, err error) {
	buffer := listingBuffers.Get().(*listingBuffer)
	defer listingBuffers.Put(buffer)
	n, err := unix.Getdents(dir, buffer[:])
	if err != nil || n == 0 {
		return nil, false, err
	}
	type record struct {
		inode uint64
		name  string
	}
	const lengthAt, nameAt = 16, 19 // In struct linux_dirent64.
	var records []record
	for rest := buffer[:n]; len(rest) > 0; {
		length := binary.NativeEndian.Uint16(rest[lengthAt:])
		name, _, _ := bytes.Cut(rest[nameAt:length], []byte{0})
		if string(name) != "." && string(name) != ".." {
			records = append(records, record{binary.NativeEndian.Uint64(rest), string(name)})
		}
		rest = rest[length:]
	}
	slices.SortFunc(records, func(a, b record) int { return cmp.Compare(a.inode, b.inode) })
	names = make([]string, len(records))
	for i, record := range records {
		names[i] = record.name
	}
	return names, true, nil
}

func ReadLink(dir int, name string) (string, error) {
	var target [unix.PathMax]byte
	n, err := unix.Readlinkat(dir, name, target[:])
	return string(target[:max(n, 0)]), err
}
