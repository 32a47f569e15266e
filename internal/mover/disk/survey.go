package disk

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/internal/mover"
	"stowage.dev/stowage/internal/mover/failure"
	"stowage.dev/stowage/internal/mover/tree"
)

// Survey adds up what trees hold, and what they would take on a filesystem with a given block size.
type Survey struct {
	ctx       context.Context
	Fail      context.CancelCauseFunc
	pool      *Pool
	blockSize int64

	mutex  sync.Mutex
	linked map[tree.InodeID]struct{}
	usage  tree.Usage
}

// surveyedDirectory is an open directory, which its last task closes.
type surveyedDirectory struct {
	fd     int
	path   *tree.Path
	stat   unix.Stat_t
	users  atomic.Int32
	source *mover.Source
}

func NewSurvey(ctx context.Context, blockSize int64) *Survey {
	s := &Survey{pool: NewPool(), blockSize: blockSize, linked: map[tree.InodeID]struct{}{}, usage: tree.Usage{Owners: map[mover.Owner]tree.Example{}}}
	s.ctx, s.Fail = context.WithCancelCause(ctx)
	return s
}

// Add starts on a tree, and closes it when done. With no source to name in a failure, it overlooks what it cannot read.
func (s *Survey) Add(top int, source *mover.Source) {
	d := &surveyedDirectory{fd: top, source: source}
	s.check(d, nil, &d.stat, unix.Fstat(top, &d.stat))
	s.directory(d)
}

func (s *Survey) Finish() (tree.Usage, error) {
	s.pool.Close()
	defer s.Fail(nil)
	return s.usage, context.Cause(s.ctx)
}

func (s *Survey) directory(d *surveyedDirectory) {
	release := func() {
		if d.users.Add(-1) == 0 {
			Close(d.fd)
		}
	}
	d.users.Add(1)
	defer release()
	s.check(d, d.path, &d.stat, List(d.fd, func(names []string) bool {
		d.users.Add(1)
		s.pool.Run(func() {
			defer release()
			for _, name := range names {
				s.entry(d, name)
			}
		})
		return s.ctx.Err() == nil
	}))
}

func (s *Survey) entry(d *surveyedDirectory, name string) {
	if s.ctx.Err() != nil || IsSystemFolder(d.fd, name, d.path == nil) {
		return
	}
	var stat unix.Stat_t
	if err := StatAt(d.fd, name, &stat); err != nil {
		s.check(d, d.path, &d.stat, err)
		return
	}
	s.count(d, name, &stat)
	if tree.TypeOf(&stat) != unix.S_IFDIR {
		return
	}
	child := &surveyedDirectory{path: &tree.Path{Parent: d.path, Name: name}, stat: stat, source: d.source}
	var err error
	if child.fd, err = OpenDirectory(d.fd, name); err != nil {
		s.check(d, child.path, &child.stat, err)
		return
	}
	s.pool.Run(func() { s.directory(child) })
}

func (s *Survey) check(d *surveyedDirectory, at *tree.Path, owner *unix.Stat_t, err error) {
	if err = failure.CannotRead(err); err != nil && !errors.Is(err, failure.ErrChanged) && d.source != nil {
		s.Fail(failure.InSource(*d.source, err, at, owner))
	}
}

func (s *Survey) count(d *surveyedDirectory, name string, stat *unix.Stat_t) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	u := &s.usage
	u.Files++
	if _, known := u.Owners[tree.OwnerOf(stat)]; !known && len(u.Owners) < mover.MaxOwners && !tree.MadeByKubelet(stat) {
		u.Owners[tree.OwnerOf(stat)] = tree.Example{Source: d.source, Path: &tree.Path{Parent: d.path, Name: name}}
	}
	if tree.IsLinked(stat) {
		if _, counted := s.linked[tree.IDOf(stat)]; counted {
			return
		}
		s.linked[tree.IDOf(stat)] = struct{}{}
	}
	u.Inodes++
	u.Bytes += tree.DataBytes(stat)
	u.Space += RoundUp(min(stat.Size, stat.Blocks*512), s.blockSize)
}
