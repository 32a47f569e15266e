package agentapi

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// ReadFiles reads files of a mounted Secret by their names, and leaves empty those that are missing. All are of one
// version of the Secret, so that a certificate matches its key.
func ReadFiles(mount string, files map[string]*[]byte) error {
	// A kubelet changes all the files at once, by pointing this link at another folder.
	version := func() string {
		folder, _ := os.Readlink(filepath.Join(mount, "..data")) // Other mounts have none.
		return folder
	}
	for {
		before := version()
		for name, content := range files {
			var err error
			if *content, err = os.ReadFile(filepath.Join(mount, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		if version() == before {
			return nil
		}
	}
}
