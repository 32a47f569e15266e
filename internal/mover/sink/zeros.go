package sink

import (
	"slices"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/internal/mover/destination"
	"stowage.dev/stowage/internal/mover/ledger"
	"stowage.dev/stowage/internal/mover/tree"
)

// thinChunk is the most that LVM's thin pools allocate at once.
const thinChunk = 1 << 30

// watchedSource notes where blocks are about to be written for the first time. In a thin pool that does not zero what it
// allocates, that turns the zeros of the rest of a chunk into whatever the disk held before.
type watchedSource struct {
	tree.File
	device *device
	copied *ledger.Sums
}

func (w watchedSource) Read(chunks ...*tree.Chunk) error {
	if err := w.File.Read(chunks...); err != nil {
		return err
	}
	for _, c := range chunks {
		w.watch(c)
	}
	return nil
}

func (w watchedSource) watch(c *tree.Chunk) {
	w.device.Lock()
	defer w.device.Unlock()
	for i, block := range c.Blocks() {
		if had := w.copied.Get(block.From); c.Sums[i] != c.Have[i] && (had == sum{} || w.device.isZeros(had)) {
			own, doubted := block.From/thinChunk, w.device.doubted
			doubted[max(own-1, 0)], doubted[own], doubted[own+1] = true, true, true
		}
	}
}

func (d *device) isZeros(content sum) bool { return slices.Contains(d.zeroSums[:], content) }

// restoreZeros follows the copy of a device. It checks the zeros near each block that was written for the first time, and
// clears what lies beyond the source's end, where an application could find a partition table of the disk's last user.
func (f *file) restoreZeros(blocks *ledger.Sums) error {
	d := f.volume.device
	scan, err := destination.NewScanner(f.ctx, f.volume.Spec.Destination)
	if err != nil {
		return err
	}
	defer scan.Close()
	tail := tree.Span{From: f.stat.Size, To: d.size}
	// The kernel punches a hole only where the device promises zeros, and writes none itself.
	if !d.tailCleared && !tail.IsEmpty() && unix.Fallocate(f.dst, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, tail.From, tail.Size()) != nil {
		if err := scan.Clear(f.dst, tail); err != nil {
			return err
		}
	}
	d.tailCleared = true
	for number := range d.doubted {
		region := tree.Span{From: number * thinChunk, To: (number + 1) * thinChunk}
		var empty []tree.Span
		for offset := region.From; offset < min(region.To, tail.From); offset += blocks.BlockSize {
			if d.isZeros(blocks.Get(offset)) {
				empty = tree.AppendSpan(empty, tree.Span{From: offset, To: offset + blocks.BlockSize})
			}
		}
		for _, s := range append(empty, tail.Within(region)) {
			if err := scan.Clear(f.dst, s); err != nil {
				return err
			}
		}
		delete(d.doubted, number)
	}
	return nil
}
