// Package durable owns writes to files that outlast a power cut.
package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Flush writes a file, or a directory's entries, to the disk.
func Flush(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Rename is for two names in one directory.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return Flush(filepath.Dir(to))
}

// Replace leaves the old content or the new, whatever happens. The scratch file has a fixed name, so that crashes do
// not pile them up.
func Replace(path, scratch string, text []byte, mode fs.FileMode) error {
	if err := errors.Join(os.WriteFile(scratch, text, mode), Flush(scratch)); err != nil {
		return err
	}
	return Rename(scratch, path)
}
