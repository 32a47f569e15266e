package sink

import (
	"golang.org/x/sys/unix"

	"stowage.dev/stowage/internal/mover/disk"
	"stowage.dev/stowage/internal/mover/failure"
	"stowage.dev/stowage/internal/mover/metadata"
	"stowage.dev/stowage/internal/mover/tree"
)

// SmallFile is the largest size that is rewritten whole, and verified in a batch.
const SmallFile = tree.SmallFile

// file is a regular file being copied.
type file struct {
	*entry
	src tree.File
	dst int
	// have describes the copy as it was when opened.
	have unix.Stat_t
}

func (e *entry) copyFile(have *unix.Stat_t) (uint64, error) {
	src, err := e.dir.src.OpenFile(e.name, &e.stat)
	if err != nil {
		return 0, err
	}
	defer src.Close()
	f := &file{entry: e, src: src, dst: -1}
	defer func() { disk.Close(f.dst) }()
	if err := f.openCopy(have); err != nil {
		return 0, err
	}
	e.sink.Reached(Opened, e.name)
	if f.stat.Size == 0 || f.stat.Size <= SmallFile && !src.HasHoles() {
		return f.have.Ino, f.copyWhole()
	}
	if err := f.copyBlocks(); err != nil {
		return 0, err
	}
	if err := f.finish(); err != nil {
		return 0, err
	}
	e.volume.index.Set(e.indexEntry(&f.have))
	return f.have.Ino, nil
}

func (f *file) openCopy(have *unix.Stat_t) (err error) {
	if f.mayReuse(have) && f.reopenCopy(have) {
		f.volume.index.Set(f.volume.key.Inode(f.have.Ino), tree.Unknown)
		return nil
	}
	if err := f.freeName(have); err != nil {
		return err
	}
	f.dst, err = disk.OpenAt(f.dir.dst, f.name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_NOATIME, f.stat.Mode&0o777|0o600)
	if err == nil {
		err = unix.Fstat(f.dst, &f.have)
	}
	f.volume.forget(f.have.Ino)
	return failure.Cannot("create the copy", err)
}

// reopenCopy fails for another user's file, which is then replaced.
func (f *file) reopenCopy(have *unix.Stat_t) bool {
	f.have = *have
	if have.Mode&0o600 != 0o600 {
		f.volume.index.Set(f.volume.key.Inode(have.Ino), tree.Unknown)
		f.have.Mode |= 0o600
		if unix.Fchmodat(f.dir.dst, f.name, f.have.Mode&disk.PermissionBits, 0) != nil {
			return false
		}
	}
	var err error
	f.dst, err = disk.OpenAt(f.dir.dst, f.name, unix.O_RDWR|unix.O_NOATIME, 0)
	return err == nil
}

func (f *file) read(chunks ...*tree.Chunk) error {
	err := f.src.Read(chunks...)
	for _, c := range chunks {
		f.volume.Counts.ReadBytes.Add(c.ReadBytes)
	}
	return err
}

func (f *file) copyWhole() error {
	f.volume.sums.Drop(f.have.Ino)
	content, err := f.rewrite()
	if err == nil {
		err = f.finish()
	}
	if err != nil {
		return err
	}
	f.noteSmall(content)
	k, stamp := f.indexEntry(&f.have)
	if f.stat.Size == 0 {
		f.volume.index.Set(k, stamp)
		return nil
	}
	f.sink.Reached(Written, f.name)
	f.verifyLater(unverifiedFile{f.treeCopy, *f.path(), f.dst, f.stat.Size, content, k, stamp})
	f.dst = -1
	return nil
}

// rewrite leaves a copy alone that has the content already, such as one from before a restart.
func (f *file) rewrite() (sum, error) {
	buffer := f.sink.small.take()
	defer f.sink.small.give(buffer)
	c := tree.WholeFile(buffer[:f.stat.Size], seed, sum{})
	var content sum
	var err error
	if f.stat.Size > 0 {
		if f.have.Size == f.stat.Size {
			c.Have[0] = sumOfSmall(f.dst, c.Content)
		}
		if err := f.read(c); err != nil {
			return sum{}, err
		}
		if content = c.Sums[0]; content != c.Have[0] {
			err = disk.WriteFull(f.dst, c.Content, 0)
		}
	}
	if err == nil && f.have.Size > f.stat.Size {
		err = unix.Ftruncate(f.dst, f.stat.Size)
	}
	return content, failure.Cannot("write the copy", err)
}

// sumOfSmall is given a buffer of the copy's size. What cannot be read is not known.
func sumOfSmall(fd int, buffer []byte) sum {
	if n, err := disk.ReadFull(fd, buffer, 0); err != nil || n < len(buffer) {
		return sum{}
	}
	return sumOf(buffer)
}

func (f *file) finish() error {
	err := f.sink.copyMetadata(f.src.Attributes, disk.Handle{FD: f.dst}, &f.stat, &f.have, metadata.Exactly)
	if err != nil || !f.isFinal() {
		return err
	}
	return f.src.CheckUnchanged()
}
