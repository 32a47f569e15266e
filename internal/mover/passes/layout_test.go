package passes

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/internal/mover"
	"stowage.dev/stowage/internal/mover/disk"
	"stowage.dev/stowage/internal/mover/failure"
)

// stopped is the context of an application that is already down.
func stopped() context.Context {
	ctx, stop := context.WithCancel(context.Background())
	stop()
	return ctx
}

// from lays the destination out from directories of the fixture's source, each mounted by itself.
func (s *fixture) from(pathsByDirectory map[string]string) {
	s.volume().Sources = nil
	for dir, path := range pathsByDirectory {
		s.volume().Sources = append(s.volume().Sources, mover.Source{Name: dir, Root: s.readOnly(filepath.Join(s.src, dir)), Path: path})
	}
}

func TestMerge(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.sh(`mkdir -p a/lost+found b c; fill 9 a/f; fill 9 b/g; chown 5:6 b; chmod 750 b
		mkdir -p $dst/{lost+found/kept,stranger,cache/stranger,data/lost+found}; touch $dst/cache/tier`)
	s.from(map[string]string{"a": "data", "b": "cache/tier/1", "c": "./cache//other/"})
	s.pass()
	s.sh(`fill 9 b/g; rmdir a/lost+found`)
	s.final()
	s.wantNames("cache", "cache/other", "cache/tier", "cache/tier/1", "cache/tier/1/g", "data", "data/f", "lost+found", "lost+found/kept")
	s.wantSame(s.src+"/a", s.dst+"/data")
	s.wantSame(s.src+"/b", s.dst+"/cache/tier/1")
	if mode := s.stat(s.dst, "cache/tier").Mode & disk.PermissionBits; mode != 0o775 {
		t.Errorf("a parent has mode %o", mode)
	}
}

func TestSplitIntoSeveralVolumes(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.sh(`mkdir -p pg/wal pg/base; fill 9 pg/wal/f; fill 5 pg/base/g; chown -R 5:6 pg`)
	other := newDirectory(ext4)
	s.source().SubPath = "pg/wal"
	s.job.Volumes = append(s.job.Volumes, mover.Volume{Name: "other", Destination: other, Sources: []mover.Source{{Root: s.source().Root, SubPath: "pg/base"}}})
	if result := s.final(); result.Bytes != 14 || result.Files != 2 {
		t.Errorf("the result is %+v", result)
	}
	s.wantSame(s.src+"/pg/wal", s.dst)
	s.wantSame(s.src+"/pg/base", other)
}

func TestLostAndFound(t *testing.T) {
	for name, c := range map[string]struct {
		before, change string
		want           []string
	}{
		"an empty one is skipped":    {`mkdir lost+found`, ``, nil},
		"the destination's own":      {`mkdir -p $dst/lost+found/x`, ``, []string{"lost+found", "lost+found/x"}},
		"what fsck found is copied":  {`mkdir lost+found; touch lost+found/#12`, ``, []string{"lost+found", "lost+found/#12"}},
		"and removed when it is":     {`mkdir lost+found; touch lost+found/#12`, `rm lost+found/*`, []string{"lost+found"}},
		"a file of that name":        {`touch lost+found`, ``, []string{"lost+found"}},
		"which is removed when gone": {`touch lost+found`, `rm lost+found`, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newFixture(t)
			s.sh(c.before)
			s.pass()
			s.sh(c.change)
			s.final()
			s.wantNames(c.want...)
		})
	}
}

func TestARefusedJobTouchesNothing(t *testing.T) {
	subPath := func(path string) func(*fixture) { return func(s *fixture) { s.source().SubPath = path } }
	paths := func(a, b string) func(*fixture) {
		return func(s *fixture) { s.from(map[string]string{"d": a, "d/e": b}) }
	}
	for name, c := range map[string]struct {
		spoil func(*fixture)
		want  string
	}{
		"no volumes":               {func(s *fixture) { s.job.Volumes = nil }, "no volumes"},
		"no sources":               {func(s *fixture) { s.volume().Sources = nil }, "no sources"},
		"a negative bandwidth":     {func(s *fixture) { s.job.Bandwidth = -1 }, "negative"},
		"nothing may be used":      {func(s *fixture) { s.volume().MinFreePercent = 100 }, "minFreePercent"},
		"no destination":           {func(s *fixture) { s.volume().Destination = "" }, "not absolute"},
		"a missing destination":    {func(s *fixture) { s.volume().Destination += "/missing" }, "no such file"},
		"one destination twice":    {func(s *fixture) { s.job.Volumes = append(s.job.Volumes, *s.volume()) }, "overlaps that of"},
		"no root":                  {func(s *fixture) { s.source().Root = "" }, "not absolute"},
		"a missing root":           {func(s *fixture) { s.source().Root += "/missing" }, "no such file"},
		"a source within":          {func(s *fixture) { s.source().Root = s.dst + "/kept" }, "overlaps source"},
		"one volume mounted twice": {func(s *fixture) { s.source().Root = s.readOnly(s.dst) }, "same directory"},
		"an absolute subPath":      {subPath("/d"), "must be relative"},
		"a subPath with ..":        {subPath("d/../d"), "must be relative"},
		"a missing subPath":        {subPath("d/missing"), `"d/missing": the subPath does not exist`},
		"a subPath that is a file": {subPath("f"), "not a directory"},
		"a subPath that is a link": {subPath("l"), `symbolic link "l"`},
		"a subPath through a link": {subPath("l/e"), `symbolic link "l"`},
		"an absolute path":         {paths("/a", "b"), "must be relative"},
		"a path with ..":           {paths("a", "b/.."), "must be relative"},
		"equal paths":              {paths("a/", "./a"), "overlaps path"},
		"nested paths":             {paths("a", "a/b"), "overlaps path"},
		"a path beside the root":   {paths("", "a"), "overlaps path"},
		"a path in lost+found":     {paths("a", "lost+found/b"), "belongs to the filesystem"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newFixture(t)
			s.sh(`mkdir -p d/e $dst/kept; ln -s d l; touch f`)
			c.spoil(s)
			s.wantFailure(Run(stopped(), s.job, s.options), mover.Other, c.want)
			s.wantNames("kept")
		})
	}
}

func TestAMessageIsShortAndValid(t *testing.T) {
	for name, path := range map[string]string{
		"long":      strings.Repeat("d/", 5000),
		"not UTF-8": strings.Repeat("\xff", 5000),
		"wide":      strings.Repeat("語", 5000),
	} {
		message := failure.Report(mover.Result{}, failure.Explain(unix.EACCES, "start/"+path+"/end", &unix.Stat_t{Uid: 7, Gid: 8})).Message
		if len(message) >= 1500 || !utf8.ValidString(message) || !strings.HasPrefix(message, `"start/`) ||
			!strings.Contains(message, `/end": permission denied; it belongs to uid 7 and gid 8`) {
			t.Errorf("%s: %s", name, message)
		}
		if message := failure.Report(mover.Result{}, errors.New(path)).Message; len(message) >= 1500 || !utf8.ValidString(message) {
			t.Errorf("%s: %s", name, message)
		}
	}
}
