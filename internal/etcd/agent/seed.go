package agent

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"stowage.dev/stowage/internal/kit/durable"
)

// seed gives an empty volume a restored data directory, whole or not at all.
func (a *agent) seed(mark string, archive io.Reader) error {
	a.mutex.Lock()
	err := a.checkVolume(mark, true)
	a.mutex.Unlock()
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(a.Volume, scratchPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if err := unpack(archive, scratch); err != nil {
		return err
	}
	if whole, err := hasLog(scratch); err != nil || !whole {
		return errors.Join(err, errors.New("the archive is not of a data directory"))
	}

	a.mutex.Lock()
	defer a.mutex.Unlock()
	if err := a.checkVolume(mark, true); err != nil {
		return err
	}
	if err := a.volume.setAside(); err != nil {
		return err
	}
	a.log.Info("Taking a restored snapshot")
	return errors.Join(durable.Rename(scratch, a.volume.data()), a.volume.refresh())
}

func unpack(archive io.Reader, directory string) error {
	root, err := os.OpenRoot(directory)
	if err != nil {
		return err
	}
	defer root.Close()
	for files := tar.NewReader(archive); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if err := unpackEntry(root, header, files); err != nil {
			return err
		}
	}
	return filepath.WalkDir(directory, func(path string, _ fs.DirEntry, err error) error { return errors.Join(err, durable.Flush(path)) })
}

func unpackEntry(root *os.Root, header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return root.MkdirAll(header.Name, 0o700)
	case tar.TypeReg:
		file, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Close())
	}
	return fmt.Errorf("%q is neither a file nor a directory", header.Name)
}
