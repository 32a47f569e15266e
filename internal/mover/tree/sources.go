// Package tree is the seam between the mover's two halves: every operation that a sink can ask of a source, and the plain
// data that passes between them.
package tree

import (
	"context"
	"time"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/internal/mover"
)

// Sources are those of one volume, in the job's order. A sink knows them through this and what it opens, and no other way.
type Sources interface {
	// Survey adds up what they would take on a filesystem with that block size. On failure it has the owners seen so far.
	Survey(ctx context.Context, blockSize int64) (Usage, error)
	// StatRoot describes the mount point of a source.
	StatRoot(source int, stat *unix.Stat_t) error
	// Open starts one walk of a source. finalBegan is zero in a warm pass.
	Open(ctx context.Context, source int, finalBegan time.Time) (Reader, error)
}

// Reader is one source during one walk. Where an entry has vanished or been replaced, it and what it opens return
// failure.ErrChanged. Goroutines share them, except for List, Names and NextData.
type Reader interface {
	OpenTop(stat *unix.Stat_t) (Directory, error)
	// TrustedStamp is the stamp to remember for a copy made after this stat. It is Unknown if a write could hide behind it.
	TrustedStamp(stat *unix.Stat_t) Stamp
	// ChangedTooLate reports a change since the final pass began.
	ChangedTooLate(stat *unix.Stat_t) bool
	// CheckUnchanged fails if an entry no longer has its stamp, and says which.
	CheckUnchanged(entries []Seen) (int, error)
	Close()
}

// Seen is an entry, and the stamp that it had.
type Seen struct {
	Path  *Path
	Stamp Stamp
}

// Directory is an open directory of a source. No operation follows a symbolic link.
type Directory interface {
	// List hands over all the names, a few at a time, until each returns false. Stat is to be called once for each.
	List(each func(names []string) bool) error
	// Names is List for a caller that wants to know no more about them.
	Names(each func(names []string) bool) error
	Stat(name string, stat *unix.Stat_t) error
	// IsSystemFolder reports whether an entry is the filesystem's or the storage system's, and so is not copied.
	IsSystemFolder(name string) bool
	// Attributes are the extended ones of an entry or, for "", of the directory itself.
	Attributes(name string) (map[string]string, error)
	ReadLink(name string) (string, error)
	OpenDirectory(name string, stat *unix.Stat_t) (Directory, error)
	// OpenFile fails unless the name is still the regular file that the stat describes.
	OpenFile(name string, was *unix.Stat_t) (File, error)
	Close()
}

// File is an open regular file of a source, of the size that its stat gave.
type File interface {
	HasHoles() bool
	// Changes says what a copy of an earlier version lacks. It is called at most once, before anything is read.
	Changes(since Version) (Changes, error)
	// NextData returns the first data at or after an offset, or an empty span. Offsets must not go back.
	NextData(offset int64) (Span, error)
	// Read gives each chunk its sums, and the content of its stale blocks. Several take one round trip.
	Read(chunks ...*Chunk) error
	// CopyInKernel copies a span into an open file, at the same offset. It may decline.
	CopyInKernel(fd int, s Span) bool
	Attributes() (map[string]string, error)
	// CheckUnchanged fails if the file has changed since its stat.
	CheckUnchanged() error
	Close()
}

// Usage is what trees hold.
type Usage struct {
	// Files counts names, and Inodes counts each file once. Space is Bytes in whole blocks, with that of directories.
	Files, Inodes, Bytes, Space int64
	// Owners has a file of each of the first owners.
	Owners map[mover.Owner]Example
}

// Example is where one file is.
type Example struct {
	Source *mover.Source
	Path   *Path
}
