package remote

import (
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/internal/mover"
	"stowage.dev/stowage/internal/mover/disk"
	"stowage.dev/stowage/internal/mover/tree"
	"stowage.dev/stowage/internal/mover/wire"
)

// checkName admits only what leads to an entry of the directory that it is used in. No link is ever followed, so that
// keeps a peer within the volume.
func checkName(name string) error {
	if name == "" || name == "." || name == ".." || len(name) >= unix.PathMax || strings.ContainsAny(name, "/\x00") {
		return wire.Invalid("the name %s", mover.Quote(name))
	}
	return nil
}

func parsePath(text string) (*tree.Path, error) {
	if text == "" {
		return nil, nil
	}
	if len(text) > maxPath {
		return nil, wire.Invalid("a path of %d bytes", len(text))
	}
	var path *tree.Path
	for name := range strings.SplitSeq(text, "/") {
		if err := checkName(name); err != nil {
			return nil, err
		}
		path = &tree.Path{Parent: path, Name: name}
	}
	return path, nil
}

func formatPath(path *tree.Path) string { return strings.Join(path.Names(), "/") }

func joinPath(directory, name string) string {
	if directory == "" {
		return name
	}
	return directory + "/" + name
}

var fileTypes = []uint32{unix.S_IFREG, unix.S_IFDIR, unix.S_IFLNK, unix.S_IFIFO, unix.S_IFSOCK, unix.S_IFCHR, unix.S_IFBLK}

func (s *stat) check() error {
	isOdd := func(t timestamp) bool { return t.Nsec < 0 || t.Nsec >= int64(time.Second) }
	if !slices.Contains(fileTypes, s.Mode&^disk.PermissionBits) || s.Size < 0 || s.Blocks < 0 || isOdd(s.Atime) || isOdd(s.Mtime) || isOdd(s.Ctime) {
		return wire.Invalid("the stat %+v", *s)
	}
	return nil
}

func (e *entry) check() error {
	if err := checkName(e.Name); err != nil || e.Fault != nil {
		return err
	}
	return e.Stat.check()
}

// checkData admits spans that are in order and within a whole. They end with a page, which bounds how many a chunk has.
func checkData(data []tree.Span, whole tree.Span) error {
	for _, s := range data {
		if s.IsEmpty() || s.Within(whole) != s || s.To != whole.To && s.To%disk.PageSize != 0 {
			return wire.Invalid("data from %d to %d", s.From, s.To)
		}
		whole.From = s.To
	}
	return nil
}

func checkChanges(c tree.Changes) error {
	end := int64(0)
	isOutOfOrder := func(s tree.Span) bool {
		wrong := s.From < end || s.To < s.From
		end = s.To
		return wrong
	}
	if len(c.Spans) > tree.MaxChanges || slices.ContainsFunc(c.Spans, isOutOfOrder) || c.Doubt != "" && c.Doubt.Explain() == "" {
		return wire.Invalid("%d changes, with the doubt %s", len(c.Spans), mover.Quote(string(c.Doubt)))
	}
	return nil
}

func (r *chunkRequest) chunk() (*tree.Chunk, error) {
	c := &tree.Chunk{Span: r.Span, Data: r.Data, BlockSize: r.BlockSize, Seed: r.Seed, Have: r.Have}
	if c.From < 0 || c.IsEmpty() || c.Size() > tree.ChunkSize || c.BlockSize < disk.PageSize || c.BlockSize > tree.ChunkSize || len(c.Have) != c.BlockCount() {
		return nil, wire.Invalid("a chunk from %d to %d, with %d blocks of %d bytes", c.From, c.To, len(c.Have), c.BlockSize)
	}
	return c, checkData(c.Data, c.Span)
}

func checkIndex(i, length int) error {
	if i < 0 || i >= length {
		return wire.Invalid("number %d of %d", i, length)
	}
	return nil
}
