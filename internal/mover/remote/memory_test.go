package remote

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/internal/mover"
	"stowage.dev/stowage/internal/mover/failure"
	"stowage.dev/stowage/internal/mover/tree"
)

// inode is an entry of a tree in memory, which can be what no filesystem allows.
type inode struct {
	stat     unix.Stat_t
	content  []byte
	children map[string]*inode
	changes  tree.Changes
}

var inodes atomic.Uint64

func newInode(kind uint32, content []byte) *inode {
	return &inode{stat: unix.Stat_t{Ino: inodes.Add(1), Mode: kind | 0o644, Nlink: 1, Size: int64(len(content))}, content: content}
}

func folder(children map[string]*inode) *inode {
	n := newInode(unix.S_IFDIR, nil)
	n.children = children
	return n
}

func emptyFiles(count int) *inode {
	children := map[string]*inode{}
	for i := range count {
		children[fmt.Sprint(i)] = newInode(unix.S_IFREG, nil)
	}
	return folder(children)
}

// memory is sources with one such tree, and their reader. Its clock stands still.
type memory struct {
	top *inode
	now int64
	// open counts readers, directories and files.
	open atomic.Int64
}

func (m *memory) Survey(context.Context, int64) (tree.Usage, error) {
	return tree.Usage{Files: 1, Owners: map[mover.Owner]tree.Example{{UID: 1}: {Source: &volumes[0].Sources[0], Path: &tree.Path{Name: "small"}}}}, nil
}

func (m *memory) StatRoot(_ int, stat *unix.Stat_t) error {
	*stat = m.top.stat
	return nil
}

func (m *memory) Open(context.Context, int, time.Time) (tree.Reader, error) {
	m.open.Add(1)
	return m, nil
}

func (m *memory) opened(n *inode) opened {
	m.open.Add(1)
	return opened{m, n}
}

func (m *memory) OpenTop(stat *unix.Stat_t) (tree.Directory, error) {
	return m.opened(m.top), m.StatRoot(0, stat)
}

func (m *memory) TrustedStamp(stat *unix.Stat_t) tree.Stamp {
	if stat.Ctim.Sec > 0 && stat.Ctim.Sec > m.now-2 {
		return tree.Unknown
	}
	return tree.StampOf(stat)
}

func (m *memory) ChangedTooLate(stat *unix.Stat_t) bool { return stat.Ctim.Sec > m.now }

func (*memory) CheckUnchanged([]tree.Seen) (int, error) { return 0, nil }

func (m *memory) Close() { m.open.Add(-1) }

// opened is a directory of it.
type opened struct {
	*memory
	*inode
}

func (o opened) List(each func([]string) bool) error { return o.Names(each) }

func (o opened) Names(each func([]string) bool) error {
	for names := range slices.Chunk(slices.Sorted(maps.Keys(o.children)), namesAtOnce) {
		if !each(names) {
			break
		}
	}
	return nil
}

func (o opened) Stat(name string, stat *unix.Stat_t) error {
	if o.children[name] == nil {
		return failure.ErrChanged
	}
	*stat = o.children[name].stat
	return nil
}

func (opened) IsSystemFolder(string) bool { return false }

func (opened) Attributes(name string) (map[string]string, error) {
	return map[string]string{"user.name": name}, nil
}

func (opened) ReadLink(string) (string, error) { return "target", nil }

func (o opened) OpenDirectory(name string, stat *unix.Stat_t) (tree.Directory, error) {
	if err := o.Stat(name, stat); err != nil {
		return nil, err
	}
	return o.opened(o.children[name]), nil
}

func (o opened) OpenFile(name string, _ *unix.Stat_t) (tree.File, error) {
	if o.children[name] == nil {
		return nil, failure.ErrChanged
	}
	return openedFile{o.opened(o.children[name])}, nil
}

type openedFile struct{ opened }

func (f openedFile) HasHoles() bool { return f.stat.Size > tree.SmallFile }

func (f openedFile) Changes(tree.Version) (tree.Changes, error) { return f.changes, nil }

func (f openedFile) NextData(offset int64) (tree.Span, error) {
	return tree.Span{From: offset, To: f.stat.Size}, nil
}

func (f openedFile) Read(chunks ...*tree.Chunk) error {
	return tree.Fill(chunks, bytes.NewReader(f.content).ReadAt)
}

func (openedFile) CopyInKernel(int, tree.Span) bool { return false }

func (openedFile) Attributes() (map[string]string, error) { return nil, nil }

func (openedFile) CheckUnchanged() error { return nil }
