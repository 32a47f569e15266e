package remote

import (
	"cmp"
	"slices"
	"sync"

	"stowage.dev/stowage/internal/mover/tree"
	"stowage.dev/stowage/internal/mover/wire"
)

// file is a source's regular file, as a sink sees it. A small one that was fetched ahead is opened only if that falls short.
type file struct {
	*reader
	item  item
	small *smallFile

	opening sync.Once
	opened  openAnswer
	openErr error
	lease   *answers

	// data is what NextData has yet to pass, of all that there is before dataEnd.
	data    []tree.Span
	dataEnd int64
}

func (f *file) open() error {
	f.opening.Do(func() {
		f.session.openFiles <- struct{}{}
		f.opened, f.lease, f.openErr = hold[openAnswer](f.ctx, f.session, opOpen, &itemsRequest{Walk: f.walk, Items: []item{f.item}})
		if f.lease == nil {
			<-f.session.openFiles
		}
		if f.openErr = cmp.Or(f.openErr, f.opened.Fault.err()); f.openErr != nil {
			f.Close()
		}
	})
	return f.openErr
}

func (f *file) HasHoles() bool { return f.small == nil && f.opened.HasHoles }

func (f *file) Changes(since tree.Version) (tree.Changes, error) {
	if err := f.open(); err != nil {
		return tree.Changes{}, err
	}
	in, err := call(f.ctx, f.session, opChanges, &fileRequest{File: f.opened.File, Since: since})
	if err != nil {
		return tree.Changes{}, err
	}
	defer in.close()
	for spans := []tree.Span(nil); ; {
		var answer changesAnswer
		if _, err := next(in, &answer); err != nil || answer.Fault != nil {
			return tree.Changes{}, cmp.Or(err, answer.Fault.err())
		}
		changes := answer.Changes
		spans = append(spans, changes.Spans...)
		if len(changes.Spans) < maxItems || len(spans) > tree.MaxChanges {
			changes.Spans = spans
			return changes, cmp.Or(checkChanges(changes), in.finish())
		}
	}
}

func (f *file) NextData(offset int64) (tree.Span, error) {
	rest := tree.Span{From: offset, To: f.item.Stat.Size}
	if !f.HasHoles() {
		return rest, nil
	}
	for len(f.data) > 0 && f.data[0].To <= offset {
		f.data = f.data[1:]
	}
	if from := max(offset, f.dataEnd); len(f.data) == 0 && from < rest.To {
		answer, err := ask[extentsAnswer](f.ctx, f.session, opExtents, &fileRequest{File: f.opened.File, Offset: from})
		if err := cmp.Or(err, answer.Fault.err(), checkData(answer.Data, tree.Span{From: from, To: rest.To})); err != nil {
			return tree.Span{}, err
		}
		if f.data, f.dataEnd = answer.Data, rest.To; len(f.data) == maxItems {
			f.dataEnd = f.data[maxItems-1].To
		}
	}
	if len(f.data) == 0 {
		return tree.Span{From: rest.To, To: rest.To}, nil
	}
	return f.data[0].Within(rest), nil
}

func (f *file) Read(chunks ...*tree.Chunk) error {
	if s, c := f.small, chunks[0]; s != nil && c.Size() == f.item.Stat.Size && len(c.Have) == 1 && (s.content != nil || s.Sum == c.Have[0]) {
		copy(c.Content, s.content)
		c.Sums, c.ReadBytes = []tree.Sum{s.Sum}, min(max(s.ReadBytes, 0), c.Size())
		return nil
	}
	if err := f.open(); err != nil {
		return err
	}
	request := readRequest{File: f.opened.File}
	for _, c := range chunks {
		request.Chunks = append(request.Chunks, chunkRequest{c.Span, c.Data, c.BlockSize, c.Seed, c.Have})
	}
	in, err := call(f.ctx, f.session, opRead, &request)
	if err != nil {
		return err
	}
	defer in.close()
	return receiveChunks(in, chunks)
}

func receiveChunks(in *answers, chunks []*tree.Chunk) error {
	for _, c := range chunks {
		if err := receiveStale(in, c); err != nil {
			return err
		}
	}
	return in.finish()
}

func receiveStale(in *answers, c *tree.Chunk) error {
	var answer readAnswer
	if _, err := next(in, &answer); err != nil || answer.Fault != nil {
		return cmp.Or(err, answer.Fault.err())
	}
	if len(answer.Sums) != len(c.Have) {
		return wire.Invalid("%d sums for %d blocks", len(answer.Sums), len(c.Have))
	}
	c.Sums, c.ReadBytes = answer.Sums, min(max(answer.ReadBytes, 0), c.Size())
	for _, hole := range c.Holes() {
		clear(c.Bytes(hole))
	}
	sent := c.Stale()
	for _, stale := range sent {
		for _, data := range c.DataIn(stale) {
			if err := wire.ReadFull(in, c.Bytes(data)); err != nil {
				return err
			}
		}
	}
	for i, block := range c.Blocks() {
		if slices.ContainsFunc(sent, block.Overlaps) {
			if err := checkSum(c.Seed, c.Bytes(block), c.Sums[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *file) CopyInKernel(int, tree.Span) bool { return false }

func (f *file) Attributes() (map[string]string, error) {
	if f.small != nil {
		return f.small.Attributes, nil
	}
	return f.opened.Attributes, nil
}

func (f *file) CheckUnchanged() error {
	if f.isFinal && f.lease == nil && f.small != nil {
		return nil // The source checked once it had read it.
	}
	if err := f.open(); err != nil {
		return err
	}
	answer, err := ask[status](f.ctx, f.session, opCheck, &fileRequest{File: f.opened.File})
	return cmp.Or(err, answer.Fault.err())
}

func (f *file) Close() {
	if f.lease != nil {
		f.lease.close()
		f.lease = nil
		<-f.session.openFiles
	}
}
