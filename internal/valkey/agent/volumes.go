package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"stowage.dev/stowage/internal/kit/durable"
	"stowage.dev/stowage/internal/valkey/contract"
)

// leastRoom is what a server needs to start and to save nodes.conf.
const leastRoom = 512 << 10

// volumes is the one place that knows what is where on a pod's disks.
type volumes struct{ Options }

func (v volumes) dataRoot() string   { return v.Root + contract.DataMount }
func (v volumes) dataDir() string    { return v.dataRoot() + "/db" }
func (v volumes) retiredDir() string { return v.dataRoot() + "/retired" }
func (v volumes) damagedDir() string { return v.dataRoot() + "/damaged" }
func (v volumes) nodeConf() string   { return v.identityRoot() + "/cluster/nodes.conf" }

// nodeConfCopy lets the data outlive a claim that has only the identity. Without one, it would be thrown away as a stranger's.
func (v volumes) nodeConfCopy() string { return v.dataRoot() + "/nodes.conf.copy" }

func (v volumes) identityRoot() string {
	if v.NodeConfApart {
		return v.Root + contract.NodeConfMount
	}
	return v.dataRoot()
}

// claims are the roots of the volumes that outlive the pod, by name.
func (v volumes) claims() map[string]string {
	roots := map[string]string{}
	if v.Durable {
		roots[contract.DataVolume] = v.dataRoot()
	}
	if v.NodeConfApart {
		roots[contract.NodeConfVolume] = v.identityRoot()
	}
	return roots
}

// mark is the file that says whose a volume is.
type mark struct {
	Version int    `json:"version"`
	Engine  string `json:"engine"`
	Server  string `json:"server"`
	Owner   string `json:"owner"`
	// Empty means that the server last stopped in good order, with no keys.
	Empty bool `json:"empty,omitempty"`
}

const markFile = "/stowage.json"

func (v volumes) ownMark() mark {
	return mark{Version: 1, Engine: v.Engine, Server: v.Namespace + "/" + v.Member, Owner: v.Owner}
}

// prepare makes the volumes fit to start on. It can be cut short and run again.
func (v volumes) prepare(now time.Time) error {
	marks := map[string]mark{}
	for name, root := range v.claims() {
		found, err := v.readMark(name, root)
		if err != nil {
			return err
		}
		marks[root] = found
	}
	for root, found := range marks {
		// One with no mark is new, or has been restored by hand.
		if v.StartEmpty && found.Owner != v.Owner && found.Owner != "" {
			if err := v.vacate(root, found, now); err != nil {
				return err
			}
		}
	}
	if !v.Durable {
		// A snapshot from the server's time as a replica would bring back old values.
		if err := os.RemoveAll(v.dataDir()); err != nil {
			return err
		}
	}
	v.removeLeftovers()
	for _, directory := range []string{v.dataDir(), filepath.Dir(v.nodeConf())} {
		if err := os.MkdirAll(directory, 0o770); errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("%w: if the storage ignores fsGroup, set volumePermissions: true", err)
		} else if err != nil {
			return err
		}
	}
	for root, found := range marks {
		if found != v.ownMark() {
			if err := writeMark(root, v.ownMark()); err != nil {
				return err
			}
		}
	}
	return v.restoreIdentity()
}

func (v volumes) readMark(name, root string) (mark, error) {
	var found mark
	text, err := os.ReadFile(root + markFile)
	if errors.Is(err, fs.ErrNotExist) {
		return found, nil
	} else if err != nil {
		return found, err
	}
	own, problem := v.ownMark(), ""
	switch err := json.Unmarshal(text, &found); {
	case err != nil || found.Version != own.Version:
		problem = "has a " + markFile[1:] + " that this agent cannot read"
	case v.StartEmpty && found.Owner != own.Owner:
	case found.Engine != own.Engine:
		problem = fmt.Sprintf("was written by %s, whose files %s cannot read", found.Engine, own.Engine)
	case found.Server != own.Server:
		problem = "belongs to the server " + found.Server
	}
	if problem != "" {
		return found, &waitError{contract.Wait{Cause: contract.CauseForeignData, Message: fmt.Sprintf(
			"Its volume %s %s, and is left as it is. Bind the PVC to its own PV again, or delete the PVC and the pod to start empty.", name, problem)}}
	}
	return found, nil
}

