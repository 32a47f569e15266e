package tree

import (
	"iter"
	"slices"

	"github.com/zeebo/xxh3"
)

const (
	// ChunkSize is the most that is read from a source at a time.
	ChunkSize = 1 << 20
	// SmallFile is the largest size that is copied as one block.
	SmallFile = 256 << 10
)

// Sum is a 128-bit hash of content, the same on every processor. The zero value means that the content is not known.
type Sum = xxh3.Uint128

// Seed keeps anyone from preparing data whose sums collide.
type Seed uint64

func (s Seed) Sum(content []byte) Sum { return xxh3.Hash128Seed(content, uint64(s)) }

// Chunk is a part of a file, in blocks. A sink says what its copy holds, so that a source need hand over only what differs.
type Chunk struct {
	Span
	// Data is what is not a hole, in order.
	Data      []Span
	BlockSize int64
	Seed      Seed
	// Have is the sum of each block of the copy.
	Have []Sum

	// Content has the chunk's size. A source fills at least the stale blocks, with zeros for holes and for what the file has lost.
	Content []byte
	// Sums is what the source finds in each block. It is zero for one that is all hole.
	Sums []Sum
	// ReadBytes is what the source really read.
	ReadBytes int64
}

// WholeFile is the only chunk of a small file with no holes.
func WholeFile(content []byte, seed Seed, have Sum) *Chunk {
	all := Span{To: int64(len(content))}
	return &Chunk{Span: all, Data: []Span{all}, BlockSize: SmallFile, Seed: seed, Have: []Sum{have}, Content: content}
}

func (c *Chunk) Bytes(s Span) []byte { return c.Content[s.From-c.From : s.To-c.From] }

// BlockCount is the length of Have and of Sums.
func (c *Chunk) BlockCount() int { return int((c.Size() + c.BlockSize - 1) / c.BlockSize) }

// Blocks are those with some data.
func (c *Chunk) Blocks() iter.Seq2[int, Span] {
	return func(yield func(int, Span) bool) {
		for i := range c.BlockCount() {
			from := c.From + int64(i)*c.BlockSize
			block := Span{From: from, To: from + min(c.BlockSize, c.To-from)}
			if slices.ContainsFunc(c.Data, block.Overlaps) && !yield(i, block) {
				return
			}
		}
	}
}

// Holes are what lies between the data.
func (c *Chunk) Holes() []Span {
	var holes []Span
	offset := c.From
	for _, data := range append(slices.Clip(c.Data), Span{From: c.To, To: c.To}) {
		if offset < data.From {
			holes = append(holes, Span{From: offset, To: data.From})
		}
		offset = data.To
	}
	return holes
}

// Stale are the blocks in which the copy differs, and the short gaps between them.
func (c *Chunk) Stale() []Span {
	var stale []Span
	for i, block := range c.Blocks() {
		if c.Sums[i] != c.Have[i] {
			stale = AppendNear(stale, block)
		}
	}
	return stale
}

// DataIn is the data within a part of the chunk.
func (c *Chunk) DataIn(s Span) []Span {
	var parts []Span
	for _, data := range c.Data {
		if data.Overlaps(s) {
			parts = append(parts, data.Within(s))
		}
	}
	return parts
}

// Fill is File.Read for a source that has the file at hand.
func Fill(chunks []*Chunk, read func(buffer []byte, offset int64) (int, error)) error {
	for _, c := range chunks {
		if err := c.fill(read); err != nil {
			return err
		}
	}
	return nil
}

func (c *Chunk) fill(read func(buffer []byte, offset int64) (int, error)) error {
	for _, hole := range c.Holes() {
		clear(c.Bytes(hole))
	}
	for _, data := range c.Data {
		n, err := read(c.Bytes(data), data.From)
		if c.ReadBytes += int64(n); err != nil {
			return err
		}
	}
	c.Sums = make([]Sum, c.BlockCount())
	for i, block := range c.Blocks() {
		c.Sums[i] = c.Seed.Sum(c.Bytes(block))
	}
	return nil
}

// AppendSpan joins spans that touch.
func AppendSpan(spans []Span, s Span) []Span {
	if last := len(spans) - 1; last >= 0 && spans[last].To == s.From {
		spans[last].To = s.To
		return spans
	}
	return append(spans, s)
}

// near is a gap that costs a disk less to read or write than another request does.
const near = 32 << 10

// AppendNear also joins spans with a short gap between them.
func AppendNear(spans []Span, s Span) []Span {
	if last := len(spans) - 1; last >= 0 && s.From-spans[last].To <= near {
		s.From = spans[last].To
	}
	return AppendSpan(spans, s)
}
