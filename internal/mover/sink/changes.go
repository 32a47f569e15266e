package sink

import (
	"stowage.dev/stowage/internal/mover/ledger"
	"stowage.dev/stowage/internal/mover/tree"
)

// regions returns the parts of the file that have to be compared, in whole blocks, and the version that the copy has once
// they all are. Until then it keeps the version that it had, as nothing outside them is altered.
func (t *blockCopy) regions() ([]tree.Span, tree.Version, error) {
	all := tree.Span{To: t.stat.Size}
	var changes tree.Changes
	if ledger.KeepsSums(tree.DataBytes(&t.stat), t.sums.BlockSize) {
		var err error
		if changes, err = t.src.Changes(t.sums.Version); err != nil {
			return nil, 0, err
		}
		t.sink.Reached(Asked, t.name)
	}
	if changes.Doubt != "" {
		t.volume.Counts.Doubt.Store(&changes.Doubt)
	}
	if !changes.Known || t.sums.Version == 0 {
		t.sums.Version = 0
		return []tree.Span{all}, changes.Version, nil
	}
	regions := inBlocks(changes.Spans, t.sums.BlockSize, all)
	spared := all.Size()
	for _, region := range regions {
		spared -= region.Size()
	}
	spared = min(spared, tree.DataBytes(&t.stat))
	t.volume.Counts.SparedBytes.Add(spared)
	t.volume.Spared.Add(spared)
	return regions, changes.Version, nil
}

func inBlocks(spans []tree.Span, blockSize int64, file tree.Span) []tree.Span {
	var blocks []tree.Span
	for _, s := range spans {
		if s = s.Within(file); s.IsEmpty() {
			continue
		}
		// Rounding up overflows at the largest size that XFS allows.
		last := (s.To - 1) / blockSize * blockSize
		s = tree.Span{From: s.From / blockSize * blockSize, To: last + min(blockSize, file.To-last)}
		if len(blocks) > 0 {
			s.From = max(s.From, blocks[len(blocks)-1].To)
		}
		if !s.IsEmpty() {
			blocks = tree.AppendNear(blocks, s)
		}
	}
	return blocks
}
