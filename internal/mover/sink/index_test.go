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
	passLeaves := func(entries, filesWithSums int) {
		t.Helper()
		v.Counts = &Counts{}
		must.Succeed(t, v.Pass(t.Context(), time.Time{}))
		used := 0
		for i := range v.index.shards {
			used += v.index.shards[i].used
		}
		if used != entries || len(v.sums.files) != filesWithSums {
			t.Errorf("it knows %d entries and the sums of %d files, want %d and %d", used, len(v.sums.files), entries, filesWithSums)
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
	passLeaves(2+len(sizes), 1)
	for name := range sizes {
		must.Succeed(t, os.Remove(filepath.Join(src, name)))
	}
	passLeaves(2, 0)
}
