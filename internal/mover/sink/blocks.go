package sink

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"stowage.dev/stowage/internal/mover/disk"
	"stowage.dev/stowage/internal/mover/failure"
	"stowage.dev/stowage/internal/mover/ledger"
	"stowage.dev/stowage/internal/mover/tree"
)

const (
	ChunkSize = tree.ChunkSize
	// chunksAtOnce is how many chunks are under way at once, over all files.
	chunksAtOnce = 8
	// Many more small ones may be, as scattered ones mostly wait for a disk or a round trip.
	scrapSize    = 128 << 10
	scrapsAtOnce = 64
)

// blockCopy brings the copy of a large or sparse file up to date, by writing the blocks that differ.
type blockCopy struct {
	*file
	// direct is the copy opened for direct I/O, or -1.
	direct int
	sums   *ledger.Sums
}

// chunk is an aligned part of a file.
type chunk struct {
	*tree.Chunk
	// scratch is for reading the copy.
	scratch []byte
}

func (f *file) copyBlocks() error {
	t := &blockCopy{file: f, sums: f.volume.sums.Of(f.have.Ino, tree.DataBytes(&f.stat), f.sink.BlockSize)}
	regions, version, err := t.regions()
	if err != nil {
		return err
	}
	if old, size := f.have.Size, f.stat.Size; old != size {
		t.sums.Forget(tree.Span{From: min(old, size), To: max(old, size)})
		if err := unix.Ftruncate(f.dst, size); err != nil {
			return failure.Cannot("resize the copy", err)
		}
	}
	t.direct, _ = disk.OpenAt(f.dir.dst, f.name, unix.O_RDWR|unix.O_DIRECT|unix.O_NOATIME, 0)
	defer disk.Close(t.direct)

	if err := t.copyRegions(regions); err != nil {
		return err
	}
	t.sums.Version = version
	f.noteBlocks(t.sums)
	_ = disk.Evict(f.dst) // The last page, if it is not whole, has gone through the cache.
	return nil
}

// copyRegions gathers scattered chunks, as a request for each would cost more than its data.
func (t *blockCopy) copyRegions(regions []tree.Span) (err error) {
	group, ctx := errgroup.WithContext(t.ctx)
	var batch []*tree.Chunk
	var size int64
	start := func() {
		buffers, chunks := t.sink.chunks, batch
		if size <= scrapSize {
			buffers = t.sink.scraps
		}
		buffer := buffers.take()
		group.Go(func() error {
			defer buffers.give(buffer)
			return t.copyBatch(chunks, buffer)
		})
		batch, size = nil, 0
	}
	for len(regions) > 0 && err == nil && ctx.Err() == nil {
		var c *tree.Chunk
		if c, err = t.nextChunk(regions[0]); c == nil {
			regions = regions[1:]
			continue
		}
		if size > 0 && size+c.Size() > scrapSize {
			start()
		}
		if batch, size = append(batch, c), size+c.Size(); size >= scrapSize {
			start()
		}
		if regions[0].From = c.To; regions[0].IsEmpty() {
			regions = regions[1:]
		}
	}
	if size > 0 && err == nil && ctx.Err() == nil {
		start()
	}
	return cmp.Or(group.Wait(), err, t.ctx.Err())
}

// nextChunk skips to the first chunk of a region that has data, if there is one, and clears the copy up to there.
func (t *blockCopy) nextChunk(region tree.Span) (*tree.Chunk, error) {
	data, err := t.src.NextData(region.From)
	if err != nil {
		return nil, err
	}
	if !data.Overlaps(region) {
		return nil, t.punch(region)
	}
	from := data.From / ChunkSize * ChunkSize
	if err := t.punch(tree.Span{From: region.From, To: from}); err != nil {
		return nil, err
	}
	c := &tree.Chunk{Span: tree.Span{From: from, To: from + min(ChunkSize, t.stat.Size-from)}.Within(region), BlockSize: t.sums.BlockSize, Seed: seed}
	if c.Data, err = dataIn(c.Span, t.src.NextData); err != nil {
		return nil, err
	}
	return c, nil
}

// punch makes a hole in the copy.
func (t *blockCopy) punch(hole tree.Span) error {
	hole = hole.Within(tree.Span{To: t.have.Size})
	if hole.IsEmpty() {
		return nil
	}
	stale, err := dataIn(hole, (&disk.Extents{FD: t.dst, Size: t.stat.Size}).Next)
	for _, s := range stale {
		if err != nil {
			break
		}
		t.sums.Forget(s)
		size := s.Size()
		if s.To == t.stat.Size {
			size = disk.RoundUp(size, disk.PageSize) // Or the last page would only be zeroed.
		}
		err = unix.Fallocate(t.dst, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, s.From, size)
		if errors.Is(err, unix.EOPNOTSUPP) {
			err = writeZeros(t.dst, s)
		}
	}
	return failure.Cannot("make a hole in the copy", err)
}

