package disk

import (
	"os"
	"slices"
	"strconv"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// lookAhead is more than the kernel reads ahead.
const lookAhead = 32 << 20

// scattered is the size of a read that no next one follows on from, as a whole file is read in larger ones.
const scattered = 64 << 10

var (
	ownUID = uint32(os.Geteuid())
	// cachePage is the unit of mmap, which may be larger than PageSize.
	cachePage = int64(os.Getpagesize())
)

// Reader reads a file of ext4 or XFS, and leaves the page cache as it is. What is cached is read from there, and the
// rest by direct I/O, for which these filesystems first write out any dirty page. Goroutines may share it.
//
// RWF_DONTCACHE would do as well, but XFS has it only from Linux 6.14, and ext4 from 6.17.
type Reader struct {
	FD   int
	Stat *unix.Stat_t

	opening sync.Once
	direct  int
}

// ReadFull stops short only at the end of the file.
func (r *Reader) ReadFull(buffer []byte, offset int64) (int, error) {
	if len(buffer) > 0 && !r.isCached(offset, int64(len(buffer))) {
		if n, err := r.readDirect(buffer, offset); err == nil && n == len(buffer) {
			return n, nil
		}
	}
	return ReadFull(r.FD, buffer, offset)
}

// readDirect opens the file a second time, unless this one read is all of it, and so has FD to itself.
func (r *Reader) readDirect(buffer []byte, offset int64) (int, error) {
	if int64(len(buffer)) >= r.Stat.Size && setFlags(r.FD, unix.O_DIRECT) {
		defer setFlags(r.FD, 0)
		return ReadAligned(r.FD, buffer, offset)
	}
	r.opening.Do(func() {
		r.direct, _ = unix.Open("/proc/self/fd/"+strconv.Itoa(r.FD), unix.O_RDONLY|unix.O_DIRECT|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	})
	return ReadAligned(r.direct, buffer, offset)
}

// isCached also looks at a page further on. Where the cached part ends, a read would set off the kernel's read-ahead, and
// with each next read the rest of the file would follow.
func (r *Reader) isCached(offset, size int64) bool {
	// To anyone who may not write a file, cachestat says nothing, and mincore that all of it is cached.
	if ownUID != 0 && ownUID != r.Stat.Uid && r.Stat.Mode&unix.S_IWGRP == 0 {
		return false
	}
	first, last := offset/cachePage, (offset+size-1)/cachePage
	ahead := min(last+lookAhead/cachePage, (r.Stat.Size-1)/cachePage)
	if size <= scattered && offset > 0 {
		ahead = last
	}
	return hasPages(r.FD, first, last-first+1) && (ahead <= last || hasPages(r.FD, ahead, 1))
}

// hasPages prefers cachestat, which came with Linux 6.5, as the workers have to take turns to map a file.
func hasPages(fd int, first, count int64) bool {
	var stat unix.Cachestat_t
	if unix.Cachestat(uint(fd), &unix.CachestatRange{Off: uint64(first * cachePage), Len: uint64(count * cachePage)}, &stat, 0) != nil {
		return hasPagesByMincore(fd, first, count)
	}
	return stat.Cache >= uint64(count)
}

func hasPagesByMincore(fd int, first, count int64) bool {
	length, pages := uintptr(count*cachePage), make([]byte, count)
	start, err := unix.MmapPtr(fd, first*cachePage, nil, length, unix.PROT_NONE, unix.MAP_SHARED)
	if err != nil {
		return false
	}
	defer unix.MunmapPtr(start, length) //nolint:errcheck // It is this very mapping.
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(start), length, uintptr(unsafe.Pointer(&pages[0])))
	return errno == 0 && !slices.ContainsFunc(pages, func(page byte) bool { return page&1 == 0 })
}

// Close leaves FD open.
func (r *Reader) Close() {
	r.opening.Do(func() { r.direct = -1 })
	Close(r.direct)
}

// ReadAligned reads once from a descriptor for direct I/O, into a buffer and from an offset that need not suit that.
func ReadAligned(fd int, buffer []byte, offset int64) (int, error) {
	if len(buffer) == 0 || misalignment(buffer) == 0 && (offset|int64(len(buffer)))%PageSize == 0 {
		return unix.Pread(fd, buffer, offset)
	}
	before := offset % PageSize
	size := RoundUp(before+int64(len(buffer)), PageSize)
	pages := make([]byte, size+PageSize)
	pages = pages[PageSize-misalignment(pages):][:size]
	n, err := unix.Pread(fd, pages, offset-before)
	return copy(buffer, pages[before:max(int64(n), before)]), err
}

func misalignment(buffer []byte) int { return int(uintptr(unsafe.Pointer(&buffer[0])) % PageSize) }

// Evict drops a file's clean pages from the cache. That is all of it, since the kernel keeps a large page that a range
// covers only in part.
func Evict(fd int) error { return unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED) }