// vacate clears a volume of a retired server. Keys are never deleted.
func (v volumes) vacate(root string, found mark, now time.Time) error {
	if root == v.dataRoot() {
		if files, err := os.ReadDir(v.dataDir()); found.Empty || errors.Is(err, fs.ErrNotExist) || (err == nil && len(files) == 0) {
			if err := os.RemoveAll(v.dataDir()); err != nil {
				return err
			}
		} else if err := v.keep(v.retiredDir(), now); err != nil {
			return err
		}
		if err := os.RemoveAll(v.nodeConfCopy()); err != nil {
			return err
		}
	}
	if root == v.identityRoot() {
		return os.RemoveAll(v.nodeConf())
	}
	return nil
}

// keep moves the data to a directory from which nothing is ever deleted.
func (v volumes) keep(in string, now time.Time) error {
	if err := os.MkdirAll(in, 0o770); err != nil {
		return err
	}
	return os.Rename(v.dataDir(), filepath.Join(in, now.UTC().Format("20060102T150405.000Z")))
}

func (v volumes) setAside() string {
	var used []string
	for _, directory := range []string{v.retiredDir(), v.damagedDir()} {
		if entries, _ := os.ReadDir(directory); len(entries) > 0 {
			used = append(used, directory)
		}
	}
	return strings.Join(used, " and ")
}

// removeLeftovers frees the room of snapshots that a crash cut short. Failing to is no reason not to start.
func (v volumes) removeLeftovers() {
	leftovers, _ := filepath.Glob(v.dataDir() + "/temp-*")
	for _, path := range leftovers {
		_ = os.Remove(path)
	}
}

func (v volumes) markEmpty() error {
	if !v.Durable {
		return nil
	}
	empty := v.ownMark()
	empty.Empty = true
	return writeMark(v.dataRoot(), empty)
}

func writeMark(root string, m mark) error {
	text, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return replaceFile(root+markFile, text)
}

// hasData is true in doubt.
func (v volumes) hasData() bool {
	_, err := os.Stat(v.aofManifest())
	return v.Durable && !errors.Is(err, fs.ErrNotExist)
}

// behindMark exists while the append-only file lacks some of what the server has copied. It is beside the identity,
// since a full data volume is one cause.
func (v volumes) behindMark() string { return v.identityRoot() + "/cluster/aof.behind" }

func (v volumes) isBehind() bool {
	_, err := os.Stat(v.behindMark())
	return err == nil
}

func (v volumes) markBehind(behind bool) error {
	switch {
	case !v.Durable || behind == v.isBehind():
		return nil
	case behind:
		return replaceFile(v.behindMark(), nil)
	}
	return os.Remove(v.behindMark())
}

func (v volumes) full() []string {
	var full []string
	for _, name := range []string{contract.DataVolume, contract.NodeConfVolume} {
		var stat syscall.Statfs_t
		root, isClaim := v.claims()[name]
		if isClaim && syscall.Statfs(root, &stat) == nil && (int64(stat.Bavail)*stat.Bsize < leastRoom || (stat.Files > 0 && stat.Ffree == 0)) {
			full = append(full, name)
		}
	}
	return full
}

func (v volumes) dataSpace() (used, free int64) {
	var stat syscall.Statfs_t
	if syscall.Statfs(v.dataRoot(), &stat) != nil {
		return 0, 0
	}
	return int64(stat.Blocks-stat.Bfree) * stat.Bsize, int64(stat.Bavail) * stat.Bsize
}

func replaceFile(path string, text []byte) error {
	return durable.Replace(path, path+".new", text, 0o660)
}
