package snapshot

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	timeLayout = "20060102T150405Z"
	partSuffix = ".part"
	// abandonedAfter is how long a part must have been left alone for nothing to be writing or verifying it.
	abandonedAfter = time.Hour
)

var pattern = regexp.MustCompile(`^(.+)-([0-9]{8}T[0-9]{6}Z)-([0-9a-f]{1,16})\.db$`)

// name has etcd's ID of the cluster, so that a new and empty cluster of the same name prunes nothing of the old one's.
type name struct {
	cluster, id string
	taken       time.Time
}

func (n name) String() string {
	return fmt.Sprintf("%s-%s-%s.db", n.cluster, n.taken.UTC().Format(timeLayout), n.id)
}

// list returns the snapshots of a directory, oldest first, or with a suffix their parts.
func list(directory, suffix string) ([]name, error) {
	entries, err := os.ReadDir(directory)
	var names []name
	for _, entry := range entries {
		text, found := strings.CutSuffix(entry.Name(), suffix)
		if parts := pattern.FindStringSubmatch(text); found && parts != nil && entry.Type().IsRegular() {
			if taken, err := time.Parse(timeLayout, parts[2]); err == nil {
				names = append(names, name{cluster: parts[1], taken: taken, id: parts[3]})
			}
		}
	}
	slices.SortStableFunc(names, func(a, b name) int { return a.taken.Compare(b.taken) })
	return names, err
}

// prune keeps the snapshot that has just been taken, whatever the clock said of the others.
func prune(directory string, latest name, keep int) error {
	names, err := list(directory, "")
	names = slices.DeleteFunc(names, func(n name) bool {
		return n.cluster != latest.cluster || n.id != latest.id || n.String() == latest.String()
	})
	for _, old := range names[:max(len(names)-max(keep-1, 0), 0)] {
		err = errors.Join(err, os.Remove(filepath.Join(directory, old.String())))
	}
	return err
}

// sweep removes what killed attempts have left.
func sweep(directory, cluster string, now time.Time) error {
	parts, err := list(directory, partSuffix)
	for _, part := range parts {
		path := filepath.Join(directory, part.String()+partSuffix)
		if info, missing := os.Stat(path); missing == nil && part.cluster == cluster && now.Sub(info.ModTime()) > abandonedAfter {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}

// choose finds the latest snapshot, unless one is named. It does not guess between clusters.
func choose(directory, wanted string) (string, error) {
	names, err := list(directory, "")
	if err != nil {
		return "", err
	}
	var recent []string
	for _, n := range names[max(len(names)-4, 0):] {
		recent = append(recent, n.String())
	}
	have := "it has none that Stowage took"
	if len(recent) > 0 {
		have = "the latest are " + strings.Join(recent, ", ")
	}
	if wanted != "" {
		if info, err := os.Stat(filepath.Join(directory, wanted)); errors.Is(err, os.ErrNotExist) || (err == nil && info.IsDir()) {
			return "", fmt.Errorf("the PVC has no snapshot %s; %s", wanted, have)
		}
		return wanted, nil
	}
	if len(names) == 0 {
		return "", errors.New("no snapshot is named, and the PVC has none that Stowage took")
	}
	latest := names[len(names)-1]
	if slices.ContainsFunc(names, func(n name) bool { return n.id != latest.id }) {
		return "", fmt.Errorf("the PVC has snapshots of several clusters, so one has to be named; %s", have)
	}
	return latest.String(), nil
}
