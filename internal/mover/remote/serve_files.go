package remote

import (
	"cmp"
	"sync"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/internal/mover/failure"
	"stowage.dev/stowage/internal/mover/tree"
	"stowage.dev/stowage/internal/mover/wire"
)

func (c *cursor) openFile(i *item) (tree.File, error) {
	dir, name, err := c.find(i.Path)
	if err != nil {
		return nil, err
	}
	return dir.OpenFile(name, new(i.Stat.native()))
}

func (s *server) small(request *itemsRequest, r *reply) error {
	for _, i := range request.Items {
		if i.Stat.Size > tree.SmallFile {
			return wire.Invalid("a small file of %d bytes", i.Stat.Size)
		}
	}
	return s.withItems(request, func(c *cursor) error {
		content := wire.Buffers.Get().(*wire.Buffer)
		defer wire.Buffers.Put(content)
		for _, i := range request.Items {
			var answer smallAnswer
			if i.Stat.Mode&unix.S_IFMT == unix.S_IFREG {
				answer.Fault = faultOf(c.readSmall(&i, tree.WholeFile(content[:i.Stat.Size], request.Seed, i.Have), &answer))
			} else {
				answer.Fault = faultOf(c.readSpecial(&i, &answer))
			}
			err := cmp.Or(r.ctx.Err(), wire.Send(r, &answer))
			if err == nil && answer.hasContentFor(&i) {
				_, err = r.Write(content[:i.Stat.Size])
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *cursor) readSmall(i *item, whole *tree.Chunk, answer *smallAnswer) error {
	file, err := c.openFile(i)
	if err != nil {
		return err
	}
	defer file.Close()
	if !whole.IsEmpty() {
		if answer.HasHoles = file.HasHoles(); answer.HasHoles {
			return nil
		}
		if err := file.Read(whole); err != nil {
			return err
		}
		answer.Sum, answer.ReadBytes = whole.Sums[0], whole.ReadBytes
	}
	if answer.Attributes, err = sendable(file.Attributes()); err != nil || !c.isFinal {
		return err
	}
	return file.CheckUnchanged()
}

// readSpecial has no descriptor to hold on to, and the path may lead through another directory than when it was listed.
func (c *cursor) readSpecial(i *item, answer *smallAnswer) error {
	dir, name, err := c.find(i.Path)
	if err == nil && i.Stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		answer.Target, err = dir.ReadLink(name)
	}
	if err == nil {
		answer.Attributes, err = sendable(dir.Attributes(name))
	}
	var now unix.Stat_t
	if err == nil {
		err = dir.Stat(name, &now)
	}
	if err == nil && tree.StampOf(&now) != i.Stat.stamp() {
		return failure.ErrChanged
	}
	return err
}

// openFile is a file that is too large or too sparse for one answer.
type openFile struct {
	tree.File
	// seeking keeps the calls of Changes and NextData apart.
	seeking sync.Mutex
}

func (s *server) open(request *itemsRequest, r *reply) error {
	return s.withItems(request, func(c *cursor) error {
		file, err := c.openFile(&request.Items[0])
		if c.close(); err != nil {
			return wire.Send(r, &openAnswer{Fault: faultOf(err)})
		}
		defer file.Close()
		answer := openAnswer{File: s.files.add(&openFile{File: file}), HasHoles: file.HasHoles()}
		defer s.files.remove(answer.File)
		answer.Attributes, err = sendable(file.Attributes())
		answer.Fault = faultOf(err)
		if err := wire.Send(r, &answer); err != nil {
			return err
		}
		r.hold(c.ctx)
		return nil
	})
}

func (s *server) changes(request *fileRequest, r *reply) error {
	return s.files.use(request.File, func(f *openFile) error {
		f.seeking.Lock()
		defer f.seeking.Unlock()
		changes, err := f.Changes(request.Since)
		for rest := changes.Spans; ; rest = rest[maxItems:] {
			changes.Spans = rest[:min(len(rest), maxItems)]
			if err := wire.Send(r, &changesAnswer{faultOf(err), changes}); err != nil || len(rest) < maxItems {
				return err
			}
		}
	})
}

func (s *server) extents(request *fileRequest, r *reply) error {
	return s.files.use(request.File, func(f *openFile) error {
		f.seeking.Lock()
		defer f.seeking.Unlock()
		var answer extentsAnswer
		for offset := request.Offset; len(answer.Data) < maxItems; {
			data, err := f.NextData(offset)
			if answer.Fault = faultOf(err); err != nil || data.IsEmpty() {
				break
			}
			answer.Data, offset = append(answer.Data, data), data.To
		}
		return wire.Send(r, &answer)
	})
}

func (s *server) read(request *readRequest, r *reply) error {
	var chunks []*tree.Chunk
	for _, asked := range request.Chunks {
		chunk, err := asked.chunk()
		if err != nil {
			return err
		}
		chunks = append(chunks, chunk)
	}
	return s.files.use(request.File, func(f *openFile) error {
		content := wire.Buffers.Get().(*wire.Buffer)
		defer wire.Buffers.Put(content)
		for _, chunk := range chunks {
			chunk.Content = content[:chunk.Size()]
			if err := cmp.Or(r.ctx.Err(), f.Read(chunk)); err != nil {
				return wire.Send(r, &readAnswer{Fault: faultOf(err)})
			}
			if err := sendStale(r, chunk); err != nil {
				return err
			}
		}
		return nil
	})
}

func sendStale(r *reply, chunk *tree.Chunk) error {
	if err := wire.Send(r, &readAnswer{Sums: chunk.Sums, ReadBytes: chunk.ReadBytes}); err != nil {
		return err
	}
	for _, stale := range chunk.Stale() {
		for _, data := range chunk.DataIn(stale) {
			if _, err := r.Write(chunk.Bytes(data)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *server) check(request *fileRequest, r *reply) error {
	return s.files.use(request.File, func(f *openFile) error { return wire.Send(r, &status{faultOf(f.CheckUnchanged())}) })
}
