package agent

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"stowage.dev/stowage/internal/kit/durable"
)

// What a volume has at its top. These are stored, so they never change.
const (
	dataFolder     = "etcd"
	recordFile     = "stowage.json"
	setAsidePrefix = "set-aside-"
	scratchPrefix  = "scratch-"
)

// record is what the agent keeps on the volume.
type record struct {
	Mark string `json:"mark"`
	// Filled is whether there was a log when the mark was made.
	Filled     bool `json:"filled"`
	Recovering bool `json:"recovering,omitempty"`
}

type volume struct {
	root string
	record
}

func openVolume(root string) (*volume, error) {
	v := &volume{root: root}
	text, err := os.ReadFile(filepath.Join(root, recordFile))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	if json.Unmarshal(text, &v.record) != nil {
		v.record = record{} // A new mark is always safe.
	}
	left, err := filepath.Glob(filepath.Join(root, scratchPrefix+"*"))
	for _, path := range left {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return v, errors.Join(err, v.refresh())
}

func (v *volume) data() string { return filepath.Join(v.root, dataFolder) }

// hasLog is how etcd itself tells a member that restarts from a new one.
func hasLog(data string) (bool, error) {
	entries, err := os.ReadDir(filepath.Join(data, "member", "wal"))
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return filepath.Ext(entry.Name()) == ".wal" }), err
}

// refresh makes a new mark when the volume has filled or emptied.
func (v *volume) refresh() error {
	filled, err := hasLog(v.data())
	if err != nil || (v.Mark != "" && v.Filled == filled) {
		return err
	}
	return v.save(record{Mark: newMark(), Filled: filled})
}

func newMark() string { return strings.ToLower(rand.Text()[:12]) }

// recover lasts through a crash, and makes the request that asked for it useless.
func (v *volume) recover() error {
	return v.save(record{Mark: newMark(), Filled: true, Recovering: true})
}

func (v *volume) recovered() error { return v.save(record{Mark: v.Mark, Filled: true}) }

func (v *volume) save(next record) error {
	text, err := json.Marshal(next)
	if err != nil {
		return err
	}
	scratch := filepath.Join(v.root, scratchPrefix+recordFile)
	if err := durable.Replace(filepath.Join(v.root, recordFile), scratch, text, 0o600); err != nil {
		return err
	}
	v.record = next
	return nil
}

// setAside moves the data directory, if there is one, out of etcd's way.
func (v *volume) setAside() error {
	name := fmt.Sprintf("%s%s-%s", setAsidePrefix, time.Now().UTC().Format("20060102T150405Z"), v.Mark)
	if err := durable.Rename(v.data(), filepath.Join(v.root, name)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return v.refresh()
}

// discard renames first, so that a crash leaves no part of a member behind.
func (v *volume) discard() error {
	scratch := filepath.Join(v.root, scratchPrefix+v.Mark)
	if err := durable.Rename(v.data(), scratch); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return errors.Join(os.RemoveAll(scratch), v.refresh())
}

// removeFailedStart removes the blank database of a first start that ended before it had a log.
func (v *volume) removeFailedStart() error {
	if err := v.refresh(); err != nil || v.Filled {
		return err
	}
	return v.discard()
}
