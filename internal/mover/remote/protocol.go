// Package remote carries the seam in package tree between two processes. The source dials the sink, and then the sink asks
// and the source answers. Neither believes the other's names or sizes.
package remote

import (
	"time"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/internal/mover"
	"stowage.dev/stowage/internal/mover/tree"
	"stowage.dev/stowage/internal/mover/wire"
)

// An operation is the path of a request, whose body is one message. Its answer is one message or several.
type operation string

// The number in a path changes with its messages, as the halves may be of different releases.
const (
	opHello  operation = "/1/hello"
	opEnd    operation = "/1/end"
	opRoot   operation = "/1/root"
	opSurvey operation = "/1/survey"
	// opWalk and opOpen give a handle, which lasts until their request is cancelled.
	opWalk    operation = "/1/walk"
	opList    operation = "/1/list"
	opPages   operation = "/1/pages"
	opSmall   operation = "/1/small"
	opRecheck operation = "/1/recheck"
	opOpen    operation = "/1/open"
	opChanges operation = "/1/changes"
	opExtents operation = "/1/extents"
	opRead    operation = "/2/read"
	opCheck   operation = "/1/check"
)

// What a peer can make the other hold.
const (
	maxRequest = 256 << 10
	maxAnswer  = 4 << 20
	maxPath    = 128 << 10
	// maxItems is the length of any list in a message.
	maxItems = wire.MaxItems
	// maxListed is the entries after which an answer lists no further directory.
	maxListed = 4096
	// itemSize is the most that an item of a request takes beside its path.
	itemSize = 200
)

type handle uint64

// status is the answer to a request that asks for nothing more.
type status struct{ Fault *fault }

type helloRequest struct {
	// Job is a hash of the sources, which requests name by their numbers.
	Job tree.Sum
}

type sourceRequest struct {
	Volume, Source int
	// SinceFinal is how long ago the final pass began. Only durations pass, as the two clocks differ.
	SinceFinal *time.Duration
}

type rootAnswer struct {
	Fault *fault
	Stat  stat
}

type surveyRequest struct {
	Volume    int
	BlockSize int64
}

type surveyAnswer struct {
	Fault                       *fault
	Files, Inodes, Bytes, Space int64
	Owners                      []example
}

type example struct {
	Owner  mover.Owner
	Source int
	Path   string
}

type walkAnswer struct {
	Fault *fault
	Walk  handle
	Top   entry
	// FinalBegan is by the source's clock, in nanoseconds since 1970.
	FinalBegan int64
}

// item names an entry as a listing described it. Its path has "/" between names, and is empty for the top.
type item struct {
	_    struct{} `cbor:",toarray"`
	Path string
	Stat stat
	// Have is the sum of a small file's copy.
	Have tree.Sum
	// OnlySum spares a small file's content in any case.
	OnlySum bool
}

// itemsRequest is for opList, opPages, opSmall and opOpen.
type itemsRequest struct {
	Walk  handle
	Items []item
	Seed  tree.Seed
	// Budget is how many entries may be listed beyond those of the first directory.
	Budget int
	// OnlyNames spares the stats of opPages.
	OnlyNames bool
}

// listing is one directory in an answer to opList, which goes on breadth first into the directories that it has listed.
type listing struct {
	_ struct{} `cbor:",toarray"`
	// At is its place among those asked for, followed by those that the answer has found.
	At         int
	Fault      *fault
	Attributes map[string]string
	// Large means that its entries have to be asked for with opPages.
	Large   bool
	Entries []entry
}

// page is a part of an answer to opPages. The last has no entries.
type page struct {
	Fault   *fault
	Entries []entry
}

type entry struct {
	_     struct{} `cbor:",toarray"`
	Name  string
	Fault *fault
	Stat  stat
	// Unsettled means that the source does not trust its stamp.
	Unsettled, SystemFolder bool
}

func (e *entry) is(kind uint32) bool {
	return e.Fault == nil && !e.SystemFolder && e.Stat.Mode&unix.S_IFMT == kind
}

// smallAnswer is all about a small or special file. The content follows, unless the copy has that sum.
type smallAnswer struct {
	_          struct{} `cbor:",toarray"`
	Fault      *fault
	HasHoles   bool
	Sum        tree.Sum
	ReadBytes  int64
	Target     string
	Attributes map[string]string
}

type recheckRequest struct {
	Walk    handle
	Entries []seen
}

type seen struct {
	Path  string
	Stamp tree.Stamp
}

type recheckAnswer struct {
	Fault *fault
	At    int
}

type openAnswer struct {
	Fault      *fault
	File       handle
	HasHoles   bool
	Attributes map[string]string
}

type fileRequest struct {
	File   handle
	Offset int64
	Since  tree.Version
}

// changesAnswer is repeated, with further spans, for as long as it has maxItems of them.
type changesAnswer struct {
	Fault   *fault
	Changes tree.Changes
}

// extentsAnswer is all the data from an offset on, unless it has maxItems spans.
type extentsAnswer struct {
	Fault *fault
	Data  []tree.Span
}

// readRequest has a readAnswer for each of its chunks.
type readRequest struct {
	File   handle
	Chunks []chunkRequest
}

type chunkRequest struct {
	Span      tree.Span
	Data      []tree.Span
	BlockSize int64
	Seed      tree.Seed
	Have      []tree.Sum
}

// readAnswer is followed by the data of the stale blocks.
type readAnswer struct {
	Fault     *fault
	Sums      []tree.Sum
	ReadBytes int64
}

// stat has what the mover uses of a unix.Stat_t, whose layout depends on the processor.
type stat struct {
	_                     struct{} `cbor:",toarray"`
	Dev, Ino, Nlink, Rdev uint64
	Mode, UID, GID        uint32
	Size, Blocks          int64
	Atime, Mtime, Ctime   timestamp
}

type timestamp struct {
	_         struct{} `cbor:",toarray"`
	Sec, Nsec int64
}

func statOf(s *unix.Stat_t) stat {
	at := func(t unix.Timespec) timestamp { return timestamp{Sec: t.Sec, Nsec: t.Nsec} }
	portable := stat{
		Dev: s.Dev, Ino: s.Ino, Rdev: s.Rdev, Mode: s.Mode, UID: s.Uid, GID: s.Gid, Size: s.Size, Blocks: s.Blocks,
		Atime: at(s.Atim), Mtime: at(s.Mtim), Ctime: at(s.Ctim),
	}
	convert(&portable.Nlink, s.Nlink)
	return portable
}

func (s *stat) native() unix.Stat_t {
	at := func(t timestamp) unix.Timespec { return unix.Timespec{Sec: t.Sec, Nsec: t.Nsec} }
	native := unix.Stat_t{
		Dev: s.Dev, Ino: s.Ino, Rdev: s.Rdev, Mode: s.Mode, Uid: s.UID, Gid: s.GID, Size: s.Size, Blocks: s.Blocks,
		Atim: at(s.Atime), Mtim: at(s.Mtime), Ctim: at(s.Ctime),
	}
	convert(&native.Nlink, s.Nlink)
	return native
}

func (s *stat) id() tree.InodeID { return tree.IDOf(new(s.native())) }

func (s *stat) stamp() tree.Stamp { return tree.StampOf(new(s.native())) }

func convert[To, From uint32 | uint64](to *To, from From) { *to = To(from) }
