package sink

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"stowage.dev/stowage/internal/mover"
	"stowage.dev/stowage/internal/mover/source"
	"stowage.dev/stowage/test/must"
)

// inMemory is a directory whose sync does not wait for the machine's disk.
func inMemory(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "stowage-sink-") //nolint:usetesting // t.TempDir is on the disk.
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, os.RemoveAll(dir)) })
	return dir
}

func TestTheIndexForgetsWhatIsGone(t *testing.T) {
	src := inMemory(t)
	spec := mover.Volume{Destination: inMemory(t), Sources: []mover.Source{{Root: src}}}
	s, err := New(false)
	must.Succeed(t, err)
	defer s.Close()
	s.BlockSize = minBlockSize
	v, err := s.Open(spec, source.Local{Sources: spec.Sources})
	must.Succeed(t, err)
	defer v.Close()
	passLeaves := func(entries, pagesOfSums int) {
		t.Helper()
		v.Counts = &Counts{}
		must.Succeed(t, v.Pass(t.Context(), time.Time{}))
		if v.index.Size() != entries || v.sums.Pages() != pagesOfSums {
			t.Errorf("it knows %d entries and %d pages of sums, want %d and %d", v.index.Size(), v.sums.Pages(), entries, pagesOfSums)
		}
	}

	sizes := map[string]int{"large": 5 << 20}
	for i := range 2000 {
		sizes[strconv.Itoa(i)] = 0
	}
	for name, size := range sizes {
		must.Succeed(t, os.WriteFile(filepath.Join(src, name), make([]byte, size), 0o644))
	}
	must.Succeed(t, os.WriteFile(filepath.Join(src, "kept"), nil, 0o644))
	passLeaves(2+len(sizes), 10)
	for name := range sizes {
		must.Succeed(t, os.Remove(filepath.Join(src, name)))
	}
	passLeaves(2, 0)
}
