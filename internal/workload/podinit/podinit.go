// Package podinit owns the work of a workload's init containers.
package podinit

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Install copies the running program, so that a container of another image can run it.
func Install(path string) error {
	own, err := os.Executable()
	if err != nil {
		return err
	}
	source, err := os.Open(own)
	if err != nil {
		return err
	}
	defer source.Close()
	copied, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, source)
	return errors.Join(err, copied.Close())
}

// Own gives a tree to a user and a group, and follows no link. It needs root with CAP_CHOWN and no other capability.
func Own(path string, user, group int) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	owned := ok && int(stat.Uid) == user && int(stat.Gid) == group
	if info.IsDir() {
		// Going through the dot takes the right to search as well.
		entries, err := os.ReadDir(path + "/.")
		if errors.Is(err, fs.ErrPermission) {
			// Taking the directory for a moment spares the capability to read anyone's.
			if owned, err = false, os.Lchown(path, os.Geteuid(), -1); err == nil {
				entries, err = os.ReadDir(path)
			}
		}
		for _, entry := range entries {
			if err == nil && entry.Name() != "lost+found" {
				err = Own(filepath.Join(path, entry.Name()), user, group)
			}
		}
		if err != nil {
			return err
		}
	}
	if owned {
		return nil
	}
	return os.Lchown(path, user, group)
}
