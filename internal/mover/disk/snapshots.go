package disk

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/internal/mover"
)

const (
	// zfsControlInode is the inode number of every .zfs directory (ZFSCTL_INO_ROOT).
	zfsControlInode = 0x0000FFFFFFFFFFFF
	// subvolumeInode is that of every Btrfs subvolume, also through NFS. Anyone can make one, and it has a device of its own.
	subvolumeInode = 256
)

// snapshotFolders are the names under which storage systems show a volume's snapshots.
var snapshotFolders = []string{".snapshot", ".snapshots", ".snap", ".zfs", "~snapshot"}

// IsSnapshotFolder reports whether an entry is the storage system's own. A user's directory may have the same name, so
// it also has to be something that no application can make. When in doubt it is data.
func IsSnapshotFolder(parent int, name string) bool {
	if !slices.Contains(snapshotFolders, name) {
		return false
	}
	above, err := locate(parent, ".")
	folder, missing := locate(parent, name)
	switch {
	case err != nil || missing != nil:
		return false
	case folder.Ino == zfsControlInode || folder.isSealedMountIn(above):
		return true
	}
	dir, err := OpenDirectory(parent, name)
	if err != nil {
		return false
	}
	defer Close(dir)
	isData := func(name string) bool {
		view, err := locate(dir, name)
		return err != nil || (!view.isSealedMountIn(folder) && !view.shows(above))
	}
	empty, hasData := true, false
	err = List(dir, func(names []string) bool {
		empty, hasData = false, slices.ContainsFunc(names, isData)
		return !hasData
	})
	// A file server shows the folder before it has taken a snapshot.
	return err == nil && !hasData && (!empty || (name == ".snapshot" && folder.onNFS() && folder.Uid == 0))
}

// located is a directory and its filesystem.
type located struct {
	unix.Stat_t
	fs unix.Statfs_t
}

func locate(parent int, name string) (*located, error) {
	dir, err := OpenAt(parent, name, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer Close(dir)
	var l located
	return &l, errors.Join(unix.Fstat(dir, &l.Stat_t), unix.Fstatfs(dir, &l.fs))
}

func (l *located) onNFS() bool { return l.fs.Type == unix.NFS_SUPER_MAGIC }

// isSealedMountIn reports whether a directory is another filesystem, and a read-only one. An NFS client is not told which
// of its server's are.
func (l *located) isSealedMountIn(parent *located) bool {
	return l.Dev != parent.Dev && l.Ino != subvolumeInode && (l.fs.Flags&unix.ST_RDONLY != 0 || (l.onNFS() && parent.onNFS()))
}

// shows reports whether a directory is a view of another, under that one's own inode number.
func (l *located) shows(other *located) bool {
	return l.Dev == other.Dev && l.Ino == other.Ino && l.fs.Type != unix.BCACHEFS_SUPER_MAGIC // There, anyone can take a snapshot.
}

// IsSystemFolder reports whether an entry is not data, but the filesystem's or the storage system's own.
func IsSystemFolder(dir int, name string, atTop bool) bool {
	return atTop && isIdleLostAndFound(dir, name) || IsSnapshotFolder(dir, name)
}

// isIdleLostAndFound reports whether an entry at the top of a source is only its filesystem's.
func isIdleLostAndFound(top int, name string) bool {
	if name != mover.LostAndFound {
		return false
	}
	dir, err := OpenDirectory(top, name)
	if err != nil {
		return errors.Is(err, unix.EACCES)
	}
	defer Close(dir)
	empty := true
	err = List(dir, func([]string) bool {
		empty = false
		return false
	})
	return empty && err == nil
}
