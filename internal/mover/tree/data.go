package tree

import (
	"encoding/binary"
	"slices"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"

	"stowage.dev/stowage/internal/mover"
)

func TypeOf(stat *unix.Stat_t) uint32 { return stat.Mode & unix.S_IFMT }

func OwnerOf(stat *unix.Stat_t) mover.Owner { return mover.Owner{UID: stat.Uid, GID: stat.Gid} }

type InodeID struct{ device, number uint64 }

func IDOf(stat *unix.Stat_t) InodeID { return InodeID{stat.Dev, stat.Ino} }

func IsLinked(stat *unix.Stat_t) bool { return stat.Nlink > 1 && TypeOf(stat) != unix.S_IFDIR }

// DataBytes is a file's size without its holes.
func DataBytes(stat *unix.Stat_t) int64 {
	if TypeOf(stat) != unix.S_IFREG {
		return 0
	}
	return min(stat.Size, stat.Blocks*512)
}

// MadeByKubelet knows the directory of a subPath mount, which the application uses through its group.
func MadeByKubelet(stat *unix.Stat_t) bool {
	return TypeOf(stat) == unix.S_IFDIR && stat.Uid == 0 && stat.Mode&unix.S_IWGRP != 0
}

// Stamp is a hash of one state of a source inode. Applications can set mtime, and inode
// numbers are reused, but both move ctime.
type Stamp uint64

// Unknown is the stamp of a copy that has to be looked at again.
const Unknown Stamp = 0

func StampOf(stat *unix.Stat_t) Stamp {
	input := make([]byte, 0, 80)
	for _, field := range [...]uint64{
		stat.Dev, stat.Ino, uint64(stat.Size), uint64(stat.Mode)<<32 | uint64(uint32(stat.Nlink)),
		uint64(stat.Uid)<<32 | uint64(stat.Gid), uint64(stat.Mtim.Nano()), uint64(stat.Ctim.Nano()),
	} {
		input = binary.LittleEndian.AppendUint64(input, field)
	}
	return max(Stamp(xxh3.Hash(input)), 1)
}

// Path leads to an entry from the top of its tree, which is nil. The kernel only ever gets one name and
// an open directory, so no path is too long and no link is followed.
type Path struct {
	Parent *Path
	Name   string
}

func (p *Path) Names() []string {
	var names []string
	for ; p != nil; p = p.Parent {
		names = append(names, p.Name)
	}
	slices.Reverse(names)
	return names
}

// Span is a range of bytes in a file, without its end.
type Span struct{ From, To int64 }

func (s Span) Size() int64 { return s.To - s.From }

func (s Span) IsEmpty() bool { return s.To <= s.From }

func (s Span) Within(o Span) Span { return Span{From: max(s.From, o.From), To: min(s.To, o.To)} }

func (s Span) Overlaps(o Span) bool { return !s.Within(o).IsEmpty() }
