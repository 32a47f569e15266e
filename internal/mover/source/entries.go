package source

import (
	"cmp"
	"errors"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/internal/mover/disk"
	"stowage.dev/stowage/internal/mover/failure"
	"stowage.dev/stowage/internal/mover/track"
	"stowage.dev/stowage/internal/mover/tree"
)

type directory struct {
	reader        *reader
	fd            int
	isTop, listed bool
}

func (d *directory) List(each func(names []string) bool) error {
	if d.listed {
		if err := disk.Rewind(d.fd); err != nil {
			return failure.CannotRead(err)
		}
	}
	d.listed = true
	return failure.CannotRead(disk.List(d.fd, each))
}

func (d *directory) Names(each func(names []string) bool) error { return d.List(each) }

func (d *directory) Stat(name string, stat *unix.Stat_t) error {
	return failure.CannotRead(d.reader.stat(d.fd, name, stat))
}

func (d *directory) IsSystemFolder(name string) bool { return disk.IsSystemFolder(d.fd, name, d.isTop) }

func (d *directory) Attributes(name string) (map[string]string, error) {
	attributes, err := disk.Handle{FD: d.fd, Name: name}.Attributes()
	return attributes, failure.CannotRead(err)
}

func (d *directory) ReadLink(name string) (string, error) {
	target, err := disk.ReadLink(d.fd, name)
	if errors.Is(err, unix.EINVAL) {
		return "", failure.ErrChanged
	}
	return target, failure.CannotRead(err)
}

func (d *directory) OpenDirectory(name string, stat *unix.Stat_t) (tree.Directory, error) {
	fd, err := disk.OpenDirectory(d.fd, name)
	if err == nil {
		err = unix.Fstat(fd, stat)
	}
	if err != nil {
		disk.Close(fd)
		return nil, failure.CannotRead(err)
	}
	return &directory{reader: d.reader, fd: fd}, nil
}

func (d *directory) OpenFile(name string, was *unix.Stat_t) (tree.File, error) {
	// It may have become a pipe since its stat, and opening that would block.
	fd, err := disk.OpenAt(d.fd, name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	var now unix.Stat_t
	if err == nil {
		err = unix.Fstat(fd, &now)
	}
	if err != nil || tree.IDOf(&now) != tree.IDOf(was) || tree.TypeOf(&now) != unix.S_IFREG {
		disk.Close(fd)
		return nil, cmp.Or(failure.CannotRead(err), failure.ErrChanged)
	}
	f := &file{reader: d.reader, fd: fd, was: was, extents: disk.Extents{FD: fd, Size: was.Size}, content: &disk.Reader{FD: fd, Stat: was}}
	if d.reader.cached {
		f.content = plainReads(fd)
	}
	return f, nil
}

func (d *directory) Close() { disk.Close(d.fd) }

type file struct {
	reader  *reader
	fd      int
	was     *unix.Stat_t
	extents disk.Extents
	history *track.History
	content content
}

// content is a way to read a file. Closing it leaves the file open.
type content interface {
	ReadFull(buffer []byte, offset int64) (int, error)
	Close()
}

// plainReads is for a filesystem whose direct I/O is not known to see every write.
type plainReads int

func (fd plainReads) ReadFull(buffer []byte, offset int64) (int, error) {
	return disk.ReadFull(int(fd), buffer, offset)
}

func (plainReads) Close() {}

func (f *file) HasHoles() bool {
	hole, err := unix.Seek(f.fd, 0, unix.SEEK_HOLE)
	return err != nil || hole < f.was.Size
}

func (f *file) Changes(since tree.Version) (changes tree.Changes, err error) {
	changes, f.history = f.reader.tracker.Changes(f.reader.ctx, f.fd, f.was, since)
	return changes, nil
}

func (f *file) NextData(offset int64) (tree.Span, error) {
	data, err := f.extents.Next(offset)
	f.history.FoundHole(tree.Span{From: offset, To: data.From})
	return data, failure.CannotRead(err)
}

func (f *file) Read(chunks ...*tree.Chunk) error { return tree.Fill(chunks, f.read) }

// read fills the buffer, with zeros for what the file has lost, and returns how much it really read.
func (f *file) read(buffer []byte, offset int64) (int, error) {
	if limiter := f.reader.limiter; limiter != nil {
		if err := limiter.WaitN(f.reader.ctx, len(buffer)); err != nil {
			return 0, err
		}
	}
	defer f.history.Reading(f.fd, tree.Span{From: offset, To: offset + int64(len(buffer))})()
	n, err := f.content.ReadFull(buffer, offset)
	clear(buffer[n:])
	return n, failure.CannotRead(err)
}

// CopyInKernel lets a filesystem that holds both files share their blocks, or copy on its server.
func (f *file) CopyInKernel(fd int, s tree.Span) bool {
	if !f.reader.cached {
		return s.IsEmpty() || f.clone(fd, s)
	}
	for !s.IsEmpty() && !f.reader.noKernelCopy.Load() {
		from, to := s.From, s.From
		n, err := unix.CopyFileRange(f.fd, &from, fd, &to, int(s.Size()), 0)
		if err != nil {
			f.reader.noKernelCopy.Store(true)
		}
		if err != nil || n == 0 {
			return false
		}
		s.From += int64(n)
	}
	return s.IsEmpty()
}

// clone is for ext4 and XFS. Where they cannot share blocks, copy_file_range would take both files through the page cache.
func (f *file) clone(fd int, s tree.Span) bool {
	if f.reader.noKernelCopy.Load() {
		return false
	}
	err := unix.IoctlFileCloneRange(fd, &unix.FileCloneRange{Src_fd: int64(f.fd), Src_offset: uint64(s.From), Src_length: uint64(s.Size()), Dest_offset: uint64(s.From)})
	// EINVAL is also the answer for the last block of a file that has grown since its stat.
	if err != nil && !errors.Is(err, unix.EINVAL) {
		f.reader.noKernelCopy.Store(true)
	}
	return err == nil
}

func (f *file) Attributes() (map[string]string, error) {
	attributes, err := disk.Handle{FD: f.fd}.Attributes()
	return attributes, failure.CannotRead(err)
}

func (f *file) CheckUnchanged() error {
	var now unix.Stat_t
	return checkStamp(unix.Fstat(f.fd, &now), &now, tree.StampOf(f.was))
}

func (f *file) Close() {
	f.content.Close()
	disk.Close(f.fd)
}