func writeZeros(fd int, s tree.Span) error {
	zeros := make([]byte, min(s.Size(), scrapSize))
	for ; !s.IsEmpty(); s.From += scrapSize {
		if err := disk.WriteFull(fd, zeros[:min(s.Size(), scrapSize)], s.From); err != nil {
			return err
		}
	}
	return nil
}

// copyBatch has the chunks share the first half of a buffer. All but the last are whole blocks, so each is aligned.
func (t *blockCopy) copyBatch(chunks []*tree.Chunk, buffer []byte) error {
	free, scratch := buffer[:len(buffer)/2], buffer[len(buffer)/2:]
	for _, c := range chunks {
		c.Content, free = free[:c.Size()], free[c.Size():]
		for _, hole := range c.Holes() {
			if err := t.punch(hole); err != nil {
				return err
			}
		}
		if err := t.describeCopy(&chunk{c, scratch}); err != nil {
			return err
		}
	}
	err := t.read(chunks...)
	for i := 0; i < len(chunks) && err == nil; i++ {
		err = t.storeStale(&chunk{chunks[i], scratch})
	}
	return err
}

func (t *blockCopy) storeStale(c *chunk) error {
	for _, s := range c.Stale() {
		t.sums.Forget(s)
		if err := t.store(c, s); err != nil {
			return err
		}
	}
	for i, block := range c.Blocks() {
		if err := t.sums.Set(block.From, c.Sums[i], &t.volume.budget); err != nil {
			return err
		}
	}
	for _, data := range c.Data {
		t.count(data.Size())
	}
	return nil
}

// describeCopy gives a chunk the sums of the copy. It reads the disk for those that are not known.
func (t *blockCopy) describeCopy(c *chunk) (err error) {
	c.Have = make([]sum, c.BlockCount())
	var onDisk []byte
	for i, block := range c.Blocks() {
		if c.Have[i] = t.sums.Get(block.From); c.Have[i] != (sum{}) || block.From >= t.have.Size {
			continue
		}
		if onDisk == nil {
			if onDisk, err = t.readBack(c, c.Span); err != nil {
				return err
			}
		}
		if end := block.To - c.From; end <= int64(len(onDisk)) {
			c.Have[i] = sumOf(onDisk[block.From-c.From : end])
		}
	}
	return nil
}

// store writes and verifies some blocks of a chunk.
func (t *blockCopy) store(c *chunk, s tree.Span) error {
	// The kernel copies what the source holds by now, which may no longer be the chunk's content.
	if t.copyInKernel(c, s) && t.verify(c, s) == nil {
		return nil
	}
	for _, data := range c.DataIn(s) {
		if err := t.write(c.Bytes(data), data.From); err != nil {
			return failure.Cannot("write the copy", err)
		}
	}
	t.sink.Reached(Written, t.name)
	return t.verify(c, s)
}

func (t *blockCopy) copyInKernel(c *chunk, s tree.Span) bool {
	return !slices.ContainsFunc(c.Data, func(data tree.Span) bool { return !t.src.CopyInKernel(t.dst, data.Within(s)) })
}

// write goes past the page cache, which saves a copy and leaves nothing for a sync to wait for.
func (t *blockCopy) write(content []byte, offset int64) error {
	if whole := len(content) / disk.PageSize * disk.PageSize; t.direct >= 0 && whole > 0 {
		err := disk.WriteFull(t.direct, content[:whole], offset)
		if err == nil {
			content, offset = content[whole:], offset+int64(whole)
		} else if !errors.Is(err, unix.EINVAL) {
			return err
		}
	}
	return disk.WriteFull(t.dst, content, offset)
}

func (t *blockCopy) verify(c *chunk, s tree.Span) error {
	onDisk, err := t.readBack(c, s)
	if err == nil && !bytes.Equal(onDisk, c.Bytes(s)) {
		return failure.Differs(s.From, s.To)
	}
	return err
}

func (t *blockCopy) readBack(c *chunk, s tree.Span) ([]byte, error) {
	if t.direct >= 0 {
		if content, ok := disk.ReadDirect(t.direct, c.scratch, s); ok {
			return content, nil
		}
	}
	return disk.ReadEvicted(t.dst, c.scratch, s)
}

// dataIn returns the data within a span.
func dataIn(s tree.Span, next func(offset int64) (tree.Span, error)) ([]tree.Span, error) {
	var found []tree.Span
	for offset := s.From; offset < s.To; {
		data, err := next(offset)
		if err != nil || !data.Overlaps(s) {
			return found, err
		}
		found, offset = tree.AppendSpan(found, data.Within(s)), data.To
	}
	return found, nil
}
