package disk

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	PermissionBits = 0o7777
	// LabelAttribute holds a file's SELinux label.
	LabelAttribute = "security.selinux"
)

// ignoredAttributes are the mount's label, and the second names under which XFS shows ACLs.
var ignoredAttributes = []string{LabelAttribute, "trusted.SGI_ACL_FILE", "trusted.SGI_ACL_DEFAULT"}

// Handle is an open file or, with a name, an entry of an open directory. That serves for what cannot be opened.
type Handle struct {
	FD   int
	Name string
}

func (h Handle) Stat(stat *unix.Stat_t) error {
	if h.Name == "" {
		return unix.Fstat(h.FD, stat)
	}
	return StatAt(h.FD, h.Name, stat)
}

func (h Handle) Chown(uid, gid int) error {
	if h.Name == "" {
		return unix.Fchown(h.FD, uid, gid)
	}
	return unix.Fchownat(h.FD, h.Name, uid, gid, unix.AT_SYMLINK_NOFOLLOW)
}

// Chmod is not for symbolic links, which it would follow.
func (h Handle) Chmod(mode uint32) error {
	if h.Name == "" {
		return unix.Fchmod(h.FD, mode&PermissionBits)
	}
	return unix.Fchmodat(h.FD, h.Name, mode&PermissionBits, 0)
}

func (h Handle) SetTimes(stat *unix.Stat_t) error {
	times := [2]unix.Timespec{stat.Atim, stat.Mtim}
	if h.Name != "" {
		return unix.UtimesNanoAt(h.FD, h.Name, times[:], unix.AT_SYMLINK_NOFOLLOW)
	}
	// This is futimens, which x/sys lacks.
	if _, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(h.FD), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// path reaches a name through its open directory, for the calls that have no *at form.
func (h Handle) path() string { return "/proc/self/fd/" + strconv.Itoa(h.FD) + "/" + h.Name }

func (h Handle) Attributes() (map[string]string, error) {
	names, err := ReadSized(func(buffer []byte) (int, error) {
		if h.Name == "" {
			return unix.Flistxattr(h.FD, buffer)
		}
		return unix.Llistxattr(h.path(), buffer)
	})
	if errors.Is(err, unix.EOPNOTSUPP) {
		return nil, nil
	} else if err != nil || names == "" {
		return nil, err
	}
	attributes := map[string]string{}
	for name := range strings.SplitSeq(strings.TrimSuffix(names, "\x00"), "\x00") {
		if slices.Contains(ignoredAttributes, name) {
			continue
		}
		value, err := h.attribute(name)
		if err == nil {
			attributes[name] = value
		} else if !errors.Is(err, unix.ENODATA) {
			return nil, err
		}
	}
	return attributes, nil
}

func (h Handle) attribute(name string) (string, error) {
	return ReadSized(func(buffer []byte) (int, error) {
		if h.Name == "" {
			return unix.Fgetxattr(h.FD, name, buffer)
		}
		return unix.Lgetxattr(h.path(), name, buffer)
	})
}

// ReadSized asks a call how much it has, and then for that much.
func ReadSized(call func(buffer []byte) (int, error)) (string, error) {
	for {
		n, err := call(nil)
		if err != nil || n == 0 {
			return "", err
		}
		buffer := make([]byte, n)
		if n, err = call(buffer); !errors.Is(err, unix.ERANGE) {
			return string(buffer[:max(n, 0)]), err
		}
	}
}

func (h Handle) SetAttribute(name, value string) (err error) {
	if h.Name == "" {
		err = unix.Fsetxattr(h.FD, name, []byte(value), 0)
	} else {
		err = unix.Lsetxattr(h.path(), name, []byte(value), 0)
	}
	// ext4 also answers ENOSPC when one inode's attributes exceed a block.
	var fs unix.Statfs_t
	if errors.Is(err, unix.ENOSPC) && unix.Fstatfs(h.FD, &fs) == nil && int64(fs.Bavail)*fs.Frsize > 1<<20 {
		return unix.E2BIG
	}
	return err
}

func (h Handle) RemoveAttribute(name string) error {
	if h.Name == "" {
		return unix.Fremovexattr(h.FD, name)
	}
	return unix.Lremovexattr(h.path(), name)
}
